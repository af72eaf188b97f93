//go:build !linux

package main

import (
	"fmt"
	"os"
	"runtime"
)

func main() {
	instead := "a Linux virtual machine, such as one from Lima or UTM"
	if runtime.GOOS == "windows" {
		instead = "WSL 2 (`wsl --install`)"
	}
	fmt.Fprintf(os.Stderr, "sbx: its containers need a Linux kernel: use the Linux build of sbx in %s, with the project on that system's own disk\n", instead)
	os.Exit(1)
}
