package watch

import (
	"context"
	"slices"
	"time"

	"sbx/internal/record"
	"sbx/runner"
)

// A Board is the runs that are watched.
type Board struct {
	// List returns the runs. With Many it is asked again, so that new ones appear.
	List func() ([]*runner.Run, error)
	Many bool
	// Describe words an entry of the record. Its text need not be safe to show.
	Describe func(record.Entry) string
	// Loaded is called once, when the records have been read and there is something to show.
	Loaded func()

	feeds  []*feed
	listed time.Time
}

const (
	refreshEvery = 250 * time.Millisecond
	listEvery    = 2 * time.Second
)

// update reads on in each record. A run that is not running is looked at only when the runs are listed.
func (b *Board) update(also func(*feed, record.Entry)) (err error) {
	relist := time.Since(b.listed) >= listEvery
	if relist && (b.Many || b.feeds == nil) {
		err = b.list()
	}
	if relist {
		b.listed = time.Now()
	}
	for _, f := range b.feeds {
		if relist || f.running() || !b.Many {
			f.update(also)
		}
	}
	return err
}

func (b *Board) list() error {
	runs, err := b.List()
	var feeds []*feed
	for _, r := range runs {
		if i := slices.IndexFunc(b.feeds, func(f *feed) bool { return f.run.ID == r.ID }); i >= 0 {
			feeds, b.feeds = append(feeds, b.feeds[i]), slices.Delete(b.feeds, i, i+1)
		} else {
			feeds = append(feeds, &feed{run: r})
		}
	}
	b.close()
	b.feeds = feeds
	return err
}

func (b *Board) close() {
	for _, f := range b.feeds {
		f.close()
	}
}

// A Standing is a run's status, with the milestone, the stage or the task of a plan that it is at.
type Standing struct {
	runner.Status
	At string `json:"at,omitempty"`
}

// Follow is the view for where there is no terminal. It passes on what happens from now on, and each run's standing
// when that changes, until none is running.
func (b *Board) Follow(ctx context.Context, happened func(*runner.Run, record.Entry) error, changed func(Standing) error) error {
	defer b.close()
	shown := map[*feed]Standing{}
	for first := true; ; first = false {
		var unwritten error
		err := b.update(func(f *feed, e record.Entry) {
			notable := e.Action != nil || e.Gate != nil || e.Review != nil || e.Revert != nil || e.Decision != nil || e.Request != nil && (!e.Left() || e.Writes)
			if !first && notable && unwritten == nil {
				unwritten = happened(f.run, e)
			}
		})
		if first {
			b.Loaded()
		}
		for _, f := range b.feeds {
			is := Standing{f.status, f.at()}
			if was, begun := shown[f]; unwritten == nil && (!begun || was.State != is.State || was.Totals != is.Totals || was.At != is.At) {
				shown[f], unwritten = is, changed(is)
			}
			if err == nil {
				err = f.trouble
			}
		}
		if unwritten != nil {
			return unwritten
		} else if !slices.ContainsFunc(b.feeds, (*feed).running) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(refreshEvery):
		}
	}
}
