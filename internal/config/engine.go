package config

import (
	"cmp"
	"fmt"
	"slices"
)

// An Engine is what makes containers. The empty Engine is Native.
type Engine string

// The engines.
const (
	Native     Engine = "native"
	Docker     Engine = "docker"
	Containerd Engine = "containerd"
	GVisor     Engine = "gvisor"
)

// Engines lists them all.
func Engines() []Engine { return []Engine{Native, Docker, Containerd, GVisor} }

// ParseEngine reads an engine's name.
func ParseEngine(text string) (Engine, error) {
	if slices.Contains(Engines(), Engine(text)) {
		return Engine(text), nil
	}
	hint := map[string]string{"podman": `; for Podman's socket, write "docker"`, "runsc": `; for runsc, write "gvisor"`}[text]
	return "", fmt.Errorf("%q is not a choice: write one of %q%s", text, Engines(), hint)
}

// useEngine applies a file that is not approved as it stands. Only a kernel of its own takes
// something away, and that holds only if the person once approved it: it starts a program on the host.
func (c *Config) useEngine(asked Engine, onceApproved bool) (changed, whole bool) {
	if changed = onceApproved && asked == GVisor && c.Engine != GVisor; changed {
		c.Engine = GVisor
	}
	return changed, cmp.Or(c.Engine, Native) == asked
}
