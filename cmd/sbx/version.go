//go:build linux

package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

const release = "0.6"

func commit() (hash string) {
	info, _ := debug.ReadBuildInfo() // a module's binary has it
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			hash = fmt.Sprintf("%.12s", setting.Value) + hash
		case setting.Key == "vcs.modified" && setting.Value == "true":
			hash += ".modified"
		}
	}
	return hash
}

func version() string {
	if hash := commit(); hash != "" {
		return release + "+" + hash
	}
	return release
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  sbx version",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return printJSON(map[string]string{"version": version(), "go": runtime.Version(), "arch": runtime.GOARCH})
			}
			_, err := fmt.Fprintf(stdout, "sbx %s (%s, linux/%s)\n", version(), runtime.Version(), runtime.GOARCH)
			return err
		},
	}
	a.addJSON(cmd)
	return cmd
}
