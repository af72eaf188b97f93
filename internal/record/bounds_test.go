package record

import (
	"fmt"
	"strings"
	"testing"
)

func TestALinePastTheLimitIsNotWritten(t *testing.T) {
	w, err := Open(t.TempDir() + "/record.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if _, err := w.Append(Entry{Kind: KindNote, Text: strings.Repeat("a", MaxLine)}); !strings.Contains(fmt.Sprint(err), "over the limit") {
		t.Errorf("got %v", err)
	}
}
