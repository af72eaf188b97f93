package e2e

import (
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// A release's archive is a home in which that release has worked, with storedFacts. It names its own
// path, so it is unpacked at storedRoot in a mount namespace.
//
//go:embed testdata/state/*.tar.gz
var storedStates embed.FS

const (
	storedRoot  = "/mnt"
	storedMount = "mkdir mnt; mount --bind mnt " + storedRoot
	storedState = storedRoot + "/home/.local/state/sbx"
	storedSite  = "localhost:8445"
	storedPost  = "curl -s -o /dev/null -w '%{http_code} ' -d '{}' " + storedSite + "/notify\n"
)

// storedFacts are what the release itself said of its state.
type storedFacts struct {
	Publishes bool // the release had forks and publish limits
	Planned   bool // there is a second project, as writePlanned leaves it
	Runs      []storedRun
}

type storedRun struct {
	Status    rig.Status
	Log       []rig.Entry
	Snapshots []rig.Snapshot
	Contents  []string // of each snapshot
}

// storedWorld serves a model and a site at the ports that the stored settings name.
func storedWorld(t *testing.T) (*rig.World, *rig.Model) {
	w, model := rig.New(t, nil), rig.NewModel(t)
	w.Home, w.Project = storedRoot+"/home", storedRoot+"/home/project"
	w.Env = append(w.Env, "HOME="+w.Home, "PATH=/usr/bin:/bin")
	w.Must(os.MkdirAll(w.Project, 0o755))
	w.Witness("127.0.0.1:8444", nil, model.ServeHTTP)
	w.Witness(strings.Replace(storedSite, "localhost", "127.0.0.1", 1), nil, nil)
	return w, model
}

func unpackStored(w *rig.World, name string) (facts storedFacts) {
	w.T.Helper()
	archive, err := storedStates.Open(name)
	w.Must(err)
	defer archive.Close()
	unpack := w.Program("sh", "-ec", `cd "$1"; chmod -R u+rwX home; rm -rf home; tar -xpzf -`, "-", storedRoot)
	unpack.Stdin = archive
	w.Launch(unpack).Wait().Exits(0)
	w.Must(json.Unmarshal([]byte(w.Read(storedRoot+"/facts.json")), &facts))
	return facts
}

func logOf(w *rig.World, name string) (entries []rig.Entry) {
	w.T.Helper()
	lines := strings.TrimSpace(w.Run("log", "--json", "--name", name).Exits(0).Stdout)
	w.Must(json.Unmarshal([]byte("["+strings.ReplaceAll(lines, "\n", ",")+"]"), &entries))
	return entries
}

// restoredContent restores a snapshot, and lists the workspace and the home.
func restoredContent(w *rig.World, run rig.Status, id string) string {
	w.T.Helper()
	w.Run("restore", "--name", run.Name, id).Exits(0)
	var list strings.Builder
	folders := os.DirFS(filepath.Dir(run.Workspace))
	for _, top := range []string{"work", "home"} {
		w.Must(fs.WalkDir(folders, top, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || path == top {
				return err
			} else if entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
				return fs.SkipDir
			}
			info, err := entry.Info()
			w.Must(err)
			content, _ := fs.ReadFile(folders, path) // a folder has none
			target, _ := fs.ReadLink(folders, path)  // and only a link has one
			fmt.Fprintf(&list, "%s %s %.8x %s\n", path, info.Mode(), sha256.Sum256(content), target)
			return nil
		}))
	}
	return list.String()
}

func plannedBeside(w *rig.World) *rig.World {
	beside := *w
	beside.Project = w.Home + "/planned"
	return &beside
}

// writePlanned leaves an approved plan with its first task done, a declared incident, and a run that was removed.
func writePlanned(w *rig.World, model *rig.Model) {
	w.Must(os.CopyFS(w.Project, os.DirFS(rig.Example("tasks"))))
	w.Git("init", "-q", "-b", "main", "--template=")
	commitEverything(w)
	w.Run("up", "--name", "gone", "--", "sh", "-c", "curl -s gone.test").Exits(0)
	w.Run("rm", "--force", "gone").Exits(0)
	w.Run("incident", "the counts are wrong").Exits(0)
	w.Run("plan", "approve", "--yes").Exits(0)
	model.Script(counts("words"), rig.Done())
	w.Run("up", "--plan", "--name", "tasks", "--supervision", "task").Exits(6).Says("1/3 tasks are done")
}

func openPlanned(w *rig.World, model *rig.Model) {
	w.Run("audit", "--name", "gone").Exits(0).Says("gone.test")
	w.Run("incident").Exits(0).Says("the counts are wrong")
	model.Script(counts("lines"), rig.Done())
	w.Run("proceed", "--name", "tasks").Exits(6).Says("2/3 tasks are done")
}

