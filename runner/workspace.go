package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/checkpoint"
	"sbx/internal/idle"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/window"
)

// openWorkspace opens the run's workspace, or imports the project if the run is new.
func (s *supervisor) openWorkspace() error {
	if err := cmp.Or(s.checkPlace(), s.awaitOthersSaved()); err != nil {
		return err
	}
	defer s.awhile("saving the project's files")()
	err := s.openOrImport()
	if err == nil && s.inPlace() {
		go s.watchRepositories(s.workspace)
	}
	return err
}

func (s *supervisor) openOrImport() (err error) {
	if !s.fresh {
		if err := s.resumeWithheld(); err != nil {
			return err
		}
		s.workspace, err = checkpoint.Open(s.checkpointsUnder(s.settings))
		if !errors.Is(err, fs.ErrNotExist) || s.currentStep() > 0 { // else an import was cut short
			return err
		}
	} else if err := cmp.Or(s.withhold(), s.withholdRootPages()); err != nil {
		return err
	}
	options := s.checkpointsUnder(s.settings)
	options.FitUpper, options.Inspected = s.fitUpper, s.image.inspected
	if earlier := s.Project.newestSaved(); earlier != nil && s.mayInherit(earlier) {
		options.HomeFrom, options.SameImage = earlier.checkpoints().Dir, s.image.settings != nil // fitUpper looks closer
	} else if earlier != nil {
		s.say("the home of run %s does not carry over, since it may hold what is left out", earlier.Name)
	}
	if err := errors.Join(s.save(), s.makeLatest()); err != nil {
		return err
	}
	var imported checkpoint.Imported
	if s.workspace, imported, err = checkpoint.Create(s.ctx, options, s.label(0, "Start")); err != nil {
		return err
	}
	if !s.inPlace() {
		s.say("run %s works on a private copy of %s", s.Name, s.Project.Path)
	} else if !s.Harness {
		s.say("run %s works in %s itself; `sbx undo` takes a step back", s.Name, s.Project.Path)
	}
	if s.PagesWithheld {
		s.note("left out, as confidential: %s, which an earlier run wrote while it had those paths", strings.Join(rootPages, " and "))
	}
	if len(imported.LeftOut) > 0 {
		s.say("left out, as ignored or hidden: %s", render.Some(imported.LeftOut))
	}
	return s.recordSnapshot(s.workspace.Last())
}

// newestSaved returns the newest run that has a snapshot, or nil. One that is importing
// the project, or was killed at it, has none, and neither has one whose journal is damaged.
func (p *Project) newestSaved() *Run {
	runs, _ := p.Runs() // one that cannot be read must not keep a new one from starting
	for _, r := range slices.Backward(runs) {
		if checkpoint.HasSnapshot(r.checkpoints().Dir) {
			return r
		}
	}
	return nil
}

// begin fills in the manifest of a new run.
func (s *supervisor) begin() {
	s.Format, s.Path, s.Created = runFormat, s.Project.Path, time.Now().UTC()
	s.ID, s.InPlace = strings.ToLower(rand.Text()), s.flags.InPlace
	earlier, _ := s.Project.Runs() // one that cannot be read must not keep a new one from starting
	if s.Number = 1; len(earlier) > 0 {
		s.Number += earlier[len(earlier)-1].Number
	}
}

