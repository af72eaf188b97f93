package layer

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/checkpoint/tree"
)

// archiveOf has an entry for each line: its type, its name and a link's target. Raw bytes would rarely pass tar's checksum.
func archiveOf(lines string) *bytes.Buffer {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for line := range strings.SplitSeq(lines, "\n") {
		if line != "" {
			name, target, _ := strings.Cut(line[1:], " ")
			_ = w.WriteHeader(&tar.Header{Typeflag: line[0], Name: name, Linkname: target}) // what tar cannot hold is left out
		}
	}
	return &archive
}

func FuzzLayers(f *testing.F) {
	f.Add("5a\n0a/b\n2l a\n2up ../../outside", "0l/.wh.b\n0up/x\n1h a/b\n0a/.wh..wh..opq")
	f.Add("2a OUTSIDE\n0a/kept\n6p", "5a\n2a OUTSIDE\n0a/.wh.kept\n0.wh..wh..opq\n1h OUTSIDE/kept")
	f.Fuzz(func(t *testing.T, lower, upper string) {
		top := t.TempDir()
		defer tree.RemoveAll(top) //nolint:errcheck // the test's own clean-up reports it
		outside, dirs := top+"/outside", []string{top + "/lower", top + "/upper"}
		if os.Mkdir(outside, 0o755) != nil || os.WriteFile(outside+"/kept", []byte("kept"), 0o644) != nil {
			t.Fatal("cannot write in", top)
		}
		for i, lines := range []string{lower, upper} {
			if err := os.Mkdir(dirs[i], 0o755); err != nil {
				t.Fatal(err)
			}
			w := NewWriter(dirs[i], dirs[:i])
			_ = w.Unpack(t.Context(), archiveOf(strings.ReplaceAll(lines, "OUTSIDE", outside))) // a refusal is as good
			_ = w.Close()
		}
		beside, _ := filepath.Glob(top + "/*")
		within, _ := filepath.Glob(outside + "/*")
		kept, _ := os.ReadFile(outside + "/kept")
		if info, err := os.Stat(outside); err != nil || info.Mode().Perm()&0o700 != 0o700 || len(beside) != 3 || len(within) != 1 || string(kept) != "kept" {
			t.Errorf("a layer reached outside its folder: %q, %q, %q", beside, within, kept)
		}
	})
}
