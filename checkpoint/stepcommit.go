package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/store"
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
	pool   *tree.Pool

	mu    sync.Mutex // also guards the cache's maps
	memos map[string]string
	early map[store.ID]string // the blobs that addEarly made
}

// A commitCache is what one commit leaves for the next, so that this need not look at the unchanged
// neighbours of a change. It holds for as long as the fields before rules stay the same.
type commitCache struct {
	index   tree.Entry // the agent's
	modules tree.Entry // its folder of submodules
	repos   map[string]*hostgit.Repo
	sweeps  int64

	rules   string // a digest of all that bears on the commit from outside the tree
	staged  []string
	heads   map[string]string // by the path of a submodule's git folder
	tracked map[string]string // by folder: a digest of the tracked paths in it
	folders map[string]committedFolder
}

// cachedFolders bounds a commitCache.
const cachedFolders = 512

type committedFolder struct {
	rules   string
	entries []tree.Entry
	results []gitobj.TreeEntry // one for each entry
}

// noTree is the memo of a folder in which git would add nothing.
const noTree = "none"

// newCommitter begins a pack. Its close must follow.
func (r *run) newCommitter(ctx context.Context) (c *committer, err error) {
	c = &committer{run: r, ctx: ctx, format: r.state.Setup.GitFormat, pool: tree.NewPool(), memos: map[string]string{}, early: map[store.ID]string{}}
	c.pack, err = c.format.NewPack(r.stepRepository())
	return c, err
}

// close takes the error of the committer's work, and returns it with its own.
func (c *committer) close(err error) error {
	if err = errors.Join(err, c.pack.Close()); err != nil {
		c.commits = commitCache{} // it names objects that were never written
	}
	return err
}

// commit returns a new commit, on disk, with the tree that `git add -A` would make of the workspace.
func (r *run) commit(ctx context.Context, t trees, l Label, when time.Time) (id string, err error) {
	c, err := r.newCommitter(ctx)
	if err != nil {
		return "", err
	}
	defer func() { err = c.close(err) }()
	root, err := c.root(t)
	if err != nil {
		return "", err
	}
	r.lastTree = root
	text := gitobj.Commit(root, r.state.Snapshot.Commit, gitobj.Signature(hostgit.Name, hostgit.Email, when), l.commitMessage())
	if id, err = c.pack.Add(gitobj.KindCommit, gitobj.Bytes(text)); err != nil {
		return "", err
	}
	return id, c.finish()
}

// addEarly makes the blob of a file that is being stored, before its attributes are known. It takes
// only text with no CR, which no conversion changes and which is seldom for LFS.
func (c *committer) addEarly(id store.ID, plain, block []byte) error {
	if bytes.IndexByte(plain, '\r') >= 0 || bytes.IndexByte(plain, 0) >= 0 {
		return nil
	}
	blob, err := c.pack.AddBlock(plain, block)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.early[id] = blob
	return err
}

// packAhead does nearly all the work of committing a workspace that is yet to be filled with files.
func (c *committer) packAhead(files store.ID) error {
	if _, err := c.root(trees{workTree: files}); err != nil {
		return err
	}
	c.early = nil
	if err := c.finish(); err != nil {
		return err
	}
	c.memos = nil
	return c.forest.Flush()
}

// finish puts the objects on disk, and only then the memos that vouch for them.
func (c *committer) finish() error {
	if err := c.pack.Finish(); err != nil {
		return err
	}
	return c.forest.Remember(c.memos)
}

// publishStep points the run's branch in the step repository at a commit, for people who look there.
func (r *run) publishStep(commit string) error {
	ref := stepRef(r.stepRepository(), r.opts.Name)
	if err := os.WriteFile(ref+".lock", []byte(commit+"\n"), 0o600); err != nil {
		return err
	}
	return os.Rename(ref+".lock", ref)
}

// refresh starts the cache anew if it no longer holds.
func (c *committer) refresh(t trees) error {
	gitDir, err := c.agentGit(t)
	if err != nil {
		return err
	}
	index, err := c.forest.Lookup(gitDir, "index")
	if err != nil {
		return err
	}
	modules, err := c.forest.Lookup(gitDir, "modules")
	cache := &c.commits
	if err != nil || cache.index == index && cache.modules == modules && maps.Equal(cache.repos, c.origin.Repos) && cache.sweeps == c.forest.Sweeps() {
		return err
	}
	top := c.origin.top()
	nested := map[string]string{}
	for dir, repo := range c.origin.Repos {
		if dir != "" && repo.Exists() {
			nested[dir] = repo.Head
		}
	}
	heads := map[string]string{}
	if err := c.findSubmodules(".git/modules", modules, heads); err != nil {
		return err
	}
	maps.Copy(nested, heads)
	*cache = commitCache{
		index: index, modules: modules, heads: heads, repos: maps.Clone(c.origin.Repos), sweeps: c.forest.Sweeps(),
		tracked: map[string]string{}, folders: map[string]committedFolder{},
		rules: digest(fmt.Sprintf("%#v", []any{
			c.state.Setup, top.Prefix, top.Settings, top.Filters, top.Ignores, top.Attributes, top.InfoAttributes, top.Gitlinks,
			top.CRLF, top.CRLFKnown, nested,
		})),
	}
	cache.staged, err = c.stagedPaths(t, true)
	return err
}

