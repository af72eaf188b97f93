package scratch

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestASweepTakesOnlyAbandonedFolders(t *testing.T) {
	top := t.TempDir()
	t.Setenv("TMPDIR", top)
	inUse, remove, err := Folder()
	named := func(suffix string) string { return filepath.Join(top, prefix()+suffix) }
	other := filepath.Join(top, "other")
	err = errors.Join(err, os.MkdirAll(named("left/inner"), 0o700), os.Mkdir(named("new"), 0o700), os.Mkdir(other, 0o700), os.Symlink(other, named("link")))
	for _, old := range []string{inUse, named("left"), other} {
		err = errors.Join(err, os.Chtimes(old, time.Time{}, time.Now().Add(-2*time.Minute)))
	}
	if err != nil {
		t.Fatal(err)
	}
	sweep()
	for path, stays := range map[string]bool{inUse: true, named("new"): true, other: true, named("link"): true, named("left"): false} {
		if _, err := os.Lstat(path); (err == nil) != stays {
			t.Errorf("%s should stay: %v; got %v", path, stays, err)
		}
	}
	if err := errors.Join(remove(), os.Mkdir(inUse, 0o700)); err != nil {
		t.Errorf("it was not removed: %v", err)
	}
}
