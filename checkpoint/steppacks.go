package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/hostgit"
	"sbx/internal/durable"
)

// maxStepPacks is how many packs a repository of step commits has before the small ones are merged.
const maxStepPacks = 32

func packFolder(repository string) string { return filepath.Join(repository, "objects", "pack") }

func stepRef(repository, run string) string { return filepath.Join(repository, "refs", "heads", run) }

// stepPacks looks after the packs of a repository of step commits. Git only ever
// adds one, so that a git which outlives a killed sbx can remove nothing.
type stepPacks struct {
	git    hostgit.Git
	dir    string
	format gitobj.Format
}

func newStepPacks(git hostgit.Git, dir string) *stepPacks {
	return &stepPacks{git.Own(dir), dir, gitobj.Format(strings.TrimSuffix(filepath.Base(dir), ".git"))}
}

// listPacks returns the paths of a repository's whole packs, less their endings.
func listPacks(repository string) (packs []string, err error) {
	files, err := os.ReadDir(packFolder(repository))
	for _, file := range files {
		if name, isIndex := strings.CutSuffix(file.Name(), ".idx"); isIndex && strings.HasPrefix(name, "pack-") {
			packs = append(packs, filepath.Join(packFolder(repository), name))
		}
	}
	return packs, err
}

// mergeStepPacks keeps the number of packs within bounds, and rewrites each object only a few times in all.
func (r *run) mergeStepPacks(ctx context.Context) error {
	dir := r.stepRepository()
	if packs, err := listPacks(dir); len(packs) <= maxStepPacks {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil // another run is at it
	} else if err != nil {
		return err
	}
	packs, err := listPacks(dir)
	if len(packs) <= maxStepPacks {
		return err
	}
	sizes := map[string]int64{}
	for _, pack := range packs {
		info, err := os.Stat(pack + ".pack")
		if err != nil {
			return err
		}
		sizes[pack] = info.Size()
	}
	slices.SortFunc(packs, func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
	count := 0
	for sum := int64(0); count < len(packs) && (count < maxStepPacks/2 || sizes[packs[count]] <= sum); count++ {
		sum += sizes[packs[count]]
	}
	git, err := r.git()
	if err != nil {
		return err
	}
	return newStepPacks(git, dir).rewrite(ctx, packs[:count], func(string) bool { return true })
}

func (p *stepPacks) objects(pack string) ([]string, error) {
	index, err := os.ReadFile(pack + ".idx")
	if err != nil {
		return nil, err
	}
	ids, err := p.format.PackedIDs(index)
	if err != nil {
		return nil, fmt.Errorf("%s.idx: %w", pack, err)
	}
	return ids, nil
}

// rewrite puts one pack, with the objects to keep, in the place of several.
func (p *stepPacks) rewrite(ctx context.Context, packs []string, keep func(id string) bool) error {
	var list, name strings.Builder
	for _, pack := range packs {
		ids, err := p.objects(pack)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if keep(id) {
				list.WriteString(id + "\n")
			}
		}
	}
	base := filepath.Join(packFolder(p.dir), "pack")
	if list.Len() > 0 {
		err := p.git.Run(ctx, strings.NewReader(list.String()), &name, "pack-objects", "-q", "--window=0", base)
		if err != nil {
			return err
		}
	}
	err := durable.SyncDir(packFolder(p.dir))
	for _, pack := range packs {
		for _, ending := range []string{".idx", ".rev", ".pack"} {
			if err == nil && pack != base+"-"+strings.TrimSpace(name.String()) {
				err = os.RemoveAll(pack + ending)
			}
		}
	}
	return err
}

// cut ends the history at every commit whose parent is not among those given, and adds the objects still in reach to reached.
// The branches' own commits stay too: they show how far a run's record went, even if its folder is lost.
func (p *stepPacks) cut(ctx context.Context, commits []string, reached map[string]bool) error {
	if _, err := os.Stat(filepath.Join(p.dir, "HEAD")); errors.Is(err, fs.ErrNotExist) { // its making was cut short
		return nil
	}
	commits = slices.DeleteFunc(slices.Clone(commits), func(id string) bool { return !p.format.Valid(id) })
	var out strings.Builder
	if err := p.git.Run(ctx, strings.NewReader(strings.Join(commits, "\n")), &out, "rev-list", "--no-walk=unsorted", "--parents", "--branches", "--stdin"); err != nil {
		return err
	}
	parents, hasChild := map[string]string{}, map[string]bool{}
	for line := range strings.Lines(out.String()) {
		commit, parent, _ := strings.Cut(strings.TrimSpace(line), " ")
		parents[commit], hasChild[parent] = parent, true
	}
	var shallow, refs []string
	for commit, parent := range parents {
		if _, kept := parents[parent]; !kept {
			shallow = append(shallow, commit+"\n")
		}
		if !hasChild[commit] {
			refs = append(refs, commit+" refs/kept/"+commit+"\n")
		}
	}
	for name, lines := range map[string][]string{"shallow": shallow, "packed-refs": refs} {
		slices.Sort(lines)
		if err := durable.WriteFile(filepath.Join(p.dir, name), []byte(strings.Join(lines, ""))); err != nil {
			return err
		}
	}
	objects, err := p.git.Output(ctx, "rev-list", "--objects", "--no-object-names", "--all")
	for id := range strings.FieldsSeq(objects) {
		reached[id] = true
	}
	return err
}

// prune removes the objects that are out of reach, and what crashes left.
func (p *stepPacks) prune(ctx context.Context, reached map[string]bool) error {
	packs, err := listPacks(p.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	files, unread := os.ReadDir(packFolder(p.dir))
	if err := errors.Join(err, unread); err != nil {
		return err
	}
	for _, file := range files {
		path := filepath.Join(packFolder(p.dir), file.Name())
		if !slices.Contains(packs, strings.TrimSuffix(path, filepath.Ext(path))) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	var wasteful []string
	for _, pack := range packs {
		ids, unread := p.objects(pack)
		if err = errors.Join(err, unread); slices.ContainsFunc(ids, func(id string) bool { return !reached[id] }) {
			wasteful = append(wasteful, pack)
		}
	}
	if err != nil {
		return err
	}
	return p.rewrite(ctx, wasteful, func(id string) bool { return reached[id] })
}
