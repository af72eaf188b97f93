// Package notify tells a person who is not at the terminal how a run stands.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/internal/render"
	"sbx/runner/session"
)

// patience bounds the delivery of one notice.
const patience = 10 * time.Second

// An Event is the occasion of a notice.
type Event string

// The events.
const (
	Progress Event = "progress"
	Warning  Event = "warning"
	Pause    Event = "pause" // the run goes on once the person acts
	End      Event = "end"
)

// A Notice is in sbx's own words alone, so that the agent can send nothing out in one.
type Notice struct {
	Event   Event        `json:"event"`
	Project string       `json:"project"` // the folder's name
	Run     string       `json:"run"`
	State   string       `json:"state"`
	Step    int          `json:"step"`
	Spent   money.Micros `json:"spent_usd"`
	Text    string       `json:"text"`
}

// A Messenger delivers notices as the settings say.
type Messenger struct {
	config.Notify
	Project string
	Post    func(ctx context.Context, body []byte) error // to the webhook; nil for none
}

// Send returns once every way has been tried, with the failures of those that the person set up.
func (m Messenger) Send(ctx context.Context, n Notice) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it took more than %s", patience))
	defer cancel()
	n.Project = render.Line(filepath.Base(m.Project), 100)
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	var group sync.WaitGroup
	var unrun, unposted error
	if !m.NoDesktop {
		group.Go(func() { _ = session.Notify(ctx, "sbx: "+n.Project, n.Text) }) // many machines have no desktop
	}
	if m.Command != "" {
		group.Go(func() { unrun = m.run(ctx, n, body) })
	}
	if m.Post != nil {
		if err := m.Post(ctx, body); err != nil {
			unposted = fmt.Errorf("the webhook failed: %w", err)
		}
	}
	group.Wait()
	return errors.Join(unrun, unposted)
}

// run starts the command outside the project, whose files the agent may have written.
func (m Messenger) run(ctx context.Context, n Notice, body []byte) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", m.Command)
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = "/", bytes.NewReader(append(body, '\n')), time.Second
	cmd.Env = append(os.Environ(), "SBX_EVENT="+string(n.Event), "SBX_TEXT="+n.Text, "SBX_RUN="+n.Run, "SBX_PROJECT="+m.Project)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	_, err := cmd.Output()
	if ctx.Err() != nil && err != nil {
		err = context.Cause(ctx)
	} else if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = fmt.Errorf("%w: %s", err, render.Line(strings.TrimSpace(string(exit.Stderr)), 300))
	}
	if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it may leave a program behind, holding the pipe
		return nil
	}
	return fmt.Errorf("the command under [notify] failed: %w", err)
}
