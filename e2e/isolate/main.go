// Command isolate is for `go test -exec`: it runs a test binary as an ordinary user with no network.
package main

import (
	"os"

	"sbx/e2e/rig"
)

func main() {
	rig.EnterIfAsked()
	rig.Exit(rig.InScratch(func(scratch string) (int, error) { return rig.Isolate(scratch, os.Args[1:], nil) }))
}
