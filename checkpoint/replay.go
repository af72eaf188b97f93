package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/store"
)

// replayTimeout bounds git's work on the agent's objects, which may be built to keep it busy.
const replayTimeout = 2 * time.Minute

var errUnfit = errors.New("the agent's commits cannot be kept")

// withReplay calls use with the agent's commits up to head as they stand on the draft's parent.
// No object of the agent's is copied as it is: each commit is written anew from checked paths.
// If that cannot be done, use gets none, and the work is handed back as one commit.
func (d *draft) withReplay(gitDir store.ID, head string, use func([]hostgit.Commit) error) error {
	start := d.state.Handed.AgentHead
	if head == "" || head == start {
		return use(nil)
	}
	git, err := d.git()
	if err != nil {
		return err
	}
	dir := filepath.Join(d.scratch, "agent")
	if git, err = git.Init(dir, d.state.Setup.GitFormat); err != nil {
		return err
	}
	if err := d.extractObjects(d.ctx, gitDir, dir); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	git = git.Wary()
	objects, err := git.Objects(ctx)
	if err != nil {
		return err
	}
	defer objects.Close()
	timer := time.AfterFunc(replayTimeout, cancel)
	commits, err := d.replay(ctx, git, objects, gitDir, d.agentCommits(objects, start, head))
	if !timer.Stop() || err != nil {
		return use(nil)
	}
	return use(commits)
}

func (d *draft) replay(ctx context.Context, git hostgit.Git, objects *hostgit.Objects, gitDir store.ID, line []agentCommit) ([]hostgit.Commit, error) {
	var commits []hostgit.Commit
	agents, branch := map[string]hostgit.File{}, map[string]hostgit.File{}
	for _, c := range line {
		changed, err := git.Changed(ctx, c.parent, c.id)
		if err != nil {
			return nil, err
		}
		files := map[string]hostgit.File{}
		for path, file := range changed {
			// A submodule's commit would be one that the person does not have.
			if file.Mode == gitobj.ModeGitlink || d.parent[path].Mode == gitobj.ModeGitlink {
				continue
			}
			if stray, err := d.work.to.stray(path); err != nil {
				return nil, err
			} else if stray {
				continue
			}
			if agents[path], err = d.agentFile(objects, path, file); err != nil {
				return nil, err
			}
			if err := d.findLFSObject(gitDir, path, agents[path]); err != nil {
				return nil, err
			}
			placed, clean, err := d.place(path, agents[path])
			if !clean || err != nil {
				return nil, errUnfit
			}
			if _, known := branch[path]; !known {
				branch[path] = d.parent[path]
			}
			if !placed.Same(branch[path]) {
				files[path], branch[path] = placed, placed
			}
		}
		if len(files) > 0 {
			commits = append(commits, hostgit.Commit{Author: c.author, Message: cleanMessage(c.message), Files: files})
		}
	}
	return commits, d.checkUntangled(ctx, git, agents)
}

func (d *draft) agentFile(objects *hostgit.Objects, path string, file hostgit.File) (_ hostgit.File, err error) {
	if !fs.ValidPath(strings.ToValidUTF8(path, "?")) || path == "." || file.Mode == gitobj.ModeLink && strings.EqualFold(filepath.Base(path), ".gitmodules") {
		return file, errUnfit
	}
	conversion, err := conversionAt(d.work.to, path)
	if err != nil || conversion == gitobj.Foreign {
		return file, errUnfit
	}
	if folder, name, err := d.work.to.locate(path); err != nil || folder.barred(name, false) {
		return file, errUnfit
	}
	if file.Mode == 0 {
		return file, nil
	}
	if !file.Regular() && file.Mode != gitobj.ModeLink {
		return file, errUnfit
	}
	if file.Content, err = objects.Content(gitobj.KindBlob, file.ID); err != nil {
		return file, err
	}
	return d.convert(d.work.to, path, file.Mode, file.Content)
}

// findLFSObject notes what a pointer stands for, from the agent's git-lfs. The object is hashed anew, so a damaged one
// matches no pointer. Without it the commit could be neither checked out nor pushed.
func (d *draft) findLFSObject(gitDir store.ID, path string, file hostgit.File) error {
	if !file.Regular() || file.ID == d.parent[path].ID || file.ID == d.wanted(path).ID {
		return nil
	}
	id, _, err := gitobj.LFSPointer(file.Content)
	if id == "" {
		return err
	}
	object, err := d.forest.Lookup(gitDir, gitobj.LFSPath(id))
	if object.IsFile() {
		_, err = d.entryBlob(object, gitobj.LFS)
	}
	if _, found := d.lfs[file.ID]; !found {
		return errUnfit
	}
	return err
}

// checkUntangled refuses commits that may have been made before Sync changed the same
// files. On the branch they would take back the person's change until the last commit.
func (d *draft) checkUntangled(ctx context.Context, git hostgit.Git, agents map[string]hostgit.File) error {
	started, err := git.Files(ctx, d.state.Handed.AgentHead)
	if err != nil {
		return err
	}
	for path, file := range agents {
		before, err := d.fileIn(d.work.from, path)
		if err != nil {
			return err
		}
		now, err := d.fileIn(d.work.to, path)
		if err != nil {
			return err
		}
		if before.ID != started[path].ID && file.ID != now.ID && file.ID != before.ID {
			return errUnfit
		}
	}
	return nil
}
