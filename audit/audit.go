// Package audit reads records: it picks entries from them, and checks that they are whole
// and that each request kept to the policy of its moment. docs/record.md is its manual.
package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"sbx/internal/program"
	"sbx/internal/record"
)

// An Owner says whose record it is. Run is empty for a project's own.
type Owner struct {
	Project string `json:"project"`
	Run     string `json:"run"`
}

func (o Owner) String() string {
	if o.Run == "" {
		return "project " + o.Project
	}
	return fmt.Sprintf("run %s of %s", o.Run, o.Project)
}

// A Source is a record on this machine, which may be gone.
type Source struct {
	Owner
	Path    string
	SentDir string
	Begun   bool                                         // something other than a head shows that it had lines
	Heads   func(context.Context) ([]record.Head, error) // those kept in commits
	Growing func() (bool, error)
}

// evidence is a record as it stood at one moment, with the heads that were kept by then.
type evidence struct {
	Owner
	text  *io.SectionReader
	heads []record.Head
	index record.Index // that `sbx log` and `sbx why` go by
}

// examine calls use unless the record was never begun. Heads that cannot be read are a finding, and the others still count.
func (t *tally) examine(ctx context.Context, s Source, use func(evidence) error) error {
	// Heads come first, so that none is of a line written after the record was measured.
	kept, err := record.KeptHeads(s.Path)
	committed, unread := s.Heads(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err := errors.Join(err, unread); err != nil {
		t.findUnreadable(s.Owner, fmt.Errorf("some of its heads cannot be read: %w", err))
	}
	e := evidence{Owner: s.Owner, text: io.NewSectionReader(bytes.NewReader(nil), 0, 0), heads: append(kept, committed...)}
	if file, err := os.Open(s.Path); err == nil {
		defer file.Close()
		e.index = *record.KeptIndex(file)
		info, err := file.Stat()
		if err != nil {
			return err
		}
		e.text = io.NewSectionReader(file, 0, info.Size())
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if e.text.Size() == 0 && len(e.heads) == 0 && !s.Begun {
		return nil
	}
	return use(e)
}

// Check audits records. One that cannot be read is a finding, and hides none of the others.
func Check(ctx context.Context, sources []Source) *Report {
	t := newTally()
	for _, s := range sources {
		if err := t.examine(ctx, s, t.check); err != nil {
			t.findUnreadable(s.Owner, err)
		}
	}
	return t.report()
}

func (t *tally) findUnreadable(owner Owner, err error) {
	t.find(Finding{owner, 0, Unreadable, program.Reword(err.Error())})
}

// check adds one record to the tally.
func (t *tally) check(e evidence) error {
	slices.SortStableFunc(e.heads, func(a, b record.Head) int { return cmp.Compare(a.Seq, b.Seq) })
	scanner := &record.Scanner{Source: e.text}
	links := chain{heads: e.heads}
	p := pass{tally: t, owner: e.Owner, scanner: scanner, chain: &links, policies: policies{scanner: scanner}}
	p.joiner.Visit = p.count
	var index record.Index
	err := scanner.Scan(e.text.Size(), func(l *record.Line) error {
		if record.IsNewer(l.Err) {
			return fmt.Errorf("line %d: %w", l.Number, l.Err)
		}
		if l.Offset < e.index.End.Offset {
			index.Add(l)
		}
		if links.add(l); l.Err == nil {
			return p.joiner.Add(l)
		}
		return nil
	})
	if errors.Is(err, record.ErrLongLine) {
		links.add(&record.Line{Number: links.lines + 1, Err: fmt.Errorf("%w, and no line after it was read", record.ErrLongLine)})
	} else if err != nil {
		return err
	}
	if err := p.joiner.Flush(); err != nil {
		return err
	}
	p.checkCounts()
	if fault := links.finish(); fault != nil {
		fault.Owner = e.Owner
		t.find(*fault)
	} else if !index.Equal(&e.index) {
		t.find(Finding{e.Owner, 0, FalseSummary, program.Reword("record.index does not match the record, so `sbx log` and `sbx why` may mislead: delete that file, which lies beside the record")})
	}
	t.Records = append(t.Records, Record{
		Owner: e.Owner, Lines: links.lines, Head: record.Head{Seq: links.lines, Hash: links.last}.String(), Heads: len(e.heads), Vouched: links.vouched,
	})
	return nil
}
