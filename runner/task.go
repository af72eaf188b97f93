package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/frame"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/gates"
	"sbx/runner/library"
	"sbx/runner/loop"
	"sbx/runner/models"
	"sbx/runner/step"
	"sbx/runner/window"
	"sbx/sandbox"
)

const (
	// MaxText bounds a task or a skill.
	MaxText = 1 << 20
	// mostRestarts is how often in a row the container may end by itself before the run does.
	mostRestarts = 3
)

var restartNotice = step.Past{Result: "The container was started again, so nothing is running in it and /tmp is empty."}

// A task is a supervisor that drives the loop.
type task struct {
	*supervisor
	worker            worker
	model             egress.Model
	effort            effort
	spares            []egress.Model
	skill, shortSkill string
	progress          progress
	since             time.Time // when progress.Elapsed was last brought up to date
	mounted           []*os.File
	restarts          int
	toldOf            loss
	unmaskedIn        int // the count of the step in which a mask was last lost
	summary           string
	remarks           []string // what keeps the run's passes from being clean ones

	scores gates.Scores
	cast   []egress.Model // those that are better than the first in some role

	library *library.Library // nil unless the settings name one
	stages  []string         // that the person has just named
	exam    *exam

	briefing string
	briefed  bool       // the repository is the memory
	choosing sync.Mutex // guards the pages, and the choices and state in progress

	assignment assignment
	outcome    *upshot
	watch      gates.Watch
	buildKnown bool
	consulting *consultation

	supervised config.Supervision
	byHand     bool // no model works under this supervisor, or no longer
	given      *Answer
	accepting  bool
	permitted  string // the uses of tools that another agent may make next
}

// prepare settles all that can be refused before a run exists. The run r is nil for a new one.
func (t *task) prepare(ctx context.Context, p *Project, c *config.Config, flags Flags, job Job, r *Run) (err error) {
	planned := manifest{}
	if r != nil {
		planned = r.manifest
	}
	if err := planned.assign(job); err != nil {
		return err
	}
	if c.Gates.Skills != "" && flags.Skill == "" && !flags.Plan && !planned.Harness && job.Terminal == nil {
		if t.library, err = library.Open(c.Gates.Skills); err != nil {
			return err
		}
	}
	if t.stages, err = t.namedStages(job.Flags.Stages); err != nil {
		return err
	}
	mode, err := r.supervisionUnder(*c)
	if err != nil {
		return err
	}
	if t.byHand = !planned.Harness && job.Terminal == nil && cmp.Or(job.Flags.Supervision, mode) == config.ByHand; t.byHand {
		t.cast = models.ForCommand(c, flags.Wish)
		return nil
	}
	listed := *c
	if err := t.castModels(ctx, p, c, flags, planned.Harness); err != nil {
		return err
	}
	t.castByDifficulty(ctx, c, listed, flags)
	if flags.Replay != "" {
		if _, err := models.OpenReplay(flags.Replay, 0); err != nil {
			return err
		}
	}
	for text, path := range map[*string]string{&t.skill: c.Skill, &t.shortSkill: c.ShortSkill} {
		if path == "" {
			continue
		}
		if *text, err = config.ReadText(path, MaxText); err != nil {
			return fmt.Errorf("read the skill: %w", err)
		}
	}
	if flags.Agent != "" { // it minds its own window
		return nil
	}
	return loop.Fits(step.Context{
		Model: step.Model{ContextTokens: t.model.Context, ReplyTokens: t.model.Reply},
		Task:  planned.Task, Check: c.Check, Skill: t.skill, ShortSkill: t.shortSkill,
	})
}

// work takes steps until the run ends, and returns why it did.
func (t *task) work(job Job) error {
	defer t.dropMounted()
	if err := t.start(job); err != nil {
		return err
	}
	return t.withinTime(func() error {
		if t.exam != nil {
			return t.sitExam()
		}
		cause := t.pursueJob(job)
		return cmp.Or(t.leavePages(), cause)
	})
}