// writeStored has the sbx in the folder release work, and leaves state.tar.gz beside it.
func writeStored(w *rig.World, model *rig.Model, release string) {
	w.Wrapper = []string{"sh", "-c", `cp -n "$0/sbx" ` + storedRoot + `; shift; exec ` + storedRoot + `/sbx "$@"`, release}
	facts := storedFacts{Publishes: true, Planned: true}
	w.Write(rig.Files{"a": "1\n", ".gitignore": "*.db\n"})
	w.Git("init", "-q", "-b", "main", "--template=")
	w.Git("add", "-A")
	w.Git("commit", "-q", "-m", "Start")
	w.Configure("[[model]]\nname = 'scripted'\nendpoint = 'http://127.0.0.1:8444/v1'\nremote = true\n" + centsACall + "[budget]\nusd = 5\n")
	w.Approve("check = 'test -f done.txt'\n[network]\nallow = ['" + storedSite + "']\n[[publish]]\nrequest = 'POST " + storedSite + "/notify'\nmax = 2\nper = 'ever'\n")
	writePlanned(plannedBeside(w), model)

	held := rig.Hold(w.T)
	model.Script(
		rig.Sh("echo 2 >a; yes | head -c 2M >big.db; mkdir empty; ln -s a link; echo true >~/tool; chmod 750 ~/tool; curl -s "+storedSite+"/read; curl -s refused.test"),
		chooseADatabase(), rig.Sh(storedPost+"echo 3 >b"), rig.Done(), rig.Sh("rm big.db; echo yes >done.txt"), rig.Done(),
		rig.Sh("echo 4 >a"), held.Then(rig.Done()))
	w.Run("up", "--name", "work", "keep notes").Exits(0)
	w.Run("fork", "3", "--name", "fork").Exits(0)
	w.Run("up", "--name", "fork", "--", "sh", "-c", "echo forked >c").Exits(0)
	crashed := w.Start("up", "--name", "work", "--continue", "and more")
	held.Await()
	w.Must(crashed.Process.Kill())
	crashed.Wait()

	// Each start makes its root and its caches anew, from the machine that it is on.
	pack := func(script string) {
		w.Launch(w.Program("sh", "-ec", "cd "+storedRoot+"; "+script, release)).Wait().Exits(0)
	}
	const tar = "tar --owner=0 --group=0 --numeric-owner "
	pack(tar + "--exclude='runs/*/root' --exclude=home/.cache -cf state.tar home")
	for _, name := range []string{"work", "fork"} {
		run := storedRun{Status: w.Status("--name", name), Log: logOf(w, name)}
		w.Run("snapshots", "--json", "--name", name).Exits(0).Decode(&run.Snapshots)
		for _, snapshot := range run.Snapshots {
			run.Contents = append(run.Contents, restoredContent(w, run.Status, snapshot.ID))
		}
		facts.Runs = append(facts.Runs, run)
	}
	text, err := json.Marshal(facts)
	w.Must(err)
	w.Write(rig.Files{storedRoot + "/facts.json": string(text)})
	pack(tar + `-rf state.tar facts.json; gzip -9n <state.tar >"$0/state.tar.gz"`)
}

