package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sbx/checkpoint"
	"sbx/internal/config"
	"sbx/internal/durable"
	"sbx/internal/record"
	"sbx/runner/step"
	"sbx/runner/window"
)

// Fork makes a new run, which becomes the latest, from a snapshot or step of r. That may be running.
func (r *Run) Fork(ctx context.Context, id, name string, console Console) (*Run, error) {
	fork, err := r.Project.named(name)
	if err != nil {
		return nil, err
	}
	taken := fmt.Errorf("the name %s is taken: pick another, or remove that run with `sbx rm %[1]s`", name)
	if fork.has(manifestFile) || fork.has(recordFile) {
		return nil, taken
	} else if window.Taken(r.Project.Path, name) {
		return nil, fmt.Errorf("%s/%s is in the way: move it, or pick another --name", window.Folder, name)
	}
	loaded, err := r.Project.settings(r.Flags)
	if err != nil {
		return nil, err
	}
	source, err := r.Settle(ctx, console)
	if err != nil {
		return nil, err
	}
	at, later, err := checkpoint.Find(source, id)
	if err != nil {
		return nil, err
	}
	s, err := fork.superviseAlone(ctx, console)
	if err != nil {
		return nil, err
	}
	if !s.fresh {
		return nil, errors.Join(taken, s.release())
	}
	s.settings = loaded.Config
	if s.manifest = r.forked(name); slices.ContainsFunc(later, isSetUp) {
		s.SetUp = ""
	}
	err = s.forkFrom(r, at)
	_, err = s.leave(cmp.Or(err, error(&Ending{State: Idle, Reason: fmt.Sprintf("a fork of run %[2]s at its step %[1]d", at.Step, r.Name)})))
	return fork, err
}

// forked returns the manifest of a fork: the same task, grants and withheld paths, and none of what only one run can have.
func (m manifest) forked(name string) manifest {
	m.Name, m.Origin, m.Finished, m.HasWindow, m.Flags.Ports = name, cmp.Or(m.Origin, m.ID), false, false, ""
	m.InPlace, m.Flags.InPlace, m.Harness = false, false, false
	return m
}

func (s *supervisor) forkFrom(first *Run, at checkpoint.Snapshot) (err error) {
	s.begin()
	about := fmt.Sprintf("Fork of run %s at step %d, snapshot %s", first.Name, at.Step, at.ID)
	if _, err := s.record.Append(record.Entry{Kind: record.KindStart, Text: about}); err != nil {
		return err
	}
	if s.workspace, err = checkpoint.Fork(s.ctx, s.checkpointsUnder(s.settings), first.checkpoints(), at.ID, s.label(0, about)); err != nil {
		return err
	}
	if err := cmp.Or(s.inheritSupervision(first), s.inheritTask(first, at), s.inheritPlan(first, at)); err != nil {
		return err
	}
	// The manifest comes last, since a run that has one and no snapshot would import the project.
	if err := errors.Join(first.passPinTo(s.Run), s.recordSnapshot(s.workspace.Last()), s.save(), s.makeLatest()); err != nil {
		return err
	}
	s.fresh, s.saved = false, true
	return nil
}

func (s *supervisor) inheritSupervision(first *Run) error {
	mode, err := durable.ReadOrZero[config.Supervision](first.path(supervisionFile))
	if mode == "" {
		return err
	}
	return s.Supervise(mode)
}

// inheritTask also opens the window, so that a choice can be overridden before the fork's first start.
func (s *supervisor) inheritTask(first *Run, at checkpoint.Snapshot) error {
	if s.Task == "" {
		return nil
	}
	had, err := first.loadProgress()
	if err := cmp.Or(err, s.claimWindow()); err != nil {
		return err
	}
	notice := fmt.Sprintf("This run began as a copy of another at its step %d. Later changes are not here, whatever STATE.md says: look before you go on.", at.Step)
	return durable.WriteJSON(s.path(progressFile), progress{State: had.State, Choices: had.Choices, Stages: had.Stages, Recent: []step.Past{{Result: notice}}})
}