func (t *task) start(job Job) (err error) {
	t.looping, t.given, t.onInside = true, job.Answer, t.hearCall
	if t.fresh {
		t.begin()
	}
	if err := t.awaitOthersSaved(); err != nil { // before the pages in the project are read
		return err
	}
	if t.progress, err = t.loadProgress(); err != nil {
		return err
	}
	if err := t.recallUnderway(); err != nil {
		return err
	}
	if t.flags.Replay != t.Flags.Replay {
		t.progress.Replayed = 0
	}
	t.Flags = t.flags
	if err := errors.Join(t.assign(job), t.claimWindow()); err != nil {
		return err
	}
	t.Finished = t.Finished && job.Terminal != nil // else an override has come since
	if !t.fresh {
		if err := t.save(); err != nil {
			return err
		}
	}
	if mode := job.Flags.Supervision; mode != "" {
		if err := t.Supervise(mode); err != nil {
			return err
		}
	}
	if job.FollowUp != "" { // a new instruction makes the old question moot
		t.progress.Waiting, t.progress.Taken = nil, ""
	}
	if t.flags.Replay != "" {
		if t.model.Transport, err = models.OpenReplay(t.flags.Replay, t.progress.Replayed); err != nil {
			return err
		}
	}
	if t.previous.State == Paused {
		if err := t.writePage(window.StateFile, withoutPause); err != nil {
			return err
		}
	}
	if err := t.readRootPages(); err != nil {
		return err
	}
	if err := t.holdMounted(); err != nil {
		return err
	}
	if err := t.openNotices(); err != nil {
		return err
	}
	resumed := !t.fresh
	if err := t.boot(t.Task, t.allModels()); err != nil {
		return err
	}
	if err := cmp.Or(t.readBriefing(), t.recordBriefing()); err != nil {
		return err
	}
	if !t.byHand {
		t.note("model: %s", models.Describe(t.model.Model, t.flags.Wish))
		t.askForScore()
	}
	if t.stages != nil {
		t.progress.enter(t.stages)
		t.since = time.Now()
		if err := t.saveProgress(); err != nil {
			return err
		}
	}
	if resumed {
		t.progress.remember(restartNotice)
	}
	if err := t.setUp(); err != nil {
		return err
	}
	if !t.byHand {
		if err := t.readyAgent(); err != nil {
			return err
		}
	}
	if err := t.tryCheckOnce(); err != nil {
		return err
	}
	t.stayAwake(0)
	return t.started()
}

func (t *task) tryCheckOnce() error {
	if t.flags.NewPlan != nil { // there is nothing to check yet
		return nil
	}
	check := t.settings.Check
	if check == "" && !t.flags.Plan && t.exam == nil && t.library == nil {
		t.say("there is no check, so nothing will be verified")
	}
	if check == "" || check == t.progress.TriedCheck {
		return nil
	}
	v, err := t.tryCheck()
	if err != nil {
		return err
	}
	pending, err := t.workspace.Pending()
	if err != nil {
		return err
	}
	if t.Finished && !v.passed { // a conversation has brought a new check
		t.Finished = false
		if err := t.save(); err != nil {
			return err
		}
	}
	t.progress.TestsRun, t.progress.Recount = checksTally([]verdict{v}).Ran, len(pending.Edits) > 0
	t.progress.TriedCheck, t.progress.CheckFailed = check, !v.passed && len(pending.Edits) == 0
	t.progress.remember(step.Past{Result: "Before your work, the check ended with: " + v.result, Output: v.output, File: v.file})
	return nil
}

