package runner

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sbx/checkpoint"
	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/idle"
	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/internal/statusline"
	"sbx/limits"
	"sbx/runner/presence"
	"sbx/runner/window"
	"sbx/sandbox"
	"sbx/sandbox/engines"
	"sbx/sandbox/process"
)

// A Console is how a supervisor reaches the person.
type Console struct {
	// Say shows one message. It may hold the agent's text, and be called from any goroutine.
	Say func(message string)
	// Progress, which may be nil, shows what the person is waiting for.
	Progress *statusline.Line
	// Started, if set, is called once the run can no longer fail to start, with a
	// file in which a detached supervisor can keep what it prints.
	Started func(name, outputPath string) error
	// Ask, if set, shows a prompt and returns the line that the person types.
	Ask func(ctx context.Context, prompt string) (string, error)
}

// A supervisor holds a run's lock, and alone writes its state.
type supervisor struct {
	*Run
	console   Console
	settings  config.Config
	flags     Flags
	previous  Ending // how the last supervisor left the run
	fresh     bool   // this supervisor made the run, and nothing has happened in it yet
	hadRecord bool   // the record had lines before this supervisor came
	looping   bool   // it is there for the task, not for a command

	// ctx ends when the run must, with the reason as its cause.
	ctx  context.Context
	halt context.CancelCauseFunc

	lock       *os.File
	control    net.Listener
	record     *record.Writer
	account    *limits.Account
	window     *window.Window // nil until a task or a gate needs it
	guests     guests
	turns      turns
	overBudget atomic.Pointer[string] // why a cap last refused a request
	reviewing  atomic.Bool
	refusals   refusals
	steering   steering
	other      otherAgent
	image      imageState
	notices    notices

	stepMu sync.Mutex
	step   int

	workMu     sync.Mutex // held while the workspace is saved, judged or handed back
	workspace  *checkpoint.Workspace
	meter      *checkpoint.Meter
	unhanded   bool   // the workspace has changed since the branch was written
	baseline   string // the snapshot before the first change since this supervisor began, or last let the work pass
	saved      bool   // nothing has been able to write since the last snapshot
	handed     checkpoint.Handed
	gateFolder string

	sealMu     sync.Mutex // held while a container is started or ended
	proxy      *egress.Proxy
	gateMeter  *checkpoint.Meter
	modelPorts []uint16
	containers map[role]*sandbox.Container
	masks      heldMasks   // in place: those of the agent's latest container
	staleMasks bool        // the folder must be walked for them again
	unmasked   func() bool // in place: whether the agent's container has lost a mask
	lost       loss        // the latest that isUsable has met
	processes  presence.Processes
	onInside   func(request []byte) (string, error) // answers `sbx` in the agent's container, if set
}

// supervise takes the run's lock, or fails with presence.ErrBusy. The caller must call leave.
func (r *Run) supervise(ctx context.Context, console Console) (*supervisor, error) {
	if err := r.Project.prepare(); err != nil {
		return nil, err
	}
	lock, err := r.presence().Lock()
	if err != nil {
		return nil, err
	}
	s := &supervisor{Run: r, console: console, lock: lock, containers: map[role]*sandbox.Container{}}
	s.ctx, s.halt = context.WithCancelCause(ctx)
	if err := s.takeOver(); err != nil {
		return nil, errors.Join(err, s.release())
	}
	return s, nil
}

