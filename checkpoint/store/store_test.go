package store_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/checkpoint/store"
)

func open(t *testing.T, dir string) *store.Store {
	t.Helper()
	s, err := store.Create(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func put(t *testing.T, s *store.Store, text string) store.ID {
	t.Helper()
	id, err := s.Put([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestOthersSeeContentOnlyOnceItIsFlushed(t *testing.T) {
	dir := t.TempDir()
	writer, reader := open(t, dir), open(t, dir)
	id := put(t, writer, "content")
	if _, err := reader.Get(id); err == nil {
		t.Fatal("content was indexed before it was synced")
	}
	if err := writer.Flush(); err != nil {
		t.Fatal(err)
	}
	if data, err := reader.Get(id); string(data) != "content" {
		t.Fatalf("Get = %q, %v", data, err)
	}
}

func TestDamagedContentIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	id := put(t, s, "content")
	s.Release()
	packs, err := filepath.Glob(dir + "/packs/*.pack")
	if err != nil || len(packs) != 1 {
		t.Fatal(packs, err)
	}
	if err := os.WriteFile(packs[0], []byte("contend"), 0o600); err != nil {
		t.Fatal(err)
	}
	if data, err := s.Get(id); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Fatalf("Get = %q, %v", data, err)
	}
}

func TestContentCannotTakeAMemosPlace(t *testing.T) {
	s := open(t, t.TempDir())
	put(t, s, "key")
	if value, err := s.Recall("key"); value != "" || err != nil {
		t.Fatalf("Recall = %q, %v", value, err)
	}
}
