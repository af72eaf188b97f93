package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"sbx/audit"
	"sbx/checkpoint"
	"sbx/internal/durable"
	"sbx/internal/paths"
	"sbx/internal/record"
)

// Records are found by their files, since they outlast the project's folder and the rest of a run.

// RunRecord returns the record of the run of that name, or of the latest when name is empty.
func (p *Project) RunRecord(name string) (audit.Source, error) {
	latest, _ := os.Readlink(p.stateDir("latest")) // empty before the first run
	if wanted := cmp.Or(name, filepath.Base(latest)); slices.Contains(p.recordedRuns(), wanted) {
		if source := p.runRecord(wanted); source.Begun || paths.Exists(source.Path) || name != "" {
			return source, nil
		}
	}
	found, err := p.runOrRemains(name)
	return found.source, err
}

// OwnRecord returns the project's own record, which need not have been begun.
func (p *Project) OwnRecord() audit.Source {
	return audit.Source{
		Owner: audit.Owner{Project: p.Path}, Path: p.RecordPath(),
		Heads:   func(context.Context) ([]record.Head, error) { return nil, nil },
		Growing: func() (bool, error) { return false, nil },
	}
}

// Records returns the project's own record, and then that of the run of that name, or of the latest if there is one.
func (p *Project) Records(name string) ([]audit.Source, error) {
	own := p.OwnRecord()
	run, err := p.RunRecord(name)
	if errors.Is(err, ErrNoRun) && paths.Exists(own.Path) {
		return []audit.Source{own}, nil
	}
	return []audit.Source{own, run}, err
}

// AllRecords returns the records of every project and run of which any trace is left.
func (f Folders) AllRecords() (all []audit.Source, err error) {
	dirs, err := subfolders(filepath.Join(f.State, "projects"))
	for _, dir := range dirs {
		p := &Project{Folders: f, key: filepath.Base(dir)}
		p.Path = p.recordedPath()
		all = append(all, p.OwnRecord())
		for _, name := range p.recordedRuns() {
			all = append(all, p.runRecord(name))
		}
		all = append(all, p.removedRecords()...)
	}
	return all, err
}

func (p *Project) recordedRuns() []string {
	names := checkpoint.Traced(p.stateDir("store"))
	for _, r := range p.runsByFolder() {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// recordedPath returns the project's folder as any of its files names it, or else the folder of its state.
func (p *Project) recordedPath() string {
	files := []string{p.RecordPath()}
	for _, name := range p.recordedRuns() {
		files = append(files, p.stateDir("runs", name, manifestFile), p.stateDir("runs", name, recordFile))
	}
	for _, source := range p.removedRecords() {
		files = append(files, source.Path)
	}
	for _, file := range files {
		if path := projectNamedIn(file); p.project(path).key == p.key {
			return path
		}
	}
	return p.stateDir()
}

// projectNamedIn reads a manifest or the first line of a record, which name the project by the same key.
func projectNamedIn(path string) string {
	var first struct{ Project string }
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		_ = json.NewDecoder(io.LimitReader(file, record.MaxLine)).Decode(&first) // another file may know
	}
	return first.Project
}

func (p *Project) runRecord(name string) audit.Source {
	r := &Run{Project: p, manifest: manifest{Name: name}}
	var m manifest
	begun := !errors.Is(durable.ReadJSON(r.path(manifestFile), &m), os.ErrNotExist) // it is saved after the record's first line
	return audit.Source{
		Owner: audit.Owner{Project: p.Path, Run: name}, Path: r.RecordPath(), SentDir: r.path(sentFolder), Begun: begun, Growing: r.presence().Held,
		Heads: func(ctx context.Context) ([]record.Head, error) {
			return checkpoint.RecordHeads(ctx, r.checkpoints(), m.Created)
		},
	}
}
