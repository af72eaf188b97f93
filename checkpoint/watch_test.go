package checkpoint_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint"
)

// ballast makes a project large enough to be watched.
const ballast = "mkdir .ballast; (cd .ballast; touch $(seq 200))\n"

// watch has the run watch its folders, with the test as the container's one process.
func (f *fixture) watch() {
	f.t.Helper()
	f.sh(f.root, fmt.Sprintf("mkdir -p proc; ln -sfn /proc/%d proc/2", os.Getpid()))
	f.Watch(f.root + "/proc")
	f.do(":")
	f.do(":")
}

// missedNothing checks that a full walk finds what the last snapshot has.
func (f *fixture) missedNothing() {
	f.t.Helper()
	last := f.Last()
	f.WalkNext()
	f.equal(f.do(":"), last)
}

func (f *fixture) committed(path string) string {
	f.t.Helper()
	return f.steps("git show " + f.Last().Commit + ":" + path)
}

// mapFile maps the start of a file, or returns nil.
func mapFile(t tester, path string) []byte {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() == 0 {
		return nil
	}
	data, _ := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	t.Cleanup(func() { _ = unix.Munmap(data) })
	return data
}

// overflow queues more events than inotify keeps.
func overflow(t tester, dir string) {
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	var limit int
	if _, unread := fmt.Sscan(string(text), &limit); err != nil || unread != nil {
		t.Fatalf("%v %v", err, unread)
	}
	for i := range limit + 1 {
		_ = os.Chmod(fmt.Sprint(dir, "/.ballast/", 1+i%2), 0o644)
	}
}

// writeUnheard changes a file through a mapping of a process that is not the container's, which only a walk can notice.
func (f *fixture) writeUnheard(path string) {
	f.t.Helper()
	f.sh(f.root, "rm -f proc/2; mkdir -p proc/1")
	mapFile(f.t, f.work()+"/"+path)[0]++
}

func TestWatchedSnapshotLooksOnlyAtWhatChanged(t *testing.T) {
	for _, inPlace := range []bool{false, true} {
		f := plain(t, ballast+"put quiet/file 1; put quiet/db 1; put d/a 1; put gone/x 1; put old/in/x 1")
		f.InPlace = inPlace
		f.create()
		f.watch()
		f.Shed(0)
		f.writeUnheard("quiet/file")
		f.do("sed -i s/1/2/ d/a; put new/deep/x 1; rm -r gone; mv old moved; put temp 1; rm temp; ln d/a b; echo 3 >>b")
		f.Shed(0)
		f.do("put moved/in/x 2; put new/deep/x 3")
		f.says(f.steps("git grep -I . job"), "job:b:23 job:d/a:23 job:moved/in/x:2 job:new/deep/x:3 job:quiet/db:1 job:quiet/file:1")
		f.WalkNext()
		f.do(":")
		f.equal(f.committed("quiet/file"), "2")

		f.writeUnheard("quiet/db")
		f.restore("0")
		list, err := checkpoint.List(f.Dir)
		f.must(err)
		f.says(f.steps("git show "+list[len(list)-2].Commit+":quiet/db")+" "+f.agent("cat quiet/db"), "2 1")
	}
}

func TestWatchedFolderShowsEveryNewRepository(t *testing.T) {
	f := plain(t, ballast+"put half/HEAD x; mkdir half/refs deep")
	f.InPlace = true
	f.create()
	f.watch()
	f.agent("git init -q deep/er/plain; mkdir half/objects")
	f.must(f.DisarmArmed(t.Context()))
	f.equal(words(f.Disarmed()), "")
	f.agent("put deep/er/plain/.git/hooks/pre-commit x")
	f.must(f.DisarmArmed(t.Context()))
	f.equal(words(f.Disarmed()), "deep/er/plain/.git/HEAD.disarmed")
	f.do("mv deep moved; put moved/er/.git 'gitdir: ../../half'")
	f.equal(words(f.Disarmed()), "half/HEAD.disarmed moved/er/.git.disarmed")
}

func TestWatchMissesNoWriteThroughAnotherName(t *testing.T) { writeThroughOtherNames(t) }

func TestRunningOutOfFileMarksMissesNoWrite(t *testing.T) {
	if inNamespaces(t) {
		if err := os.WriteFile("/proc/sys/user/max_fanotify_marks", []byte("3"), 0); err != nil { // of this namespace alone
			t.Fatal(err)
		}
		writeThroughOtherNames(t)
	}
}

func writeThroughOtherNames(t *testing.T) {
	f := plain(t, ballast+"put d/a 1")
	f.create()
	f.watch()
	for _, script := range []string{
		"ln d/a b; echo 2 >>b", "echo 3 >>b", "echo 4 >>b; rm b", "ln d/a b; echo 5 >>b; put c x; mv c b", "ln d/a e; echo 6 >>e; mv e g; put e x",
		"echo 7 >>g; mv g $ROOT/g; put g x", "mkdir t; ln d/a t/b; echo 8 >>t/b; rm t/b", "mv d t/d; echo 9 >>t/d/a", "echo 10 >>t/d/a",
		"for i in $(seq 70); do ln t/d/a t/$i; done", "mkdir u; ln t/1 u/x; echo 11 >>u/x; rm -r u",
		"chmod 0 t/1", "mkdir u; ln t/1 u/x; chmod 600 u/x; echo 12 >>u/x; chmod 0 u/x; rm -rf u",
	} {
		before := f.Last()
		if f.Shed(0); f.do(script) == before {
			t.Fatalf("no snapshot after %s", script)
		}
		f.missedNothing()
	}
}

