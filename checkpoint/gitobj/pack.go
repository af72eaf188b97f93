package gitobj

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"

	"sbx/internal/durable"
)

// fullPack is the size from which a file is finished while it is still in memory, and another begun.
const fullPack = 32 << 20

// A Pack gathers objects for a repository, which is not sure to have any of them before Finish.
// It is safe for concurrent use.
type Pack struct {
	format Format
	dir    string
	failed atomic.Pointer[error]

	mu       sync.Mutex
	open     *packFile
	finished int64 // bytes in the files before it
}

// NewPack begins a pack in the repository at gitDir.
func (f Format) NewPack(gitDir string) (p *Pack, err error) {
	p = &Pack{format: f, dir: filepath.Join(gitDir, "objects", "pack")}
	p.open, err = f.newPackFile(p.dir)
	return p, err
}

// maxHeld is how much of an encoded object waits in memory. A larger one has the pack to itself from there on.
const maxHeld = 1 << 20

// An objectWriter puts one encoded object at the end of a pack.
type objectWriter struct {
	*Pack
	held   *bytes.Buffer
	locked bool
	offset int64
	crc    uint32
}

func (w *objectWriter) Write(data []byte) (int, error) {
	if w.held.Write(data); w.held.Len() < maxHeld {
		return len(data), nil
	}
	return len(data), w.flush()
}

// flush takes the pack, and moves what is held to its end.
func (w *objectWriter) flush() error {
	if !w.locked {
		w.mu.Lock()
		w.locked, w.offset = true, w.open.size
	}
	file := w.open
	w.crc, file.size = crc32.Update(w.crc, crc32.IEEETable, w.held.Bytes()), file.size+int64(w.held.Len())
	file.tail = append(file.tail, w.held.Bytes()...)
	if w.held.Reset(); len(file.tail) < maxHeld {
		return nil
	}
	return file.writeTail()
}

// Add adds an object, and returns its id. It reads the content once. After a failure, Finish fails too.
func (p *Pack) Add(kind Kind, content Content) (string, error) {
	id, err := p.add(kind, content)
	if err != nil {
		p.failed.CompareAndSwap(nil, new(err))
	}
	return id, err
}

func (p *Pack) add(kind Kind, content Content) (string, error) {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	e.sum = p.format.hasher(kind, content.Size)
	out := &objectWriter{Pack: p, held: &e.held}
	err := errors.Join(e.encode(out, kind, content), out.flush())
	id, file := hex.EncodeToString(e.sum.Sum(nil)), p.open
	if _, have := file.objects[id]; have || err != nil { // the next one takes its place
		file.tail, file.size = file.tail[:max(0, int64(len(file.tail))-(file.size-out.offset))], out.offset
	} else {
		file.objects[id] = packed{out.offset, out.crc}
	}
	// The files grow with their sum, so that there are never many.
	if file.size < max(fullPack, p.finished/4) || err != nil {
		p.mu.Unlock()
		return id, err
	}
	return id, p.rollOver()
}

// rollOver begins a file, unlocks the pack, and finishes the file before.
func (p *Pack) rollOver() error {
	full := p.open
	next, err := p.format.newPackFile(p.dir)
	if err == nil {
		p.open, p.finished = next, p.finished+full.size
	}
	if p.mu.Unlock(); err != nil {
		return err
	}
	err = full.finish()
	durable.Uncache(full.file) // only people read it again
	return errors.Join(err, full.close())
}

// AddBlock adds a blob, of which the S2 block is at hand.
func (p *Pack) AddBlock(plain, block []byte) (string, error) {
	return p.Add(KindBlob, Content{int64(len(plain)), func(out io.Writer) error { return out.(*encoder).WriteBlock(plain, block) }})
}

// Finish returns once the objects are in the repository and on disk.
func (p *Pack) Finish() error {
	if err := p.failed.Load(); err != nil {
		return *err
	}
	return p.open.finish()
}

// Close drops what is not finished.
func (p *Pack) Close() error { return p.open.close() }
