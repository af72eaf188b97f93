package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"sbx/checkpoint"
)

// realPath is PATH before any test changes it.
var realPath = os.Getenv("PATH")

// A tester is a testing.T or a rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

// A fixture is a person with a project, and a run on it.
type fixture struct {
	t    tester
	root string
	checkpoint.Options
	*checkpoint.Workspace
	step int
}

// isolate gives the test a person with no git settings.
func isolate(t *testing.T) {
	t.Helper()
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", filepath.Join(home, ".config"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
}

// plain returns a fixture whose project is a folder made by script.
func plain(t *testing.T, script string) *fixture {
	t.Helper()
	isolate(t)
	return fixtureIn(t, t.TempDir(), script)
}

// repo returns a fixture whose project is a repository with one commit of what script makes.
func repo(t *testing.T, script string) *fixture {
	t.Helper()
	return plain(t, "git init -q -b main\n"+script+"\ngit add -A; git commit -qm first --allow-empty")
}

func fixtureIn(t tester, root, script string) *fixture {
	t.Helper()
	f := &fixture{t: t, root: root, Options: checkpoint.Options{Project: root + "/project", Store: root + "/store", Dir: root + "/run", Name: "job"}}
	t.Cleanup(func() {
		f.close()
		f.sh(root, "chmod -R u+rwx .")
	})
	f.must(os.Mkdir(f.Project, 0o755))
	f.person(script)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("%v", err)
	}
}

// sh runs a script as someone with a git identity, and returns its trimmed output.
func (f *fixture) sh(dir, script string) string {
	f.t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", `put() { mkdir -p "$(dirname "$1")"; printf "$2" >"$1"; }`+"\n"+script)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + realPath, "HOME=" + os.Getenv("HOME"), "ROOT=" + f.root, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"GIT_AUTHOR_NAME=A", "GIT_AUTHOR_EMAIL=a@example.test", "GIT_COMMITTER_NAME=A", "GIT_COMMITTER_EMAIL=a@example.test",
	}
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		f.t.Fatalf("%s\n%v: %s%s", script, err, out, &complaint)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) person(script string) string {
	f.t.Helper()
	return f.sh(f.Project, script)
}

func (f *fixture) work() string { return checkpoint.WorkPath(f.Options) }

func (f *fixture) agent(script string) string {
	f.t.Helper()
	return f.sh(f.work(), script)
}

// steps runs a script in the repository of step commits.
func (f *fixture) steps(script string) string {
	f.t.Helper()
	return f.sh(f.Store, "cd sha*.git\n"+script)
}

func (f *fixture) label() checkpoint.Label {
	return checkpoint.Label{Step: f.step, Message: fmt.Sprint("step ", f.step), RecordHead: "7:abc"}
}

func (f *fixture) create() checkpoint.Imported {
	f.t.Helper()
	w, imported, err := checkpoint.Create(f.t.Context(), f.Options, f.label())
	f.must(err)
	f.Workspace = w
	return imported
}

func (f *fixture) close() {
	f.t.Helper()
	if f.Workspace != nil {
		f.must(f.Close())
		f.Workspace = nil
	}
}

func (f *fixture) reopen() {
	f.t.Helper()
	f.close()
	w, err := checkpoint.Open(f.Options)
	f.must(err)
	f.Workspace = w
}

// do runs a script as one step of the agent's, and takes the snapshot.
func (f *fixture) do(script string) checkpoint.Snapshot {
	f.t.Helper()
	if script != ":" {
		f.agent(script)
	}
	f.step++
	s, _, err := f.Snapshot(f.t.Context(), f.label())
	f.must(err)
	return s
}

func (f *fixture) restore(id string) {
	f.t.Helper()
	_, err := f.GoBack(f.t.Context(), checkpoint.Back{To: id}, f.label())
	f.must(err)
}

