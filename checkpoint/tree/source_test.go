package tree

import (
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"sbx/checkpoint/store"
)

func TestAMirrorHasWhatWasScannedWhateverHappenedSince(t *testing.T) {
	root := t.TempDir()
	sh := func(script string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir = root
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
	}
	sh(`mkdir -p project/moved mirror; cd project; for f in same rewritten longer shorter gone fifo link moved/file; do echo "was $f" >$f; done
		seq 400000 >large; truncate -s 8M holes; head -c 2M /dev/zero >zeros; cp -a . ../scanned`)
	time.Sleep(2 * settleTime)
	s, err := store.Create(root + "/store")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	forest := NewForest(s)
	project, mirror := forest.Folder(root+"/project", os.DevNull, Personal), forest.Folder(root+"/mirror", os.DevNull, Private)
	_, err = project.Scan(t.Context(), nil)
	_, unscanned := mirror.Scan(t.Context(), nil)
	sh(`cd project; echo "now rewritten" >rewritten; touch -r ../scanned/rewritten rewritten; echo more >>longer; echo >shorter; echo now 1<>zeros
		rm gone fifo link; mkfifo fifo; ln -s same link; mv moved elsewhere; mkdir moved; echo "now moved/file" >moved/file`)
	if err := errors.Join(err, unscanned, mirror.Mirror(t.Context(), project)); err != nil {
		t.Fatal(err)
	}
	sh(`diff -r scanned mirror; test $(stat -c %b mirror/holes) -lt 1000`)
}
