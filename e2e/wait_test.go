package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sbx/e2e/rig"
)

// holdGit makes the git command that is named wait, until the function that it returns is called. Once it waits, there is a file ../reached.
func holdGit(w *rig.World, command string) (release func()) {
	w.Write(rig.Files{"../held": "", "../slow/git": "#!/bin/sh\ncase \" $* \" in *' " + command + " '*) : >" + w.Path("../reached") + "; while [ -e " + w.Path("../held") + " ]; do sleep 0.05; done; esac\nexec " + rig.Need(w.T, "git") + " \"$@\"\n"})
	w.Env = append(w.Env, "PATH="+w.Path("../slow")+":"+os.Getenv("PATH"))
	release = func() { _ = os.Remove(w.Path("../held")) }
	w.T.Cleanup(release)
	return release
}

// holdFile makes whoever opens a file wait, as on a disk that does not answer.
func holdFile(w *rig.World, path string) {
	w.Must(os.Rename(path, w.Path("../aside")))
	w.Must(syscall.Mkfifo(path, 0o600))
	w.T.Cleanup(func() { _ = os.Rename(w.Path("../aside"), path) })
}

func TestAnImportOfOverASecondShowsProgress(t *testing.T) {
	t.Parallel()
	for place, args := range map[string][]string{"here": {"up", "--", "echo", "in"}, "detached": {"up", "-d", "--", "true"}} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			w := rig.NewRepo(t, rig.Files{"file": "text"})
			release := holdGit(w, "ls-files")
			screen := w.OnTerminal(w.Command(args...))
			screen.AwaitOutput("sbx: saving the project's files… ")
			release()
			screen.Wait().Exits(0).Omits("\x00")
		})
	}
}

func TestEachWaitOfARunShowsProgressAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	w, held := rig.NewRepo(t, nil), rig.Hold(t)
	w.UseModel("", held.Then(rig.Sh("echo made; until [ -e go-on ]; do sleep 0.05; done")), rig.Done())
	p := inTmux(w, 100, 24, rig.Binary()+" up --check 'test ! -e go-on || sleep 600' work")
	p.shows("sbx: step 1: waiting for the model… ")
	held.Release()
	p.shows("sbx: step 1: run echo made")
	w.Run("exec", "--", "touch", "go-on").Exits(0)
	p.shows("sbx: running the check… ")
	w.Run("stop").Exits(0)
	w.Lacks(p.shows("left with 3"), "… ")

	outputs, _ := filepath.Glob(filepath.Join(filepath.Dir(w.Status().Record), "*", "out", "*"))
	w.Equal("an output is kept", len(outputs) > 0, true)
	holdFile(w, outputs[0])
	w.OnTerminal(w.Command("report", "--html", "../page.html")).AwaitOutput("sbx: writing the page… ")
}

func TestEveryCommandShowsProgressWhileItWaits(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Shell("true").Exits(0)
	holdFile(w, filepath.Join(filepath.Dir(w.Status().Record), "run.json"))
	screens := map[*rig.Terminal]string{}
	for command, shown := range map[string]string{
		"apply": "merging the work", "undo": "restoring the files", "fork 0 --name other": "copying the run", "gc": "freeing space", "rm": "removing the run",
		"audit": "checking the record", "report": "reading the record", "watch": "reading the record", "diff": "comparing the files", "status": "working",
	} {
		screens[w.OnTerminal(w.Command(strings.Fields(command)...))] = shown
	}
	for screen, shown := range screens {
		screen.AwaitOutput("sbx: " + shown)
	}
}

func TestACommandThatIsSilentIsNoWait(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	screen := w.OnTerminal(w.Command("up", "--", "sh", "-c", "printf before; sleep 1.5; echo after"))
	screen.Wait().Exits(0).Says("beforeafter")
}
