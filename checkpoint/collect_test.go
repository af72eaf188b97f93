package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/checkpoint"
)

func runsIn(root string) func() ([]string, error) {
	return func() ([]string, error) { return filepath.Glob(root + "/run*") }
}

func (f *fixture) collect(keep int) checkpoint.Collected {
	f.t.Helper()
	f.Runs = runsIn(f.root)
	result, err := checkpoint.Collect(f.t.Context(), f.Options, keep)
	f.must(err)
	return result
}

func (f *fixture) listed() (snapshots []checkpoint.Snapshot, steps []int) {
	f.t.Helper()
	snapshots, err := checkpoint.List(f.Dir)
	f.must(err)
	for _, s := range snapshots {
		steps = append(steps, s.Step)
	}
	return snapshots, steps
}

// allRestore checks that each listed snapshot has its commit and, by step, the wanted files.
func (f *fixture) allRestore(want map[int]string) {
	f.t.Helper()
	snapshots, _ := f.listed()
	script := "git fsck --strict"
	for _, s := range snapshots {
		f.restore(s.ID)
		f.equal(f.listing(f.work()), want[s.Step])
		script += " " + s.Commit
	}
	f.steps(script + " job")
}

func TestThinningKeepsTheStartTheNewestTheRoundAndThePinned(t *testing.T) {
	f := plain(t, "put a 0")
	f.Runs, f.StoreQuota = runsIn(f.root), 2<<20
	f.create()
	want := map[int]string{0: f.listing(f.work())}
	for range 23 {
		s := f.do("head -c 100k /dev/urandom >a")
		if want[f.step] = f.listing(f.work()); f.step == 3 {
			f.must(f.Pin(s.ID))
		}
		f.says(f.sh(f.Store, "find . -type f -printf '%s\n' | awk '{ sum += $1 } END { print (sum < 2110000) }'"), "1")
	}
	_, steps := f.listed()
	f.equal([]any{steps[:3], steps[len(steps)-4:]}, []any{[]int{0, 3, 10}, []int{20, 21, 22, 23}})
	_, err := f.GoBack(t.Context(), checkpoint.Back{To: "11"}, f.label())
	f.contains(fmt.Sprint(err), "step 11 was dropped")
	f.allRestore(want)
}

func TestDropAndCollectFreeOnlyThatRunsOwn(t *testing.T) {
	f := plain(t, "head -c 2M /dev/urandom >shared")
	f.create()
	g := f.sibling("run2")
	g.create()
	g.do("head -c 3M /dev/urandom >own; put locked/f x; chmod 0 locked")
	f.equal(f.collect(0).Thinned, 0)
	g.close()
	f.must(errors.Join(checkpoint.Drop(g.Options), checkpoint.Drop(g.Options)))
	result := f.collect(0)
	f.equal([]any{result.Freed >> 20, result.Size >> 20, f.sh(f.root, "ls -d run*")}, []any{int64(6), int64(4), "run"})
	f.allRestore(map[int]string{0: f.listing(f.work())})
}

func TestWhatWasCollectedIsStoredAgain(t *testing.T) {
	f := plain(t, ballast+"put d/a first")
	f.create()
	f.watch()
	f.do("put e/b once; cp -a e $ROOT/e")
	f.do("rm -r e")
	// The project's cache comes to name what no snapshot does.
	f.person("put mine unsynced; touch -d 2020-01-01 mine; sleep 0.06")
	f.apply()
	f.reopen()
	f.collect(1)
	f.do("cp -a $ROOT/e e")
	f.sync()
	f.says(f.committed("e/b")+" "+f.committed("mine"), "once unsynced")

	f.do("put e/b twice; cp -a e/b $ROOT/e")
	f.do("rm -r e")
	f.collect(1)
	f.do("cp -a $ROOT/e e")
	f.equal(f.committed("e/b"), "twice")
}