// discard removes a run that never started. It holds nothing but a copy of the project.
func (s *supervisor) discard() error {
	if err := os.Remove(s.path(manifestFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if s.hadRecord { // of a run whose manifest was lost
		return nil
	}
	_ = os.RemoveAll(s.path()) // what is left of it is no run
	if s.window != nil {
		_ = os.RemoveAll(filepath.Join(s.Project.Path, s.window.Path))
	}
	return nil
}

// claimWindow opens the run's window. What is there before the run first opens it came from elsewhere.
func (s *supervisor) claimWindow() error {
	if !s.HasWindow && window.Taken(s.Project.Path, s.Name) {
		return fmt.Errorf("%s/%s was not made by this run, so it cannot be trusted: move it away, or pick another --name", window.Folder, s.Name)
	}
	if !s.HasWindow {
		if s.HasWindow = true; !s.fresh {
			if err := s.save(); err != nil {
				return err
			}
		}
	}
	var err error
	s.window, err = window.Open(s.Project.Path, s.Name, s.path(spareWindow))
	s.meterWindow()
	return err
}

func (s *supervisor) label(step int, message string) checkpoint.Label {
	return checkpoint.Label{Step: step, Message: render.Line(message, 100), RecordHead: s.record.Head()}
}

// bringIn merges in what the person has changed since the run last looked.
func (s *supervisor) bringIn() error {
	if s.fresh && !s.inPlace() { // the import has just looked
		return nil
	}
	if err := s.checkNewClasses(); err != nil {
		return err
	}
	s.workMu.Lock()
	defer s.workMu.Unlock()
	if s.inPlace() {
		if settled, err := s.bringInPlace(); settled {
			return err
		}
	}
	before := s.workspace.Last().ID
	synced, err := s.workspace.Sync(s.ctx, s.label(s.currentStep(), checkpoint.BringingIn))
	if err != nil {
		return fmt.Errorf("bring your changes into run %s: %w", s.Name, err)
	}
	if len(synced.Changed) > 0 {
		s.note("brought in your changes: %s", render.Some(synced.Changed))
	}
	if len(synced.Conflicts) > 0 {
		s.note("you and the run both changed %s: each keeps its own version, so merging the work will conflict", render.Some(synced.Conflicts))
	}
	if last := s.workspace.Last(); last.ID != before {
		return s.recordSnapshot(last)
	}
	return nil
}

// finishStep records what a step did, and saves what it changed.
func (s *supervisor) finishStep(step int, action record.Action) error {
	action.Subject, action.Result = render.Cut(action.Subject, 2000), render.Cut(action.Result, 2000)
	if _, err := s.record.Append(record.Entry{Kind: record.KindStep, Step: step, Action: &action}); err != nil {
		return err
	}
	s.workMu.Lock()
	defer s.workMu.Unlock()
	// Steps that run side by side end in any order, but snapshots must stay in the order of their steps.
	if latest := s.currentStep(); latest != step && s.turns.wanted.Load() {
		return s.snapshot(latest, fmt.Sprintf("Step %d: cut short", latest))
	}
	return s.snapshot(max(step, s.workspace.Last().Step), fmt.Sprintf("Step %d: %s %s", step, action.Tool, action.Subject))
}

// snapshot saves the workspace even while the run is being stopped. The caller holds workMu.
func (s *supervisor) snapshot(step int, message string) error {
	before := s.workspace.Last()
	saved, changed, err := s.workspace.Snapshot(context.WithoutCancel(s.ctx), s.label(step, message))
	s.sayDisarmed(s.workspace)
	defer s.checkDisk()
	idle.Stir()
	if err != nil && !changed {
		return fmt.Errorf("the workspace could not be saved, so the run cannot go on: %w", err)
	}
	if !changed {
		return nil
	}
	if saved.Commit != before.Commit {
		s.unhanded, s.baseline = true, cmp.Or(s.baseline, before.ID)
	}
	return errors.Join(s.recordSnapshot(saved), err)
}

// hasNewWork reports whether a diff from the baseline shows anything. A shell's history
// in the home, or the index that `git status` refreshes, makes a snapshot and is no work.
func (s *supervisor) hasNewWork() bool {
	s.workMu.Lock()
	defer s.workMu.Unlock()
	if s.baseline == "" {
		return false
	}
	request := checkpoint.DiffRequest{From: s.baseline, To: s.workspace.Last().ID}
	differs, err := checkpoint.Differs(s.checkpoints(), request)
	return differs || err != nil
}

func (s *supervisor) recordSnapshot(saved checkpoint.Snapshot) error {
	_, err := s.record.Append(record.Entry{
		Kind: record.KindSnapshot, Step: saved.Step, Snapshot: &record.Snapshot{ID: saved.ID, Commit: saved.Commit},
	})
	return errors.Join(err, s.record.Sync()) // the commit names this record's head
}

// handBack writes the run's branch from the last snapshot. The caller holds workMu.
func (s *supervisor) handBack(handover checkpoint.Handover) error {
	handover.Subject, handover.RecordHead = cmp.Or(handover.Subject, s.Subject, "Work of run "+s.Name), s.record.Head()
	handed, err := s.workspace.HandBack(context.WithoutCancel(s.ctx), handover)
	if err != nil {
		return fmt.Errorf("the work is saved, and `sbx apply` brings it in, but its branch could not be written: %w", err)
	}
	s.handed, s.unhanded = handed, false
	if handed.Note != "" {
		s.note("%s", handed.Note)
	}
	return nil
}

// saveRest saves what was written since the last step, and hands back unfinished work.
// If it fails, it leaves a mark for the next supervisor to try again.
func (s *supervisor) saveRest() (err error) {
	s.workMu.Lock()
	defer s.workMu.Unlock()
	defer func() {
		if err != nil {
			_ = os.WriteFile(s.path(unsavedFile), nil, 0o600) // empty, so that it fits on a full disk
		} else {
			_ = os.Remove(s.path(unsavedFile)) // a stale one only costs another try
		}
	}()
	if !s.saved {
		if err := s.snapshot(s.currentStep(), "Save what was left at the end"); err != nil {
			return err
		}
	}
	if !s.unhanded {
		return nil
	}
	return s.handBack(checkpoint.Handover{})
}
