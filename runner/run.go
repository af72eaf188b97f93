package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/renameio/v2"

	"sbx/checkpoint"
	"sbx/internal/config"
	"sbx/internal/durable"
	"sbx/limits"
	"sbx/runner/window"
)

// runFormat is the version of a run's folder: its manifest and its progress.
const runFormat = 2

// The files in a run's folder.
const (
	manifestFile = "run.json"
	progressFile = "progress.json"
	recordFile   = "record.jsonl"
	sentFolder   = "sent"       // copies of what remote models were sent
	outputFile   = "output.txt" // what a detached supervisor prints
	unsavedFile  = "unsaved"    // is there when the last supervisor could not save the work or write its branch
	spareWindow  = "window"
	removedFile  = "removed.json" // the manifest of a run that was removed
)

// ErrNoRun means that the project has no run yet.
var ErrNoRun = errors.New("this project has no run yet: start one with `sbx up \"TASK\"`")

// A Run is one task's workspace, budget, record and branch.
type Run struct {
	Project *Project
	manifest
}

// A manifest is what a run is for. Only the holder of the run's lock writes it.
type manifest struct {
	Format    int       `json:"format"`
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Path      string    `json:"project"`
	Created   time.Time `json:"created"`
	Number    int       `json:"number,omitempty"` // above that of each run that was there before, whatever the clock said
	Task      string    `json:"task,omitempty"`   // as the model sees it; empty for a run of commands alone
	Subject   string    `json:"subject,omitempty"`
	Finished  bool      `json:"finished,omitempty"`
	Harness   bool      `json:"harness,omitempty"`
	InPlace   bool      `json:"in_place,omitempty"` // as a harness run is too
	HasWindow bool      `json:"has_window,omitempty"`
	SetUp     string    `json:"set_up,omitempty"`  // the setup command that has run in the workspace
	Allowed   []string  `json:"allowed,omitempty"` // rules that `sbx allow` and `sbx deny` gave this run
	Denied    []string  `json:"denied,omitempty"`
	Withheld  []string  `json:"withheld,omitempty"` // confidential patterns that the run was made without
	Flags     Flags     `json:"flags"`

	PagesWithheld bool   `json:"pages_withheld,omitempty"` // the root's STATE.md and CHOICES.md may quote what is withheld
	Origin        string `json:"origin,omitempty"`         // of a fork: the ID of the first run, whose caps it shares
}

func (r *Run) path(name ...string) string {
	return r.Project.stateDir("runs", r.Name, filepath.Join(name...))
}

// RecordPath returns the file that holds the run's record.
func (r *Run) RecordPath() string { return r.path(recordFile) }

// checkpoints says where the run's workspace and snapshots are.
func (r *Run) checkpoints() checkpoint.Options {
	return checkpoint.Options{
		Project: r.Project.Path, Store: r.Project.stateDir("store"), Dir: r.path("checkpoint"),
		Name: r.Name, InPlace: r.inPlace(), OnBranch: r.Harness,
	}
}

func (r *Run) checkpointsUnder(settings config.Config) checkpoint.Options {
	options := r.checkpoints()
	options.Include, options.Hide = settings.Include, slices.Concat(settings.Hide, asHidden(r.Withheld...)) // last, where no ! undoes them
	options.Diary = r.Project.profileIfAny(r.Flags.Agent).State
	options.Runs, options.StoreQuota = r.Project.checkpointDirs, settings.Resources.Store
	if r.PagesWithheld {
		for _, name := range rootPages {
			options.Hide = append(options.Hide, "/"+name)
		}
	}
	return options
}

func (r *Run) account(caps limits.Caps) *limits.Account {
	caps.Origin = r.Origin
	return limits.OpenAccount(filepath.Join(r.Project.State, "ledger"), r.ID, caps)
}

func (r *Run) load() error {
	saved := manifest{Name: r.Name} // afresh, since a key that was dropped must not linger
	err := durable.ReadJSON(r.path(manifestFile), &saved)
	if !errors.Is(err, fs.ErrNotExist) {
		r.manifest = saved
	}
	return cmp.Or(r.checkFormat(), err)
}

func (r *Run) has(file string) bool {
	_, err := os.Lstat(r.path(file))
	return err == nil
}

func (r *Run) checkFormat() error { return durable.CheckFormat("run "+r.Name, r.Format, runFormat) }

func (r *Run) save() error { return durable.WriteJSON(r.path(manifestFile), r.manifest) }

// named returns the run of that name, which need not exist.
func (p *Project) named(name string) (*Run, error) {
	inner := func(r rune) bool { return isPlain(r) || r == '-' || r == '_' || r == '.' }
	if name == "" || len(name) > 64 || !isPlain(rune(name[0])) || !isPlain(rune(name[len(name)-1])) ||
		strings.TrimFunc(name, inner) != "" || strings.Contains(name, "..") {
		return nil, fmt.Errorf("%q cannot name a run: use up to 64 letters and digits, with - _ or . between them", name)
	}
	if strings.HasSuffix(name, "-wip") || strings.HasSuffix(name, ".lock") || name == filepath.Base(window.StopFile) {
		return nil, fmt.Errorf("%q cannot name a run, because sbx or git has another use for it: pick another name", name)
	}
	return &Run{Project: p, manifest: manifest{Name: name}}, nil
}

