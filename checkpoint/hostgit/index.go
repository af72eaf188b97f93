package hostgit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"

	"sbx/checkpoint/gitobj"
)

func (g Git) readIndex(ctx context.Context, r, earlier *Repo) error {
	out, err := g.Output(ctx, "ls-files", "--stage", "-z")
	if err != nil {
		return err
	}
	known, lines := len(r.Sources), fields(out)
	r.watch(filepath.Join(r.Folder, ".gitattributes"))
	for _, line := range lines {
		if strings.HasSuffix(line, "/.gitattributes") {
			_, path, _ := strings.Cut(line, "\t")
			r.watch(filepath.Join(r.Folder, path))
		}
	}
	r.Index = fmt.Sprintf("%x", sha256.Sum256(fmt.Append([]byte(out), r.Settings, r.Attributes, r.InfoAttributes, r.Sources[known:])))
	if earlier != nil && earlier.Index == r.Index {
		r.Tracked, r.Gitlinks, r.CRLF, r.Unmerged = earlier.Tracked, earlier.Gitlinks, earlier.CRLF, earlier.Unmerged
		return nil
	}
	r.Gitlinks, r.CRLF = map[string]string{}, map[string]bool{}
	blobs := map[string]string{}
	for _, line := range lines {
		status, path, _ := strings.Cut(line, "\t")
		r.Tracked = append(r.Tracked, path)
		r.Unmerged = r.Unmerged || !strings.HasSuffix(status, " 0")
		words := strings.Fields(status)
		if file := parseFile(words[0], words[1]); file.Mode == gitobj.ModeGitlink {
			r.Gitlinks[strings.Clone(path)] = strings.Clone(file.ID)
		} else {
			blobs[path] = file.ID
		}
	}
	r.Tracked = fields(strings.Join(append(r.Tracked, ""), "\x00")) // or all of out would stay in memory
	if r.Enabled("partial") {                                       // the search would need blobs that were never fetched
		return nil
	}
	return g.findCRLF(ctx, r, blobs)
}

func (g Git) findCRLF(ctx context.Context, r *Repo, blobs map[string]string) error {
	search := []string{"grep", "--cached", "--no-recurse-submodules", "--no-color", "--no-full-name", "-lzIF", "-e", "\r"}
	if !r.Enabled("core.autocrlf") {
		search = append(search, "--", ":(attr:text=auto)")
	}
	out, found, err := g.answer(ctx, search...)
	if !found {
		return err
	}
	objects, err := g.Objects(ctx)
	if err != nil {
		return err
	}
	defer objects.Close()
	for _, path := range fields(out) {
		content, err := objects.Content(gitobj.KindBlob, blobs[path])
		if err != nil {
			return err
		}
		if r.CRLF[path], err = gitobj.IsCRLFText(content); err != nil {
			return err
		}
	}
	return nil
}
