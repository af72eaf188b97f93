package hostgit

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/checkpoint/gitobj"
)

// A rename is one file's change of name. Paths are from the top of the repository.
type rename struct{ from, to string }

// A commitChanges is what one commit did, against each of its parents.
type commitChanges struct {
	id      string
	added   []string
	deletes bool
}

// secretContents returns the ids of all that hidden files have held, under any name that they had.
// Of the files at r's HEAD, it takes those out of present that have since been moved to a hidden path.
func (g Git) secretContents(ctx context.Context, r *Repo, own Git, present map[string]File, hidden func(full string) bool) (map[string]bool, error) {
	log, err := own.Output(ctx, "log", "--format=%H", "--raw", "-m", "-z", "--root", "--no-abbrev", "--no-renames", r.Head, "--")
	if err != nil {
		return nil, err
	}
	versions := map[string][]string{}
	var commits []commitChanges
	for rest := fields(log); len(rest) > 0; rest = rest[1:] {
		words := strings.Fields(rest[0])
		if len(words) != 5 || len(rest) < 2 || len(commits) == 0 {
			commits = append(commits, commitChanges{id: strings.TrimSpace(rest[0])})
			continue
		}
		rest = rest[1:]
		c, path := &commits[len(commits)-1], rest[0]
		versions[path] = append(versions[path], words[3])
		if c.deletes = c.deletes || words[4] == "D"; words[4] == "A" {
			c.added = append(c.added, path)
		}
	}
	moved, err := g.movedSinceHead(ctx, r, own, present, hidden)
	if err != nil {
		return nil, err
	}
	former := map[string]bool{}
	for _, path := range moved {
		former[path] = true
		delete(present, path)
	}
	selected := func(path string) bool { return former[path] || hidden(path) }
	// Finding renames reads contents, so only the few commits that can matter are searched.
	for known := -1; known < len(former); {
		known = len(former)
		for _, c := range commits {
			if !c.deletes || !slices.ContainsFunc(c.added, selected) {
				continue
			}
			renames, err := own.renames(ctx, "diff-tree", "-r", "-m", "--no-commit-id", c.id)
			if err != nil {
				return nil, err
			}
			for _, name := range renames {
				if selected(name.to) && !selected(name.from) {
					former[name.from] = true
				}
			}
		}
	}
	secret := map[string]bool{}
	for path, ids := range versions {
		if selected(path) {
			for _, id := range ids {
				secret[id] = true
			}
		}
	}
	return secret, nil
}

func (g Git) renames(ctx context.Context, command string, args ...string) (renames []rename, err error) {
	out, err := g.Output(ctx, append([]string{command, "--find-renames", "-l0", "--diff-filter=R", "--name-status", "-z"}, args...)...)
	for triple := range slices.Chunk(fields(out), 3) {
		if len(triple) == 3 {
			renames = append(renames, rename{triple[1], triple[2]})
		}
	}
	return renames, err
}

// movedSinceHead returns the committed files that are gone from the folder, and live on at a hidden path.
func (g Git) movedSinceHead(ctx context.Context, r *Repo, own Git, committed map[string]File, hidden func(full string) bool) (moved []string, err error) {
	byName, byID := map[string][]string{}, map[string][]string{}
	for path, file := range committed {
		if !file.Regular() || !strings.HasPrefix(path, r.Prefix) || hidden(path) {
			continue
		}
		if _, err := os.Lstat(filepath.Join(r.Top, path)); err != nil {
			byName[filepath.Base(path)], byID[file.ID] = append(byName[filepath.Base(path)], path), append(byID[file.ID], path)
		}
	}
	if len(byID) == 0 || r.Enabled("partial") && r.Enabled("core.sparsecheckout") { // then their contents were never fetched
		return nil, nil
	}
	staged, err := g.In(r).renames(ctx, "diff-index", "--cached", "--no-relative", r.Head, "--")
	if err != nil {
		return nil, err
	}
	for _, name := range staged {
		if hidden(name.to) {
			moved = append(moved, name.from)
		}
	}
	objects, err := own.Objects(ctx)
	if err != nil {
		return nil, err
	}
	defer objects.Close()
	sizes := map[int64]bool{}
	for id := range byID {
		content, err := objects.Content(gitobj.KindBlob, id)
		if err != nil {
			return nil, err
		}
		sizes[content.Size] = content.Size > 0
	}
	// What cannot be read here cannot be compared, and is passed over.
	err = filepath.WalkDir(r.Folder, func(path string, entry fs.DirEntry, unread error) error {
		if unread != nil || entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if !entry.Type().IsRegular() || !hidden(strings.TrimPrefix(path, r.Top+"/")) {
			return ctx.Err()
		}
		moved = append(moved, byName[entry.Name()]...)
		if info, err := entry.Info(); err == nil && sizes[info.Size()] {
			id, _ := r.Format.ID(gitobj.KindBlob, fileContent(path, info.Size()))
			moved = append(moved, byID[id]...)
		}
		return nil
	})
	return moved, err
}

func fileContent(path string, size int64) gitobj.Content {
	return gitobj.Content{Size: size, Write: func(out io.Writer) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = io.CopyN(out, file, size)
		return errors.Join(err, file.Close())
	}}
}
