package hostgit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"sbx/checkpoint/gitobj"
)

func (g Git) readIndex(ctx context.Context, r, earlier *Repo) error {
	out, err := g.Output(ctx, "ls-files", "--stage", "-z")
	if err != nil {
		return err
	}
	r.Index = fmt.Sprintf("%x", sha256.Sum256([]byte(out)))
	if earlier != nil && earlier.Index == r.Index {
		r.Tracked, r.Gitlinks, r.Unmerged = earlier.Tracked, earlier.Gitlinks, earlier.Unmerged
		return nil
	}
	r.Gitlinks = map[string]string{}
	for _, line := range fields(out) {
		status, path, _ := strings.Cut(line, "\t")
		r.Tracked = append(r.Tracked, path)
		r.Unmerged = r.Unmerged || !strings.HasSuffix(status, " 0")
		words := strings.Fields(status)
		if file := parseFile(words[0], words[1]); file.Mode == gitobj.ModeGitlink {
			r.Gitlinks[strings.Clone(path)] = strings.Clone(file.ID)
		}
	}
	r.Tracked = fields(strings.Join(append(r.Tracked, ""), "\x00")) // or all of out would stay in memory
	return nil
}

// FindCRLF returns the text files that r's Head has with CRLF. It reads all of that commit.
// g is a repository of sbx's own, where no attribute can have git pass over a file.
func (g Git) FindCRLF(ctx context.Context, r *Repo) (map[string]bool, error) {
	g = g.Borrowing(r)
	top, err := g.Resolve(ctx, r.Head+":"+r.Prefix)
	if top == "" {
		return nil, err
	}
	out, found, err := g.answer(ctx, "grep", "-lzIF", "-e", "\r", top)
	if !found {
		return nil, err
	}
	paths := fields(out)
	for i := range paths {
		paths[i] = strings.TrimPrefix(paths[i], top+":")
	}
	files, err := g.Files(ctx, top, paths...)
	if err != nil {
		return nil, err
	}
	objects, err := g.Objects(ctx)
	if err != nil {
		return nil, err
	}
	defer objects.Close()
	crlf := map[string]bool{}
	for _, path := range paths {
		content, err := objects.Content(gitobj.KindBlob, files[path].ID)
		if err != nil {
			return nil, err
		}
		if crlf[path], err = gitobj.IsCRLFText(content); err != nil {
			return nil, err
		}
	}
	return crlf, nil
}
