package oci

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnImagesExactNameWins(t *testing.T) {
	listed := []string{"registry.example.test/team/app:1", "app:1", "team/tool:2"}
	for tag, want := range map[string]string{"app:1": listed[1], "team/app:1": listed[0], "2": listed[2], "1": "", "": "", "app:3": ""} {
		if got, err := choose(listed, tag, func(name string) []string { return []string{name} }); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q and %v, want %q", tag, got, err, want)
		}
	}
}

func TestAnArchivesMembersAreBounded(t *testing.T) {
	for _, c := range []struct {
		count  int
		member tar.Header
		says   string
	}{
		{100_000, tar.Header{Name: "a"}, "no index.json"},
		{100_001, tar.Header{Name: "a"}, "100000 members"},
		{1, tar.Header{Name: strings.Repeat("a", 4097)}, "4096 bytes"},
		{1, tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: strings.Repeat("a", 4097)}, "4096 bytes"},
	} {
		var member bytes.Buffer
		path := filepath.Join(t.TempDir(), "archive")
		unmade := errors.Join(tar.NewWriter(&member).WriteHeader(&c.member), os.WriteFile(path, bytes.Repeat(member.Bytes(), c.count), 0o600))
		file, err := os.Open(path)
		if err := errors.Join(unmade, err); err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if _, err := ReadArchive(t.Context(), file, ""); !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%d members: want %q, got %v", c.count, c.says, err)
		}
	}
}
