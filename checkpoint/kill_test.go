package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"sbx/checkpoint"
	"sbx/internal/crashtest"
)

// TestMain lets the tests start their own binary as a program to kill.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[0] != "to-be-killed" {
		os.Exit(m.Run())
	}
	if err := doJob(context.Background(), os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func doJob(ctx context.Context, job, root string) (err error) {
	o := checkpoint.Options{Project: root + "/project", Store: root + "/store", Dir: root + "/run", Name: "job", Runs: runsIn(root)}
	job, o.OnBranch = strings.CutSuffix(job, " on the branch")
	switch job, o.InPlace = strings.CutSuffix(job, " in place"); job {
	case "collect":
		_, err = checkpoint.Collect(ctx, o, 2)
		return err
	case "apply":
		_, err = checkpoint.Apply(ctx, o)
		return err
	case "import":
		w, _, err := checkpoint.Create(ctx, o, checkpoint.Label{})
		if err != nil {
			return err
		}
		return w.Close()
	}
	w, err := checkpoint.Open(o)
	if err != nil {
		return err
	}
	switch job {
	case "restore":
		_, err = w.GoBack(ctx, checkpoint.Back{To: "0"}, checkpoint.Label{Step: 4})
	case "hand-back":
		_, err = w.HandBack(ctx, checkpoint.Handover{Finished: true, Subject: "The task"})
	default:
		_, _, err = w.Snapshot(ctx, checkpoint.Label{Step: 4})
	}
	return errors.Join(err, w.Close())
}

// killAtEveryWrite does a job from the same start, killed one write later each time, and calls check after each.
func (f *fixture) killAtEveryWrite(job string, check func(n int)) {
	f.t.Helper()
	f.close()
	f.sh(f.root, "mkdir saved; cp -a project run store saved")
	n := 1
	for killed := true; killed; n++ {
		f.sh(f.root, "rm -rf project run store; cp -a saved/* .")
		var err error
		killed, err = crashtest.KillAt(&exec.Cmd{Path: os.Args[0], Args: []string{"to-be-killed", job, f.root}, Stderr: os.Stderr}, n)
		f.must(err)
		check(n)
		f.close()
	}
	if n < 15 {
		f.t.Fatalf("%d writes are too few for a %s", n-2, job)
	}
}

func TestKillAtEveryWriteOfASnapshotAndACollection(t *testing.T) {
	for _, job := range []string{"snapshot", "collect"} {
		f := plain(t, "put d/a 0; put same x")
		f.create()
		want := map[int]string{0: f.listing(f.work())}
		for i := range 3 {
			f.do(fmt.Sprintf("head -c 20k /dev/urandom >d/a; put n %d", i))
			want[f.step] = f.listing(f.work())
		}
		if job == "snapshot" {
			f.agent("put d/b new; rm n")
		}
		want[4] = f.listing(f.work())
		f.killAtEveryWrite(job, func(n int) {
			f.reopen()
			f.step = 3
			f.do(":")
			if n%2 == 0 {
				f.collect(0)
			}
			f.allRestore(want)
		})
	}
}

func TestC7KillAtEveryWriteOfASnapshotLeavesThePersonsRepositoryAlone(t *testing.T) {
	const repository = "cksum .git/index .git/HEAD .git/config; git stash list; git for-each-ref"
	for _, job := range []string{"snapshot", "snapshot in place"} {
		f := repo(t, "put a 0; put b 0")
		f.person("put b stashed; git stash -q; put b staged; git add b; put b unstaged; git tag mine")
		f.InPlace = job != "snapshot"
		before := f.person(repository)
		f.create()
		f.agent("put a 1; put d/new x")
		f.killAtEveryWrite(job, func(int) {
			f.equal(f.person(repository), before)
			f.reopen()
			f.do("put a 2")
			f.restore("0")
			f.equal(f.person(repository), before)
			f.says(f.agent("cat a b; ls"), "0unstageda b")
		})
	}
}

func TestKillAtEveryWriteOfAStepOnTheFoldersOwnBranch(t *testing.T) {
	f := repo(t, "put a 0; put gone x")
	f.InPlace, f.OnBranch = true, true
	f.create()
	f.agent("put a 1; put d/new x; rm gone")
	f.killAtEveryWrite("snapshot in place on the branch", func(int) {
		f.reopen()
		f.do("put later x")
		f.says(f.person("git fsck --strict >&2; git status --short; git ls-tree -r --name-only HEAD; git show HEAD:a"), "a d/new later 1")
	})
}

func TestKillAtEveryWriteOfAFirstImport(t *testing.T) {
	f := plain(t, `put d/a 0; put dos '1\r\n'; put empty ''; mkdir ../run ../store`)
	want := f.person("cksum d/a dos empty")
	f.killAtEveryWrite("import", func(n int) {
		if n%2 == 0 {
			f.collect(0)
		}
		var err error
		f.step = 0
		if f.Workspace, err = checkpoint.Open(f.Options); errors.Is(err, os.ErrNotExist) {
			f.create()
		} else {
			f.must(err)
		}
		f.do("rm -r *")
		f.restore("0")
		f.equal(f.agent("cksum d/a dos empty"), want)
		f.says(f.steps("git fsck --full --strict >&2; git ls-tree -r --name-only job"), "d/a dos empty")
	})
}

// reshape edits, adds, removes and links, and swaps a file for a folder and a folder for a file.
const (
	beforeReshaping = `put a '1\n2\n3\n4\n5\n'; put gone x; put file x; put dir/x x`
	reshape         = "sed -i s/1/work/ a; rm -r gone file dir; put file/x x; put dir x; ln -s a link"
)

func TestC7KillAtEveryWriteOfARestore(t *testing.T) {
	for _, job := range []string{"restore", "restore in place"} {
		f := plain(t, beforeReshaping)
		f.InPlace = job != "restore"
		f.create()
		first := f.listing(f.work())
		f.do(reshape)
		second := f.listing(f.work())
		f.killAtEveryWrite(job, func(int) {
			f.reopen()
			if now := f.listing(f.work()); now != second {
				f.equal(now, first)
			}
			f.step = 5
			snapshots, _ := f.listed()
			for _, s := range snapshots {
				f.restore(s.ID)
				if now := f.listing(f.work()); now != first && !strings.HasPrefix(s.Message, "After an interrupted") {
					f.equal(now, second)
				}
			}
		})
	}
}

func TestKillAtEveryWriteOfAnApply(t *testing.T) {
	f := plain(t, beforeReshaping)
	f.create()
	want := map[int]string{0: f.listing(f.work())}
	f.do(reshape)
	want[1] = f.listing(f.work())
	f.person("sed -i s/5/mine/ a")
	f.killAtEveryWrite("apply", func(int) {
		f.contains(f.person("cat a"), "mine")
		f.apply()
		f.says(f.person("find . -mindepth 1 -printf '%P %y%m\n' | sort; cat a"), "a f644 dir f644 file d755 file/x f644 link l777 work 2 3 4 mine")
		f.reopen()
		f.allRestore(want)
	})
}

func TestKillAtEveryWriteOfAHandBackLeavesTheBranchItsOwn(t *testing.T) {
	f := repo(t, "put a 0")
	f.create()
	f.do("put a 1")
	f.killAtEveryWrite("hand-back", func(int) {
		f.reopen()
		f.do("put a 2")
		f.handBack(false)
		f.equal(f.handBack(true).Branch, "sbx/job")
		f.equal(f.person("git show sbx/job:a"), "2")
	})
}
