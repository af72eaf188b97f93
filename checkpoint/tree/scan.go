package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
)

const (
	maxDepth = 1000
	// A file changed this recently may be written again with no new timestamp, or be amid a write.
	settleTime = 50 * time.Millisecond
)

// unread stands for content that a Disposable folder did not read.
var unread = store.ID{1}

// A Filter looks at a folder and returns the Judge of its entries. A nil Filter keeps everything.
type Filter func(Listing) (Judge, error)

// A Judge decides on an entry, of which it gets all but the content. It must be safe for concurrent use.
type Judge func(Entry) Verdict

// A Verdict says what becomes of an entry. The zero Verdict keeps it whole.
type Verdict struct {
	Skip      bool   // neither Scan nor Checkout touches it
	SkipEmpty bool   // skip a folder if nothing in it is kept
	Inside    Filter // for a folder
}

// A Listing is a folder amid a Scan.
type Listing struct {
	dir   int
	names []string
}

// Has reports whether the folder has that name.
func (l Listing) Has(name string) bool {
	_, found := slices.BinarySearch(l.names, name)
	return found
}

// Holds reports whether the sub-folder dir has that name.
func (l Listing) Holds(dir, name string) bool {
	_, err := lstat(l.dir, dir+"/"+name)
	return err == nil
}

// Read returns a file's content, or nil if no regular file has that name.
func (l Listing) Read(name string) ([]byte, error) {
	if !l.Has(name) {
		return nil, nil
	}
	file, err := open(l.dir, name, unix.S_IFREG, 0)
	if errors.Is(err, errMoved) || errors.Is(err, unix.ENOENT) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if file.stat.Size > MaxText {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, errTooLarge), file.close())
	}
	data, err := io.ReadAll(file)
	return data, errors.Join(err, file.close())
}

type scan struct {
	*Folder
	ctx     context.Context
	pool    Pool
	learned atomic.Bool
}

// Scan stores the folder as it is now and returns its tree. It reads only files whose
// status changed, and does not touch the store if none of them differs.
func (f *Folder) Scan(ctx context.Context, filter Filter) (store.ID, error) {
	s := &scan{Folder: f, ctx: ctx, pool: NewPool()}
	root, err := lstat(unix.AT_FDCWD, f.path)
	if err == nil && !root.IsDir() {
		err = unix.ENOTDIR
	}
	if err == nil {
		root, err = s.folder(unix.AT_FDCWD, root, f.known(), filter, f.path, 0)
	}
	if err != nil {
		return store.ID{}, failure("read", f.path, err)
	}
	f.root, f.stale = &root, f.stale || s.learned.Load()
	return root.ID, nil
}

