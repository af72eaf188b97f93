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
