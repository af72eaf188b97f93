package tree

import (
	"errors"
	"os"
	"strings"
	"testing"

	"sbx/checkpoint/store"
)

func TestAWalkEndsAtTheMostFiles(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(dir+"/a/b", 0o700); err != nil {
		t.Fatal(err)
	}
	s := &scan{Folder: new(Forest).Folder(dir, os.DevNull, Disposable), ctx: t.Context(), pool: NewPool()}
	s.listed.Store(maxNames - 1)
	if err := s.top(nil, nil); err == nil || !strings.Contains(err.Error(), "at most 5000000 files") {
		t.Errorf("got %v", err)
	}
}

func TestASparseFileWithinTheBoundIsTakenOnceWeighed(t *testing.T) {
	dir := t.TempDir()
	s, err := store.Create(t.TempDir())
	if err := errors.Join(err, os.WriteFile(dir+"/holes", nil, 0o600), os.Truncate(dir+"/holes", 3<<20)); err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	folder := NewForest(s).Folder(dir, os.DevNull, Private)
	folder.hollow.Store(unweighed)
	root, err := folder.Scan(t.Context(), nil)
	if content, unread := folder.forest.ReadFile(root, "holes"); err != nil || unread != nil || len(content) != 3<<20 || folder.hollow.Load() != 0 {
		t.Errorf("got %d bytes, with %d still to weigh: %v, %v", len(content), folder.hollow.Load(), err, unread)
	}
}