// findSubmodules notes the commit of each git folder at or below path.
func (c *committer) findSubmodules(path string, e tree.Entry, heads map[string]string) error {
	entries, err := c.forest.Entries(e.Subtree())
	if tree.Find(entries, "HEAD").IsFile() {
		heads[path], err = c.headOf(e.ID)
		return err
	}
	for _, e := range entries {
		if err == nil {
			err = c.findSubmodules(path+"/"+e.Name, e, heads)
		}
	}
	return err
}

// errCRLFUnknown ends the making of a tree at the first file that sparing would have to judge.
var errCRLFUnknown = errors.New("it is not known which files are committed with CRLF")

// sparing returns what git does to a file that it may have already: it converts none by itself that is committed with CRLF.
func (r *run) sparing(path string, conversion gitobj.Conversion) gitobj.Conversion {
	if conversion == gitobj.AutoText && r.origin.top().CRLF[path] {
		return gitobj.Verbatim
	}
	return conversion
}

func (c *committer) root(t trees) (string, error) {
	id, err := c.tryRoot(t)
	if !errors.Is(err, errCRLFUnknown) {
		return id, err
	}
	top := c.origin.top()
	git, err := c.git()
	if err == nil && c.format.Valid(top.Head) {
		top.CRLF, err = git.Own(c.stepRepository()).FindCRLF(c.ctx, top)
	}
	if err != nil {
		return "", err
	}
	top.CRLFKnown, c.origin.unsaved, c.commits = true, true, commitCache{}
	return c.tryRoot(t)
}

func (c *committer) tryRoot(t trees) (string, error) {
	if err := c.refresh(t); err != nil {
		return "", err
	}
	folder, err := c.topFolder(t[workTree], c.commits.staged)
	if err != nil {
		return "", err
	}
	entries, err := c.entries(folder, c.commits.rules)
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
	var buffer []byte
	for _, part := range parts {
		buffer = append(append(buffer[:0], part...), 0)
		sum.Write(buffer)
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
	c.mu.Lock()
	last := c.commits.folders[f.dir]
	c.mu.Unlock()
	for i, e := range f.entries {
		if at, found := slices.BinarySearchFunc(last.entries, e, tree.ByName); found && last.rules == inner && last.entries[at] == e {
			entries[i] = last.results[at]
			continue
		}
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
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.commits.folders) >= cachedFolders {
		clear(c.commits.folders)
		clear(c.commits.tracked)
	}
	c.commits.folders[f.dir] = committedFolder{inner, f.entries, slices.Clone(entries)}
	return slices.DeleteFunc(entries, func(e gitobj.TreeEntry) bool { return !c.format.Valid(e.ID) }), err
}

func (c *committer) file(f *storedFolder, e tree.Entry) (gitobj.TreeEntry, error) {
	conversion := gitobj.Verbatim
	if e.IsFile() {
		conversion = f.conversion(e.Name)
	}
	if conversion == gitobj.AutoText && !c.origin.top().CRLFKnown {
		return gitobj.TreeEntry{}, errCRLFUnknown
	}
	conversion = c.sparing(f.dir+e.Name, conversion)
	id, err := c.memo(fmt.Sprint("blob ", conversion, e.Chunked, e.ID), func() (string, error) {
		if blob := c.early[e.ID]; blob != "" && !e.Chunked && conversion != gitobj.LFS {
			return blob, nil
		}
		content := c.content(e)
		if !e.Chunked && conversion != gitobj.Verbatim { // read it once, not for each pass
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
		return c.pack.Add(gitobj.KindBlob, content)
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
	c.mu.Lock()
	paths, known := c.commits.tracked[path]
	if !known {
		paths = digest(tracked...) + "\x00" + digest(also...)
		c.commits.tracked[path] = paths
	}
	c.mu.Unlock()
	id, err := c.memo("tree "+digest(rules, path, e.ID.String(), paths), func() (string, error) {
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
	if gitDir.IsFile() { // as `git submodule add` leaves it
		text, err := c.readGitFile(e.ID, ".git")
		target := filepath.Join(path, strings.TrimPrefix(strings.TrimSpace(string(text)), "gitdir: "))
		if commit = c.commits.heads[target]; commit != "" || err != nil {
			return commit, true, err
		}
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
	id, err := c.format.ID(gitobj.KindTree, gitobj.Bytes(data))
	if err != nil {
		return "", err
	}
	_, err = c.memo("have "+id, func() (string, error) { return c.pack.Add(gitobj.KindTree, gitobj.Bytes(data)) })
	return id, err
}

// memo returns a git id, or noTree. A collection keeps the memos whose value is an object that it keeps.
func (c *committer) memo(key string, compute func() (string, error)) (string, error) {
	key = digest(string(c.format), key)
	c.mu.Lock()
	value := c.memos[key]
	c.mu.Unlock()
	if value != "" {
		return value, nil
	}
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
