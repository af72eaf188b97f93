// Package checkpoint keeps a run's workspace: it imports the person's project,
// saves and restores each step, and hands the work back.
//
// The workspace, the home and the agent's git folder are untrusted. They are read
// by handle and as data; git on the host runs only on repositories that the agent
// cannot write. docs/store.md describes what is stored.
package checkpoint

import (
	"errors"
	"path/filepath"
	"strings"
	"time"

	"sbx/checkpoint/hostgit"
	"sbx/internal/render"
)

// ErrHideChanged says that Options.Hide is not what the run was created with.
var ErrHideChanged = errors.New("the hidden paths (`hide` and the files of secrets, those in sbx.toml under --config too) have changed since this run began, " +
	"and its copy and history were made by the old list: start a new run, or put the old list back " +
	`(of its patterns that sbx refuses, write . for \. and [*] for an escaped star, and leave out the rest)`)

// Options say where one run keeps its checkpoints.
type Options struct {
	Project string // the person's folder: absolute, no links
	Store   string // content, shared by the project's runs and safe for several processes
	Dir     string // this run's own folder; Create makes it
	Name    string // the run's branches are sbx/<Name> and sbx/<Name>-wip
	InPlace bool
	// OnBranch, in place, commits each step on the folder's own branch, and hands nothing back.
	OnBranch bool

	Include, Hide []string // gitignore patterns, relative to Project
	// Diary are paths in the home that an agent writes at every step. A change to them alone is no step to undo.
	Diary []string

	// Runs returns the Dir of every run of the project. Without it, nothing is collected and no quota holds.
	Runs func() ([]string, error)
	// StoreQuota is the most bytes that Store may take. With zero, it is thinned at a default, which halts no run.
	StoreQuota int64

	// HomeFrom is the Dir of an earlier run whose last snapshot's home carries over. Only Create reads it.
	HomeFrom string
	// SameImage says that the run at HomeFrom had this run's image, so that its upper layer carries over too.
	SameImage bool
	// FitUpper, if set, may change the upper layer before the first snapshot.
	FitUpper func(dir string) error
	// Inspected, if set, is what git has lately said of Project. Only Create reads it.
	Inspected *hostgit.Repo
}

// A Label says what a snapshot was taken for.
type Label struct {
	Step       int
	Message    string
	RecordHead string // goes in the commit's Record: trailer
}

// A Snapshot is one saved state of the workspace, the home and the upper layer.
type Snapshot struct {
	ID      string    `json:"id"`
	Step    int       `json:"step"`
	Commit  string    `json:"commit"`
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
}

// Imported is what Create brought in.
type Imported struct {
	Files   int
	LeftOut []string // ignored or hidden paths that were not brought in; a folder ends in a slash
}

// A Mask is something to mount over a path of the project.
type Mask struct {
	Path     string // relative to the project; it exists
	Source   string // a host path, or "" for an empty file or folder
	ReadOnly bool
}

// Synced is what Sync brought in.
type Synced struct {
	Changed   []string
	Conflicts []string // changed on both sides; each side keeps its version
}

// A Handover describes the work that HandBack commits.
type Handover struct {
	Finished      bool
	Branch        string // what follows sbx/ in the branch's name; empty for the run's name
	OneCommit     bool   // in place of the agent's own
	Subject, Body string
	Trailers      []string // whole lines, such as "Verified: make test"
	RecordHead    string
}

// Handed says where the work went.
type Handed struct {
	Branch, Commit string // empty when there is no work or no repository
	Files          int
	Note           string
}

// Applied is what Apply changed in the person's tree.
type Applied struct {
	Files   []string
	Notable []string // of these: what their machine or forge runs by itself, and links that leave the project
}

// A ConflictError lists the paths that kept Apply from changing anything.
type ConflictError struct{ Paths []string }

func (e *ConflictError) Error() string {
	return "the run's work conflicts with the project's own files, so nothing was changed: " + render.Line(strings.Join(e.Paths, ", "), 2000)
}

// A DiffRequest selects what to compare. From and To are snapshot ids, unique
// prefixes of them or step numbers. An empty To is the last snapshot. With an empty
// From, the result is the run's own work, without what Sync brought in.
type DiffRequest struct {
	From, To string
	Stat     bool
	// Portable asks for a patch that `git apply` takes and that is harmless on a terminal:
	// binary files, and those with control characters, are encoded.
	Portable bool
}

// A Change is one file of a diff.
type Change struct {
	Path    string `json:"path"`
	Status  string `json:"status"` // added, modified or deleted
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	Binary  bool   `json:"binary,omitempty"`
}

// WorkPath returns the folder to mount at the project's path.
func WorkPath(o Options) string {
	if o.InPlace {
		return o.Project
	}
	return filepath.Join(o.Dir, workTree)
}
