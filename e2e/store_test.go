package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sbx/e2e/rig"
)

// storeOf returns the project's snapshot store.
func storeOf(w *rig.World) string {
	return filepath.Join(w.Status().Workspace, "../../../../store")
}

// hostScript returns what a script of the person's prints.
func hostScript(w *rig.World, script string, args ...string) string {
	out, err := w.Program("sh", append([]string{"-ec", script, "-"}, args...)...).Output()
	w.Must(err)
	return strings.TrimSpace(string(out))
}

func bytesIn(w *rig.World, dir string) (size int) {
	_, err := fmt.Sscan(hostScript(w, `du -sb "$1"`, dir), &size)
	w.Must(err)
	return size
}

// manyFiles makes a project large enough to be watched.
func manyFiles(files rig.Files) rig.Files {
	for i := range 250 {
		files[fmt.Sprint("many/", i)] = "old"
	}
	return files
}

func TestC3ALinkInAFoldersPlaceIsNeverFollowed(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, manyFiles(rig.Files{"docs/a": "inside\n"}))
	outside := t.TempDir()
	w.Must(os.WriteFile(outside+"/a", []byte("hunter2"), 0o644))
	const look = `cd "$1"; stat -c '%n %x %y %z' . a`
	before := hostScript(w, look, outside)

	w.Shell("rm -r docs; ln -s " + outside + " docs").Exits(0)
	w.Run("undo").Exits(0)
	w.Shell("test ! -L docs && cat docs/a").Prints("inside\n")

	swapper := w.Start("up", "--", "sh", "-c", "echo ready; while :; do mv docs real; ln -s "+outside+" docs; rm docs; mv real docs; done")
	swapper.AwaitOutput("ready")
	for i := range 10 {
		w.Run("exec", "--", "sh", "-c", fmt.Sprint("echo ", i, " >n")).Exits(0)
	}
	w.Run("restore", "0").Exits(0)
	swapper.Wait()
	w.Shell("test ! -L docs && cat docs/a").Prints("inside\n")
	w.Equal("the folder outside", hostScript(w, look, outside), before)
	w.Lacks(w.Git("--git-dir", storeOf(w)+"/sha1.git", "cat-file", "--batch-all-objects", "--batch"), "hunter2")
}

func TestC5ASnapshotIsWholeOrTheRunHalts(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "1\n"})
	w.Git("init", "-q", "nested")
	w.Write(rig.Files{"nested/b": "2\n"})
	w.Shell("mkdir d; echo 3 >d/c; chmod 0 d/c d").Exits(0)

	store := storeOf(w)
	hostScript(w, `cd "$1"; for ref in sha1.git/refs/heads/*; do touch $ref.lock; done; touch packs/stale.pack sha1.git/objects/pack/tmp_pack_1`, store)
	w.Shell("chmod 700 d; rm -rf d nested").Exits(0)
	w.Run("undo").Exits(0)
	w.Shell("stat -c %a d; chmod 700 d; stat -c %a d/c; chmod 600 d/c; cat nested/b d/c; git -C nested rev-parse --git-dir").Prints("0\n0\n2\n3\n.git\n")

	listed := len(w.Snapshots())
	model := w.UseModel("", rig.Sh("echo first >a"), rig.Sh("echo second >a"), rig.Done())
	hostScript(w, `chmod -R a-w "$1"`, store)
	w.Run("up", "--continue", "go on").Exits(1).Says("could not be saved", "permission denied")
	w.Equal("the model's calls", len(model.Calls()), 1)
	w.Equal("the snapshots", len(w.Snapshots()), listed)
	hostScript(w, `chmod -R u+w "$1"`, store)
	w.Holds(w.Run("diff").Exits(0).Stdout, "+first")
}

func TestC8TheStoreStaysWithinItsQuota(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "1\n"})
	own := bytesIn(w, w.Path(".git"))
	rewrite, hold := rig.Sh("head -c 20M /dev/urandom >blob"), rig.Hold(t)
	w.UseModel("[resources]\nstore = '50MiB'", rewrite, rewrite, hold.Then(rig.Sh("true")))
	run := w.Start("up", "--max-steps", "3", "rewrite")
	hold.Await()
	if grown := bytesIn(w, w.Path(".git")) - own; grown > 0 {
		t.Errorf("the steps made the person's .git grow by %d bytes", grown)
	}
	hold.Release()
	run.Wait().Exits(2)
	w.Shell("head -c 20M /dev/urandom >blob; echo 2 >a").Exits(0).Says("over 4 MiB", "blob")
	if grown := bytesIn(w, w.Path(".git")) - own; grown > 1<<20 {
		t.Errorf("unfinished work made the person's .git grow by %d bytes", grown)
	}
	w.Equal("the unfinished work", w.Git("diff", "--name-only", "main", "sbx/rewrite-wip"), "a")
	if size := bytesIn(w, storeOf(w)); size > 50<<20 {
		t.Fatalf("the store takes %d bytes", size)
	}
	w.Run("restore", "1").Exits(1).Says("step 1 was dropped", "steps 0 and")
	w.Git("--git-dir", storeOf(w)+"/sha1.git", "fsck", "--strict")
	w.Run("audit").Exits(0)

	before := bytesIn(w, storeOf(w))
	sum := w.Shell("cp blob copy; cksum <blob").Exits(0).Stdout
	if grown := bytesIn(w, storeOf(w)) - before; grown > 1<<20 {
		t.Errorf("a copy took %d bytes", grown)
	}
	w.Shell("head -c 8M /dev/urandom >more").Exits(125).Says("resources.store allows 50.0 MiB")
	w.Shell("rm more; cksum <copy").Exits(0).Prints(sum)
}

