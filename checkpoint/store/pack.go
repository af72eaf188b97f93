package store

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/s2"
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

// A record is one entry of an index.
type record struct {
	id ID
	location
}

func (at location) appendTo(data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(data, uint64(at.offset)), at.length), at.kind)
}

func (r record) appendTo(data []byte) []byte {
	start := len(data)
	data = r.location.appendTo(append(data, r.id[:]...))
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data[start:]))
}

// scratch is memory that one read after another can use. What a read returns lies in it.
type scratch struct{ packed, plain []byte }

// piece is how much is compressed apart. Few copies then reach further back than those of a git object may.
const piece = 64 << 10

// encode returns data as one S2 block: its length, and then what each piece has after its own.
func (s *scratch) encode(data []byte) []byte {
	s.packed = binary.AppendUvarint(s.packed[:0], uint64(len(data)))
	for part := range slices.Chunk(data, piece) {
		s.plain = s2.Encode(s.plain[:cap(s.plain)], part)
		_, header := binary.Uvarint(s.plain)
		s.packed = append(s.packed, s.plain[header:]...)
	}
	return s.packed
}

// raw returns the bytes as the pack has them.
func (at location) raw(into *scratch) ([]byte, error) {
	p := at.pack
	p.open.Do(func() { p.file, p.err = os.Open(p.path + ".pack") })
	if p.err != nil {
		return nil, p.err
	}
	into.packed = slices.Grow(into.packed[:0], int(at.length))[:at.length]
	_, err := p.file.ReadAt(into.packed, at.offset)
	return into.packed, err
}

func (at location) read(into *scratch) ([]byte, error) {
	data, err := at.raw(into)
	if err == nil && at.kind == kindS2 {
		into.plain, err = s2.Decode(into.plain, data)
		return into.plain, err
	} else if err != nil || at.kind != kindZstd {
		return data, err
	}
	decompressor, err := decoder()
	if err != nil {
		return nil, err
	}
	return decompressor.DecodeAll(data, into.plain[:0])
}

func (p *pack) close() error {
	if p.file == nil {
		return nil
	}
	return p.file.Close()
}

func (s *Store) pack(name string) *pack {
	if s.packs[name] == nil {
		s.packs[name] = &pack{path: filepath.Join(s.dir, name)}
	}
	return s.packs[name]
}

func (s *Store) locate(id ID) (at location, have bool, err error) {
	if s.tail == nil && s.unheld == nil {
		s.tail = map[ID]location{}
		if err := errors.Join(s.openTable(), s.readIndexes()); err != nil {
			s.broken = err
		}
	}
	if err := cmp.Or(s.unheld, s.broken); err != nil {
		return at, false, err
	}
	if at, have = s.tail[id]; !have {
		if at, have, err = s.table.find(id); err != nil {
			err = fmt.Errorf("read the snapshot store %s: %w", filepath.Dir(s.dir), err)
		}
	}
	return at, have, err
}

func (s *Store) readIndexes() error {
	files, err := os.ReadDir(s.dir)
	for _, file := range files {
		if name, isIndex := strings.CutSuffix(file.Name(), ".idx"); isIndex && err == nil {
			err = s.pack(name).readIndex(func(r record) error {
				s.tail[r.id] = r.location
				return nil
			})
		}
	}
	if err != nil {
		return fmt.Errorf("read the snapshot store: %w", err)
	}
	return nil
}

// readIndex visits the records that have not been read yet.
func (p *pack) readIndex(visit func(record) error) error {
	file, err := os.Open(p.path + ".idx")
	if err != nil {
		return err
	}
	defer file.Close()
	in, data := bufio.NewReaderSize(io.NewSectionReader(file, p.indexed, 1<<40), 32<<10), make([]byte, recordSize)
	for {
		if _, err := io.ReadFull(in, data); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
		p.indexed, p.synced = p.indexed+int64(recordSize), false
		// A record that fails its check was cut by a crash, before anything named it.
		if body := data[:recordSize-4]; crc32.ChecksumIEEE(body) == binary.BigEndian.Uint32(data[len(body):]) {
			fields := body[len(ID{}):]
			if err := visit(record{ID(body), location{p, int64(binary.BigEndian.Uint64(fields)), binary.BigEndian.Uint32(fields[8:]), fields[12]}}); err != nil {
				return err
			}
		}
	}
}

// An appender is the one writer of a pack, by a lock that others never wait for.
type appender struct {
	pack        *pack
	data, index *os.File
	size        int64
	synced      int64 // up to here, records may point
	writeback   durable.Writeback
	pending     []byte // index records of contents that are not yet synced
}

// An item is bytes to keep under an ID.
type item struct {
	id   ID
	data []byte
}

// add stores those of the items that it lacks, in one write.
func (s *Store) add(kind byte, items ...item) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	items = slices.DeleteFunc(items, func(it item) bool {
		_, have, failed := s.locate(it.id)
		err = cmp.Or(err, failed)
		return have
	})
	if len(items) == 0 || err != nil {
		return err
	}
	if err := s.append(kind, items...); err != nil {
		return fmt.Errorf("write to the snapshot store: %w", err)
	}
	return nil
}

func (s *Store) append(kind byte, items ...item) error {
	if err := s.makeRoom(); err != nil {
		return err
	}
	out, data := s.out, slices.Clip(items[0].data)
	for _, it := range items[1:] {
		data = append(data, it.data...)
	}
	if _, err := out.data.WriteAt(data, out.size); err != nil {
		s.full = durable.IsFull(err)
		return err
	}
	if _, wrote := s.written[out.pack]; !wrote {
		s.written[out.pack] = out.size
	}
	for _, it := range items {
		at := location{out.pack, out.size, uint32(len(it.data)), kind}
		s.tail[it.id], out.pending = at, record{it.id, at}.appendTo(out.pending)
		out.size += int64(len(it.data))
	}
	out.writeback.Reached(out.data, out.size)
	return nil
}

// makeRoom goes on with a pack that is neither full nor in use, or else begins one.
func (s *Store) makeRoom() (err error) {
	if s.out != nil && s.out.size < fullPack {
		return nil
	}
	err = errors.Join(s.upgrade(), s.sync(), s.out.close())
	if s.out = nil; err != nil {
		return err
	}
	for _, p := range s.packs {
		if s.sweeping { // any of them may be about to go
			break
		}
		if s.out, err = take(p); s.out != nil || err != nil {
			return err
		}
	}
	for s.out == nil && err == nil {
		s.out, err = take(s.pack(strings.ToLower(rand.Text())))
	}
	return err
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
	return &appender{pack: p, data: data, index: index, size: size, synced: size, writeback: durable.Writeback(size)}, nil
}

func (s *Store) sync() error {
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
	a.synced = a.size
	end, err := a.index.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	const size = int64(recordSize)
	if _, err := a.index.WriteAt(a.pending, (end+size-1)/size*size); err != nil {
		return err
	}
	if a.pack.indexed == end { // they need not be read back
		a.pack.indexed += int64(len(a.pending))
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
