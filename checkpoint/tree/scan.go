package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/store"
)

// A file changed this recently may be written again with no new timestamp, or be amid a write.
const settleTime = 50 * time.Millisecond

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

	Fresh store.Observer // is shown a file that is stored in one piece, if the store lacked it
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
	pool    *Pool
	began   time.Time
	local   uint64 // as localDevice gives it
	writers func() *Writers
	adding  *watch // what is met is added to it, unless it is nil

	listed  atomic.Int64
	lifted  atomic.Bool // a file with several names denies its owner
	lifting sync.Mutex  // held from then on while any file with several names is read
}

// Scan walks the folder, stores it as it is now and returns its tree. It reads only files whose
// status changed or that may be mapped for writing, and does not touch the store if none of them differs.
func (f *Folder) Scan(ctx context.Context, filter Filter) (store.ID, error) {
	return f.Update(ctx, filter, func() *Writers { return nil })
}

// Update is Scan, but looks only at what has changed, if the folder is watched and writers does not
// return nil. That must give the same answer each time, and no answer from before this call.
func (f *Folder) Update(ctx context.Context, filter Filter, writers func() *Writers) (store.ID, error) {
	s := &scan{Folder: f, ctx: ctx, pool: NewPool(), began: time.Now(), local: localDevice(f.path), writers: writers}
	if f.kept != nil && *f.kept != f.known().ID {
		f.watch.loseTrack()
		f.root.Mode |= unix.S_IFDIR // it has none when the cache was lost
		if err := f.root.reduce(f.forest, *f.kept); err != nil {
			return store.ID{}, err
		}
	}
	f.kept = nil
	defer f.shelf.rest()
	only := f.changes(writers)
	if f.watch != nil && (f.care == Personal || writers() != nil) {
		s.adding = f.watch
	} else { // as at the end of a run, when no next scan could gain
		f.watch.loseTrack()
	}
	err := s.top(filter, only)
	if errors.Is(err, errUntracked) {
		err = s.top(filter, nil)
	}
	if errors.Is(err, errUnweighed) {
		err = s.weighFirst(filter)
	}
	if err != nil {
		f.watch.loseTrack()
		return store.ID{}, failure("read", f.path, err)
	}
	return f.root.ID, nil
}

func (s *scan) top(filter Filter, only *changed) error {
	if only == nil {
		s.adding.restart()
	}
	root, err := lstat(unix.AT_FDCWD, s.path)
	if err == nil && !root.IsDir() {
		err = unix.ENOTDIR
	}
	if err == nil {
		root, err = s.folder(unix.AT_FDCWD, root, visit{s.known(), only, s.path, 0}, filter)
	}
	if err == nil {
		s.root = &root
	}
	return err
}

