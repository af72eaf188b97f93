package record

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// MaxLine bounds one line, newline included.
const MaxLine = 256 << 10

const (
	rush   = 100 * time.Microsecond // between lines
	linger = 5 * time.Millisecond
)

// A Writer appends to one record. It is safe for concurrent use, but only one
// process may have a Writer for a file. After a failed write it refuses all others.
type Writer struct {
	mu     sync.Mutex
	file   *os.File
	seq    int64
	head   string
	step   int
	broken error
	last   time.Time   // when the last line was made
	held   []byte      // lines that are not in the file yet
	timer  *time.Timer // is running whenever there are some

	index     *Index // nil if the chain is broken
	indexed   int64  // how much of the record the kept index covers
	indexSize int64
	indexedAt time.Time
	line      Line // the latest, here to spare an allocation

	project, run string
}

// Open continues the record at path, or begins it.
func Open(path string) (*Writer, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the record: %w", err)
	}
	w := &Writer{file: file}
	if err := w.findHead(); err != nil {
		return nil, errors.Join(fmt.Errorf("open the record %s: %w", path, err), file.Close())
	}
	return w, nil
}

func (w *Writer) findHead() error {
	end, err := readLastLine(w.file)
	if err != nil {
		return err
	}
	w.seq, w.step, w.head = end.last.Seq, end.last.Step, end.head.String()
	w.index = KeptIndex(w.file)
	w.indexed = w.index.End.Offset
	if err := w.index.catchUp(w.file); IsNewer(err) {
		return err
	} else if err != nil { // readers must meet the damage too
		w.index, _ = nil, os.Remove(IndexPath(w.file.Name()))
	}
	if end.torn { // by a crash, before what the line announced could happen
		return w.file.Truncate(end.whole)
	}
	return nil
}

// SetOwner has the record say whose it is, for when nothing else is left of the run.
func (w *Writer) SetOwner(project, run string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.project, w.run = project, run
}

// SetStep sets the step that later entries belong to, unless they name their own.
func (w *Writer) SetStep(step int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.step = step
}

// Append writes one line and returns its Seq. The line survives the death of the process; to have it
// survive a power cut, call Sync. In a rush, the end of a request that cost nothing may wait a moment for the next line.
func (w *Writer) Append(e Entry) (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.broken != nil {
		return 0, w.broken
	}
	now := time.Now()
	e.Seq, e.Prev, e.Time = w.seq+1, w.head, now.UTC()
	if e.Step == 0 {
		e.Step = w.step
	}
	if e.Seq == 1 || e.Kind == KindStart {
		e.Format, e.Project, e.Run = Format, w.project, w.run
	}
	w.line.Entry = e
	lines, err := w.line.appendJSON(w.held)
	if err != nil {
		return 0, fmt.Errorf("write the record: %w", err)
	}
	line := lines[len(w.held):]
	if len(line) >= MaxLine {
		return 0, fmt.Errorf("write the record: a %s entry of %d bytes is over the limit of %d", e.Kind, len(line), MaxLine)
	}
	mayWait := e.Response != nil && e.Error == "" && (e.Cost == nil || *e.Cost == Cost{}) && now.Sub(w.last) < rush
	hash := Sum(line)
	w.seq, w.head, w.last = e.Seq, hash.String(), now
	w.line.Raw, w.line.Hash = line, hash
	w.addToIndex(&w.line)
	if w.held = append(lines, '\n'); !mayWait { //nolint:gocritic // lines is w.held, grown
		if err := w.flush(); err != nil {
			return 0, err
		}
	} else if w.timer == nil {
		w.timer = time.AfterFunc(linger, func() { _ = w.Flush() }) // the next Append reports a failure
	}
	if e.Kind == KindEnd || e.Kind == KindApproval || e.Kind == KindGrant || e.Kind == KindProof { // no line may follow to vouch for it
		return e.Seq, keepHead(w.file.Name(), keptHead{Format, e.Seq, w.head, e.Prev})
	}
	return e.Seq, nil
}

func (w *Writer) addToIndex(l *Line) {
	if w.index == nil {
		return
	}
	if l.Request != nil && bytes.Contains(l.Raw, []byte(`\ufffd`)) { // text that was not UTF-8 reads differently
		l.Entry = Entry{}
		_ = l.decode(l.Raw) // it has just been encoded
	}
	l.Offset = w.index.End.Offset
	w.index.Add(l)
}

// keepIndex does so if the index has gained that many bytes of the record. No line may be waiting.
func (w *Writer) keepIndex(gain int64) {
	if w.index != nil && w.broken == nil && w.index.End.Offset >= max(indexFrom, w.indexed+gain) {
		w.indexed, w.indexedAt = w.index.End.Offset, w.last
		w.indexSize, _ = w.index.keep(w.file) // it only saves time
	}
}

func (w *Writer) flush() error {
	if len(w.held) > 0 && w.broken == nil {
		if _, err := w.file.Write(w.held); err != nil {
			w.broken = fmt.Errorf("write the record: %w", err)
		}
	}
	w.held = w.held[:0]
	if w.last.Sub(w.indexedAt).Abs() > indexPause {
		w.keepIndex(max(indexEvery, 4*w.indexSize))
	}
	return w.broken
}

// Flush leaves no line waiting.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	return w.flush()
}

// Sync returns once every line so far is on disk.
func (w *Writer) Sync() error {
	if err := w.Flush(); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return fmt.Errorf("sync the record: %w", err)
	}
	return nil
}

// Head returns the last line's Seq and hash, as "12:ab34…". Whoever keeps a head
// elsewhere can tell that the record up to it was changed or cut short.
func (w *Writer) Head() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.flush() // a head must name no line that a crash could lose; the next Append reports a failure
	return fmt.Sprintf("%d:%s", w.seq, w.head)
}

// Close closes the file.
func (w *Writer) Close() error {
	w.mu.Lock()
	reported := w.broken
	w.mu.Unlock()
	err := w.Flush()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.keepIndex(1); reported != nil {
		err = nil
	}
	return errors.Join(err, w.file.Close())
}
