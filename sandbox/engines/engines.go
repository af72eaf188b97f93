// Package engines finds an engine by its name, and the parts that sbx plays for each.
package engines

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"sbx/internal/config"
	"sbx/sandbox"
	"sbx/sandbox/containerd"
	"sbx/sandbox/docker"
	"sbx/sandbox/gvisor"
	"sbx/sandbox/hosted"
	"sbx/sandbox/inside"
	"sbx/sandbox/native"
)

// Find returns the engine of that name, or the native one for none. It never gives another in its place.
func Find(name config.Engine) (sandbox.Engine, error) {
	switch name {
	case config.Docker:
		return docker.Find()
	case config.Containerd:
		return containerd.Find()
	case config.GVisor:
		return gvisor.Find()
	}
	return native.Engine{}, nil
}

// Anticipate lets the engine of that name prepare for a container that is soon to start, until cancel.
func Anticipate(name config.Engine) (cancel func()) {
	if name != "" && name != config.Native {
		return func() {}
	}
	return native.Anticipate()
}

// Image returns an image in the store of Docker or Containerd. It can be run on any engine.
func Image(ctx context.Context, store config.Engine, name string) (hosted.Image, error) {
	find, open := docker.Find, docker.Image
	if store == config.Containerd {
		find, open = containerd.Find, containerd.Image
	}
	engine, err := find()
	if err == nil {
		_, err = engine.Reach()
	}
	if err != nil {
		return hosted.Image{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, hosted.Patience)
	defer cancel()
	image, err := open(ctx, engine, name)
	if err != nil {
		err = fmt.Errorf("ask %s for %s: %w", engine.Name, name, err)
	}
	return image, err
}

// Part returns main for this process if an engine started it, and else nil. An init ends in serve.
func Part(serve func(inside.Link) error) func() error {
	initBy := func(enter func() (inside.Link, error)) func() error {
		return func() error {
			link, err := enter()
			if err != nil {
				return err
			}
			return serve(link)
		}
	}
	switch name, args := filepath.Base(os.Args[0]), os.Args[1:]; {
	case name == sandbox.InitName:
		return initBy(native.Enter)
	case name == hosted.CarrierName:
		return func() error { return hosted.Carry(args) }
	case name == hosted.KeeperName:
		return func() error {
			return hosted.Keep(map[string]hosted.Daemon{docker.Name: docker.Run, containerd.Name: containerd.Run})
		}
	case name == gvisor.StageName:
		return func() error { return gvisor.Stage(args) }
	case len(args) == 1 && args[0] == gvisor.InitName:
		return initBy(gvisor.Enter)
	}
	return nil
}
