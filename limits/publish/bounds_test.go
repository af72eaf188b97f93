package publish

import (
	"fmt"
	"io"
	"strings"
	"testing"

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
