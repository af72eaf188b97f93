package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sbx/internal/durable"
	"sbx/runner/presence"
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
	for _, r := range p.runsByFolder() {
		if held, _ := r.presence().Held(); held && durable.ReadJSON(r.path(manifestFile), new(manifest)) != nil {
			runs = append(runs, r)
		}
	}
	return runs
}

// A StopResult is what a stop found and left.
type StopResult struct {
	WasRunning bool
	Saver      int // the supervisor's process, if it is not through with the workspace. Commands that need that wait for it.
}

// Stop ends the run from outside. It takes no lock and needs no help from
// the supervisor. It returns once the processes and traffic are gone.
func (r *Run) Stop() (StopResult, error) {
	began := time.Now()
	running, err := r.presence().Await()
	if running == nil {
		return StopResult{}, err
	}
	wasRunning := !r.presence().Stopped()
	r.presence().RequestStop()
	err = running.KillContainers()
	if running.Supervisor.Frozen() || !r.answersStop(*running) {
		// It may have started another container meanwhile.
		return StopResult{WasRunning: true}, errors.Join(err, running.Supervisor.Kill(), r.presence().Last().KillContainers())
	}
	if ended, _ := running.Supervisor.Wait(200*time.Millisecond - time.Since(began)); ended || !r.presence().Saving() {
		return StopResult{WasRunning: wasRunning}, err
	}
	return StopResult{WasRunning: wasRunning, Saver: running.Supervisor.PID}, err
}

func (r *Run) answersStop(running presence.Processes) bool {
	const patience = 2 * time.Second
	conn, err := r.ask(context.Background(), stopService, patience)
	if err == nil {
		return conn.Close() == nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	return r.presence().AwaitDeparture(running.Supervisor, patience) // it closes its socket just before that
}