// runsByFolder returns a run for each folder, with only its name: no manifest is read.
func (p *Project) runsByFolder() (runs []*Run) {
	dirs, _ := subfolders(p.stateDir("runs")) // commands that list runs report that
	for _, dir := range dirs {
		runs = append(runs, &Run{Project: p, manifest: manifest{Name: filepath.Base(dir)}})
	}
	return runs
}

// IsWIP reports whether a branch is the one for the unfinished work of the run of that name.
func IsWIP(branch, name string) bool { return strings.Contains(branch+".", name+"-wip.") }

func isPlain(r rune) bool { return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) }

// A NoSuchRunError means that no run of the project has the name.
type NoSuchRunError struct{ Name string }

func (e *NoSuchRunError) Error() string {
	return fmt.Sprintf("this project has no run named %q: `sbx ls` lists its runs", e.Name)
}

// Run returns the run of that name, or the latest when name is empty.
func (p *Project) Run(name string) (*Run, error) {
	if name == "" {
		return p.latest()
	}
	r, err := p.named(name)
	if err != nil {
		return nil, err
	}
	if err := r.load(); errors.Is(err, fs.ErrNotExist) {
		return nil, &NoSuchRunError{name}
	} else if err != nil {
		return nil, err
	}
	return r, nil
}

func isMissing(err error) bool {
	_, unknown := errors.AsType[*NoSuchRunError](err)
	return unknown || errors.Is(err, ErrNoRun)
}

// latest follows a link, which saves reading every run. A run that never started leaves it dangling.
func (p *Project) latest() (*Run, error) {
	if name, err := os.Readlink(p.stateDir("latest")); err == nil {
		if r, err := p.Run(filepath.Base(name)); !isMissing(err) {
			return r, err
		}
	}
	runs, err := p.Runs()
	if len(runs) == 0 {
		return nil, cmp.Or(err, ErrNoRun)
	}
	return runs[len(runs)-1], err
}

func (r *Run) makeLatest() error {
	return renameio.Symlink(filepath.Join("runs", r.Name), r.Project.stateDir("latest"))
}

// Runs returns the project's runs, oldest first. One that cannot be read is reported beside the rest.
func (p *Project) Runs() ([]*Run, error) { return p.runsIn(p.stateDir("runs"), manifestFile) }

// removedRuns returns the runs of which only the record is left.
func (p *Project) removedRuns() ([]*Run, error) {
	return p.runsIn(p.stateDir(removedFolder), removedFile)
}

// AllRuns is Runs for every project of the person's.
func (f Folders) AllRuns() (all []*Run, err error) {
	projects, err := subfolders(filepath.Join(f.State, "projects"))
	for _, dir := range projects {
		runs, unread := f.runsIn(filepath.Join(dir, "runs"), manifestFile)
		all, err = append(all, runs...), errors.Join(err, unread)
	}
	return all, err
}

func (f Folders) runsIn(dir, file string) (runs []*Run, err error) {
	dirs, err := subfolders(dir)
	for _, dir := range dirs {
		var m manifest
		if unread := durable.ReadJSON(filepath.Join(dir, file), &m); unread == nil {
			runs = append(runs, &Run{Project: f.project(m.Path), manifest: m})
		} else if !errors.Is(unread, fs.ErrNotExist) {
			err = errors.Join(err, unread)
		}
	}
	slices.SortFunc(runs, func(a, b *Run) int { return cmp.Or(cmp.Compare(a.Number, b.Number), a.Created.Compare(b.Created)) })
	return runs, err
}

func subfolders(dir string) (found []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			found = append(found, filepath.Join(dir, entry.Name()))
		}
	}
	return found, err
}

// claim reserves a name that nothing has yet: wanted itself, or else wanted with a number.
func (p *Project) claim(wanted string) (*Run, error) {
	if err := os.MkdirAll(p.stateDir("runs"), 0o700); err != nil {
		return nil, err
	}
	for n := 1; ; n++ {
		name := wanted
		if n > 1 {
			name += "-" + strconv.Itoa(n)
		}
		r, unfit := p.named(name)
		if unfit != nil || window.Taken(p.Path, name) {
			continue
		}
		if err := os.Mkdir(r.path(), 0o700); !errors.Is(err, fs.ErrExist) {
			return r, err
		}
	}
}

// slug makes a short name of the first words of text.
func slug(text, fallback string) string {
	const longest = 32
	name := ""
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !isPlain(r) }) {
		if len(name)+len(word) > longest {
			break
		}
		name += word + "-"
	}
	return cmp.Or(strings.TrimSuffix(name, "-"), fallback)
}