// A visit is one name on a scan's way.
type visit struct {
	old   *node
	only  *changed // nil in a full walk
	path  string
	depth int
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

func (s *scan) folder(parent int, n node, v visit, filter Filter) (_ node, err error) {
	if err := s.admitFolder(v); err != nil {
		return n, err
	}
	dir, err := open(parent, n.Name, n.Mode, s.lift(0o500))
	if err != nil {
		return n, err
	}
	defer func() { err = errors.Join(err, dir.close()) }()
	old := v.old
	old.unfold()
	names, err := s.list(dir, &n, v)
	if err != nil {
		return n, err
	} else if v.only == nil && s.listed.Add(int64(len(names))) > maxNames {
		return n, fmt.Errorf("a snapshot takes at most %d files: remove some", maxNames)
	}
	if s.care == Layer && v.depth > 0 {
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

	// Most folders have not changed, so their nodes are copied only at the first difference.
	var children []node
	group := Group{Pool: s.pool}
	for i, name := range names {
		child := visit{old: old.childAt(i, name), depth: v.depth}
		now, same := node{}, false
		if v.only != nil {
			child.only = v.only.inside[name]
			same = child.only == nil
		}
		if !same && (child.old.Exists() || s.adding != nil || v.only != nil) { // else nothing could spare it a reading
			now = s.look(dir.fd, name, v.path)
			if child.only.hides(&now) {
				return n, errors.Join(group.Wait(), errUntracked)
			}
			same = child.old.settled && !now.IsDir() && child.old.sameFile(&now) && !judge(now.Entry).Skip
		}
		if children == nil && (!same || i >= len(old.children) || child.old != &old.children[i]) {
			children = make([]node, len(names))
			copy(children, old.children[:i])
		}
		if same {
			if children != nil {
				children[i] = *child.old
			}
			continue
		}
		if !now.IsDir() { // a folder needs no second look
			now = node{Entry: Entry{Name: name}}
		}
		child.path = v.path + "/" + name
		result, seen, at := &children[i], now, child
		group.Go(func() (err error) {
			*result, err = s.entry(dir.fd, seen, at, judge)
			s.watch.met(result, at.path[len(s.path):])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return n, err
	}
	if children == nil {
		children = old.children[:len(names)]
	}

	n.children = slices.DeleteFunc(children, func(c node) bool { return !c.Exists() })
	if n.settled = n.settled && len(n.children) == len(names); n.settled && !old.settled {
		s.behind.Add(int64(len(names)) << 8)
	}
	if slices.EqualFunc(n.children, old.children, func(a, b node) bool { return a.Entry == b.Entry }) {
		n.ID = old.Subtree()
		return n, nil
	}
	s.learned(0)
	if n.ID = unread; s.care != Disposable {
		n.ID, err = s.forest.save(entriesOf(n.children))
	}
	return n, err
}

// list returns the sorted names in a folder, and notes in n whether they hold for as long as its status does.
func (s *scan) list(dir *handle, n *node, v visit) ([]string, error) {
	n.inode, n.ctime = dir.stat.Ino, dir.stat.Ctim.Nano()
	local := dir.stat.Dev == s.local
	if n.settled = local && v.old.settled && v.old.sameFile(n); v.only != nil {
		return v.only.namesWith(v.old), nil
	} else if n.settled && s.adding == nil {
		return new(changed).namesWith(v.old), nil
	}
	s.adding.add(dir, v.path[len(s.path):]) // first, so that nothing falls between the listing and the watch
	if !local && s.care == Personal {
		s.adding.distrustForGood()
	}
	n.settled = local && n.settledBy(s.began)
	return dir.names()
}

// look returns the status of a name in the folder at path. A failure is met again when it is read.
func (s *scan) look(dir int, name, path string) node {
	now, _ := lstat(dir, name)
	if s.adding != nil && s.adding.inodes != nil && now.Exists() && !now.IsDir() {
		s.adding.inodes.add(dir, name, path[len(s.path):]+"/"+name)
		now, _ = lstat(dir, name)
	}
	return now
}

// entry reads one name, starting over if it is swapped meanwhile.
func (s *scan) entry(dir int, seen node, v visit, judge Judge) (node, error) {
	for attempt := 0; ; attempt, seen.Mode = attempt+1, 0 {
		if err := s.ctx.Err(); err != nil {
			return node{}, err
		}
		n, err := s.attempt(dir, seen, v, judge)
		_, isDeeper := errors.AsType[*fs.PathError](err)
		switch {
		case !isDeeper && errors.Is(err, unix.ENOENT):
			return node{}, nil
		case isDeeper || !errors.Is(err, errMoved) || attempt == 100:
			return n, failure("read", v.path, err)
		}
	}
}

func (s *scan) attempt(dir int, n node, v visit, judge Judge) (_ node, err error) {
	old := v.old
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
		if v.depth++; v.only != nil && (v.only.whole || !old.IsDir()) {
			if v.only = nil; !s.watch.heardAll() {
				return n, errUntracked
			}
		}
		n, err = s.folder(dir, n, v, verdict.Inside)
		if verdict.SkipEmpty && len(n.children) == 0 {
			n = node{}
		}
		return n, err
	}

	// Under another name, the file may have its permissions lifted just now.
	if n.linked && (n.Mode&0o400 == 0 || s.lifted.Load()) {
		s.lifted.Store(true)
		s.lifting.Lock()
		defer s.lifting.Unlock()
		if n, err = lstat(dir, n.Name); err != nil {
			return n, err
		} else if n.IsDir() {
			return n, errMoved
		}
	}
	s.learned(n.Size)
	n.settled = n.settledBy(s.began)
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
	if n.Size > wholeLimit {
		verdict.Fresh = nil
	}
	return s.content(dir, n, func(data []byte) (store.ID, error) { return s.forest.PutObserved(data, verdict.Fresh) })
}

func (s *scan) mapped(file *handle) bool {
	// The person's files are spared the lease once the kernel has long written out their last dirty page.
	if s.care == Personal && s.began.Sub(time.Unix(file.stat.Ctim.Unix())) > 2*time.Minute {
		return false
	}
	// The inodes in a process's maps are the overlay's, not the layer's.
	if s.care != Layer {
		if writers := s.writers(); writers != nil {
			return writers.mapped[file.stat.Ino]
		}
	}
	return file.hasWriter()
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
	if err := s.admitFile(&file.stat); err != nil {
		return n, err
	}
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
	// A write to a page that is mapped and already dirty leaves no trace in the file's status.
	n.settled = n.settled && !s.mapped(file)
	err = n.fill(s.ctx, file, put)
	return n, err
}
