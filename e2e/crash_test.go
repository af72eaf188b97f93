package e2e

import (
	"strings"
	"testing"

	"sbx/e2e/rig"
	"sbx/internal/crashtest"
)

// reshape edits, adds, removes and links, and swaps a file for a folder and a folder for a file.
const reshape = "sed -i s/1/work/ a; rm -r gone file dir; mkdir file; echo x >file/x; echo x >dir; ln -s a link"

var beforeReshaping = rig.Files{"a": "1\n2\n3\n4\n5\n", "b": "0\n", "gone": "x", "file": "x", "dir/x": "x"}

// contents describes the files and links in a folder, outside .git and .agent.
func contents(w *rig.World, dir string) string {
	w.T.Helper()
	return asPerson(w, "cd "+dir+`; find . -name .git -prune -o -name .agent -prune -o -type f -exec cksum {} + -o -type l -print | sort`)
}

// killAtEveryWrite runs sbx, killed one write later each time, until it gets through. It calls check after each.
func killAtEveryWrite(w *rig.World, args []string, check func()) {
	w.T.Helper()
	for n, killed := 1, true; killed; n++ {
		var err error
		killed, err = crashtest.KillAt(w.Command(args...), n)
		w.Must(err)
		w.Equal("the count of writes is plausible", (killed || n > 10) && n < 500, true)
		check()
		if !killed {
			w.T.Logf("killed before each of %d writes", n-1)
		}
	}
}

func TestC7SIGKILLAtEveryWriteOfARestore(t *testing.T) {
	eitherWay(t, func(t *testing.T, up []string, _ bool) {
		w := rig.NewRepo(t, beforeReshaping)
		asPerson(w, halfStage)
		repository, first := personsGit(w), contents(w, ".")
		w.Run(append(up, "--", "sh", "-c", reshape)...).Exits(0)
		work, changed := w.Status().Workspace, w.Snapshots()[1].ID
		second := contents(w, work)
		killAtEveryWrite(w, []string{"restore", "0"}, func() {
			w.Run("snapshots").Exits(0)
			if now := contents(w, work); now != second {
				w.Equal("the workspace", now, first)
				w.Run("restore", changed).Exits(0)
			}
		})
		w.Equal("the person's repository", personsGit(w), repository)
		var listed []struct{ ID, Message string }
		w.Run("snapshots", "--json").Decode(&listed)
		for _, snapshot := range listed {
			w.Run("restore", snapshot.ID).Exits(0)
			if now := contents(w, work); now != first && !strings.HasPrefix(snapshot.Message, "After an interrupted") {
				w.Equal("snapshot "+snapshot.ID, now, second)
			}
		}
		w.Run("audit").Exits(0)
	})
}

func TestSIGKILLAtEveryWriteOfAnApply(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, beforeReshaping)
	const mine = "git reset -q --hard; git clean -fdq; sed -i s/5/mine/ a; rm -rf ~/.local/state/sbx/projects/*/runs/*/checkpoint/deliveries"
	w.Shell(reshape).Exits(0)
	asPerson(w, mine)
	w.Run("apply").Exits(0)
	want := contents(w, ".")
	asPerson(w, mine)
	killAtEveryWrite(w, []string{"apply"}, func() {
		w.Holds(w.Read("a"), "mine")
		w.Run("apply").Exits(0)
		w.Equal("the person's files", contents(w, "."), want)
		asPerson(w, mine)
	})
	work := w.Status().Workspace
	reshaped := contents(w, work)
	w.Run("restore", "0").Exits(0)
	w.Equal("the first snapshot", w.Read(work+"/dir/x"), "x")
	w.Run("restore", "1").Exits(0)
	w.Equal("the second snapshot", contents(w, work), reshaped)
}
