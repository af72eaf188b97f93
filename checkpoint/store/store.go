// Package store keeps byte strings once each, by their hash, in append-only packs.
//
// Several processes may use one store at once. Each appends to a pack that no one else
// is writing, so none waits for another, unless that one is sweeping.
package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"sbx/internal/durable"
)

// Format is the version of the store's layout.
const Format = 2

// An ID is the SHA-256 of some content.
type ID [sha256.Size]byte

// Sum returns the ID of data.
func Sum(data []byte) ID { return sha256.Sum256(data) }

// String returns the ID in hexadecimal.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText writes the ID in hexadecimal.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText reads what MarshalText wrote.
func (id *ID) UnmarshalText(text []byte) error {
	if len(text) != 2*len(id) {
		return fmt.Errorf("%q is not a content id", text)
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// How a record's bytes are kept.
const (
	kindRaw  = iota
	kindZstd // as format 1 compressed
	kindMemo
	kindS2
)

// Workers is how many goroutines may usefully hash and compress at once, within a bound on memory.
func Workers() int { return min(runtime.GOMAXPROCS(0), 8) }

var (
	decoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(Workers()))
	})
	buffers = sync.Pool{New: func() any { return new(scratch) }}
)

// A Store is safe for concurrent use. It reads its indexes only when first needed.
type Store struct {
	dir    string
	format int

	mu       sync.Mutex
	table    *table
	tail     map[ID]location // the records that the table lacks
	packs    map[string]*pack
	out      *appender
	broken   error // after a failed sync, nothing more can be promised
	lock     *os.File
	unheld   error           // why Hold failed
	sweeps   int64           // how many the store had seen at the last hold
	written  map[*pack]int64 // from where on, during this hold
	sweeping bool
	full     bool // a write has failed for lack of space
}

func writeFormat(dir string) error {
	return durable.WriteFile(filepath.Join(dir, "format"), fmt.Appendln(nil, Format))
}

// upgrade comes before any write. The sbx of format 1 knows neither S2 nor sweeps.
func (s *Store) upgrade() error {
	if s.format < Format {
		if err := writeFormat(filepath.Dir(s.dir)); err != nil {
			return err
		}
		s.format = Format
	}
	return nil
}

// Create makes the store at dir unless it exists, and opens it.
func Create(dir string) (*Store, error) {
	s, err := Open(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if err := os.MkdirAll(filepath.Join(dir, "packs"), 0o700); err != nil {
		return nil, fmt.Errorf("create the snapshot store: %w", err)
	}
	if err := errors.Join(writeFormat(dir), durable.SyncDir(filepath.Dir(dir))); err != nil {
		return nil, fmt.Errorf("create the snapshot store: %w", err)
	}
	return Open(dir)
}

// Open opens the store at dir.
func Open(dir string) (*Store, error) {
	text, err := os.ReadFile(filepath.Join(dir, "format"))
	if err != nil {
		return nil, fmt.Errorf("open the snapshot store: %w", err)
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, fmt.Errorf("the snapshot store %s has a damaged format file: %w", dir, err)
	}
	if err := durable.CheckFormat("the snapshot store "+dir, format, Format); err != nil {
		return nil, err
	}
	return &Store{dir: filepath.Join(dir, "packs"), format: format, packs: map[string]*pack{}, written: map[*pack]int64{}}, nil
}

// Put stores data, which can be read at once and is durable after Flush.
func (s *Store) Put(data []byte) (ID, error) { return s.PutObserved(data, nil) }

// An Observer is shown content beside the S2 block of it. It must keep neither.
type Observer func(id ID, plain, block []byte) error

// PutObserved is Put, which shows content that is new to observe, unless that is nil.
func (s *Store) PutObserved(data []byte, observe Observer) (ID, error) {
	id := Sum(data)
	if have, err := s.reuse(id); have || err != nil {
		return id, err
	}
	buffer := buffers.Get().(*scratch)
	defer buffers.Put(buffer)
	block := buffer.encode(data)
	if observe != nil {
		if err := observe(id, data, block); err != nil {
			return id, err
		}
	}
	if len(block) < len(data) {
		return id, s.add(kindS2, item{id, block})
	}
	return id, s.add(kindRaw, item{id, data})
}

// reuse reports whether id is stored already, and if so has Flush vouch for it.
func (s *Store) reuse(id ID) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, have, err := s.locate(id)
	if have {
		at.pack.reused = true
	}
	return have, err
}

