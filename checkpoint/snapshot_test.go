package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint"
)

func TestRestoreBringsBackWhatGitCannot(t *testing.T) {
	f := repo(t, "put .gitignore '*.db'; put run.sh x; chmod +x run.sh; put same x")
	f.create()
	socket, err := net.Listen("unix", f.work()+"/s")
	f.must(err)
	defer socket.Close()
	saved := f.do(`head -c 3000000 /dev/urandom >app.db; truncate -s 9M holes; mkdir empty; mkfifo pipe; git init -q nested; put locked/f x
		chmod 0 locked/f locked; put "$(printf 'a\nb\377')" x; put ` + f.Home() + `/.tool/v 1`)
	want, inode := f.listing(f.work())+f.listing(f.Home()), f.agent("stat -c %i,%z same")
	broken := f.do("chmod 700 locked; rm -rf app.db holes empty pipe s nested locked a?b* .git " + f.Home() + "/.tool; chmod -x run.sh")
	f.agent("put unsaved x")
	present := f.listing(f.work())

	f.restore(saved.ID[:8])
	f.equal(f.listing(f.work())+f.listing(f.Home()), want)
	f.equal(f.agent("stat -c %i,%z same"), inode)
	list, err := checkpoint.List(f.Dir)
	f.must(err)
	f.equal([]any{len(list), list[2], list[4]}, []any{5, broken, f.Last()})
	f.restore(list[3].ID)
	f.equal(f.listing(f.work()), present)
	f.contains(f.steps("git fsck --strict >&2; git log -1 job"), "Record: 7:abc")
}

func TestWarmStartTouchesNeitherGitNorTheStore(t *testing.T) {
	f := repo(t, "put .gitignore '.env'; put a 1; put d/b 2; put .env x; git init -q n; git -C n commit -qm n --allow-empty; echo n >>.git/info/exclude; git init -q m; put m/f x; git -C m add f; git -C m commit -qm m")
	f.create()
	last := f.do("put a 2; head -c 2000000 /dev/urandom >big")
	handed := f.handBack(false)
	f.close()

	t.Setenv("PATH", "")
	f.must(os.Rename(f.Store+"/packs", f.Store+"/away"))
	journal := f.sh(f.Dir, "cat journal; stat -c %i origin")
	for range 2 { // first with files too recent to trust
		f.reopen()
		f.equal(f.sync(), checkpoint.Synced{})
		s, changed, err := f.Snapshot(t.Context(), f.label())
		f.equal([]any{s, changed, err, f.handBack(false)}, []any{last, false, nil, handed})
		time.Sleep(60 * time.Millisecond)
	}
	f.equal(f.sh(f.Dir, "cat journal; stat -c %i origin"), journal)
}

func TestRewriteWithTheSameSizeAndTimeIsSeen(t *testing.T) {
	f := plain(t, "put a 0")
	f.create()
	when := time.Unix(1e9, 0)
	for i := 1; i < 10; i++ {
		f.must(os.WriteFile(f.work()+"/a", fmt.Append(nil, i), 0o644))
		f.must(os.Chtimes(f.work()+"/a", when, when))
		time.Sleep(time.Duration(i%2) * 60 * time.Millisecond)
		if _, changed, err := f.Snapshot(t.Context(), f.label()); !changed || err != nil {
			t.Fatalf("write %d: changed = %v, %v", i, changed, err)
		}
	}
}

func TestSmallEditOfALargeFileStoresLittle(t *testing.T) {
	f := plain(t, "put .gitignore '*.db'")
	f.create()
	size := func() (bytes int) {
		_, err := fmt.Sscan(f.sh(f.Store, "du -sb ."), &bytes)
		f.must(err)
		return bytes
	}
	f.do("head -c 40M /dev/urandom >a.db")
	before := size()
	f.do("cp a.db b.db; dd if=/dev/urandom of=a.db bs=4k seek=5000 count=1 conv=notrunc status=none")
	if grown := size() - before; grown > 9<<20 || grown < 4<<10 {
		t.Fatalf("the store grew by %d bytes", grown)
	}
}

func TestLinkSwappedInIsNeverFollowed(t *testing.T) {
	f := plain(t, "put docs/a inside; put ../outside/a hunter2; put ../outside/hunter2 x")
	f.create()
	first, outside := f.Last(), f.listing(f.root+"/outside")
	f.agent("ln -s $ROOT/outside swap; put file x; ln -s $ROOT/outside/a swap2")
	var stop atomic.Bool
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for !stop.Load() {
			_ = unix.Renameat2(unix.AT_FDCWD, f.work()+"/docs", unix.AT_FDCWD, f.work()+"/swap", unix.RENAME_EXCHANGE)
			_ = unix.Renameat2(unix.AT_FDCWD, f.work()+"/file", unix.AT_FDCWD, f.work()+"/swap2", unix.RENAME_EXCHANGE)
		}
	})
	for range 100 {
		if _, _, err := f.Snapshot(t.Context(), f.label()); err != nil {
			t.Error(err)
		}
	}
	stop.Store(true)
	swapper.Wait()
	f.do("rm -rf docs swap; ln -s $ROOT/outside docs")
	f.restore(first.ID)
	f.says(f.agent("test ! -L docs; cat docs/a")+f.steps("git cat-file --batch-all-objects --batch | grep -ac hunter2 || :"), "inside0")
	f.equal(f.listing(f.root+"/outside"), outside)
}

