package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"sbx/checkpoint"
	"sbx/internal/config"
	"sbx/sandbox"
)

// checkpointDirs returns the checkpoint folder of every run, whatever state its manifest is in.
func (p *Project) checkpointDirs() ([]string, error) {
	dirs, err := subfolders(p.stateDir("runs"))
	for i := range dirs {
		dirs[i] += "/checkpoint"
	}
	return dirs, err
}

// watchWrites lets snapshots look only at what the container changes. That needs the host's view of
// the files that it has mapped, and gVisor keeps its own.
func (s *supervisor) watchWrites(container *sandbox.Container) {
	if s.settings.Engine == config.GVisor {
		return
	}
	s.workspace.Watch(fmt.Sprintf("/proc/%d/root/proc", container.Handle().PID))
}

const (
	// defaultGrowth is what a run's files may gain from each start, if resources.disk is not set, and so may its gates' and its saved outputs.
	defaultGrowth = 20 << 30
	// toolGrowth is what the making of one image, or the install of one agent, may add.
	toolGrowth = 128 << 30
)

// meterDisk halts the run if it passes resources.disk, or is about to fill a disk.
func (s *supervisor) meterDisk() {
	s.meter = checkpoint.NewMeter(s.ctx, checkpoint.Allowance{
		Folders: []string{checkpoint.WorkPath(s.checkpoints()), s.workspace.Home(), s.workspace.Upper(), s.cacheDir(agent)},
		Quota:   s.settings.Resources.Disk, Growth: defaultGrowth,
		Files: "the run's files", Remedy: "allow more with resources.disk, or delete some with `sbx exec`",
	})
	s.poll(s.meter)
}

// meterWindow holds the saved outputs to as much again. They are counted as they are written, since a walk would grow with the steps.
func (s *supervisor) meterWindow() {
	allowed := cmp.Or(s.settings.Resources.Disk, defaultGrowth)
	full := fmt.Errorf("the saved outputs and replies have grown by over %d MiB: allow more with resources.disk, or start again for as much more", allowed>>20)
	s.window.Allow(allowed, func() { s.halt(full) })
}

// meterGate holds the gates to as much again, since they have a copy of the work. The caller holds sealMu.
func (s *supervisor) meterGate(container *sandbox.Container) {
	if s.gateMeter == nil {
		s.gateMeter = checkpoint.NewMeter(s.ctx, checkpoint.Allowance{
			Folders: []string{s.gateFolder, s.path("layers", string(gate), "upper"), s.cacheDir(gate), s.cacheDir("review")},
			Quota:   s.settings.Resources.Disk, Growth: defaultGrowth,
			Files:  "the gates' files",
			Remedy: "allow more with resources.disk, or make the gates write less; the caches in " + filepath.Dir(s.cacheDir(gate)) + " are safe to delete",
		})
	}
	container.CloseAtEnd(s.poll(s.gateMeter))
}

// meterTools watches a folder of the cache while an image is made or an agent is installed there.
func (s *supervisor) meterTools(folder string) io.Closer {
	return s.poll(checkpoint.NewMeter(s.ctx, checkpoint.Allowance{
		Folders: []string{folder}, Growth: toolGrowth, Files: "the files in " + folder, Remedy: "use a smaller image or package",
	}))
}

// A polling goes on until it is closed, or the run ends.
type polling context.CancelFunc

func (stop polling) Close() error {
	stop()
	return nil
}

func (s *supervisor) poll(meter *checkpoint.Meter) io.Closer {
	ctx, stop := context.WithCancel(s.ctx)
	go func() {
		for wait := time.Duration(0); pause(ctx, wait) == nil; wait = untilNextLook(meter.Room()) {
			if err := meter.Check(s.ctx); err != nil {
				s.halt(err)
			}
		}
	}()
	return polling(stop)
}

func (s *supervisor) checkDisk() {
	if s.meter == nil { // no container has run
		return
	}
	if err := s.meter.CheckStep(s.ctx); err != nil {
		s.halt(err)
	}
}

// untilNextLook is the time in which the fastest writer could use up room. Nothing tells an ordinary user of every write to a disk.
func untilNextLook(room int64) time.Duration {
	const bytesAMillisecond = 4 << 20
	return max(time.Duration(min(room/bytesAMillisecond, 60_000))*time.Millisecond, 250*time.Millisecond)
}