func (s *supervisor) takeOver() (err error) {
	// What was read before the lock was held may be out of date.
	if err := s.load(); errors.Is(err, fs.ErrNotExist) {
		s.fresh = true
	} else if err != nil {
		return err
	}
	last, err := record.Last(s.RecordPath())
	if err != nil {
		return err
	}
	s.previous, s.step, s.hadRecord = s.lastEnding(last), last.Step, last.Seq > 0
	if s.record, err = record.Open(s.RecordPath()); err != nil {
		return err
	}
	s.record.SetOwner(s.Project.Path, s.Name)
	// The last supervisor's containers are dead or dying, and must not write behind this one's back.
	old := s.presence().Last()
	if err := old.KillContainers(); err != nil {
		return err
	}
	s.unhanded = s.has(unsavedFile)
	if s.hadRecord && last.End == nil {
		s.unhanded = true
		// The mark comes first, since this supervisor may be killed too before it has saved the work.
		if err := os.WriteFile(s.path(unsavedFile), nil, 0o600); err != nil {
			return err
		}
		if err := s.recordEnding(s.previous); err != nil {
			return err
		}
	}
	s.processes = presence.Processes{Containers: map[string]process.ID{}, Limits: old.Limits}
	if s.processes.Supervisor, err = process.Identify(os.Getpid()); err != nil {
		return err
	}
	if err := s.listen(); err != nil {
		return err
	}
	return s.presence().Arrive(s.processes)
}

// configure puts loaded in force, and names what of the project's file is not.
func (s *supervisor) configure(loaded config.Loaded, flags Flags) {
	s.settings, s.flags = withGrants(loaded.Config, s.grants()), flags
	s.steering.approved = loaded.Config
	s.steering.keepDisputed = loaded.Pending != nil && slices.Contains(loaded.Pending.Ignored, "network.keep_sent")
	if pending := loaded.Pending; pending != nil && len(pending.Ignored) > 0 {
		s.say("%s is not approved, so these settings are ignored: %s. To use them, run `sbx %s`.",
			pending.Path, strings.Join(pending.Ignored, ", "), Approving(flags.Config))
	}
	if pending := loaded.Pending; pending != nil && len(pending.Kept) > 0 {
		s.say("%s has changed since it was approved, so its stricter settings still hold: %s. To drop them, run `sbx %s`.",
			pending.Path, strings.Join(pending.Kept, ", "), Approving(flags.Config))
	}
}

// boot brings up the workspace, the proxy and the agent's container.
func (s *supervisor) boot(purpose string, models []egress.Model) error {
	defer engines.Anticipate(s.settings.Engine)()
	go s.watchStopFile()
	if _, err := s.record.Append(record.Entry{Kind: record.KindStart, Text: render.Cut(purpose, 2000), Terms: s.terms()}); err != nil {
		return err
	}
	if err := s.openImage(models); err != nil {
		return err
	}
	if err := s.recordProbes(); err != nil {
		return err
	}
	if err := s.openWorkspace(); err != nil {
		return err
	}
	if err := s.fitUpper(s.workspace.Upper()); err != nil {
		return err
	}
	// Nothing runs in the container yet, so it can start while the person's edits come in.
	synced := make(chan error, 1)
	go func() {
		done := s.awhile("bringing in your changes")
		err := s.bringIn()
		done()
		synced <- err
	}()
	_, err := s.container(agent)
	if err := errors.Join(err, <-synced); err != nil {
		return err
	}
	s.fresh = false
	s.meterDisk()
	s.steering.setOpen(true)
	go s.pruneSent()
	workspace := s.workspace
	go idle.GiveBackMemory(s.ctx, func() { workspace.Shed(idleNames) })
	return nil
}

// idleNames take about a megabyte to know.
const idleNames = 5000

func (s *supervisor) watchStopFile() {
	if window.AwaitStop(s.ctx, s.Project.Path) {
		s.halt(errStopFile)
	}
}

func (s *supervisor) started() error {
	s.guests.welcome()
	if s.console.Started == nil {
		return nil
	}
	return s.console.Started(s.Name, s.path(outputFile))
}

// halted returns why the run must end now, or nil. `sbx stop` kills the container
// before it tells the supervisor, so this also looks for its request.
func (s *supervisor) halted() error {
	if s.presence().StopRequested() {
		s.halt(errStopCommand)
	} else if window.StopRequested(s.Project.Path) {
		s.halt(errStopFile)
	}
	return context.Cause(s.ctx)
}

