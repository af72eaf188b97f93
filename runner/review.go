package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sbx/checkpoint"
	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/gates"
	"sbx/runner/trace"
	"sbx/runner/window"
)

// A review is something that no command can judge.
type review struct {
	of        string // "tests", or a milestone
	from      string // why there is a review
	question  string
	matters   func(path string) bool // the files to show first
	milestone bool
}

// A ruling is a reviewer's answer.
type ruling struct {
	by, words       string
	accepted, fresh bool
}

// milestoneGate has the assignment's milestone reviewed, and each other that the work marks as done.
func (j *hearing) milestoneGate() (v verdict, err error) {
	if a := j.assignment; a.milestone != "" {
		if v, err = j.reviewMilestone(a.milestone, a.criteria, a.milestone+" is a milestone"); err != nil || !v.passed {
			return v, err
		}
	}
	ledger, rows := j.claimedMilestones()
	for _, row := range rows {
		from := trace.LedgerFile + " says that the work reaches the milestone " + row.ID
		if v, err = j.reviewMilestone(row.ID, ledger.Criteria(row), from); err != nil || !v.passed {
			return v, err
		}
		j.claimed = append(j.claimed, row.ID)
	}
	return held, nil
}

func (j *hearing) reviewMilestone(name, criteria, from string) (verdict, error) {
	v, by, err := j.submit(review{
		of: name, milestone: true, from: from, matters: j.tests().Has,
		question: "Accept only if the work meets all of this milestone, as you have seen for yourself, and the run shows nothing amiss.\n\n# The milestone\n" + criteria,
	})
	accepted := trace.Accepted(name, by)
	j.verified, j.acceptances = append(j.verified, accepted), append(j.acceptances, accepted)
	return v, err
}

// submit has a review done, and keeps its verdict in the record and in a file.
func (j *hearing) submit(r review) (v verdict, by string, err error) {
	if j.reviewer == nil {
		return verdict{problem: r.from + ", and only a task has a reviewer to accept that"}, "", nil
	}
	ruled, err := j.reviewer(j, r)
	if err != nil {
		return v, "", err
	}
	word := map[bool]string{true: "accepted", false: "did not accept"}[ruled.accepted]
	name, words := filepath.Join(window.VerdictsFolder, fmt.Sprintf("review-%d-%s.md", j.number, slug(r.of, "task"))), render.Text(render.Cut(ruled.words, 16<<10))
	v = verdict{passed: ruled.accepted, problem: fmt.Sprintf("%s, and %s %s it", r.from, ruled.by, word), output: words, file: filepath.Join(j.window.Path, name)}
	if err := j.window.Append(name, fmt.Sprintf("# Review of %s, on snapshot %s\n\n%s.\n\n%s\n", r.of, j.judged, v.problem, words)); err != nil {
		return v, "", err
	}
	return v, ruled.by, j.report(record.Entry{Kind: record.KindReview, Review: &record.Review{
		Of: r.of, By: ruled.by, Fresh: ruled.fresh, On: j.judged, Accepted: ruled.accepted, Milestone: r.milestone, File: v.file,
	}}, "review: %s: %s", v.problem, render.Line(words, 600))
}

// review asks a fresh context, or under by-hand supervision takes the person's word. The hearing holds workMu.
func (t *task) review(j *hearing, r review) (ruling, error) {
	switch {
	case t.byHand && t.accepting:
		return ruling{by: "the person", words: program.Reword("Accepted with `sbx proceed --accept`."), accepted: true}, nil
	case t.byHand:
		return ruling{by: "the person", words: program.Reword("No model reviews work by hand: look at it with `sbx diff`, and accept it with `sbx proceed --accept`.")}, nil
	case t.Harness:
		return ruling{by: "sbx", words: "The harness contract allows no call to a reviewer, so the tests must pass as they were."}, nil
	}
	model, err := t.modelFor(gates.Reviewer)
	if err != nil {
		return ruling{}, err
	}
	findings, err := t.testersWords(r)
	if err != nil {
		return ruling{}, err
	}
	dossier, err := t.dossier()
	if err != nil {
		return ruling{}, err
	}
	patch, err := t.patchFor(j, r)
	if err != nil {
		return ruling{}, err
	}
	// A prompt has half the window, at some three bytes a token, and the reviewer needs room to work.
	share := min(cmp.Or(model.Context, 128<<10)/4, 32<<10)
	const whole = window.Folder + "/review.txt"
	material := func(limit int) string {
		return fmt.Sprintf("%s\n\n# The run\n%s\n# The diff\n%s", render.Cut(r.question, limit)+render.Cut(findings, limit/2), render.Cut(dossier, limit/2), render.Cut(patch, limit*3/2))
	}
	t.say("a reviewer looks at %s", r.of)
	words, err := t.consult(gates.Reviewer, material(share)+"\nWhat is cut here is in "+whole+".", map[string]string{whole: material(2 * maxPatch)})
	return ruling{by: "a reviewer (" + cmp.Or(model.Name, "the agent") + ")", words: words, accepted: gates.Accepts(words), fresh: true}, err
}

const maxPatch = 16 << 20

// patchFor returns the changes since the last pass, or for a milestone all those since the last milestone.
func (t *task) patchFor(j *hearing, r review) (string, error) {
	request := checkpoint.DiffRequest{From: t.progress.Passed, To: j.judged}
	if r.milestone {
		request.From = t.progress.Reviewed
	}
	var patch headWriter
	err := checkpoint.Diff(t.ctx, t.checkpoints(), request, &patch)
	return gates.FirstInPatch(patch.String(), r.matters), err
}

// A headWriter keeps the first maxPatch bytes, and marks a cut.
type headWriter struct {
	kept    strings.Builder
	dropped int64
}

func (w *headWriter) Write(data []byte) (int, error) {
	n, _ := w.kept.Write(data[:min(len(data), maxPatch-w.kept.Len())])
	w.dropped += int64(len(data) - n)
	return len(data), nil
}

func (w *headWriter) String() string {
	if w.dropped > 0 {
		return w.kept.String() + render.CutMark(w.dropped)
	}
	return w.kept.String()
}

// dossier words the run so far, from its record.
func (t *task) dossier() (string, error) {
	if err := t.record.Sync(); err != nil {
		return "", err
	}
	file, err := os.Open(t.RecordPath())
	if err != nil {
		return "", err
	}
	var d gates.Dossier
	err = record.NewReader(file).Read(func(e record.Entry) error {
		d.Add(e)
		return nil
	})
	spend := fmt.Sprintf("%s in %d of %s", t.spent(), t.progress.Steps, render.Count(t.settings.Budget.Steps, "step"))
	if limit := t.settings.Budget.USD; limit != nil {
		spend += ", under a cap of " + limit.String()
	}
	return d.Words(spend), errors.Join(err, file.Close())
}
