package rig

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/runner/presence"
)

// A World is one person's home, with a project in it.
type World struct {
	T       testing.TB
	Root    string // holds the rest
	Home    string
	Project string // where commands run
	Env     []string
	Wrapper []string // if set, sbx is run through this command
	binary  string   // if not Binary
}

// Files are contents by relative path. One that starts with #! is made executable.
type Files map[string]string

// New makes a world whose project is a plain folder that holds files.
func New(t testing.TB, files Files) *World {
	t.Helper()
	root := t.TempDir()
	w := &World{T: t, Root: root, Home: filepath.Join(root, "home"), Project: filepath.Join(root, "home", "project")}
	w.Must(os.MkdirAll(w.Project, 0o755))
	w.Must(os.Mkdir(filepath.Join(root, "run"), 0o700))
	w.Env = []string{
		"HOME=" + w.Home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "TERM=xterm", "XDG_RUNTIME_DIR=" + filepath.Join(root, "run"),
		"GIT_CONFIG_NOSYSTEM=1", "GORACE=" + os.Getenv("GORACE"),
		// Nothing may find the machine's own services, or another test's.
		"DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + filepath.Join(root, "no-bus"), "OLLAMA_HOST=127.0.0.1:1", "LLAMA_ARG_PORT=1",
		"DOCKER_HOST=unix://" + filepath.Join(root, "no-docker"), "CONTAINERD_ADDRESS=" + filepath.Join(root, "no-containerd"),
	}
	w.chooseEngine()
	w.Write(files)
	t.Cleanup(func() {
		w.Wrapper = nil
		w.Run("-C", root, "stop", "--all")
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700) // so that it can be removed
			} else if filepath.Base(path) == "presence.json" { // its supervisor may still be saving
				_, _ = presence.Folder(filepath.Dir(path)).Last().Supervisor.Wait(time.Minute)
			}
			return nil
		})
	})
	return w
}

// NewRepo makes a world whose project is a repository with files committed on main.
func NewRepo(t testing.TB, files Files) *World {
	t.Helper()
	w := New(t, files)
	w.Git("init", "-q", "-b", "main")
	w.Git("add", "-A")
	w.Git("commit", "-q", "--allow-empty", "-m", "Start")
	return w
}

// Must ends the test on an error.
func (w *World) Must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// Path returns name as an absolute path. A relative one is in the project.
func (w *World) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(w.Project, name)
}

// Write writes files, with their folders.
func (w *World) Write(files Files) {
	w.T.Helper()
	for name, content := range files {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		w.Must(os.MkdirAll(filepath.Dir(w.Path(name)), 0o755))
		w.Must(os.WriteFile(w.Path(name), []byte(content), mode))
	}
}

// Read returns a file's content.
func (w *World) Read(name string) string {
	w.T.Helper()
	content, err := os.ReadFile(w.Path(name))
	w.Must(err)
	return string(content)
}

// Exists reports whether there is anything at name.
func (w *World) Exists(name string) bool {
	_, err := os.Lstat(w.Path(name))
	return err == nil
}

// Configure writes the person's own settings, which need no approval.
func (w *World) Configure(toml string) {
	w.T.Helper()
	w.Write(Files{filepath.Join(w.Home, ".config/sbx/config.toml"): engineSetting() + toml})
}

// UseModel configures a scripted model. The settings in more follow its [[model]] table.
func (w *World) UseModel(more string, replies ...Reply) *Model {
	w.T.Helper()
	model := NewModel(w.T, replies...)
	w.Configure("[[model]]\nname = 'scripted'\nendpoint = '" + model.Endpoint() + "'\n" + more)
	return model
}

// Approve writes the project's sbx.toml and approves it.
func (w *World) Approve(toml string) {
	w.T.Helper()
	w.Write(Files{"sbx.toml": toml})
	w.Run("approve", "--yes").Exits(0)
}

// Holds ends the test unless text has each of parts.
func (w *World) Holds(text string, parts ...string) {
	w.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.T.Fatalf("want %q in:\n%.6000s", part, text)
		}
	}
}

// Lacks ends the test if text has any of parts.
func (w *World) Lacks(text string, parts ...string) {
	w.T.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			w.T.Fatalf("want no %q in:\n%.6000s", part, text)
		}
	}
}

// Equal ends the test unless got and want print the same.
func (w *World) Equal(what string, got, want any) {
	w.T.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.T.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Delegate makes sbx start in cgroups that the user owns.
func (w *World) Delegate() {
	w.T.Helper()
	groups := filepath.SplitList(os.Getenv(cgroupsVariable))
	if len(groups) < 2 {
		Missing(w.T, "a cgroup to delegate, which takes root on cgroup v1")
	}
	w.Wrapper = []string{"sh", "-c", `echo $$ >"$1/cgroup.procs" && echo $$ >"$2/cgroup.procs" && shift 2 && exec "$@"`, "-", groups[0], groups[1]}
}

// Git runs git in the project as a person with an identity, and returns its output without the last newline.
func (w *World) Git(args ...string) string {
	w.T.Helper()
	args = append([]string{"-c", "user.name=Person", "-c", "user.email=person@example.test"}, args...)
	return strings.TrimSuffix(w.Launch(w.Program("git", args...)).Wait().Exits(0).Stdout, "\n")
}

// A Status is what `sbx status --json` prints.
type Status struct {
	Name, State, Reason, Workspace, Branch, Verified, Record string
	Step, PID                                                int
	Spent                                                    float64 `json:"spent_usd"`
	Reserved                                                 float64 `json:"reserved_usd"`
	Limits                                                   struct {
		Memory    int64 `json:"memory_bytes"`
		CPUs      float64
		Processes int
	}
}

// Status asks for the latest run's status.
func (w *World) Status(args ...string) (status Status) {
	w.T.Helper()
	w.Run(append([]string{"status", "--json"}, args...)...).Exits(0).Decode(&status)
	return status
}

// An Entry is one line of `sbx log --json`.
type Entry struct {
	Kind, Text, Host, Method, Path, Verdict, Rule, Tool, Subject, Result, Output, Snapshot, Commit, Gate, On, State string
	Step, Status                                                                                                    int
	USD                                                                                                             float64
	Passed, Estimate                                                                                                bool
	InputTokens                                                                                                     int `json:"input_tokens"`
	OutputTokens                                                                                                    int `json:"output_tokens"`
}

// Log returns the latest run's entries of one kind.
func (w *World) Log(kind string) (entries []Entry) {
	w.T.Helper()
	for line := range strings.Lines(w.Run("log", "--json").Exits(0).Stdout) {
		var entry Entry
		if w.Must(json.Unmarshal([]byte(line), &entry)); entry.Kind == kind {
			entries = append(entries, entry)
		}
	}
	return entries
}

// A Snapshot is one element of `sbx snapshots --json`.
type Snapshot struct {
	ID, Commit string
	Step       int
}

// Snapshots lists the latest run's snapshots.
func (w *World) Snapshots() (snapshots []Snapshot) {
	w.T.Helper()
	w.Run("snapshots", "--json").Exits(0).Decode(&snapshots)
	return snapshots
}

// Patience is how long a test waits for anything. It is no measure of speed.
const Patience = 90 * time.Second

// Await polls until what is described holds.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