func TestNothingOfTheAgentsOrThePersonsRunsOnTheHost(t *testing.T) {
	const traps = marker + `for hook in reference-transaction post-index-change pre-commit post-commit; do mkdir -p .git/hooks; cp $MARK .git/hooks/$hook; done
		for key in core.fsmonitor diff.external diff.x.textconv merge.x.driver gpg.program; do git config $key $MARK; done; git config commit.gpgsign true` + "\n"
	for _, inPlace := range []bool{false, true} {
		f := repo(t, `put a '1\n2\n3\n4\n5\n'; put b 1`)
		f.person("git init -q ../other; put b 2; git stash -q; put b 3; git add b; put b 4\n" + traps + "git config filter.x.clean $MARK")
		const own = "cat .git/HEAD .git/refs/heads/main .git/refs/stash; cksum .git/index"
		before, other := f.person(own), f.listing(f.root+"/other")
		t.Setenv("GIT_DIR", f.root+"/other/.git")
		t.Setenv("GIT_INDEX_FILE", f.root+"/other/.git/index")
		t.Setenv("GIT_OBJECT_DIRECTORY", f.root+"/other/.git/objects")
		f.InPlace = inPlace
		f.create()
		first := f.Last()
		if !inPlace {
			f.agent("put c 1; git add c; git commit -qm mine\n" + traps + "git config filter.y.clean $MARK; echo $ROOT/other/.git/objects >.git/objects/info/alternates")
		}
		f.do(`put .gitattributes '* diff=x merge=x\nc filter=y\nb filter=x'; put a 'one\n2\n3\n4\n5\n'; put c 2`)
		f.person("sed -i s/5/five/ a")
		f.sync()
		f.must(checkpoint.Diff(t.Context(), f.Options, checkpoint.DiffRequest{}, new(bytes.Buffer)))
		f.handBack(true)
		f.apply()
		f.restore(first.ID)
		f.markerNeverRan()
		f.equal(f.listing(f.root+"/other"), other)
		if !inPlace {
			f.equal(f.person(own), before)
		}
	}
}

func TestCrashLeavesASoundRun(t *testing.T) {
	f := plain(t, "put a 1; put b 1")
	f.create()
	last := f.do("put a 2")
	want := f.listing(f.work())
	f.close()

	// What a kill amid a restore leaves, and then one amid each kind of append.
	var state map[string]any
	f.must(json.Unmarshal([]byte(f.sh(f.Dir, "tail -1 journal")), &state))
	state["rollback"] = state["trees"]
	line, err := json.Marshal(state)
	f.must(err)
	f.sh(f.Dir, "echo '"+string(line)+`' >>journal; printf '{"form' >>journal; echo junk >work.stat; put work/a 1; put work/.sbx-tmp-X x; rm work/b
		for file in ../store/packs/*; do printf torn >>$file; done`)
	list, err := checkpoint.List(f.Dir)
	f.equal([]any{len(list), err}, []any{2, nil})

	f.reopen()
	f.equal([]any{f.listing(f.work()), f.Last()}, []any{want, last})
	after := f.do("put c 3")
	f.reopen()
	f.restore("0")
	f.restore(after.ID)
	f.says(f.agent("cat a b c"), "213")
}

func TestFailedSnapshotIsNotPassedOffAsTheLast(t *testing.T) {
	f := plain(t, "put a 1")
	f.create()
	f.reopen()
	f.agent("put a 2")
	for _, folder := range []string{"/packs", "/sha1.git"} {
		f.must(os.Rename(f.Store+folder, f.Store+"/away"))
		if s, _, err := f.Snapshot(t.Context(), f.label()); err == nil || s.ID != "" {
			t.Fatalf("without %s: %+v, %v", folder, s, err)
		}
		f.must(os.Rename(f.Store+"/away", f.Store+folder))
		_ = f.Close() // it may repeat the failure
		f.Workspace = nil
		f.reopen()
	}
	f.do(":")
	f.equal(f.steps("git fsck >&2; git show job:a"), "2")
}

func TestNewerJournalIsRefused(t *testing.T) {
	f := plain(t, "")
	f.create()
	f.sh(f.Dir, `echo '{"format":3,"snapshot":7}' >>journal`)
	_, err := checkpoint.Open(f.Options)
	f.contains(fmt.Sprint(err), "upgrade sbx")
}

func TestRunsShareTheStoreWithoutWaiting(t *testing.T) {
	f := plain(t, "head -c 1M /dev/urandom >a")
	f.create()
	g := &fixture{t: t, root: f.root, Options: f.Options}
	g.Dir, g.Name = f.root+"/second", "second"
	g.create()
	defer g.close()
	f.do("put b first")
	g.do("put b second")
	f.equal(f.changes()+" "+g.changes(), "added:b added:b")
	f.says(f.sh(f.Store, "ls packs | wc -l; find packs -size +500k | wc -l"), "4 1")
}

func TestDiff(t *testing.T) {
	f := repo(t, `put a '1\n'; put gone '1\n'; put .gitignore '*.o'`)
	f.create()
	one := f.do(`put a '2\n3\n'; rm gone; put x.o x`)
	f.do(":")
	f.do(`put "b	c" '\0'`)
	f.person("put theirs x")
	f.sync()

	changes, err := checkpoint.Changes(t.Context(), f.Options, checkpoint.DiffRequest{})
	f.must(err)
	f.equal(changes, []checkpoint.Change{
		{Path: "a", Status: "modified", Added: 2, Removed: 1}, {Path: "b\tc", Status: "added", Binary: true}, {Path: "gone", Status: "deleted", Removed: 1},
	})
	for request, want := range map[checkpoint.DiffRequest]string{
		{From: "0", To: "2"}:           "-1\n+2\n+3\n",
		{From: one.ID[:7], Stat: true}: "2 files changed",
		{From: "9"}:                    `no snapshot "9"`,
	} {
		var out strings.Builder
		err := checkpoint.Diff(t.Context(), f.Options, request, &out)
		f.contains(fmt.Sprint(&out, err), want)
	}
}
