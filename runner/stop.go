package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/durable"
)

// RunsToStop returns the run of that name, or the latest when name is empty. Unlike Run,
// it finds one that is still starting, and a qualification.
func (p *Project) RunsToStop(name string) ([]*Run, error) {
	if starting := slices.DeleteFunc(append(p.unlisted(), p.examRuns()...), func(r *Run) bool { return name != "" && r.Name != name }); len(starting) > 0 {
		return starting, nil
	}
	r, err := p.Run(name)
	if errors.Is(err, ErrNoRun) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return []*Run{r}, nil
}

// AllRunsToStop is AllRuns with those that are still starting, whose project's Path is not known.
func (f Folders) AllRunsToStop() ([]*Run, error) {
	var starting []*Run
	projects, _ := subfolders(filepath.Join(f.State, "projects")) // AllRuns reports that
	for _, dir := range projects {
		starting = append(starting, (&Project{Folders: f, key: filepath.Base(dir)}).unlisted()...)
	}
	listed, err := f.AllRuns() // last, so that a run that is listed meanwhile is not missed
	return append(starting, listed...), err
}

// unlisted returns the runs that have a supervisor, and no manifest to be found by.
func (p *Project) unlisted() (runs []*Run) {
	dirs, _ := subfolders(p.stateDir("runs")) // the search for listed runs reports that
	for _, dir := range dirs {
		r := &Run{Project: p, manifest: manifest{Name: filepath.Base(dir)}}
		if held, _ := r.Supervised(); held && durable.ReadJSON(r.path(manifestFile), new(manifest)) != nil {
			runs = append(runs, r)
		}
	}
	return runs
}

// Stop ends the run from outside, and reports whether it was running. It takes no lock
// and needs no help from the supervisor. It returns once the processes and traffic are gone.
func (r *Run) Stop() (wasRunning bool, err error) {
	began := time.Now()
	running, err := r.awaitPresence()
	if running == nil {
		return false, err
	}
	// The request is only so that the run says why it ended. A full disk must not keep it going.
	_ = os.WriteFile(r.path(stopRequestFile), nil, 0o600)
	err = running.killContainers()
	if running.Supervisor.Frozen() || !r.answersStop(*running) {
		// It may have started another container meanwhile.
		return true, errors.Join(err, running.Supervisor.Kill(), r.presence().killContainers())
	}
	// It is only saving the workspace now. Commands that need that done wait for it.
	_, _ = running.Supervisor.Wait(200*time.Millisecond - time.Since(began))
	return true, err
}

// awaitPresence returns nil when the run has no supervisor.
func (r *Run) awaitPresence() (*presence, error) {
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(time.Millisecond) {
		last := r.presence()
		if last.Supervisor.Alive() {
			return &last, nil
		}
		if held, err := r.Supervised(); err != nil || !held {
			return nil, errors.Join(err, last.killContainers())
		}
		if time.Now().After(deadline) { // a new supervisor announces itself at once
			return nil, fmt.Errorf("run %s is held by a process that cannot be seen from here: stop it from where it was started, or create .agent/STOP", r.Name)
		}
	}
}

func (p presence) killContainers() (err error) {
	for _, container := range p.Containers {
		err = errors.Join(err, container.Kill())
	}
	return err
}

func (r *Run) answersStop(running presence) bool {
	const patience = 2 * time.Second
	conn, err := r.ask(context.Background(), stopService, patience)
	if err == nil {
		return conn.Close() == nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	// It closes its socket just before it exits.
	ended, _ := running.Supervisor.Wait(patience)
	return ended
}