func TestLostStatCachesLoseNothing(t *testing.T) {
	f := plain(t, "put d/a 1")
	f.create()
	last, want := f.do("put b 1"), f.listing(f.work())
	f.close()
	f.sh(f.Dir, "rm *.stat")
	f.reopen()
	f.equal([]any{f.sync(), f.do(":"), f.listing(f.work())}, []any{checkpoint.Synced{}, last, want})
}

func TestOverflowBringsAFullWalk(t *testing.T) {
	f := plain(t, ballast+"put a 1")
	f.create()
	f.watch()
	overflow(t, f.work())
	f.do("put a 2")
	f.equal(f.committed("a"), "2")
}

func TestMappedWritesAreSeenWatchedOrNot(t *testing.T) {
	for _, watched := range []bool{true, false} {
		f := plain(t, ballast+"put d/db 0")
		f.create()
		if watched {
			f.watch()
		}
		data := mapFile(t, f.work()+"/d/db")
		for _, digit := range []byte("1234") {
			// The page stays dirty, so only the first write changes the file's times.
			data[0] = digit
			if time.Sleep(60 * time.Millisecond); digit == '4' {
				f.must(unix.Munmap(data))
			}
			f.Shed(0)
			f.do(":")
			f.equal(f.committed("d/db"), string(digit))
		}

		file, err := os.OpenFile(f.work()+"/d/db", os.O_RDWR, 0)
		f.must(err)
		f.do(":")
		data, err = unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
		f.must(err)
		data[0] = '5'
		f.must(unix.Munmap(data))
		f.Shed(0)
		f.do(":")
		f.equal(f.committed("d/db"), "5")
		f.must(file.Close())
	}
}

func TestAMappedFileIsFollowedToEachNewName(t *testing.T) {
	f := plain(t, ballast+"put ../outside 0; put d/kept 0")
	f.create()
	f.watch()
	data := mapFile(t, f.root+"/outside")
	data[0] = '0' // from now on, its status shows no write
	f.do(":")
	for _, move := range [][2]string{{"ln $ROOT/outside d/a", "d/a"}, {"mv d e", "e/a"}, {"mkdir g; ln e/a g/b; rm e/a", "g/b"}} {
		f.agent(move[0])
		time.Sleep(60 * time.Millisecond)
		f.do(":")
		for range 2 {
			data[0]++
			f.do(":")
			f.equal(f.committed(move[1]), string(data[0]))
			f.Shed(0)
		}
	}
}

func TestFileThatChangesWhileReadIsReadAgain(t *testing.T) {
	f := plain(t, ballast+"put .gitignore log")
	f.create()
	f.watch()
	writer := exec.Command("sh", "-c", "for i in $(seq 20); do head -c 2M /dev/urandom | dd of=log conv=notrunc status=none; done")
	writer.Dir = f.work()
	done := make(chan error, 1)
	go func() { done <- writer.Run() }()
	for len(done) == 0 {
		f.do(":")
	}
	f.must(<-done)
	last, want := f.do(":"), f.listing(f.work())
	f.do("rm log")
	f.restore(last.ID)
	f.equal(f.listing(f.work()), want)
}

// inNamespaces runs the test again as root of its own user and mount namespaces, and reports whether this is that run.
func inNamespaces(t *testing.T) bool {
	t.Helper()
	if os.Getenv("IN_NAMESPACES") != "" {
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "IN_NAMESPACES=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestRunningOutOfWatchesBringsFullWalks(t *testing.T) {
	if !inNamespaces(t) {
		return
	}
	f := plain(t, ballast+"for d in a b c d e; do put $d/f 1; done")
	f.must(os.WriteFile("/proc/sys/user/max_inotify_watches", []byte("3"), 0)) // of this namespace alone
	f.create()
	f.watch()
	f.do("for d in a b c d e; do put $d/f 2; done")
	f.says(f.steps("git grep -l 2 job | wc -l"), "5")
}

func TestWritesThroughAnOverlayAreUndone(t *testing.T) {
	if !inNamespaces(t) {
		return
	}
	f := plain(t, "put ../lower/etc/a 1; put ../lower/etc/b 1; put ../lower/opt/old 1; mkdir ../root")
	f.create()
	f.watch()
	inside := func(script string) string {
		f.must(unix.Mount("overlay", f.root+"/root", "overlay", 0, "userxattr,lowerdir="+f.root+"/lower,upperdir="+f.Upper()+",workdir="+f.UpperWork()))
		out := f.sh(f.root+"/root", script)
		f.do(":")
		f.must(unix.Unmount(f.root+"/root", 0))
		return out
	}
	const look = "grep -r . * | sort"
	want := inside("echo 2 >>etc/a; rm -r etc/b opt; put opt/new 1; " + look)
	saved := f.Last()
	inside("rm -r etc opt; put etc/b 3")
	f.restore(saved.ID)
	f.equal(inside(look), want)
	f.restore("0")
	f.says(inside(look), "etc/a:1 etc/b:1 opt/old:1")
}
