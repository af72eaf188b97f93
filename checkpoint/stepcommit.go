package checkpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/tree"
)

// stepRepository is the bare repository that holds the step commits of all the project's runs.
func (r *run) stepRepository() string {
	return filepath.Join(r.opts.Store, string(r.state.Setup.GitFormat)+".git")
}

// A committer makes the commit of a snapshot. Memos in the store spare it every folder
// and file that it has met before under the same rules.
type committer struct {
	*run
	ctx    context.Context
	format gitobj.Format
	pack   *gitobj.Pack
	pool   tree.Pool

	mu    sync.Mutex
	memos map[string]string
}

// noTree is the memo of a folder in which git would add nothing.
const noTree = "none"

// commit returns a new commit, on disk, with the tree that `git add -A` would make of the workspace.
func (r *run) commit(ctx context.Context, t trees, l Label, when time.Time) (id string, err error) {
	c := &committer{run: r, ctx: ctx, format: r.state.Setup.GitFormat, pool: tree.NewPool(), memos: map[string]string{}}
	if c.pack, err = c.format.NewPack(r.stepRepository()); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, c.pack.Close()) }()
	root, err := c.root(t)
	if err != nil {
		return "", err
	}
	text := gitobj.Commit(root, r.state.Snapshot.Commit, gitobj.Signature(hostgit.Name, hostgit.Email, when), l.commitMessage())
	if id, err = c.format.ID(gitobj.KindCommit, gitobj.Bytes(text)); err != nil {
		return "", err
	}
	if err := c.pack.Add(id, gitobj.KindCommit, gitobj.Bytes(text)); err != nil {
		return "", err
	}
	// A memo vouches for objects, so they go first.
	if err := c.pack.Finish(); err != nil {
		return "", err
	}
	for key, value := range c.memos {
		if err := r.forest.Remember(key, value); err != nil {
			return "", err
		}
	}
	return id, nil
}

// publishStep points the run's branch in the step repository at a commit, for people who look there.
func (r *run) publishStep(commit string) error {
	ref := filepath.Join(r.stepRepository(), "refs", "heads", r.opts.Name)
	if err := os.WriteFile(ref+".lock", []byte(commit+"\n"), 0o600); err != nil {
		return err
	}
	return os.Rename(ref+".lock", ref)
}

func (c *committer) root(t trees) (string, error) {
	staged, err := c.agentIndex(t)
	if err != nil {
		return "", err
	}
	folder, err := c.topFolder(t[workTree], staged)
	if err != nil {
		return "", err
	}
	top := c.origin.top()
	nested := map[string]string{}
	for dir, repo := range c.origin.Repos {
		if dir != "" && repo.Exists() {
			nested[dir] = repo.Head
		}
	}
	entries, err := c.entries(folder, digest(fmt.Sprintf("%#v", []any{
		c.state.Setup, top.Prefix, top.Settings, top.Filters, top.Ignores, top.Attributes, top.InfoAttributes, top.Gitlinks, top.CRLF, nested,
	})))
	if err != nil {
		return "", err
	}
	if id := c.state.Setup.AgentTree; id != "" {
		entries = append(entries, gitobj.TreeEntry{Name: agentDir, Mode: gitobj.ModeTree, ID: id})
	}
	return c.addTree(entries)
}

func digest(parts ...string) string {
	sum := sha256.New()
	for _, part := range parts {
		_, _ = io.WriteString(sum, part+"\x00") // a hash never fails
	}
	return string(sum.Sum(nil))
}

