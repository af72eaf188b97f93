package plan

import (
	"fmt"
	"strings"
	"testing"
)

func TestAuthorityDocumentsAreBoundedEachAndTogether(t *testing.T) {
	p := &Plan{Tasks: []Task{{Authority: []string{"a", "b", "c", "d", "a#again"}}}}
	document := []byte(strings.Repeat("a", 32<<20))
	from := func(_ string, limit int64) ([]byte, error) {
		if limit != int64(len(document)) {
			t.Errorf("a document may have %d bytes", limit)
		}
		return document, nil
	}
	if _, err := p.DocumentSums(from); err != nil {
		t.Fatal(err)
	}
	p.Tasks = append(p.Tasks, Task{Authority: []string{"e"}})
	if _, err := p.DocumentSums(from); !strings.Contains(fmt.Sprint(err), "128 MiB together") {
		t.Errorf("one more gives %v", err)
	}
}
