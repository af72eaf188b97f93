package layer

import (
	"archive/tar"
	"fmt"
	"strings"
	"testing"
)

func TestALayerEndsAtTheMostFiles(t *testing.T) {
	w := NewWriter(t.TempDir(), nil)
	w.entries = maxEntries - 1
	add := func(name string) error {
		return w.Add(&tar.Header{Typeflag: tar.TypeReg, Name: name}, strings.NewReader(""))
	}
	if last, past := add("a"), add("b"); last != nil || !strings.Contains(fmt.Sprint(past), "at most 4000000 files") {
		t.Errorf("got %v, then %v", last, past)
	}
}