// entries returns what git would list for a folder. The digest outer covers the rules from outside it.
func (c *committer) entries(f *storedFolder, outer string) ([]gitobj.TreeEntry, error) {
	inner := outer
	for _, name := range []string{".gitignore", ".gitattributes"} {
		e := tree.Find(f.entries, name)
		inner = digest(inner, fmt.Sprint(e.IsFile(), e.ID))
	}
	entries := make([]gitobj.TreeEntry, len(f.entries))
	group := tree.Group{Pool: c.pool}
	for i, e := range f.entries {
		if !f.counts(e.Name, e.IsDir()) || !e.IsDir() && gitMode(e) == 0 {
			continue
		}
		group.Go(func() (err error) {
			if e.IsDir() {
				entries[i], err = c.folder(f, e, inner)
			} else {
				entries[i], err = c.file(f, e)
			}
			return errors.Join(err, c.ctx.Err())
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(entries, func(e gitobj.TreeEntry) bool { return !c.format.Valid(e.ID) }), err
}

func (c *committer) file(f *storedFolder, e tree.Entry) (gitobj.TreeEntry, error) {
	conversion := gitobj.Verbatim
	if e.IsFile() {
		conversion = f.conversion(e.Name)
	}
	id, err := c.memo(fmt.Sprint("blob ", conversion, e.Chunked, e.ID), func() (string, error) {
		content := c.content(e)
		if !e.Chunked { // read it once, not for each pass
			data, err := content.Read()
			if err != nil {
				return "", err
			}
			content = gitobj.Bytes(data)
		}
		content, err := conversion.Apply(content)
		if err != nil {
			return "", err
		}
		return c.add(gitobj.KindBlob, content)
	})
	return gitobj.TreeEntry{Name: e.Name, Mode: gitMode(e), ID: id}, err
}

func (c *committer) folder(parent *storedFolder, e tree.Entry, rules string) (gitobj.TreeEntry, error) {
	path := parent.dir + e.Name
	tracked, also := parent.trackedBelow(e.Name + "/")
	if len(tracked)+len(also) == 0 {
		if commit, isLink, err := c.gitlink(path, e); isLink || err != nil {
			return gitobj.TreeEntry{Name: e.Name, Mode: gitobj.ModeGitlink, ID: commit}, err
		}
	}
	id, err := c.memo("tree "+digest(rules, path, e.ID.String(), digest(tracked...), digest(also...)), func() (string, error) {
		folder, err := parent.open(e.Name)
		if err != nil {
			return "", err
		}
		entries, err := c.entries(folder, rules)
		if len(entries) == 0 || err != nil {
			return noTree, err
		}
		return c.addTree(entries)
	})
	return gitobj.TreeEntry{Name: e.Name, Mode: gitobj.ModeTree, ID: id}, err
}

// gitlink reports whether a folder is a repository of its own, and at which commit.
func (c *committer) gitlink(path string, e tree.Entry) (commit string, isLink bool, err error) {
	gitDir, err := c.forest.Lookup(e.ID, ".git")
	if err != nil {
		return "", false, err
	}
	if commit, err = c.headOf(gitDir.Subtree()); commit != "" || err != nil {
		return commit, true, err
	}
	if nested := c.origin.nested(path + "/"); nested != nil && c.opts.InPlace { // its .git is masked
		return nested.Head, true, nil
	}
	commit, isLink = c.origin.top().Gitlinks[path]
	return commit, isLink, nil
}

func (c *committer) addTree(entries []gitobj.TreeEntry) (string, error) {
	data, err := gitobj.Tree(entries)
	if err != nil {
		return "", err
	}
	return c.add(gitobj.KindTree, gitobj.Bytes(data))
}

func (c *committer) add(kind gitobj.Kind, content gitobj.Content) (string, error) {
	id, err := c.format.ID(kind, content)
	if err != nil {
		return "", err
	}
	_, err = c.memo("have "+id, func() (string, error) { return "y", c.pack.Add(id, kind, content) })
	return id, err
}

func (c *committer) memo(key string, compute func() (string, error)) (string, error) {
	key = digest(string(c.format), key)
	value, err := c.forest.Recall(key)
	if value != "" || err != nil {
		return value, err
	}
	if value, err = compute(); err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.memos[key] = value
	return value, nil
}
