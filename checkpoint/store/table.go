package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/bits"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
)

const (
	tableFile = "table"
	// tailLimit is how many records may pile up in memory before they join the table.
	tailLimit = 4 << 10
	rowSize   = len(ID{}) + 4 + 8 + 4 + 1
)

// A table is the records of all packs in the order of their IDs, so that none need be loaded.
// It holds rows, where each bucket of them starts, a tableHeader in JSON and the length of that.
// It can be made again from the packs' indexes. A nil table is empty.
type table struct {
	file *os.File
	tableHeader
	packs []*pack
}

type tableHeader struct {
	Rows    int64
	Bits    int      // how many leading bits of an ID pick its bucket
	Names   []string // of packs
	Indexed []int64  // how much of each one's index the rows cover
}

func (h *tableHeader) bucket(id ID) int64 {
	return int64(binary.BigEndian.Uint32(id[:]) >> (32 - h.Bits))
}

func (s *Store) tablePath() string { return filepath.Join(s.dir, tableFile) }

// openTable leaves the store without one if it is missing or makes no sense.
func (s *Store) openTable() error {
	file, err := os.Open(s.tablePath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	t := &table{file: file}
	if !t.readHeader() {
		return file.Close()
	}
	for i, name := range t.Names {
		p := s.pack(name)
		p.indexed, t.packs = max(p.indexed, t.Indexed[i]), append(t.packs, p)
	}
	s.table = t
	return nil
}

func (t *table) readHeader() bool {
	end, err := t.file.Seek(-4, io.SeekEnd)
	var length [4]byte
	if _, failed := t.file.ReadAt(length[:], end); err != nil || failed != nil {
		return false
	}
	size := int64(binary.BigEndian.Uint32(length[:]))
	return json.NewDecoder(io.NewSectionReader(t.file, end-size, size)).Decode(&t.tableHeader) == nil &&
		len(t.Names) == len(t.Indexed) && t.Bits >= 0 && t.Bits < 32 && t.Rows*int64(rowSize)+4*(1<<t.Bits+1) == end-size
}

var errTable = errors.New("its table is damaged: remove the file packs/table, which is made again")

func (t *table) find(id ID) (location, bool, error) {
	if t == nil {
		return location{}, false, nil
	}
	var bounds [8]byte
	if _, err := t.file.ReadAt(bounds[:], t.Rows*int64(rowSize)+4*t.bucket(id)); err != nil {
		return location{}, false, err
	}
	from, to := int64(binary.BigEndian.Uint32(bounds[:])), int64(binary.BigEndian.Uint32(bounds[4:]))
	if from > to || to > t.Rows {
		return location{}, false, errTable
	}
	rows := make([]byte, (to-from)*int64(rowSize))
	if _, err := t.file.ReadAt(rows, from*int64(rowSize)); err != nil {
		return location{}, false, err
	}
	for row := range slices.Chunk(rows, rowSize) {
		if ID(row) != id {
			continue
		}
		row = row[len(id):]
		number := int(binary.BigEndian.Uint32(row))
		if number >= len(t.packs) {
			return location{}, false, errTable
		}
		return location{t.packs[number], int64(binary.BigEndian.Uint64(row[4:])), binary.BigEndian.Uint32(row[12:]), row[16]}, true, nil
	}
	return location{}, false, nil
}

func (t *table) close() error {
	if t == nil {
		return nil
	}
	return t.file.Close()
}

// writeTable moves the tail into a new table. Nothing may be waiting to be synced.
func (s *Store) writeTable() error {
	// Only this process's own records can lie beyond what it has read of an index.
	if err := s.readIndexes(); err != nil {
		return err
	}
	next := &table{}
	var old io.Reader = bytes.NewReader(nil)
	if s.table != nil {
		next.packs, next.Rows = slices.Clone(s.table.packs), s.table.Rows
		old = bufio.NewReaderSize(io.NewSectionReader(s.table.file, 0, next.Rows*int64(rowSize)), 64<<10)
	}
	for _, p := range s.packs {
		if !slices.Contains(next.packs, p) {
			next.packs = append(next.packs, p)
		}
	}
	for _, p := range next.packs {
		next.Names, next.Indexed = append(next.Names, filepath.Base(p.path)), append(next.Indexed, p.indexed)
		if err := p.syncIndex(); err != nil {
			return err
		}
	}
	next.Rows += int64(len(s.tail))
	next.Bits = bits.Len64(uint64(next.Rows / 16))

	file, err := renameio.NewPendingFile(s.tablePath(), renameio.WithTempDir(s.dir), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // a collection removes what is left
	if err := next.write(bufio.NewWriterSize(file, 256<<10), old, s.tail); err != nil {
		return err
	}
	if next.file, err = os.Open(file.Name()); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return errors.Join(err, next.close())
	}
	err = s.table.close()
	s.table, s.tail = next, map[ID]location{}
	return err
}

// write merges the rows of an older table with more records.
func (t *table) write(out *bufio.Writer, old io.Reader, more map[ID]location) error {
	ends := make([]uint32, 1<<t.Bits+1)
	emit := func(row []byte) {
		ends[t.bucket(ID(row))+1]++
		_, _ = out.Write(row) // Flush reports it
	}
	ids := slices.SortedFunc(maps.Keys(more), func(a, b ID) int { return bytes.Compare(a[:], b[:]) })
	row, fresh := make([]byte, rowSize), make([]byte, 0, rowSize)
	for {
		_, err := io.ReadFull(old, row)
		for ; len(ids) > 0 && (err != nil || bytes.Compare(ids[0][:], row) < 0); ids = ids[1:] {
			at := more[ids[0]]
			emit(at.appendTo(binary.BigEndian.AppendUint32(append(fresh, ids[0][:]...), uint32(slices.Index(t.packs, at.pack)))))
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		emit(row)
	}
	for i := range ends[1:] {
		ends[i+1] += ends[i]
	}
	header, err := json.Marshal(t.tableHeader)
	return errors.Join(err, binary.Write(out, binary.BigEndian, ends),
		binary.Write(out, binary.BigEndian, binary.BigEndian.AppendUint32(header, uint32(len(header)))), out.Flush())
}