func TestC8TheHomeFolderIsRefused(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Run("-C", hostScript(w, "echo $HOME"), "up", "--", "true").Exits(125).Says("home")
}

func TestDiskQuotaHaltsTheRunAndLosesNothing(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{".gitignore": "*.bin\n"})
	w.Configure("resources.disk = '4MiB'")
	w.Shell("echo kept >a; head -c 6M /dev/zero >a.bin; sleep 600").Exits(125).Says("resources.disk allows 4.0 MiB")
	w.Shell("rm a.bin; cat a").Exits(0).Prints("kept\n")

	model := w.UseModel("[resources]\ndisk = '4MiB'", rig.Sh("head -c 6M /dev/zero >~/.cache/b.bin"), rig.Done())
	w.Run("up", "fill the cache").Exits(1).Says("resources.disk")
	w.Equal("the model's calls", len(model.Calls()), 1)
}

func TestDiskQuotaHoldsThoughOthersFreeAsMuchAsTheRunWrites(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	// To the disk, a file that moves in is like one that is written while another is deleted.
	w.Write(rig.Files{"../elsewhere": strings.Repeat("x", 6<<20)})
	held := rig.Hold(t)
	model := w.UseModel("[resources]\ndisk = '4MiB'", held.Then(rig.Sh("sleep 0.1")), rig.Done())
	run := w.Start("up", "work")
	held.Await()
	caches, _ := filepath.Glob(filepath.Join(w.Home, ".cache/sbx/*/*/agent/cache"))
	w.Equal("the agent's caches", len(caches), 1)
	w.Must(os.Rename(w.Path("../elsewhere"), caches[0]+"/moved"))
	held.Release()
	run.Wait().Exits(1).Says("resources.disk allows 4.0 MiB")
	w.Equal("the model's calls", len(model.Calls()), 1)
}

func TestWritesThroughAMappingAreInEachSnapshot(t *testing.T) {
	t.Parallel()
	rig.Need(t, "python3")
	w := rig.NewRepo(t, manyFiles(rig.Files{"db": "0\n"}))
	server := w.Start("up", "--", "python3", "-uc", `
import mmap, os
os.mkfifo("/tmp/in"); os.mkfifo("/tmp/out")
with open("db", "r+b") as file: data = mmap.mmap(file.fileno(), 0)
print("ready")
while True:
    data[0] = open("/tmp/in", "rb").read()[0]
    open("/tmp/out", "w").close()`)
	server.AwaitOutput("ready")
	for i := 1; i < 5; i++ {
		w.Run("exec", "--", "sh", "-c", fmt.Sprint("echo ", i, " >/tmp/in; cat /tmp/out; sleep 0.1")).Exits(0)
		snapshots := w.Snapshots()
		w.Equal("the commit", w.Git("--git-dir", storeOf(w)+"/sha1.git", "show", snapshots[len(snapshots)-1].Commit+":db"), i)
	}
}

func TestAStepIsSavedWithoutAWalkAndTheEndWithOne(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, manyFiles(rig.Files{}))
	host := w.Start("up", "--", "sh", "-c", "echo ready; sleep 600")
	host.AwaitOutput("ready")
	saved := func() string {
		snapshots := w.Snapshots()
		return w.Git("--git-dir", storeOf(w)+"/sha1.git", "grep", "-l", "new", snapshots[len(snapshots)-1].Commit)
	}
	for range 2 {
		w.Run("exec", "--", "true").Exits(0)
	}
	// Only a walk can notice a write through a mapping that is still held outside the container.
	file, err := os.OpenFile(w.Status().Workspace+"/many/1", os.O_RDWR, 0)
	w.Must(err)
	defer file.Close()
	data, err := syscall.Mmap(int(file.Fd()), 0, 3, syscall.PROT_WRITE, syscall.MAP_SHARED)
	w.Must(err)
	defer func() { w.Must(syscall.Munmap(data)) }()
	copy(data, "new")
	w.Run("exec", "--", "sh", "-c", "mkdir d; echo new >d/a; ln d/a b; echo >>b; rm b").Exits(0)
	w.Holds(saved(), "d/a")
	w.Lacks(saved(), "many/1")
	w.Run("stop").Exits(0)
	host.Wait()
	w.Holds(saved(), "many/1")
}
