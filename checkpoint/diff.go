package checkpoint

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/tree"
	"sbx/internal/render"
	"sbx/internal/scratch"
)

// Diff writes a patch, or with Stat its summary. It needs no lock. Unless Portable, the patch
// holds the files' own bytes, which the caller must make safe before they reach a terminal.
func Diff(ctx context.Context, o Options, request DiffRequest, out io.Writer) error {
	style := "--patch"
	if request.Stat {
		style = "--stat"
	} else if request.Portable {
		style = "--binary"
	}
	return withRun(o, func(r *run) error {
		_, err := r.diff(ctx, request, out, style, "--find-renames", "--full-index")
		return err
	})
}

// Changes lists the files that Diff would show, by path. It needs no lock.
func Changes(ctx context.Context, o Options, request DiffRequest) ([]Change, error) {
	var out strings.Builder
	statuses := map[string]string{}
	err := withRun(o, func(r *run) error {
		changes, err := r.diff(ctx, request, &out, "--numstat", "-z")
		for _, c := range changes {
			switch {
			case !c.Old.Exists():
				statuses[c.Path] = "added"
			case !c.New.Exists():
				statuses[c.Path] = "deleted"
			default:
				statuses[c.Path] = "modified"
			}
		}
		return err
	})
	changes := []Change{}
	for line := range strings.SplitSeq(out.String(), "\x00") {
		if columns := strings.SplitN(line, "\t", 3); len(columns) == 3 {
			// For a binary file, git prints dashes.
			added, _ := strconv.Atoi(columns[0])
			removed, _ := strconv.Atoi(columns[1])
			changes = append(changes, Change{columns[2], statuses[columns[2]], added, removed, columns[0] == "-"})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes, err
}

// Differs reports whether Diff would show anything, at a fraction of its cost.
func Differs(o Options, request DiffRequest) (differs bool, err error) {
	err = withRun(o, func(r *run) error {
		w, err := r.requested(request)
		differs = len(w.changes) > 0
		return err
	})
	return differs, err
}

// diff has git compare the changed files alone, in a repository made for the purpose.
func (r *run) diff(ctx context.Context, request DiffRequest, out io.Writer, style ...string) (_ []tree.Change, err error) {
	w, err := r.requested(request)
	if err != nil || len(w.changes) == 0 {
		return nil, err
	}
	git, err := r.git()
	if err != nil {
		return nil, err
	}
	dir, remove, err := scratch.Folder()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	if git, err = git.Init(dir, r.state.Setup.GitFormat); err != nil {
		return nil, err
	}
	sides := make([]hostgit.Commit, 2)
	var encoded []string
	for i := range sides {
		sides[i] = hostgit.Commit{Committer: r.origin.top().Signature(), Files: map[string]hostgit.File{}}
		for _, c := range w.changes {
			var file hostgit.File
			if e := [...]tree.Entry{c.Old, c.New}[i]; e.Exists() {
				file = hostgit.File{Mode: gitMode(e), Content: r.content(e)}
			}
			sides[i].Files[c.Path] = file
			if request.Portable && !request.Stat && file.Mode != 0 && holdsControls(file) {
				encoded = append(encoded, c.Path)
			}
		}
	}
	tip, err := git.Write(ctx, "", sides...)
	if err := errors.Join(err, hostgit.TreatAsBinary(dir, encoded)); err != nil {
		return nil, err
	}
	return w.changes, git.Run(ctx, nil, out, slices.Concat([]string{"diff-tree", "-r"}, style, []string{tip + "^", tip})...)
}

// holdsControls reports whether a terminal would act on the file. One that cannot be read fails later.
func holdsControls(file hostgit.File) bool {
	var controls render.Controls
	_ = file.Content.Write(&controls)
	return controls.Found
}

func (r *run) requested(request DiffRequest) (_ work, err error) {
	to := r.state
	if request.To != "" {
		if to, err = r.find(request.To); err != nil {
			return work{}, err
		}
	}
	if request.From == "" {
		return r.workSince(to.Lineage.Start, to.Trees)
	}
	from, err := r.find(request.From)
	if err != nil {
		return work{}, err
	}
	return r.workSince(from.Trees[workTree], to.Trees)
}
