package checkpoint

import (
	"context"
	"errors"
	"io"
	"path/filepath"
)

// A Workspace is a run's open checkpoints. Its user holds the run's lock.
type Workspace struct {
	opts Options
	last Snapshot
}

// Create imports the project and takes the first snapshot.
func Create(context.Context, Options, Label) (*Workspace, Imported, error) {
	return nil, Imported{}, errors.ErrUnsupported
}

// Open continues what Create began.
func Open(Options) (*Workspace, error) { return nil, errors.ErrUnsupported }

// List returns a run's snapshots, oldest first.
func List(string) ([]Snapshot, error) { return nil, errors.ErrUnsupported }

// Diff writes a patch.
func Diff(context.Context, Options, DiffRequest, io.Writer) error { return errors.ErrUnsupported }

// Changes lists the files of a diff.
func Changes(context.Context, Options, DiffRequest) ([]Change, error) {
	return nil, errors.ErrUnsupported
}

// Apply merges the run's work into the person's tree.
func Apply(context.Context, Options) (Applied, error) { return Applied{}, errors.ErrUnsupported }

// Home returns the folder to mount as the agent's home.
func (w *Workspace) Home() string { return filepath.Join(w.opts.Dir, "home") }

// Masks returns what to mount over paths of the project.
func (w *Workspace) Masks() []Mask { return nil }

// Sync brings in what the person changed.
func (w *Workspace) Sync(context.Context, Label) (Synced, error) {
	return Synced{}, errors.ErrUnsupported
}

// Snapshot saves the present.
func (w *Workspace) Snapshot(context.Context, Label) (s Snapshot, changed bool, err error) {
	return w.last, false, errors.ErrUnsupported
}

// Last returns the latest snapshot.
func (w *Workspace) Last() Snapshot { return w.last }

// Restore goes back to a snapshot.
func (w *Workspace) Restore(context.Context, string, Label) (Snapshot, error) {
	return w.last, errors.ErrUnsupported
}

// Mirror fills the gates' folder.
func (w *Workspace) Mirror(context.Context, string, []string) (Mirrored, error) {
	return Mirrored{}, errors.ErrUnsupported
}

// HandBack writes the run's branch.
func (w *Workspace) HandBack(context.Context, Handover) (Handed, error) {
	return Handed{}, errors.ErrUnsupported
}

// Close releases the store.
func (w *Workspace) Close() error { return nil }
