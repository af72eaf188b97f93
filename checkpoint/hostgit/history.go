package hostgit

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"sbx/checkpoint/gitobj"
)

// A Clone says how to make a git folder for the agent. Its paths are relative to the Repo's folder.
type Clone struct {
	// Hidden selects files that must not be in any commit. It may be nil.
	Hidden func(path string) bool
	// Frozen selects files of the last commit that the agent's git is to take for unchanged.
	Frozen  func(path string, file File) (bool, error)
	Exclude []string // gitignore patterns
	// Have, unless nil, lists commits that the receiver has. What it lacks is then packed into the folder news, and
	// the rest of the objects are of no use.
	Have []string
}

// Clone makes gitDir a git folder with the history of r's HEAD, as far as it concerns
// r's folder, and nothing else of r. It returns the new HEAD.
func (g Git) Clone(ctx context.Context, r *Repo, gitDir string, c Clone) (head string, err error) {
	own, err := g.Init(gitDir, r.Format)
	if err != nil {
		return "", err
	}
	if r.Head != "" {
		if head, err = g.copyHistory(ctx, r, gitDir, c); err != nil {
			return "", fmt.Errorf("copy the history of %s (if `git fsck` finds objects missing there, fetch them first): %w", r.Folder, err)
		}
	}
	if head != "" {
		if err := own.Borrowing(r).fillIndex(ctx, head, c.Frozen); err != nil {
			return "", err
		}
	}
	config := fmt.Sprintf("%s\tfilemode = %t\n", r.Format.Config(), r.Enabled("core.filemode"))
	if r.Enabled("core.autocrlf") {
		config += "\tautocrlf = input\n"
	}
	config += fmt.Sprintf("[user]\n\tname = %s\n\temail = %s\n[gc]\n\tauto = 0\n", Name, Email)
	return head, errors.Join(
		writeFile(gitDir+"/config", []byte(config)),
		writeFile(gitDir+"/HEAD", []byte("ref: "+r.cloneBranch()+"\n")),
		writeFile(gitDir+"/info/exclude", []byte(strings.Join(c.Exclude, "\n")+"\n")))
}

func (r *Repo) cloneBranch() string { return cmp.Or(r.Branch, "refs/heads/main") }

func (g Git) copyHistory(ctx context.Context, r *Repo, gitDir string, c Clone) (string, error) {
	borrowing := g.Own(gitDir).Borrowing(r)
	shallow, err := os.ReadFile(filepath.Join(r.CommonDir, "shallow"))
	if r.Enabled("partial") { // older contents were never fetched
		shallow, err = []byte(r.Head+"\n"), nil
	}
	if err == nil {
		err = writeFile(gitDir+"/shallow", shallow)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}

	head := r.Head
	if c.Hidden != nil || r.Prefix != "" {
		if head, err = g.rewrite(ctx, r, gitDir, c.Hidden); head == "" || err != nil {
			return "", err
		}
	}
	refs := head + " " + r.cloneBranch() + "\n"
	if head == r.Head {
		tags, err := g.In(r).Output(ctx, "for-each-ref", "--merged="+head, "--format=%(objectname) %(refname)", "refs/tags")
		if err != nil {
			return "", err
		}
		refs = strings.TrimSpace(refs+tags) + "\n"
	}
	if err := writeFile(gitDir+"/packed-refs", []byte(refs)); err != nil {
		return "", err
	}
	if c.Have != nil {
		return head, borrowing.packNews(ctx, c.Have)
	}
	// This also drops whatever the rewriting left unreachable. Deltas are reused, but none is searched for,
	// and loose objects, which git must compress anew, get the quickest level.
	return head, borrowing.Run(ctx, nil, nil, "-c", "pack.compression=1", "repack", "-a", "-d", "-q", "-n", "--no-write-bitmap-index", "--window=0")
}

// packNews packs what the refs reach, but for what the commits in have do.
func (g Git) packNews(ctx context.Context, have []string) error {
	var known strings.Builder
	for _, commit := range have {
		if id, err := g.Resolve(ctx, commit+"^{commit}"); err != nil {
			return err
		} else if id != "" {
			known.WriteString("^" + id + "\n")
		}
	}
	if err := os.Mkdir(filepath.Join(g.dir, "news"), 0o755); err != nil {
		return err
	}
	return g.Run(ctx, strings.NewReader(known.String()), nil, "-c", "pack.compression=1", "pack-objects", "--revs", "--all", "-q", "--non-empty", "--window=0", "news/pack")
}

