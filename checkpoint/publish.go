package checkpoint

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/tree"
	"sbx/internal/paths"
)

// A publisher writes commits to the person's repository. Paths are relative to the project until write.
type publisher struct {
	*run
	ctx     context.Context
	repo    *hostgit.Repo
	scratch string
	persons hostgit.Git          // for refs
	own     hostgit.Git          // for objects, without the person's settings
	lfs     map[string]lfsObject // what each pointer stands for, by the pointer's id
}

func (r *run) publish(ctx context.Context, use func(*publisher) error) error {
	return r.withScratch(func(scratch string) error {
		p, err := r.newPublisher(ctx, scratch)
		if err != nil {
			return err
		}
		return use(p)
	})
}

func (r *run) newPublisher(ctx context.Context, scratch string) (*publisher, error) {
	git, err := r.git()
	if err != nil {
		return nil, err
	}
	repo := r.origin.top()
	own, err := git.Init(filepath.Join(scratch, "own"), repo.Format)
	if err != nil {
		return nil, err
	}
	return &publisher{r, ctx, repo, scratch, git.In(repo), own.WritingTo(repo), map[string]lfsObject{}}, nil
}

// conversionAt returns what git would do to the file at path. It is Foreign wherever
// sbx cannot make the right blob, as in a submodule or outside what git adds.
func conversionAt(v *view, path string) (gitobj.Conversion, error) {
	folder, name, err := v.locate(path)
	if folder == nil || folder.repoDir != "" {
		return gitobj.Foreign, err
	}
	for submodule := range folder.repo.Gitlinks {
		if paths.Within(path, submodule) {
			return gitobj.Foreign, nil
		}
	}
	return folder.conversion(name), nil
}

// blob returns a file as git would add it.
func (p *publisher) blob(mode uint32, raw gitobj.Content, conversion gitobj.Conversion) (file hostgit.File, err error) {
	if mode == 0 {
		return file, nil
	}
	if file.Mode = mode; !file.Regular() {
		conversion = gitobj.Verbatim
	}
	if file.Content, err = conversion.Apply(raw); err != nil {
		return file, err
	}
	if file.ID, err = p.repo.Format.ID(gitobj.KindBlob, file.Content); conversion != gitobj.LFS || err != nil {
		return file, err
	}
	_, wasPointer, unread := gitobj.LFSPointer(raw)
	id, _, err := gitobj.LFSPointer(file.Content)
	if !wasPointer && id != "" {
		p.lfs[file.ID] = lfsObject{id, raw}
	}
	return file, errors.Join(unread, err)
}

func (p *publisher) entryBlob(e tree.Entry, conversion gitobj.Conversion) (hostgit.File, error) {
	return p.blob(gitMode(e), p.content(e), conversion)
}

// write returns the last of the commits, which no ref names yet.
func (p *publisher) write(parent string, commits ...hostgit.Commit) (string, error) {
	for i, c := range commits {
		files := map[string]hostgit.File{}
		for path, file := range c.Files {
			files[p.repo.Prefix+path] = file
			if object, isPointer := p.lfs[file.ID]; isPointer {
				if err := p.storeLFS(object); err != nil {
					return "", err
				}
			}
		}
		commits[i].Files, commits[i].Committer = files, p.repo.Signature()
	}
	return p.own.Write(p.ctx, parent, commits...)
}

type lfsObject struct {
	id      string
	content gitobj.Content
}

func (p *publisher) storeLFS(object lfsObject) (err error) {
	path := filepath.Join(p.repo.CommonDir, gitobj.LFSPath(object.id))
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Cleanup()) }()
	if err := object.content.Write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