// takeStep returns nil when the run goes on.
func (t *task) takeStep() error {
	t.hearGrants()
	number := t.nextStep()
	proposal, err := t.nextProposal(number)
	refusal := ""
	if err == nil {
		proposal.Action, refusal, err = t.permit(number, proposal)
	}
	if err == nil {
		err = t.setApart(number)
	}
	if err != nil {
		if t.cancelStep(number); errors.Is(err, errMovedOn) {
			return nil
		}
		return t.survive(err)
	}
	action := record.Action{PromptTokens: proposal.PromptTokens}
	past, failed := step.Past{Number: number, Action: proposal.Action, Result: refusal}, true
	switch {
	case refusal != "":
	case proposal.Unreadable == "" && proposal.Action.Tool == step.Done:
		if err = t.claimDone(claim{number, proposal.Action, action}); errors.Is(err, sandbox.ErrEnded) {
			err = t.survive(err)
		}
		return err
	default:
		past, failed, err = t.carryOut(number, proposal)
	}
	if errors.Is(err, sandbox.ErrEnded) {
		err = t.survive(err)
	} else {
		t.restarts = 0
		t.tellOfLoss()
	}
	t.progress.remember(past)
	if action = recordOf(past, failed, action); err != nil {
		return cmp.Or(t.closeStep(number, action), err)
	}
	return t.afterStep(number, action, fmt.Sprint(past.Action, past.Result, past.Output))
}

// nextProposal returns the action that awaits the person's answer, or else asks the model for one.
func (t *task) nextProposal(number int) (step.Proposal, error) {
	if t.waitsFor(anAction) {
		return t.progress.Waiting.Proposal, nil
	}
	c, err := t.context(number)
	if err != nil {
		return step.Proposal{}, err
	}
	defer t.awhile(fmt.Sprintf("step %d: waiting for the model", number))()
	return t.propose(agent, c)
}

// survive lets the run outlive a container that ended by itself, as at its memory limit.
func (t *task) survive(err error) error {
	if why := t.interrupted(); why != nil || !errors.Is(err, sandbox.ErrEnded) {
		return cmp.Or(why, err)
	}
	if t.tellOfLoss().unmasked {
		// The agent can bring that about too, so only the first in a step is free.
		if t.unmaskedIn > t.progress.Steps {
			t.progress.Steps++
		}
		t.unmaskedIn = t.progress.Steps + 1
		return nil
	}
	if t.restarts++; t.restarts > mostRestarts {
		return err
	}
	t.note("%v; starting another", err)
	return nil
}

// tellOfLoss tells the model if its container was lost since the last call, and returns that loss.
func (t *task) tellOfLoss() loss {
	lost := t.lastLoss()
	if lost == t.toldOf {
		return loss{}
	}
	t.toldOf = lost
	t.progress.remember(restartNotice)
	return lost
}

// propose has the loop ask the model for an action.
func (t *task) propose(in role, c step.Context) (proposal step.Proposal, err error) {
	number := c.Number
	c.Model = t.reach()
	t.overBudget.Store(nil)
	defer time.AfterFunc(15*time.Second, func() { t.say("step %d  waiting for the model", number) }).Stop()
	retries := 0
	err = t.converse(t.ctx, in, step.ProposeService, c, &proposal, func(f frame.Frame) error {
		var retry step.Retry
		if retries++; f.Decode(&retry) != nil || retries > 100 {
			return frame.Unexpected(f)
		}
		t.note("%s; that was attempt %d of %d, and the next is in %s",
			render.Line(retry.Cause, 200), retry.Attempt, retry.Of, retry.Wait.Round(time.Millisecond))
		return nil
	})
	if err != nil {
		return proposal, err
	}
	if proposal.Failure == nil {
		if t.flags.Replay != "" {
			t.progress.Replayed++
		}
		reply, err := json.Marshal(proposal.Reply)
		return proposal, errors.Join(err, t.window.Append(window.RepliesFile, string(reply)+"\n"))
	}
	// That a cap refused the call is the proxy's word, not the loop's.
	if reason := t.overBudget.Load(); reason != nil {
		return proposal, t.moveOn(number, *reason)
	}
	return proposal, errors.New(render.Cut(proposal.Failure.Message, 2000))
}

func (t *task) converse(ctx context.Context, in role, service string, request, answer any, progress func(frame.Frame) error) error {
	container, err := t.container(in)
	if err != nil {
		return err
	}
	err = container.Converse(ctx, service, func(conn *frame.Conn) error { return step.Call(conn, request, progress, answer) })
	if err != nil {
		return cmp.Or(t.interrupted(), err)
	}
	return nil
}