func (f *fixture) sync() checkpoint.Synced {
	f.t.Helper()
	synced, err := f.Sync(f.t.Context(), f.label())
	f.must(err)
	return synced
}

func (f *fixture) handBack(finished bool) checkpoint.Handed {
	f.t.Helper()
	handed, err := f.HandBack(f.t.Context(), checkpoint.Handover{Finished: finished, Subject: "The task", Trailers: []string{"Verified: make test"}, RecordHead: "9:def"})
	f.must(err)
	return handed
}

func (f *fixture) apply() checkpoint.Applied {
	f.t.Helper()
	applied, err := checkpoint.Apply(f.t.Context(), f.Options)
	f.must(err)
	return applied
}

// applyConflicts checks that Apply changes nothing, and returns the paths that it names.
func (f *fixture) applyConflicts() string {
	f.t.Helper()
	before := f.listing(f.Project)
	_, err := checkpoint.Apply(f.t.Context(), f.Options)
	conflict, ok := errors.AsType[*checkpoint.ConflictError](err)
	if !ok {
		f.t.Fatalf("Apply returned %v, want a conflict", err)
	}
	f.equal(f.listing(f.Project), before)
	return words(conflict.Paths)
}

// changes returns the run's own work as "status:path" words.
func (f *fixture) changes() string {
	f.t.Helper()
	changes, err := checkpoint.Changes(f.t.Context(), f.Options, checkpoint.DiffRequest{})
	f.must(err)
	var all []string
	for _, c := range changes {
		all = append(all, c.Status+":"+c.Path)
	}
	return words(all)
}

func words(list []string) string { return strings.Join(list, " ") }

func (f *fixture) equal(got, want any) {
	f.t.Helper()
	if !reflect.DeepEqual(got, want) {
		f.t.Fatalf("\n got: %+v\nwant: %+v", got, want)
	}
}

// says checks a script's output, whatever white space parts its words.
func (f *fixture) says(got, want string) {
	f.t.Helper()
	f.equal(words(strings.Fields(got)), want)
}

func (f *fixture) contains(got, want string) {
	f.t.Helper()
	if !strings.Contains(got, want) {
		f.t.Fatalf("%q lacks %q", got, want)
	}
}

// listing describes all that a snapshot must keep of a folder.
func (f *fixture) listing(dir string) string {
	f.t.Helper()
	var out strings.Builder
	var list func(path string)
	list = func(path string) {
		info, err := os.Lstat(path)
		f.must(err)
		fmt.Fprintf(&out, "\n%q %v", path[len(dir):], info.Mode())
		if info.Mode()&fs.ModeSymlink == 0 && info.Mode().Perm()&0o500 != 0o500 && (info.IsDir() || info.Mode().Perm()&0o400 == 0) {
			f.must(os.Chmod(path, 0o700))
			defer func() { f.must(os.Chmod(path, info.Mode())) }()
		}
		var content []byte
		switch {
		case info.IsDir():
			entries, err := os.ReadDir(path)
			f.must(err)
			for _, e := range entries {
				list(path + "/" + e.Name())
			}
			return
		case info.Mode().IsRegular():
			content, err = os.ReadFile(path)
		case info.Mode()&fs.ModeSymlink != 0:
			var target string
			target, err = os.Readlink(path)
			content = []byte(target)
		}
		f.must(err)
		fmt.Fprintf(&out, " %d %x", info.ModTime().UnixNano(), crc32.ChecksumIEEE(content))
	}
	list(dir)
	return out.String()
}

// marker is the start of a script in which $MARK is a program that leaves a trace.
const marker = `MARK=$ROOT/marker; put "$MARK" "#!/bin/sh\ntouch $ROOT/ran\ncat\n"; chmod +x "$MARK"` + "\n"

func (f *fixture) markerNeverRan() {
	f.t.Helper()
	if _, err := os.Stat(f.root + "/ran"); err == nil {
		f.t.Fatalf("the marker ran")
	}
}
