// Package chain validates the files that lead from an idea, or from approved documents,
// to a plan, and says which stage comes next. It runs nothing.
package chain

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"sbx/runner/plan"
)

// The chain's files. The harness and the tasks are in plan.CatalogFile.
const (
	BriefFile     = "plan/brief.md"
	DesignFile    = "plan/design.md"
	ScaffoldFile  = "plan/scaffold.json"
	RoadmapFile   = "plan/roadmap.md"
	QuestionsFile = "plan/questions.md" // the model's way to ask; it is never handed back
	InterviewFile = "plan/interview.md" // only sbx and the person write it
	SourcesFile   = "plan/sources.md"   // likewise
)

// mostFindings is how many one check reports.
const mostFindings = 200

// A Project is one version of a project's files.
type Project struct {
	Root fs.FS
	Read plan.Source
	// Sources are the approved documents. With none, the chain starts from an idea.
	Sources []string
	// Unfiled are the person's answers that the interview's file has yet to get.
	Unfiled []Exchange
	Check   string   // the project's own, if it has one
	Tests   []string // its patterns for tests
}

// An audit gathers findings. With before, it also holds a stage's work to what the stage began with.
type audit struct {
	Project
	before    *Baseline
	findings  []plan.Finding
	pages     map[string]*page
	exchanges []Exchange // the interview, once it is read
}

func (p Project) audit(before *Baseline) *audit {
	return &audit{Project: p, before: before, pages: map[string]*page{}}
}

func (a *audit) add(findings ...plan.Finding) {
	for _, f := range findings {
		if len(a.findings) < mostFindings && !slices.Contains(a.findings, f) {
			a.findings = append(a.findings, f)
		}
	}
}

// A place is a line of a file.
type place struct {
	file string
	line int
}

func (a *audit) fail(at place, format string, args ...any) {
	a.add(plan.Finding{File: at.file, Line: at.line, Cause: fmt.Sprintf(format, args...)})
}

func (a *audit) require(holds bool, at place, format string, args ...any) {
	if !holds {
		a.fail(at, format, args...)
	}
}

// failed notes an error in reading a file, and reports whether there was one.
func (a *audit) failed(file string, err error) bool {
	if f, is := errors.AsType[plan.Finding](err); is {
		a.add(f)
	} else if err != nil {
		a.fail(place{file, 0}, "%v", err)
	}
	return err != nil
}

// data returns a file that must be there, or nil after a finding.
func (a *audit) data(file string) []byte {
	data, err := a.Read(file, plan.MaxFile)
	if !a.failed(file, err) && data == nil {
		a.fail(place{file, 0}, "it is missing: write it as a plain file that git does not ignore")
	}
	return data
}

// Has reports whether something has that name.
func (p Project) Has(file string) bool {
	_, err := fs.Lstat(p.Root, file)
	return err == nil
}