// nextStep numbers a step. Requests belong to it until the next one begins.
func (s *supervisor) nextStep() int {
	s.stepMu.Lock()
	defer s.stepMu.Unlock()
	s.step++
	s.record.SetStep(s.step)
	return s.step
}

// cancelStep takes back the number of a step in which nothing was done.
func (s *supervisor) cancelStep(number int) {
	s.stepMu.Lock()
	defer s.stepMu.Unlock()
	if s.step == number {
		s.step--
		s.record.SetStep(s.step)
	}
}

func (s *supervisor) currentStep() int {
	s.stepMu.Lock()
	defer s.stepMu.Unlock()
	return s.step
}

func (s *supervisor) say(format string, args ...any) { s.console.Say(program.Sprintf(format, args...)) }

// awhile shows what the run waits for, and for how long, once that has taken a second. The function that it returns ends that.
func (s *supervisor) awhile(what string) (done func()) { return s.console.Progress.Begin(what) }

func (s *supervisor) note(format string, args ...any) { s.tell(record.KindNote, format, args...) }

// tell says something and keeps it in the record. A run that cannot be recorded halts.
func (s *supervisor) tell(kind record.Kind, format string, args ...any) {
	text := render.Cut(program.Sprintf(format, args...), 2000)
	s.console.Say(text)
	if _, err := s.record.Append(record.Entry{Kind: kind, Text: text}); err != nil {
		s.halt(err)
	}
}

func (s *supervisor) recordEnding(e Ending) error {
	_, err := s.record.Append(record.Entry{
		Kind: record.KindEnd, Text: render.Cut(e.Reason, 8000),
		End: &record.End{State: string(e.State), Branch: e.Branch, Verified: e.Verified},
	})
	return err
}

// leave is the one way in which a supervisor lets go of a run, whatever the cause. It
// attempts every step, and returns the error if the run ends in one.
func (s *supervisor) leave(cause error) (Result, error) {
	if isFault(cause) {
		if why := s.halted(); why != nil { // then that is what made the work fail
			cause = why
		}
	}
	s.halt(cause)
	err := s.unseal()
	s.steering.setOpen(false)
	s.guests.dismiss()
	finished := cmp.Or(s.handed.Branch, s.previous.Branch)
	if s.workspace != nil && !s.fresh {
		err = errors.Join(err, s.saveRest())
	}
	result := Result{Ending: endingOf(cause), Name: s.Name, Step: s.currentStep(), Changed: s.hasNewWork(), InPlace: s.inPlace()}
	if isFault(cause) {
		err = joinNews(cause, err)
	}
	if err != nil {
		result.Ending = endingOf(errors.New(err.Error()))
	}
	result.Branch = cmp.Or(s.handed.Branch, s.previous.Branch)
	if result.State == Done && result.Changed { // a command wrote while the check ran
		result.Reason, result.Verified, result.Branch = result.Reason+"; "+program.Reword(unverifiedSince), "", finished
	}
	if s.looping {
		result.Spent = s.spent()
	}
	s.closeNotices(result.State)
	if s.fresh {
		if s.workspace != nil { // closing it writes in the folder that is about to go
			_, s.workspace = s.workspace.Close(), nil
		}
		return result, errors.Join(err, s.discard(), s.release())
	}
	return result, errors.Join(err, s.recordEnding(result.Ending), s.release())
}

func (s *supervisor) release() (err error) {
	s.halt(nil)
	s.sealMu.Lock()
	s.masks.close()
	s.sealMu.Unlock()
	if s.control != nil {
		err = s.control.Close()
	}
	if s.workspace != nil {
		err = errors.Join(err, s.workspace.Close())
	}
	if s.account != nil {
		err = errors.Join(err, s.account.Close())
	}
	if s.record != nil {
		err = errors.Join(err, s.record.Close())
	}
	s.presence().Depart(s.processes.Supervisor)
	return errors.Join(err, s.lock.Close())
}
