package store

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/internal/durable"
)

const (
	fullPack = 128 << 20
	// An index record is an ID, an offset, a length, a kind and a CRC of these.
	recordSize = len(ID{}) + 8 + 4 + 1 + 4
)

// A pack is a file of contents, path.pack, and its index, path.idx.
type pack struct {
	path    string
	indexed int64 // bytes of the index that have been read
	reused  bool  // a Put relied on this pack
	synced  bool  // the records read so far are known to be on disk

	open sync.Once
	file *os.File
	err  error
}

type location struct {
	pack   *pack
	offset int64
	length uint32
	kind   byte
}

func (at location) read() ([]byte, error) {
	p := at.pack
	p.open.Do(func() { p.file, p.err = os.Open(p.path + ".pack") })
	if p.err != nil {
		return nil, p.err
	}
	data := make([]byte, at.length)
	if _, err := p.file.ReadAt(data, at.offset); err != nil || at.kind != kindZstd {
		return data, err
	}
	decompressor, err := decoder()
	if err != nil {
		return nil, err
	}
	return decompressor.DecodeAll(data, nil)
}

func (s *Store) locate(id ID) (location, bool, error) {
	if s.index == nil {
		s.index = map[ID]location{}
		if err := s.readIndexes(); err != nil {
			s.broken = err
		}
	}
	at, have := s.index[id]
	return at, have, s.broken
}

func (s *Store) readIndexes() error {
	files, err := os.ReadDir(s.dir)
	if err != nil {
		return fmt.Errorf("read the snapshot store: %w", err)
	}
	for _, file := range files {
		name, isIndex := strings.CutSuffix(file.Name(), ".idx")
		if !isIndex {
			continue
		}
		if s.packs[name] == nil {
			s.packs[name] = &pack{path: filepath.Join(s.dir, name)}
		}
		if err := s.readIndex(s.packs[name]); err != nil {
			return fmt.Errorf("read the snapshot store: %w", err)
		}
	}
	return nil
}

func (s *Store) readIndex(p *pack) error {
	file, err := os.Open(p.path + ".idx")
	if err != nil {
		return err
	}
	defer file.Close()
	records, err := io.ReadAll(io.NewSectionReader(file, p.indexed, 1<<40))
	for ; len(records) >= recordSize; records = records[recordSize:] {
		p.indexed, p.synced = p.indexed+int64(recordSize), false
		// A record that fails its check was cut by a crash, before anything named it.
		if body := records[:recordSize-4]; crc32.ChecksumIEEE(body) == binary.BigEndian.Uint32(records[len(body):]) {
			fields := body[len(ID{}):]
			s.index[ID(body)] = location{p, int64(binary.BigEndian.Uint64(fields)), binary.BigEndian.Uint32(fields[8:]), fields[12]}
		}
	}
	return err
}

// An appender is the one writer of a pack, by a lock that others never wait for.
type appender struct {
	pack        *pack
	data, index *os.File
	size        int64
	pending     []byte // index records of contents that are not yet synced
}

func (s *Store) add(id ID, kind byte, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, have, err := s.locate(id); have || err != nil {
		return err
	}
	if err := s.makeRoom(); err != nil {
		return fmt.Errorf("write to the snapshot store: %w", err)
	}
	out := s.out
	if _, err := out.data.WriteAt(data, out.size); err != nil {
		return fmt.Errorf("write to the snapshot store: %w", err)
	}
	s.index[id] = location{out.pack, out.size, uint32(len(data)), kind}
	record := binary.BigEndian.AppendUint64(id[:], uint64(out.size))
	record = append(binary.BigEndian.AppendUint32(record, uint32(len(data))), kind)
	out.pending = binary.BigEndian.AppendUint32(append(out.pending, record...), crc32.ChecksumIEEE(record))
	out.size += int64(len(data))
	return nil
}

// makeRoom goes on with a pack that is neither full nor in use, or else begins one.
func (s *Store) makeRoom() (err error) {
	if s.out != nil && s.out.size < fullPack {
		return nil
	}
	err = errors.Join(s.flush(), s.out.close())
	if s.out = nil; err != nil {
		return err
	}
	for _, p := range s.packs {
		if s.out, err = take(p); s.out != nil || err != nil {
			return err
		}
	}
	for s.out == nil {
		name := strings.ToLower(rand.Text())
		s.packs[name] = &pack{path: filepath.Join(s.dir, name), synced: true}
		if s.out, err = take(s.packs[name]); err != nil {
			return err
		}
	}
	return nil
}

// take returns nil if the pack is full or has a writer.
func take(p *pack) (out *appender, err error) {
	data, err := os.OpenFile(p.path+".pack", os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() {
		if out == nil {
			err = errors.Join(err, data.Close())
		}
	}()
	if err := unix.Flock(int(data.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("lock %s: %w", data.Name(), err)
	}
	size, err := data.Seek(0, io.SeekEnd)
	if err != nil || size >= fullPack {
		return nil, err
	}
	index, err := os.OpenFile(p.path+".idx", os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if size == 0 {
		if err := durable.SyncDir(filepath.Dir(p.path)); err != nil {
			return nil, errors.Join(err, index.Close())
		}
	}
	return &appender{pack: p, data: data, index: index, size: size}, nil
}

func (s *Store) flush() error {
	if s.broken != nil {
		return s.broken
	}
	err := s.out.sync()
	// Another process shows its records a moment before they are on disk.
	for _, p := range s.packs {
		if err == nil && p.reused && !p.synced {
			p.synced, err = true, p.syncIndex()
		}
	}
	if err != nil {
		s.broken = fmt.Errorf("sync the snapshot store: %w", err)
	}
	return s.broken
}

func (p *pack) syncIndex() error {
	index, err := os.Open(p.path + ".idx")
	if err != nil {
		return err
	}
	return errors.Join(index.Sync(), index.Close())
}

// sync puts contents on disk before the records that point to them.
func (a *appender) sync() error {
	if a == nil || len(a.pending) == 0 {
		return nil
	}
	if err := a.data.Sync(); err != nil {
		return err
	}
	end, err := a.index.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	const size = int64(recordSize)
	if _, err := a.index.WriteAt(a.pending, (end+size-1)/size*size); err != nil {
		return err
	}
	a.pending = nil
	return a.index.Sync()
}

func (a *appender) close() error {
	if a == nil {
		return nil
	}
	return errors.Join(a.index.Close(), a.data.Close())
}