// failure names the deepest path at which err arose.
func failure(op, path string, err error) error {
	if _, named := errors.AsType[*fs.PathError](err); named || err == nil {
		return err
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func (s *scan) lift(permissions uint32) uint32 {
	if s.care == Personal {
		return 0
	}
	return permissions
}

func (s *scan) folder(parent int, n node, old *node, filter Filter, path string, depth int) (_ node, err error) {
	if depth > maxDepth {
		return n, fmt.Errorf("folders are nested more than %d deep: remove them", maxDepth)
	}
	dir, err := open(parent, n.Name, n.Mode, s.lift(0o500))
	if err != nil {
		return n, err
	}
	defer func() { err = errors.Join(err, dir.close()) }()
	names, err := dir.names()
	if err != nil {
		return n, err
	}
	if s.care == Layer && depth > 0 {
		if n.Attrs, err = dir.overlayAttrs(); err != nil {
			return n, err
		}
	}
	judge := func(Entry) Verdict { return Verdict{} }
	if filter != nil {
		if judge, err = filter(Listing{dir.fd, names}); err != nil {
			return n, err
		}
	}

	children := make([]node, len(names))
	group := Group{Pool: s.pool}
	for i, name := range names {
		was := old.child(name)
		now, err := lstat(dir.fd, name)
		if err == nil && was.settled && was.sameFile(&now) {
			if !judge(now.Entry).Skip {
				children[i] = *was
			}
			continue
		}
		isDir, mode := err == nil && now.IsDir(), now.Mode
		group.Go(func() (err error) {
			n := node{Entry: Entry{Name: name}}
			if isDir {
				n.Mode = mode // a folder needs no second look
			}
			children[i], err = s.entry(dir.fd, n, was, judge, path+"/"+name, depth)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return n, err
	}

	n.children = slices.DeleteFunc(children, func(c node) bool { return !c.Exists() })
	if slices.EqualFunc(n.children, old.children, func(a, b node) bool { return a.Entry == b.Entry }) {
		n.ID = old.Subtree()
		return n, nil
	}
	s.learned.Store(true)
	if n.ID = unread; s.care != Disposable {
		n.ID, err = s.forest.save(entriesOf(n.children))
	}
	return n, err
}

// entry reads one name, starting over if it is swapped meanwhile.
func (s *scan) entry(dir int, seen node, old *node, judge Judge, path string, depth int) (node, error) {
	for attempt := 0; ; attempt, seen.Mode = attempt+1, 0 {
		if err := s.ctx.Err(); err != nil {
			return node{}, err
		}
		n, err := s.attempt(dir, seen, old, judge, path, depth)
		_, isDeeper := errors.AsType[*fs.PathError](err)
		switch {
		case !isDeeper && errors.Is(err, unix.ENOENT):
			return node{}, nil
		case isDeeper || !errors.Is(err, errMoved) || attempt == 100:
			return n, failure("read", path, err)
		}
	}
}

func (s *scan) attempt(dir int, n node, old *node, judge Judge, path string, depth int) (_ node, err error) {
	began := time.Now()
	if !n.Exists() {
		if n, err = lstat(dir, n.Name); err != nil {
			return n, err
		}
	}
	verdict := judge(n.Entry)
	if verdict.Skip {
		return node{}, nil
	}
	if n.IsDir() {
		n, err = s.folder(dir, n, old, verdict.Inside, path, depth+1)
		if verdict.SkipEmpty && len(n.children) == 0 {
			n = node{}
		}
		return n, err
	}

	s.learned.Store(true)
	settled := began.Add(-settleTime)
	if n.wholeSeconds() {
		settled = settled.Add(-2 * time.Second)
	}
	n.settled = n.ctime < settled.UnixNano()
	if s.care == Disposable {
		n.ID = unread
		return n, nil
	}
	// A file that only was too recent to trust has most likely not changed.
	if old.sameFile(&n) {
		again, err := s.content(dir, n, func(data []byte) (store.ID, error) { return store.Sum(data), nil })
		if err != nil || again.ID == old.ID {
			return again, err
		}
	}
	return s.content(dir, n, s.forest.Put)
}

// content completes n. If the file changes meanwhile, n has the older status, so the next Scan reads it again.
func (s *scan) content(dir int, n node, put func([]byte) (store.ID, error)) (_ node, err error) {
	if n.IsLink() {
		target := make([]byte, unix.PathMax)
		size, err := unix.Readlinkat(dir, n.Name, target)
		if errors.Is(err, unix.EINVAL) {
			return n, errMoved
		} else if err != nil {
			return n, err
		}
		n.Size = int64(size)
		n.ID, err = put(target[:size])
		return n, err
	}
	if !n.IsFile() {
		return n, nil
	}
	file, err := open(dir, n.Name, n.Mode, s.lift(0o400))
	if err != nil {
		return n, err
	}
	defer func() { err = errors.Join(err, file.close()) }()
	if file.stat.Ino != n.inode {
		n = describe(n.Name, &file.stat)
	}
	if s.care == Layer {
		if n.Attrs, err = file.overlayAttrs(); err != nil {
			return n, err
		}
	}
	if file.lifted {
		// Lifting changed ctime, which must not count as a write.
		if err := errors.Join(file.lower(), unix.Fstat(file.fd, &file.stat)); err != nil {
			return n, err
		}
		n.ctime = file.stat.Ctim.Nano()
	}
	err = n.fill(s.ctx, file, put)
	return n, err
}
