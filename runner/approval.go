package runner

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/presence"
)

// RecordPath returns the file that holds the project's own record: approvals and saved grants.
func (p *Project) RecordPath() string { return p.stateDir(recordFile) }

// A clerk holds the project's lock, and alone writes its record and its approvals.
// A line is on disk before what it reports is in force.
type clerk struct {
	record  *record.Writer
	sources config.Sources
}

// withClerk waits a short while for the project's lock, which is held only to write.
func (p *Project) withClerk(ctx context.Context, use func(clerk) error) error {
	if err := p.prepare(); err != nil {
		return err
	}
	stuck := errors.New("another sbx is changing this project's approvals and does not finish, so nothing was changed: " +
		"end or resume that one (it may be suspended), and try again")
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Second, stuck)
	defer cancel()
	folder := presence.Folder(p.stateDir())
	lock, err := folder.Lock()
	for ; errors.Is(err, presence.ErrBusy); lock, err = folder.Lock() {
		if err := pause(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	writer, err := record.Open(p.RecordPath())
	if err != nil {
		return err
	}
	writer.SetOwner(p.Path, "")
	return errors.Join(use(clerk{writer, p.Sources("")}), writer.Close())
}

func keep(w *record.Writer, kind record.Kind, text string) error {
	if _, err := w.Append(record.Entry{Kind: kind, Text: render.Cut(text, 8000)}); err != nil {
		return err
	}
	return w.Sync()
}

func (c clerk) keepApproval(what string, content []byte) error {
	return keep(c.record, record.KindApproval, fmt.Sprintf("approved sha256:%x, which is %s", sha256.Sum256(content), what))
}

func (c clerk) approve(pending *config.Pending) error {
	if err := c.keepApproval(pending.Path, []byte(pending.Text)); err != nil {
		return err
	}
	return config.Approve(c.sources, pending)
}

// Approve approves the content that was shown. Reload brings it into the runs that are running.
func (p *Project) Approve(ctx context.Context, pending *config.Pending) error {
	return p.withClerk(ctx, func(c clerk) error { return c.approve(pending) })
}