// require locates content that must be there.
func (s *Store) require(id ID) (location, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, have, err := s.locate(id)
	if !have && err == nil {
		err = s.readIndexes() // another process may have added it
		at, have = s.tail[id]
	}
	if !have && err == nil {
		err = fmt.Errorf("the snapshot store %s lacks content %s", s.dir, id)
	}
	return at, err
}

func (s *Store) justWrote(at location) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	from, wrote := s.written[at.pack]
	return wrote && at.offset >= from
}

// Get returns the content with the given ID, checked against it unless it was put during this hold.
func (s *Store) Get(id ID) ([]byte, error) {
	data, _, err := s.get(id, new(scratch))
	return data, err
}

// A BlockWriter would rather have content beside the S2 block of it, where the store has that.
type BlockWriter interface {
	WriteBlock(plain, block []byte) error
}

// Write writes what Get would return.
func (s *Store) Write(out io.Writer, id ID) error {
	buffer := buffers.Get().(*scratch)
	defer buffers.Put(buffer)
	data, kind, err := s.get(id, buffer)
	if err != nil {
		return err
	}
	if blocks, takesThem := out.(BlockWriter); takesThem && kind == kindS2 {
		return blocks.WriteBlock(data, buffer.packed)
	}
	_, err = out.Write(data)
	return err
}

func (s *Store) get(id ID, into *scratch) (data []byte, kind byte, err error) {
	at, err := s.require(id)
	if err != nil {
		return nil, 0, err
	}
	data, err = at.read(into)
	if err == nil && !s.justWrote(at) && Sum(data) != id {
		err = errors.New("it does not match its hash")
	}
	if err != nil {
		return nil, 0, fmt.Errorf("content %s in %s is damaged: %w", id, at.pack.path, err)
	}
	return data, at.kind, nil
}

// memoID is not the hash of anything known, so no content can be made to take a memo's place.
func memoID(key string) ID {
	id := Sum([]byte(key))
	id[0] = ^id[0]
	return id
}

// Remember keeps values that can be worked out again, by their keys.
func (s *Store) Remember(memos map[string]string) error {
	const batch = 1000
	var items []item
	for key, value := range memos {
		if items = append(items, item{memoID(key), []byte(value)}); len(items) == batch {
			if err := s.add(kindMemo, items...); err != nil {
				return err
			}
			items = items[:0]
		}
	}
	return s.add(kindMemo, items...)
}

// Recall returns what Remember kept, or "".
func (s *Store) Recall(key string) (string, error) {
	s.mu.Lock()
	at, have, err := s.locate(memoID(key))
	s.mu.Unlock()
	if !have || err != nil {
		return "", err
	}
	value, err := at.read(new(scratch))
	return string(value), err
}

// Flush returns once everything put so far is on disk.
func (s *Store) Flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(s.unheld, s.sync()); err != nil {
		return err
	}
	s.foldTail()
	return nil
}

func (s *Store) foldTail() {
	if len(s.tail) >= tailLimit && s.broken == nil {
		_ = s.writeTable() // it only saves time and memory
	}
}

// forget closes the packs, and drops all that is known of them or is not yet flushed.
func (s *Store) forget() error {
	err := errors.Join(s.out.close(), s.table.close())
	for _, p := range s.packs {
		err = errors.Join(err, p.close())
	}
	s.out, s.table, s.tail, s.packs, s.sweeping = nil, nil, nil, map[string]*pack{}, false
	return err
}

// Close flushes the store, and releases its files and any hold.
func (s *Store) Close() error {
	defer s.Release()
	err := s.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(err, s.forget())
}
