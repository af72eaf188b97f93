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

// Facts gathers what the run's report is drawn from. It takes no lock, and a record that is damaged is one of the facts.
func (r *Run) Facts(ctx context.Context) (report.Facts, error) {
	status, err := r.Status()
	if status.Name == "" { // the audit says what is wrong with the record
		status.Ending = endingOf(err)
	}
	f := report.Facts{
		Name: r.Name, Task: r.Subject, State: string(status.State), Headline: status.State.Headline(), Reason: status.Reason,
		Running: status.State == Running, Branch: status.Branch, Picture: &picture.Picture{},
	}
	f.Audit, f.Damage = readChecked(ctx, r.Project.runRecord(r.Name), f.Picture.Add)
	_, f.ProofDamage = readChecked(ctx, r.Project.OwnRecord(), func(e record.Entry) {
		if e.Proof != nil {
			f.Proofs = append(f.Proofs, report.Proof{Proof: *e.Proof, Line: e.Seq})
		}
	})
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
func (r *Run) WritePage(ctx context.Context, f report.Facts, path, program string) error {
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
	details.PatchesErr = checkpoint.Patches(ctx, r.checkpoints(), page.Share, func(p checkpoint.Patch) { details.Patches = append(details.Patches, p) })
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
