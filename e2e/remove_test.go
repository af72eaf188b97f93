package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// kilobytes returns what the person's state and caches take.
func kilobytes(w *rig.World) int {
	w.T.Helper()
	size, err := strconv.Atoi(strings.TrimSpace(asPerson(w, "du -sck ~/.local ~/.cache | tail -1 | cut -f1")))
	w.Must(err)
	return size
}

const writeBig = "head -c 3000000 /dev/urandom >"

func TestRmRefusesWorkThatWasNeverHandedBackUnlessForced(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	running := w.Start("up", "--", "sh", "-c", "echo 1 >a; echo ready; sleep 600")
	running.AwaitOutput("ready")
	w.Run("rm", "--force").Exits(1).Says("sbx stop")
	w.Must(running.Process.Kill())
	running.Wait()
	w.Run("rm", "--force", "").Exits(1).Says("a name is empty")
	w.Run("rm", "--force", "--name", "").Exits(1).Says("a name is empty")
	w.Run("rm").Exits(1).Says("its work on a", "sbx/shell-wip", "--force")
	w.Run("apply").Exits(0)
	w.Run("rm").Exits(0)

	finish := func(name string) { w.Run("up", "--name", name, "--check", "true", "--", "touch", name).Exits(0) }
	finish("finished")
	finish("deleted")
	w.Git("branch", "-D", "sbx/deleted")
	w.Run("rm", "finished", "deleted", "absent").Exits(1).Says("removed finished;", "its work on deleted", `no run named "absent"`)
	w.Run("rm", "--force", "deleted").Exits(0)
	w.Run("ls", "--json").Prints("[]\n")
	w.Equal("what is left", w.Git("branch", "--format=%(refname:short)")+asPerson(w, "ls .agent"), "main\nsbx/finished\nsbx/shell-wip")
}

func TestRmFreesTheSpaceAndKeepsTheRecordAndWhatOthersNeed(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Shell("echo 1 >a").Exits(0)
	w.Shell(writeBig + "big; mkdir locked; touch locked/x; chmod 0 locked").Exits(0)
	w.Run("fork", "1", "--name", "fork").Exits(0)
	w.Run("rm", "--force", "shell").Exits(0)
	w.Equal("under a megabyte is left", kilobytes(w) < 1000, true)
	w.Shell("rm a").Exits(0)
	w.Run("undo").Exits(0)
	w.Shell("cat a").Prints("1\n")
	w.Run("log", "--name", "shell").Exits(0).Says("/dev/urandom")

	w.Run("exec", "--name", "shell", "--", "ls").Exits(0).Prints("")
	w.Equal("the step of a new run of that name", w.Status().Step, 1)
	w.Run("audit", "--all").Exits(0)
	asPerson(w, `cd ~/.local/state/sbx/projects/*/removed/shell*; test -f record.heads; sed -i s/urandom/nothing/ record.jsonl`)
	w.Run("audit", "--all").Exits(1).Says("shell")
}

func TestADamagedRunBlocksNoOtherAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"checkpoint/journal", "run.json", "record.jsonl"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, nil)
			w.Shell("touch a").Exits(0)
			w.Write(rig.Files{filepath.Join(filepath.Dir(w.Status().Record), file): "not JSON\n"})
			w.Run("exec", "--name", "new", "--", "true").Exits(0)
			w.Run("rm", "shell").Exits(1).Says("--force")
			w.Run("rm", "--force", "shell").Exits(0)
			w.Run("ls").Exits(0).Omits("shell")
			w.Run("gc").Exits(0)
		})
	}
}

func TestGcKeepsTheNewestBesideARunningRunAndUndoCrossesNoGap(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Start("up", "--", "sh", "-c", "echo ready; sleep 600").AwaitOutput("ready")
	for _, script := range []string{writeBig + "a", "echo 3 >a", "echo 4 >a"} {
		w.Shell(script).Exits(0)
	}
	w.Run("gc").Exits(0)
	w.Equal("snapshots", len(w.Snapshots()), 4)
	w.Run("gc", "--keep", "0").Exits(1).Says("1 or more")
	w.Run("gc", "--keep", "2").Exits(0).Says("dropped 2")
	w.Equal("under a megabyte is left", kilobytes(w) < 1000, true)
	w.Run("undo", "2").Exits(1)
	w.Run("undo").Exits(0)
	w.Shell("cat a").Prints("3\n")
	w.Run("audit").Exits(0)
}

func TestGcFreesAProjectWhoseFolderIsGoneAndKeepsItsRecords(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Run("exec", "--name", "applied", "--", "sh", "-c", writeBig+"a; "+writeBig+"~/.cache/a").Exits(0)
	w.Run("apply").Exits(0)
	w.Run("exec", "--name", "unhanded", "--", "sh", "-c", "echo only here >b").Exits(0)
	gone := w.Project
	w.Project = w.Root
	w.Must(os.RemoveAll(gone))
	w.Run("gc").Exits(0).Says("removed applied", "never handed back: unhanded")
	w.Must(os.Mkdir(gone, 0o755))
	w.Run("-C", gone, "diff").Exits(0).Says("+only here")
	w.Must(os.Remove(gone))
	w.Run("gc", "--force").Exits(0).Says("removed unhanded")
	w.Equal("under a megabyte is left", kilobytes(w) < 1000, true)
	var report struct {
		Records []struct{ Project, Run string }
	}
	w.Run("audit", "--all", "--json").Exits(0).Decode(&report)
	w.Equal("the records", report.Records, "[{"+gone+" applied} {"+gone+" unhanded}]")
}
