package runner

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"sbx/runner/trace"
)

// hasLedger reports whether the person's PROJECT.md or the run's defines an id.
func (s *supervisor) hasLedger() bool {
	return !s.Harness && (len(ledgerIn(s.workspace.PersonsFile).Rows) > 0 || len(ledgerIn(s.workspace.SavedFile).Rows) > 0)
}

// traceGate checks the ledger, the decisions, and what the commit is to say that it serves.
func (j *hearing) traceGate() (verdict, error) {
	if !j.hasLedger() {
		return held, nil
	}
	dir, err := j.workspace.Stage(j.ctx, nil)
	if err != nil {
		return verdict{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return verdict{}, err
	}
	defer root.Close()
	report := trace.Check(root.FS())
	if j.serves = j.assignment.serves; len(j.serves) == 0 {
		j.serves = trace.IDs(j.claim.Serves)
	}
	if len(j.serves) == 0 {
		j.serves = slices.DeleteFunc(trace.IDs(j.assignment.text), func(id string) bool { return !report.Defines(id) })
	}
	// Commands have no summary in which to say it.
	if len(j.edits) > 0 && j.reviewer != nil {
		report.CheckCommit("the summary", "Verified: by the gates\nServes: "+strings.Join(j.serves, " "))
	}
	output := j.window.Output(fmt.Sprint("trace-", j.number))
	_, err = io.WriteString(output, report.String()+"\n")
	if err := cmp.Or(err, output.Close()); err != nil {
		return verdict{}, err
	}
	v := verdict{
		what: "trace check", command: "sbx trace", passed: report.Holds(),
		result: fmt.Sprint(len(report.Findings), " broken"), output: output.Excerpt(), file: output.File(),
	}
	if report.Rows == 0 {
		v.result = trace.LedgerFile + " has no rows left"
	}
	j.verified, j.oneCommit = append(j.verified, v.command), true
	return v, j.recordGate("trace", j.number, v)
}