// To add the state of a release, put its sbx in a folder that anyone may write, and run this test with
// SBX_TEST_RELEASE naming that folder. It leaves a state.tar.gz there, for testdata/state.
func TestTheStateOfEachReleaseOpensWhole(t *testing.T) {
	if !rig.Alone(t, storedMount) {
		return
	}
	w, model := storedWorld(t)
	if release := os.Getenv("SBX_TEST_RELEASE"); release != "" {
		writeStored(w, model, release)
		return
	}
	archives, err := fs.Glob(storedStates, "testdata/state/*")
	w.Must(err)
	for _, archive := range archives {
		t.Log(archive)
		facts := unpackStored(w, archive)
		var listed []rig.Status
		w.Run("ls", "--json").Exits(0).Decode(&listed)
		w.Equal("runs", len(listed), len(facts.Runs))
		for i, run := range facts.Runs {
			was, is := run.Status, listed[i]
			w.Equal("status", []any{is.Name, is.State, is.Step, is.Spent, is.Reserved}, []any{was.Name, was.State, was.Step, was.Spent, was.Reserved})
			w.Equal("log", logOf(w, was.Name), run.Log)
		}
		w.Run("audit", "--all").Exits(0).Says("refused.test", "approved sha256:")
		w.Run("report", "--name", "work").Exits(0).Says("and more", "$0.80", "no gate has passed what changed from step 7 on")
		w.Run("why", "--name", "work", storedSite).Exits(0).Says("sbx.toml:3", "/read")

		w.Run("override", "--name", "work", "C1", "use SQLite").Exits(0)
		model.Script(rig.Sh("curl -s "+storedSite+" >got; ("+storedPost+storedPost+") >>got"), rig.Done())
		called := len(model.Calls())
		w.Run("up", "--name", "work").Exits(0).Omits("not approved")
		w.Holds(model.Prompts()[called], "and more", "use SQLite", "echo 4 >a")
		before, after := facts.Runs[0].Status, w.Status("--name", "work")
		w.Equal("spent, in cents", fmt.Sprintf("%.0f", 100*after.Spent), fmt.Sprintf("%.0f", 100*(before.Spent+before.Reserved)+20))
		w.Equal("the check", after.Verified, "test -f done.txt")
		w.Equal("a read and two publishes", w.Read(after.Workspace+"/got"), map[bool]string{true: "served\n200 403 ", false: "served\n403 403 "}[facts.Publishes])
		w.Run("apply", "--name", "work").Exits(0)
		w.Equal("applied", w.Read("a")+w.Read("b"), "4\n3\n")

		if facts.Planned {
			openPlanned(plannedBeside(w), model)
		}
		w.Run("gc").Exits(0)
		for _, run := range facts.Runs {
			var snapshots []rig.Snapshot
			w.Run("snapshots", "--json", "--name", run.Status.Name).Exits(0).Decode(&snapshots)
			w.Equal("snapshots", snapshots[:len(run.Snapshots)], run.Snapshots)
			for i, snapshot := range run.Snapshots {
				w.Equal("snapshot "+snapshot.ID, restoredContent(w, run.Status, snapshot.ID), run.Contents[i])
			}
		}
		w.Run("audit", "--all").Exits(0)
		w.Launch(w.Program("sh", "-ec", "for steps in "+storedState+"/projects/*/store/sha1.git; do git --git-dir $steps fsck --strict; done")).Wait().Exits(0)
	}
}

func TestANewerFormatOfAnythingStoredIsRefusedAndLeftAsItIs(t *testing.T) {
	if !rig.Alone(t, storedMount) {
		return
	}
	w, model := storedWorld(t)
	model.Script(rig.Done())
	const run, stated, newer = "projects/*/runs/work/", `"format":2`, `"format":99`
	for _, c := range []struct{ files, old, new, commands string }{
		{run + "record.jsonl", stated, newer, "status,ls,log,why a.test,audit,undo,up"},
		{run + "record.heads", stated, newer, "audit"},
		{"projects/*/record.jsonl", stated, newer, "audit,allow --save a.test"},
		{run + "run.json", stated, newer, "status,ls,diff,up,rm --force"},
		{run + "checkpoint/journal", stated, newer, "snapshots,diff,undo,gc,up"},
		{"projects/*/store/format", "2", "99", "diff,undo,gc,up,rm --force"},
		{"ledger/runs/*", stated, newer, "status,up"},
		{"projects/*/approvals/approved.json", `"version": 1`, `"version": 99`, "why a.test,approve --yes,up"},
	} {
		unpackStored(w, "testdata/state/format2.tar.gz")
		w.Launch(w.Program("sh", "-ec", "cd "+storedState+"/projects/*; ln -sfn runs/work latest")).Wait().Exits(0)
		paths, err := filepath.Glob(filepath.Join(storedState, c.files))
		w.Must(err)
		files := rig.Files{}
		for _, path := range paths {
			files[path] = strings.ReplaceAll(w.Read(path), c.old, c.new)
		}
		w.Write(files)
		for command := range strings.SplitSeq(c.commands, ",") {
			t.Log(c.files, command)
			w.Run(strings.Fields(command)...).Exits(1).Says("format 99", "upgrade sbx")
		}
		for path, content := range files {
			w.Equal(path, w.Read(path), content)
		}
	}
	w.Equal("model calls", len(model.Calls()), 0)
}

func TestANewerFormatOfAProjectsSmallFilesIsRefusedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	const newer = `{"format": 99, "sum": []}`
	for file, command := range map[string]string{
		"plan-approval.json": "plan approve --yes", "incident.json": "incident down", "../../scores.json": "qualify", "briefing-draft.json": "init",
		"approvals/providers.json": "up --agent claude --yes work",
	} {
		w, _ := withProvider(t, "claude")
		w.Must(os.CopyFS(w.Project, os.DirFS(rig.Example("tasks"))))
		if command == "qualify" {
			w.UseModel("", rig.Done())
		}
		w.Approve("check = 'true'")
		path := filepath.Join(filepath.Dir(projectRecordPath(w)), file)
		w.Write(rig.Files{path: newer})
		w.OnTerminal(w.Command(strings.Fields(command)...)).Wait().Exits(1).Says("format 99", "upgrade sbx")
		w.Equal(file, w.Read(path), newer)
	}
}
