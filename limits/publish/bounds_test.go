package publish

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/internal/record"
)

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestAnUploadToPyPIIsReadOnlySoFar(t *testing.T) {
	file := &io.LimitedReader{R: zeros{}, N: maxPyPIBody + 1}
	body := io.MultiReader(strings.NewReader("--b\r\nContent-Disposition: form-data; name=content\r\n\r\n"), file)
	if err := ReadPyPI(body, "multipart/form-data; boundary=b", new(record.Act)); !strings.Contains(fmt.Sprint(err), "over 1 GiB") || file.N == 0 {
		t.Errorf("got %v, with %d bytes unread", err, file.N)
	}
}

func TestAFormThatClosesAtTheBoundHidesNothingAfterIt(t *testing.T) {
	before, after, _ := strings.Cut(readers()["pypi"].body, "DATA")
	file := io.LimitReader(zeros{}, int64(maxPyPIBody-len(before)-len(after)))
	body := io.MultiReader(strings.NewReader(before), file, strings.NewReader(after+"--edge\r\n"))
	if err := readers()["pypi"].read(body, new(record.Act)); !strings.Contains(fmt.Sprint(err), "over 1 GiB") {
		t.Errorf("got %v", err)
	}
}

func TestCommandsThatEndAtTheBoundHideNoOptions(t *testing.T) {
	id := strings.Repeat("a", 40)
	command, shallow := id+" "+id+" refs/heads/x\x00", packet("shallow "+id)
	room := maxPushStart - len(packet(command)) - len(flush)
	commands := strings.Repeat(shallow, room/len(shallow)) + packet(command+strings.Repeat(" ", room%len(shallow))) + flush
	if push, err := ReadPush(strings.NewReader(commands + packet("merge_request.create") + flush)); err == nil {
		t.Errorf("it is read with the options %q", push.Options)
	}
}

func TestATakeReadsTheUsesOnceBeforeItWritesAndOnceAfter(t *testing.T) {
	counts, now := &Counts{Dir: t.TempDir()}, time.Now()
	charges := []Charge{{Limit: record.Limit{Per: 3600}, Count: 1}}
	dir := filepath.Join(counts.Dir, charges[0].Key())
	err := os.Mkdir(dir, 0o700)
	for i := range 500 {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprintf(useName, now.UnixNano(), 1, 0, i)), nil, 0o600))
	}
	take := func() {
		_, untaken := counts.Take(charges, now)
		err = errors.Join(err, untaken)
	}
	passes := testing.AllocsPerRun(3, take) / testing.AllocsPerRun(3, func() { _, _ = counts.Uses(charges[0]) })
	if passes > 2.5 {
		t.Errorf("it allocates as much as %.1f readings", passes)
	}
	now = now.Add(3 * time.Hour)
	take()
	if left, unread := counts.Uses(charges[0]); errors.Join(err, unread) != nil || len(left) != 1 {
		t.Errorf("%d uses outlast their period: %v", len(left), errors.Join(err, unread))
	}
}
