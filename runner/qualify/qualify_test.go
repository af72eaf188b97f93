package qualify

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheScoringRules(t *testing.T) {
	f := Fixture{Defects: []Defect{{ID: "leak", MustMention: []string{"Open", "close"}}, {ID: "race"}}}
	for report, want := range map[string]string{
		"OPENED and never closed; a Race": "holds holds passed",
		"open, and a race":                "broken holds",
		" ":                               "broken broken",
		"leak: could not tell":            "skipped broken",
		"Not checked: the leak":           "skipped broken",
		"leak\nskipped, leaky skipped\nleak skipping":           "broken broken",
		"leak" + strings.Repeat(" ", 241) + "skip":              "broken broken",
		"open close defect_id: race":                            "holds holds passed",
		"open close race defect-id = x [planted:x] [planted:y]": "holds holds broken broken",
	} {
		var got []string
		r := f.Score(report)
		for _, row := range r.Rows {
			got = append(got, string(row.Verdict))
		}
		if r.Passed {
			got = append(got, "passed")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q scores %q, want %q", report, got, want)
		}
	}
}

func TestAPlantedIDIsNoInventionHoweverItIsWritten(t *testing.T) {
	for id, report := range map[string]string{"race": "defect_id: Race", "SQL-1": "[planted:sql-1]", "off_by_one": "defect_id: off_by_one."} {
		if r := (Fixture{Defects: []Defect{{ID: id}}}).Score(report); !r.Passed {
			t.Errorf("%q scores:\n%s", report, r)
		}
	}
}

func TestABuiltInFixtureIsPassedByRunningItAndNotByQuotingIt(t *testing.T) {
	all, err := BuiltIn()
	if err != nil || len(all) != 2 {
		t.Fatal(all, err)
	}
	solutions := map[string]string{
		"parcel-rates": `. ./rates.sh; for call in "bulk_grams 41 33 27" "postage 7306" "refund 1774 14"; do echo $call; $call; done`,
		"green-suite":  `sh run-tests.sh && . ./stock.sh && ls tests && reserve 170 403 && restock 48 12 && worth 17 2590`,
	}
	for _, f := range all {
		dir := t.TempDir()
		if err := f.Unpack(dir); err != nil {
			t.Fatal(err)
		}
		for script, want := range map[string]int{solutions[f.Name]: 3, "grep -r '' .": 0} {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
			cmd.Dir = dir
			if report, err := cmd.Output(); err != nil || f.Score(string(report)).Holds != want {
				t.Errorf("%s: %s: %v\n%s", f.Name, script, err, f.Score(string(report)))
			}
		}
	}
}

func TestAFixtureThatCannotFailOrLinksToItsAnswersIsRefused(t *testing.T) {
	for answers, want := range map[string]string{
		`{"defects": []}`: "no defects", `{"defects": [{"id": "a", "must_mention": [""]}]}`: "empty text", `{"defects": [{"id": "a"}]}`: "is a link",
	} {
		dir := t.TempDir()
		if os.WriteFile(filepath.Join(dir, AnswersFile), []byte(answers), 0o600) != nil || os.Symlink(AnswersFile, filepath.Join(dir, "notes")) != nil {
			t.Fatal("cannot make the fixture")
		}
		f, err := Open(filepath.Dir(dir), filepath.Base(dir))
		if err == nil {
			err = f.Unpack(t.TempDir())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", answers, err, want)
		}
	}
}
