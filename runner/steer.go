package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"sbx/egress"
	"sbx/images"
	"sbx/internal/config"
	"sbx/internal/frame"
	"sbx/runner/presence"
)

const (
	steerService = "steer"

	kindOrder   frame.Kind = 1
	kindOutcome frame.Kind = 2
)

// An order asks a supervisor to change its policy. With no Grant, it is to read its settings again.
type order struct {
	Grant *Grant
	Saved bool   // the Grant is in the project's file
	File  string // the settings file that was approved
}

type outcome struct {
	Steered
	NotNow bool // the supervisor is starting or leaving
	Error  string
}

// Steered is what came of a change to one run's policy.
type Steered struct {
	Run       string
	Running   bool     // and the change binds its open connections
	Made      bool     // the run is new
	OtherFile string   // the settings file that the run follows in place of the approved one, so that nothing changed
	Waiting   []string // settings that it takes only when it next starts
	Caveats   []string
}

// steering is the part of a supervisor that other commands may change.
type steering struct {
	mu       sync.Mutex    // held while the policy changes
	open     bool          // there is a proxy to change
	approved config.Config // the settings whose policy is in force, without the run's grants
	started  config.Config // the settings as the files and flags had them at the start
	models   []egress.Model
	news     []Grant // that the loop has not been told of
	// keepDisputed is set while a keep_sent awaits approval. Erring towards keeping can be undone.
	keepDisputed bool
	saving       sync.Mutex // held while the manifest is written, or its grants are read beside that
}

// setOpen waits for a change that is under way.
func (s *steering) setOpen(open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = open
}

// steer has the run's supervisor carry out o. If there is none, it does so itself for a grant, and nothing otherwise.
func (r *Run) steer(ctx context.Context, o order, console Console) (done Steered, err error) {
	defer func() { done.Run = r.Name }()
	for began := time.Now(); time.Since(began) < time.Minute; {
		if done, err = r.steerUnsupervised(ctx, o, console); !errors.Is(err, presence.ErrBusy) {
			return done, err
		}
		answer, err := r.send(ctx, o)
		switch {
		case err != nil:
			return done, err
		case answer.Error != "":
			return done, fmt.Errorf("the policy of run %s is unchanged: %s", r.Name, answer.Error)
		case !answer.NotNow:
			return answer.Steered, nil
		}
		if err := pause(ctx, 10*time.Millisecond); err != nil {
			return done, err
		}
	}
	return done, fmt.Errorf("the policy of run %s is unchanged, because the run is still starting or ending: try again", r.Name)
}

// steerUnsupervised fails with presence.ErrBusy when the run has a supervisor.
func (r *Run) steerUnsupervised(ctx context.Context, o order, console Console) (Steered, error) {
	if o.Grant == nil {
		held, err := r.presence().Held()
		if held {
			err = presence.ErrBusy
		}
		return Steered{}, err
	}
	s, err := r.supervise(ctx, console)
	if err != nil {
		return Steered{}, err
	}
	done, err := s.takeWhileStopped(*o.Grant, o.Saved)
	_, unsaved := s.leave(&s.previous)
	return done, errors.Join(err, unsaved)
}

// send gives the order only to a supervisor that has shown that it is listening, so that
// one that is frozen does not carry it out later, after the person was told otherwise.
func (r *Run) send(ctx context.Context, o order) (answer outcome, err error) {
	const advice = "`sbx stop --name %[1]s` ends the run and all its traffic"
	conn, err := r.askUnlessFrozen(ctx, steerService)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return answer, fmt.Errorf("the policy of run %s is unchanged, because its supervisor does not answer: "+advice, r.Name)
	} else if err != nil {
		return outcome{NotNow: true}, nil // it has not opened its socket yet, or has closed it
	}
	defer conn.Close()
	defer time.AfterFunc(time.Minute, func() { _ = conn.Close() }).Stop()
	if conn.Send(kindOrder, o) != nil || conn.Receive(kindOutcome, &answer) != nil {
		return answer, fmt.Errorf("the supervisor of run %s did not confirm the change, so do not count on it: try again, or "+advice, r.Name)
	}
	return answer, nil
}

func (s *supervisor) serveSteer(conn *frame.Conn) {
	var o order
	if conn.Send(kindHeard, nil) == nil && conn.Receive(kindOrder, &o) == nil {
		_ = conn.Send(kindOutcome, s.obey(o)) // the asker may have left
	}
}

func (s *supervisor) obey(o order) (answer outcome) {
	s.steering.mu.Lock()
	defer s.steering.mu.Unlock()
	if !s.steering.open || s.ctx.Err() != nil {
		return outcome{NotNow: true}
	}
	if o.Saved && !s.follows(s.flags, "") { // a run of commands keeps no flags in its manifest
		return outcome{}
	}
	var err error
	if o.Grant != nil {
		if answer.Steered, err = s.take(*o.Grant, o.Saved); err == nil && s.looping {
			s.steering.news = append(s.steering.news, *o.Grant)
		}
	} else {
		answer.Steered, err = s.reload(o.File)
	}
	if answer.Running = true; err != nil {
		answer.Error, answer.NotNow = err.Error(), s.ctx.Err() != nil
	}
	return answer
}

// enforce returns once next binds the proxy's open connections, if there is a proxy.
func (s *supervisor) enforce(next config.Config, done *Steered) error {
	if !s.steering.open {
		return nil
	}
	variables, files := s.proxy.Environment(proxyURL(), images.CAPath), s.proxy.Files(images.CAPath)
	if err := s.proxy.Update(s.ctx, s.policyOf(next)); err != nil {
		return err
	}
	s.refusals.forget()
	if !slices.Equal(variables, s.proxy.Environment(proxyURL(), images.CAPath)) || !maps.Equal(files, s.proxy.Files(images.CAPath)) {
		done.Waiting = append(done.Waiting, "the variables and files that point tools at presets and services")
	}
	if err := s.reconnect(); err != nil {
		done.Caveats = append(done.Caveats, "a granted port of this machine does not appear inside: "+err.Error())
	}
	return nil
}
