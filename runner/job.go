package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/checkpoint"
	"sbx/internal/render"
	"sbx/runner/models"
	"sbx/runner/window"
)

// A Job is what the person asks of the loop. With neither Task nor FollowUp it resumes a run.
type Job struct {
	Name     string // of the run; empty for a new name, or for the latest
	Task     string // starts a new run
	FollowUp string
	Flags    Flags
	Harness  bool    // the work is in place, under the harness contract
	Answer   *Answer // to a run that waits
	// Terminal, if set, lends the person's terminal to another agent that is given no task.
	Terminal func() Terminal

	resumesPlanning bool
}

// converses reports whether job is a conversation between the person and another agent.
// Naming an agent asks for one, and a run that has no task can go on in no other way.
func (job Job) converses(r *Run) bool {
	if job.Task != "" || job.FollowUp != "" {
		return false
	}
	if r == nil || r.Task == "" {
		return job.Flags.Agent != "" || r != nil && r.Flags.Agent != ""
	}
	return job.Flags.Agent != "" && job.Terminal != nil && !job.Flags.Plan
}

// resolve returns the flags in force for job, and the run that it goes on with, if any.
func (p *Project) resolve(job Job) (Flags, *Run, error) {
	if err := p.checkSealable(); err != nil {
		return Flags{}, nil, err
	}
	r, err := p.Run(job.Name)
	switch {
	case job.converses(r) && job.Terminal == nil && (err == nil || isMissing(err)):
		return Flags{}, nil, errors.New("an agent that is given no task needs a terminal, in the foreground: give it a task, as in `sbx up --agent NAME \"TASK\"`")
	case job.Task != "" && (job.Name == "" || isMissing(err)), job.converses(r) && isMissing(err):
		return job.Flags, nil, nil
	case err != nil:
		return Flags{}, nil, err
	case job.Task != "":
		return Flags{}, nil, fmt.Errorf("a run named %s exists: pick another name, or follow up on it with `sbx up --name %[1]s --continue TEXT`", r.Name)
	case r.Task == "" && job.FollowUp == "" && !job.converses(r):
		return Flags{}, nil, fmt.Errorf("run %s has no task to resume: start one with `sbx up \"TASK\"`", r.Name)
	}
	kept := r.Flags
	if job.Flags.Agent != "" && job.Flags.Agent != kept.Agent { // the model, and the yes to it, were for another
		kept.Named, kept.AllowRemote = models.Named{}, false
	}
	return job.Flags.over(kept), r, nil
}

// Work runs the loop for job until the run ends. With an error, the Result is nil if no run was begun.
func (p *Project) Work(ctx context.Context, job Job, console Console) (*Result, error) {
	flags, r, err := p.resolve(job)
	if err != nil {
		return nil, err
	}
	if !job.converses(r) {
		job.Terminal = nil
	}
	loaded, err := p.settings(flags)
	if err != nil {
		return nil, err
	}
	if r != nil && r.Finished && !flags.Plan && job.FollowUp == "" && job.Terminal == nil && !r.hasPendingOverride() {
		if job.resumesPlanning { // which answers to no check of the project's
			return r.finishedResult("", console)
		}
		return r.finishedResult(loaded.Config.Check, console)
	}
	if window.StopRequested(p.Path) {
		return &Result{Ending: endingOf(errStopFile)}, nil
	}
	if job.Harness || flags.InPlace { // in place, a start that fails later leaves pages and a commit in the folder
		if err := p.checkMachine(ctx, loaded.Config, flags.WaiveLimits); err != nil {
			return nil, err
		}
	}
	t := &task{}
	if t.worker, err = p.workerFor(t, job, flags); err != nil {
		return nil, err
	}
	if err := t.prepare(ctx, p, &loaded.Config, flags, job, r); err != nil {
		return nil, err
	}
	if r == nil {
		if r, err = p.newRun(job); err != nil {
			return nil, err
		}
	}
	if t.supervisor, err = r.superviseAlone(ctx, console); err != nil {
		return nil, err
	}
	t.configure(loaded, flags)
	result, err := t.leave(t.work(job))
	if t.fresh {
		result.Name = ""
	}
	if job.Terminal != nil {
		result.ConversedWith = flags.Agent
	}
	result.Summary, result.Changed = t.summary, result.Changed || r.holdsWork()
	return &result, err
}

func (p *Project) newRun(job Job) (*Run, error) {
	if err := p.prepare(); err != nil {
		return nil, err
	}
	if job.Name != "" {
		return p.named(job.Name)
	}
	return p.claim(slug(cmp.Or(job.Task, job.Flags.Agent), "task"))
}

func (r *Run) finishedResult(check string, console Console) (*Result, error) {
	status, err := r.Status()
	ending := status.Ending
	if ending.State != Done && ending.State != GateFailed {
		ending = Ending{State: Done, Reason: "its task was finished; " + unverifiedSince}.reworded()
	}
	task, unread := r.loadProgress()
	if unread != nil {
		return nil, unread
	}
	if ending.State == Done && !slices.Contains([]string{"", ending.Verified, task.TriedCheck}, check) {
		return nil, fmt.Errorf("run %s has finished its task, and its work has not passed the check `%s`: try it with `sbx up --name %[1]s --check %[3]s -- true`",
			r.Name, render.Line(check, 200), render.Shell(check))
	}
	console.Say("run " + r.Name + " has finished its task, so there is nothing to resume")
	return &Result{Ending: ending, Name: r.Name, Step: status.Step, Spent: status.Spent, Changed: r.holdsWork(), InPlace: r.inPlace()}, err
}

func (r *Run) holdsWork() bool {
	differs, _ := checkpoint.Differs(r.checkpoints(), checkpoint.DiffRequest{}) // it only picks a hint
	return differs
}

// assign gives the run its task, or its follow-up.
func (m *manifest) assign(job Job) error {
	text := strings.TrimSpace(cmp.Or(job.Task, job.FollowUp))
	if text == "" {
		return nil
	}
	subject, _, _ := strings.Cut(text, "\n")
	subject = render.Line(subject, 70)
	switch {
	case m.Task == "":
		m.Task, m.Subject, m.Harness = text, subject, job.Harness
	case job.Task != "":
		return errors.New("another sbx has just started a run of that name: pick another")
	case m.Finished:
		m.Task, m.Subject = fmt.Sprintf("%s(%s) is finished. This follows up on it:\n%s", earlierTask, m.Subject, text), subject
	default:
		m.Task += "\n\nThe person adds:\n" + text
	}
	m.Finished = false
	return nil
}

// earlierTask begins the line that goes before a follow-up on a finished task.
const earlierTask = "An earlier task "
