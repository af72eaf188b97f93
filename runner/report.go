package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/audit"
	"sbx/checkpoint"
	"sbx/internal/durable"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/picture"
	"sbx/runner/report"
	"sbx/runner/report/page"
	"sbx/runner/window"
)

// A Reported is a run, or what is kept of one that was removed.
type Reported struct {
	*Run
	source  audit.Source
	removed bool
}

// Reported returns the run of that name, or the latest, or else the last of that name that was removed.
// It waits for a stop to finish.
func (p *Project) Reported(ctx context.Context, name string, console Console) (Reported, error) {
	found, err := p.runOrRemains(name)
	if err != nil || found.removed {
		return found, err
	}
	return found, found.awaitSaved(ctx, console)
}

func (p *Project) runOrRemains(name string) (Reported, error) {
	r, err := p.Run(name)
	if err == nil {
		return Reported{r, p.runRecord(r.Name), false}, nil
	} else if source, found := p.removedRecord(name); found && isMissing(err) {
		return p.remainsOf(source), nil
	}
	return Reported{}, err
}

func (p *Project) remainsOf(source audit.Source) Reported {
	var left remains
	_ = durable.ReadJSON(filepath.Join(filepath.Dir(source.Path), removedFile), &left) // the audit of its record says so
	left.Name = source.Run
	return Reported{&Run{Project: p, manifest: left.manifest}, source, true}
}

// sharedCharges returns the paid calls of the other runs that descend from the same first, removed ones too.
func (r Reported) sharedCharges(ctx context.Context) (shared picture.Charges, damage string) {
	var others []Reported
	runs, _ := r.Project.Runs() // one that cannot be read is not known to be a fork
	for _, run := range runs {
		others = append(others, Reported{run, r.Project.runRecord(run.Name), false})
	}
	for _, source := range r.Project.removedRecords() {
		others = append(others, r.Project.remainsOf(source))
	}
	for _, other := range others {
		if other.ID == "" || other.ID == r.ID || cmp.Or(other.Origin, other.ID) != cmp.Or(r.Origin, r.ID) {
			continue
		}
		var its picture.Picture
		if _, damaged := readChecked(ctx, other.source, its.Add); damaged != "" {
			damage = "the record of " + other.Name + " does not verify"
		}
		shared = append(shared, its.Charges...)
	}
	slices.SortFunc(shared, func(a, b picture.Charge) int { return a.Time.Compare(b.Time) })
	return shared, damage
}

// Facts gathers what the run's report is drawn from. It takes no lock, and a record that is damaged is one of the facts.
func (r Reported) Facts(ctx context.Context) (report.Facts, error) {
	f := report.Facts{Name: r.Name, Task: r.Subject, Removed: r.removed, Picture: &picture.Picture{}}
	status := r.standing()
	f.State, f.Headline, f.Reason = string(status.State), status.State.Headline(), status.Reason
	f.Running, f.Branch = status.State == Running, status.Branch
	f.Picture.Shared, f.KinDamage = r.sharedCharges(ctx)
	f.Audit, f.Damage = readChecked(ctx, r.source, f.Picture.Add)
	_, f.ProofDamage = readChecked(ctx, r.Project.OwnRecord(), func(e record.Entry) {
		if e.Proof != nil {
			f.Proofs = append(f.Proofs, report.Proof{Proof: *e.Proof, Line: e.Seq})
		}
	})
	if r.removed {
		return f, ctx.Err()
	}
	f.Changes, f.ChangesErr = checkpoint.Changes(ctx, r.checkpoints(), checkpoint.DiffRequest{})
	saved, err := r.loadProgress()
	if err != nil {
		return f, err
	}
	f.Notes, f.Resume = saved.State, r.resumption(status.State, f.Picture, saved)
	if f.Plan, err = r.Plan(); err != nil {
		return f, err
	}
	choices, err := r.choicesNow(func(text string) string { return text })
	for _, c := range choices {
		if c.Pending() {
			f.Picture.Override(*decisionOf(c, c.Snapshot))
		} else if c.Override == "" {
			f.Picture.Withdraw(c.ID())
		}
	}
	return f, cmp.Or(ctx.Err(), err)
}

// standing leaves it to the audit to say what is wrong with a record.
func (r Reported) standing() Ending {
	if r.removed {
		last, _ := record.Last(r.source.Path)
		return r.lastEnding(last)
	}
	status, err := r.Status()
	if status.Name == "" {
		return endingOf(err)
	}
	return status.Ending
}

// readChecked audits a record and passes its entries to visit, as far as its chain holds. It says why it does not verify, if so.
func readChecked(ctx context.Context, source audit.Source, visit func(record.Entry)) (_ *audit.Report, damage string) {
	err := audit.Log{Show: func(e record.Entry) error { visit(e); return nil }}.Read(ctx, []audit.Source{source})
	checked := audit.Check(ctx, []audit.Source{source}) // second, so that it covers all that was read
	if damage = report.DamageIn(checked); damage == "" && err != nil {
		damage = err.Error()
	}
	return checked, damage
}

// resumption returns the arguments of the command that goes on with a task that is not finished.
func (r *Run) resumption(state State, p *picture.Picture, saved progress) string {
	switch {
	case r.Task == "" || r.Finished || state == Running:
		return ""
	case saved.Waiting != nil && saved.Waiting.For == aQuestion:
		return "proceed ANSWER"
	case saved.Waiting != nil && (state == Waiting || state == GateFailed):
		return "proceed"
	case state == GateFailed:
		return "up --continue HINT"
	case p.Ending != nil && (state == Paused || state == AtLimit):
		for _, flag := range []string{"--budget USD", "--max-tokens N", "--max-steps N", "--max-time TIME"} {
			if strings.Contains(p.Ending.Reason, flag) {
				return "up " + flag
			}
		}
	}
	return "up"
}

// WritePage writes the report as one HTML file, which only its owner can read. Its commands call sbx by the name program.
func (r Reported) WritePage(ctx context.Context, f report.Facts, path, program string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is a folder, a link or a device: give --html the name of a file, such as report.html", path)
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no folder %s: make it, or give --html another path", filepath.Dir(path))
	}
	details := page.Details{Program: program, Outputs: map[int]string{}}
	printed := slices.DeleteFunc(slices.Clone(f.Picture.Steps), func(s *picture.Step) bool { return s.Output == "" })
	for _, step := range printed {
		details.Outputs[step.Number] = r.excerpt(step.Output, page.Share(len(printed)))
	}
	if !r.removed {
		details.PatchesErr = checkpoint.Patches(ctx, r.checkpoints(), page.Share, func(p checkpoint.Patch) { details.Patches = append(details.Patches, p) })
	}
	html, err := page.Render(f, details)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	if err := durable.WriteFile(path, html); err != nil {
		return fmt.Errorf("write the page to %s: %w", path, err)
	}
	return nil
}

// excerpt returns both ends of an output that the record names, from the copy that no container can reach.
func (r *Run) excerpt(name string, limit int) string {
	file, err := os.OpenInRoot(r.path(spareWindow), strings.TrimPrefix(name, filepath.Join(window.Folder, r.Name)+"/"))
	if errors.Is(err, fs.ErrNotExist) {
		return "(it is no longer kept)"
	} else if err != nil {
		return fmt.Sprintf("(%v)", err)
	}
	defer file.Close()
	text, err := io.ReadAll(file) // the window has bounded it
	if err != nil {
		return fmt.Sprintf("(%v)", err)
	}
	return render.Cut(string(text), limit)
}
