package hostgit

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/checkpoint/gitobj"
	"sbx/internal/scratch"
)

// A File is a path's value in a commit. The zero File stands for nothing there.
type File struct {
	Mode    uint32
	ID      string
	Content gitobj.Content // only of a File that is to be written
}

// Same reports whether git would see no difference.
func (f File) Same(other File) bool { return f.Mode == other.Mode && f.ID == other.ID }

// Regular reports whether f is an ordinary file.
func (f File) Regular() bool { return f.Mode == gitobj.ModeFile || f.Mode == gitobj.ModeExecutable }

func parseFile(mode, id string) File {
	number, _ := strconv.ParseUint(mode, 8, 32) // git printed it
	if number == 0 {
		return File{}
	}
	return File{Mode: uint32(number), ID: id}
}

// Files lists the files of a commit, which may be empty for none. Given paths, it may list only what is at those.
func (g Git) Files(ctx context.Context, commit string, paths ...string) (map[string]File, error) {
	const mostArguments = 100
	if len(paths) > mostArguments {
		paths = nil
	}
	files := map[string]File{}
	if commit == "" {
		return files, nil
	}
	out, err := g.with("GIT_LITERAL_PATHSPECS=1").Output(ctx, append([]string{"ls-tree", "-r", "-z", "--full-tree", commit, "--"}, paths...)...)
	for _, line := range fields(out) {
		status, path, _ := strings.Cut(line, "\t")
		words := strings.Fields(status)
		files[path] = parseFile(words[0], words[2])
	}
	return files, err
}

// Changed returns the files of to that differ from those of from. An empty from has none.
func (g Git) Changed(ctx context.Context, from, to string) (map[string]File, error) {
	if from == "" {
		return g.Files(ctx, to)
	}
	out, err := g.Output(ctx, "diff-tree", "-r", "-z", "--no-renames", from, to)
	if err != nil {
		return nil, err
	}
	files := map[string]File{}
	for pair := range slices.Chunk(fields(out), 2) {
		words := strings.Fields(pair[0])
		files[pair[1]] = parseFile(words[1], words[3])
	}
	return files, nil
}

// A Commit is one commit to write.
type Commit struct {
	Author, Committer string // signatures; the author may be empty
	Message           string
	Files             map[string]File // what it changes
	Merges            string          // a second parent, if any
}

// Signature returns the person's identity, or else sbx's, at the present time.
func (r *Repo) Signature() string {
	return gitobj.Signature(cmp.Or(r.Settings["user.name"], Name), cmp.Or(r.Settings["user.email"], Email), time.Now())
}

// Write writes commits one upon the other, the first upon parent unless that is empty,
// and returns the last. It is for a Git from Own, of which it moves a ref.
func (g Git) Write(ctx context.Context, parent string, commits ...Commit) (string, error) {
	var tip strings.Builder
	err := g.feed(ctx, func(pipe io.Writer) error {
		out := bufio.NewWriterSize(pipe, 64<<10)
		fmt.Fprintln(out, "reset refs/heads/written")
		if parent != "" {
			fmt.Fprintln(out, "from", parent)
		}
		for _, c := range commits {
			if err := c.writeTo(out); err != nil {
				return err
			}
		}
		fmt.Fprintln(out, "get-mark :1\ndone")
		return out.Flush()
	}, &tip, "fast-import", "--quiet", "--force", "--done", "--big-file-threshold=32m")
	return strings.TrimSpace(tip.String()), err
}

func (c Commit) writeTo(out io.Writer) error {
	fmt.Fprintf(out, "commit refs/heads/written\nmark :1\nauthor %s\ncommitter %s\ndata %d\n%s\n", cmp.Or(c.Author, c.Committer), c.Committer, len(c.Message), c.Message)
	if c.Merges != "" {
		fmt.Fprintln(out, "merge", c.Merges)
	}
	paths := slices.Sorted(maps.Keys(c.Files))
	// Deletions go first, as a file may take the place of a folder or the other way round.
	for _, path := range paths {
		if c.Files[path].Mode == 0 {
			fmt.Fprintln(out, "D", quote(path))
		}
	}
	for _, path := range paths {
		switch file := c.Files[path]; {
		case file.Content.Write != nil:
			fmt.Fprintf(out, "M %o inline %s\ndata %d\n", file.Mode, quote(path), file.Content.Size)
			if err := file.Content.Write(out); err != nil {
				return err
			}
			fmt.Fprintln(out)
		case file.Mode != 0:
			fmt.Fprintf(out, "M %o %s %s\n", file.Mode, file.ID, quote(path))
		}
	}
	_, err := fmt.Fprintln(out)
	return err
}

// Stage puts files, which are in the person's repository already, in its index. It is
// for a Git from Own: with the person's settings, writing an index can run their filters.
func (g Git) Stage(ctx context.Context, r *Repo, files map[string]File) error {
	var lines strings.Builder
	for path, file := range files {
		fmt.Fprintf(&lines, "%o %s\t%s\x00", file.Mode, cmp.Or(file.ID, r.Format.Null()), path)
	}
	g = g.WritingTo(r).with("GIT_INDEX_FILE="+filepath.Join(r.GitDir, "index"), "GIT_WORK_TREE="+r.Top)
	// An editor that refreshes its status holds the lock for a moment.
	for wait := 10 * time.Millisecond; ; wait *= 2 {
		err := g.Run(ctx, strings.NewReader(lines.String()), nil, "update-index", "-z", "--index-info")
		if err == nil || !strings.Contains(err.Error(), "index.lock") || wait > time.Second {
			return err
		}
		time.Sleep(wait)
	}
}

// CopyTree copies a tree of the person's, with all in it, to the repository of a Git from Own.
func (g Git) CopyTree(ctx context.Context, r *Repo, id string) error {
	return g.Borrowing(r).Run(ctx, strings.NewReader(id+"\n"), nil, "pack-objects", "-q", "--revs", "objects/pack/pack")
}

// MergeText merges the changes from base to theirs into ours. On a conflict, clean is false.
func (g Git) MergeText(ctx context.Context, base, ours, theirs []byte) (merged []byte, clean bool, err error) {
	dir, remove, err := scratch.Folder()
	if err != nil {
		return nil, false, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	for name, text := range map[string][]byte{"base": base, "ours": ours, "theirs": theirs} {
		if slices.Contains(text, 0) {
			return nil, false, nil
		}
		if err := writeFile(filepath.Join(dir, name), text); err != nil {
			return nil, false, err
		}
	}
	var out bytes.Buffer
	err = g.Own(dir).Run(ctx, nil, &out, "merge-file", "-p", "-q", "ours", "base", "theirs")
	// The exit status counts conflicts, up to 127.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 && exit.ExitCode() < 128 {
		return nil, false, nil
	}
	return out.Bytes(), err == nil, err
}
