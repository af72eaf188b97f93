package runner

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"sbx/checkpoint"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/plan"
	"sbx/runner/step"
	"sbx/runner/window"
)

// planFiles are a plan's file and, for a list, its log.
type planFiles struct {
	plan *plan.Plan
	log  []byte
}

// admitFiles leaves in the workspace the files that passed, with only what a worker may add to them. The caller holds workMu.
func (r *planRun) admitFiles() (files planFiles, refused []string, err error) {
	saved := func(file string) []byte {
		data, _ := r.workspace.SavedFile(file, plan.MaxFile) // one that is too large is as good as removed
		return data
	}
	if files.plan = r.plan; r.plan.IsCatalog() {
		return files, nil, r.place(files)
	}
	files.plan, refused = r.plan.Admit(saved(r.file()))
	passed, err := r.workspace.PassedFile(r.beside.Progress, plan.MaxFile)
	if err != nil {
		return files, nil, err
	}
	added, only := plan.Growth(passed, saved(r.beside.Progress))
	if !only {
		refused = append(refused, r.beside.Progress+" may only grow")
	}
	if files.log, err = plan.Extend(r.beside.Progress, passed, render.Cut(added, 64<<10)); err != nil {
		return files, nil, err
	}
	if err := r.place(files); err != nil || len(refused) == 0 {
		return files, nil, err
	}
	what := strings.Join(refused[:min(len(refused), 5)], "; ")
	r.progress.remember(step.Past{Result: "The supervisor took back your changes to the plan: " + what})
	entry := record.Entry{Kind: record.KindRevert, Revert: &record.Revert{Cause: "paths", Paths: []string{r.file(), r.beside.Progress}}}
	return files, refused, r.report(entry, "took back changes to the plan: %s", what)
}

// place puts the files in the workspace, and saves it. The caller holds workMu.
func (r *planRun) place(files planFiles) error {
	texts := map[string]string{files.plan.File: string(files.plan.Bytes())}
	if r.beside.Progress != "" {
		texts[r.beside.Progress] = string(files.log)
	}
	if err := window.Place(checkpoint.WorkPath(r.checkpoints()), texts); err != nil {
		return fmt.Errorf("write %s in the workspace: %w; `sbx undo` takes back what is in its way", files.plan.File, err)
	}
	return r.snapshot(r.currentStep(), "Write the plan's files")
}

// writeFiles is place, with the broken features flipped back and an entry in the log.
func (r *planRun) writeFiles(files planFiles, broken []breakage, heading, entry string) (err error) {
	for _, b := range broken {
		if files.plan, err = files.plan.Regress(b.id, b.describe()); err != nil {
			return err
		}
		r.note("%s no longer passes, so it flips back: %s", b.id, b.describe())
		entry += fmt.Sprintf("\nRegression in %s:\n\n%s", b.id, plan.Quote(b.describe()))
	}
	if r.beside.Progress != "" {
		status := files.plan.Status(r.facts)
		entry = fmt.Sprintf("\n## %s\n\n%s\n%s. Next: %s.\n", heading, entry, status.Count(), cmp.Or(status.Next, "nothing"))
		if files.log, err = plan.Extend(r.beside.Progress, files.log, entry); err != nil {
			return err
		}
	}
	return r.place(files)
}

// leaveFiles keeps a worker's own marks out of unfinished work, which the person may take.
func (r *planRun) leaveFiles() error {
	if r.plan == nil || len(r.beside.Missing) > 0 || r.progress.Pursuit.ID == "" || r.state.Delivery != nil {
		return nil
	}
	if err := r.endContainer(agent); err != nil {
		return err
	}
	r.workMu.Lock()
	defer r.workMu.Unlock()
	if err := cmp.Or(r.snapshot(r.currentStep(), "Save what was left at the end"), r.read()); err != nil {
		return err
	}
	_, _, err := r.admitFiles()
	return err
}

// A breakage is a finished task whose command fails now.
type breakage struct {
	id string
	verdict
}

// recheck runs the smoke test, if there is one, and if that passes the commands of the finished ones among tasks. The caller holds workMu.
func (r *planRun) recheck(number int, tasks []plan.Task) (smoke verdict, holding []string, broken []breakage, err error) {
	// A command that was cut short is no regression.
	defer func() { err = cmp.Or(r.interrupted(), errors.Join(err, r.endContainer(gate))) }()
	name := fmt.Sprint("smoke-", number)
	if smoke, err = r.openGate(name, nil); err == nil && smoke.passed && r.beside.Smoke != "" {
		if smoke, err = r.script(gate, "smoke test", r.beside.Smoke, name); err == nil {
			err = r.recordGate("smoke", number, smoke)
		}
	}
	if err != nil || !smoke.passed {
		return smoke, nil, nil, err
	}
	ran := map[string]verdict{}
	for _, t := range tasks {
		if !t.Done || t.Retired() {
			continue
		}
		for _, text := range t.Commands() {
			v, known := ran[text]
			if !known {
				if v, err = r.script(gate, "command", text, fmt.Sprint("regression-", number, "-", len(ran)+1)); err != nil {
					return smoke, nil, nil, err
				}
				if ran[text] = v; v.passed {
					holding = append(holding, text)
				} else if err := r.recordGate("regression", number, v); err != nil {
					return smoke, nil, nil, err
				}
			}
			if !v.passed {
				broken = append(broken, breakage{t.ID, v})
				break
			}
		}
	}
	if len(ran) > 0 && len(broken) == 0 {
		err = r.recordGate("regression", number, verdict{passed: true, command: render.Some(holding), result: fmt.Sprint(len(ran), " commands exited 0")})
	}
	return smoke, holding, broken, err
}

// lookBeforeTurn runs the smoke test, and returns its repair if it fails. Once for each supervisor it
// also flips back the features that have broken since the last one, as by the person's changes.
func (r *planRun) lookBeforeTurn() (repair *attempt, flipped bool, err error) {
	r.workMu.Lock()
	defer r.workMu.Unlock()
	var suspects []plan.Task
	if !r.checked {
		suspects = r.plan.Tasks
	}
	smoke, _, broken, err := r.recheck(r.currentStep(), suspects)
	if err != nil {
		return nil, false, err
	}
	if r.checked = true; !smoke.passed {
		r.note("%s, so that is repaired first", smoke.describe())
		return r.repair(smoke.describe() + "\n" + render.Cut(smoke.output, 2000)), false, nil
	}
	if len(broken) == 0 {
		return nil, false, nil
	}
	files, _, errFiles := r.admitFiles()
	pending, err := r.pendingEdits(r.keepsRootPages())
	if err := cmp.Or(errFiles, err); err != nil {
		return nil, false, err
	}
	if len(pending) > 0 { // a commit of the marks would hand back work that no gate has seen
		return r.repair(broken[0].id + " is broken: " + broken[0].describe()), false, nil
	}
	const subject = "Mark features that no longer pass"
	if err := r.writeFiles(files, broken, subject, ""); err != nil {
		return nil, false, err
	}
	r.baseline, r.state.Uncommitted = "", subject
	err = r.handBack(checkpoint.Handover{Finished: true, OneCommit: true, Subject: subject})
	r.noteCommit()
	return nil, true, cmp.Or(err, r.keep())
}