func TestCollectionIsSafeBesideRunsAtWork(t *testing.T) {
	f := plain(t, "put a 0")
	f.create()
	f.Runs = runsIn(f.root)
	ctx, stop := context.WithCancel(t.Context())
	var collector sync.WaitGroup
	collector.Go(func() {
		for ctx.Err() == nil {
			if _, err := checkpoint.Collect(ctx, f.Options, 2); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		}
	})
	want := map[int]string{}
	for i := range 15 {
		f.do(fmt.Sprintf("seq %d >a; put d/%[1]d x; rm -f d/%d", i%3*1000, (i+1)%3*1000))
		want[f.step] = f.listing(f.work())
		f.changes()
	}
	stop()
	collector.Wait()
	f.collect(2)
	f.allRestore(want)
}

func TestPacksAndTheIndexInMemoryStayBounded(t *testing.T) {
	f := plain(t, "mkdir d; cd d; seq 3000 | split -l1 -a3")
	f.create()
	first := f.listing(f.work())
	for i := range 70 {
		f.must(os.WriteFile(f.work()+"/a", fmt.Append(nil, i), 0o644))
		_, _, err := f.Snapshot(t.Context(), f.label())
		f.must(err)
	}
	f.says(f.steps("git fsck --strict; git rev-list --count job; test $(ls objects/pack | grep -c idx) -le 32; test -f ../packs/table"), "71")
	snapshots, _ := f.listed()
	f.do("rm -r d")
	f.collect(0)
	f.sh(f.Store, "test -f packs/table")
	f.reopen()
	f.restore(snapshots[0].ID)
	f.equal(f.listing(f.work()), first)
}

func TestFullDiskFailsTheSnapshotAndLosesNothing(t *testing.T) {
	if !inNamespaces(t) {
		return
	}
	f := plain(t, "put a 1; mkdir ../store")
	f.must(unix.Mount("tmpfs", f.Store, "tmpfs", 0, "size=8m"))
	defer func() { f.close(); f.must(unix.Unmount(f.Store, 0)) }()
	f.create()
	want := map[int]string{0: f.listing(f.work())}
	meter := checkpoint.NewMeter(t.Context(), checkpoint.Allowance{Folders: []string{f.Store}, Growth: 1 << 30})
	f.agent("head -c 10M /dev/urandom >a")
	_, _, err := f.Snapshot(t.Context(), f.label())
	f.equal([]any{errors.Is(err, unix.ENOSPC), meter.Check(t.Context())}, []any{true, nil})

	f.sh(f.Store, "head -c 7M /dev/zero >other")
	f.contains(fmt.Sprint(meter.Check(t.Context())), "of space left")
	f.must(unix.Mount("", f.Store, "", unix.MS_REMOUNT, "size=40m"))
	want[1] = f.listing(f.work())
	f.do(":")
	f.allRestore(want)
}

func TestWithNoQuotaARunMayGrowOnlySoMuch(t *testing.T) {
	if !inNamespaces(t) {
		return
	}
	f := plain(t, ":")
	f.must(unix.Mount("tmpfs", f.Project, "tmpfs", 0, "size=64m"))
	defer func() { f.must(unix.Unmount(f.Project, 0)) }()
	f.person("head -c 10M /dev/zero >before")
	meter := checkpoint.NewMeter(t.Context(), checkpoint.Allowance{Folders: []string{f.Project}, Growth: 4 << 20})
	f.person("head -c 3M /dev/zero >a")
	f.must(meter.Check(t.Context()))
	f.person("head -c 2M /dev/zero >b")
	f.contains(fmt.Sprint(meter.Check(t.Context())), "grown by over 4.0 MiB")
}

func TestThinningKeepsWhatAMergeNeeds(t *testing.T) {
	f := repo(t, "put a 0")
	f.create()
	f.do("head -c 100k /dev/urandom >a")
	f.person("git merge -q " + f.handBack(false).Branch)
	f.do("put a 2")
	f.StoreQuota = 1
	f.collect(1)
	f.equal(words(f.apply().Files), "a")
}