// rewrite returns a history without hidden files and with r's folder at its top.
// That is r's own if nothing had to change, and empty if nothing is left.
func (g Git) rewrite(ctx context.Context, r *Repo, gitDir string, hidden func(string) bool) (string, error) {
	git := g.Own(gitDir).Borrowing(r)
	files, err := git.Files(ctx, r.Head)
	if err != nil {
		return "", err
	}
	w := rewriter{prefix: r.Prefix, hidden: hidden, present: files}
	if hidden != nil {
		w.secret, err = g.secretContents(ctx, r, git, files, func(full string) bool {
			path, below := strings.CutPrefix(full, r.Prefix)
			return below && hidden(path)
		})
		if err != nil {
			return "", err
		}
	}
	empty, err := r.Format.ID(gitobj.KindBlob, gitobj.Bytes(nil))
	if err != nil {
		return "", err
	}
	delete(w.secret, empty)
	if err := writeFile(gitDir+"/refs/heads/source", []byte(r.Head+"\n")); err != nil {
		return "", err
	}
	export := []string{"fast-export", "--no-data", "--use-done-feature", "--reencode=no", "refs/heads/source"}
	if r.Prefix != "" {
		export = append(export, "--", ":(literal)"+r.Prefix)
	}
	err = git.feed(ctx, func(out io.Writer) error {
		in, pipe := io.Pipe()
		defer in.Close()
		go func() { pipe.CloseWithError(git.Run(ctx, nil, pipe, export...)) }()
		return w.copy(bufio.NewWriter(out), bufio.NewReader(in))
	}, nil, "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--done")
	if err != nil {
		return "", err
	}
	head, err := git.Resolve(ctx, rewritten)
	if !w.dropped && r.Prefix == "" {
		head = r.Head
	}
	return head, errors.Join(err, os.Remove(gitDir+"/refs/heads/source"), os.RemoveAll(filepath.Join(gitDir, rewritten)))
}

const rewritten = "refs/heads/rewritten"

// A rewriter edits the stream between git fast-export and git fast-import.
type rewriter struct {
	prefix  string
	hidden  func(string) bool
	present map[string]File
	secret  map[string]bool // contents of hidden files, under any name that they had
	dropped bool
}

func (w *rewriter) copy(out *bufio.Writer, in *bufio.Reader) error {
	for {
		line, err := in.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err != nil {
			return err
		}
		switch command, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); command {
		case "commit", "reset":
			fmt.Fprintln(out, command, rewritten)
		case "data":
			fmt.Fprint(out, line)
			var size int64
			if size, err = strconv.ParseInt(rest, 10, 64); err == nil {
				_, err = io.CopyN(out, in, size)
			}
		case "M":
			words := strings.SplitN(rest, " ", 3)
			err = w.file(out, words[2], parseFile(words[0], words[1]))
		case "D":
			err = w.file(out, rest, File{})
		default:
			fmt.Fprint(out, line)
		}
		if err != nil {
			return err
		}
	}
}

func (w *rewriter) file(out io.Writer, full string, file File) (err error) {
	if strings.HasPrefix(full, `"`) {
		if full, err = strconv.Unquote(full); err != nil {
			return err
		}
	}
	path, below := strings.CutPrefix(full, w.prefix)
	if !below || w.hidden != nil && w.hidden(path) {
		w.dropped = true
		return nil
	}
	if w.secret[file.ID] && w.present[full].ID != file.ID && file.Mode != gitobj.ModeGitlink {
		w.dropped, file = true, File{}
	}
	if file.Mode == 0 {
		_, err = fmt.Fprintln(out, "D", quote(path))
	} else {
		_, err = fmt.Fprintf(out, "M %o %s %s\n", file.Mode, file.ID, quote(path))
	}
	return err
}

func (g Git) fillIndex(ctx context.Context, head string, frozen func(string, File) (bool, error)) error {
	files, err := g.Files(ctx, head)
	if err != nil {
		return err
	}
	var paths strings.Builder
	for path, file := range files {
		if freeze, err := frozen(path, file); err != nil {
			return err
		} else if freeze {
			paths.WriteString(path + "\x00")
		}
	}
	if err := g.Run(ctx, nil, nil, "read-tree", head); err != nil || paths.Len() == 0 {
		return err
	}
	return g.with("GIT_WORK_TREE="+g.dir).Run(ctx, strings.NewReader(paths.String()), nil, "update-index", "--skip-worktree", "-z", "--stdin")
}
