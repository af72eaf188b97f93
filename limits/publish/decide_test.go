package publish

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"sbx/internal/money"
	"sbx/internal/record"
)

func wantReason(t *testing.T, input, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", input, got, want)
	}
}

func payment() []record.Limit {
	return []record.Limit{{Outlet: record.AnyRequest, Price: new(money.Dollar / 100), PriceField: "amount", Fields: []record.Bound{
		{Field: "amount", Min: "0", Max: "500"}, {Field: "to.mail", OneOf: []string{"*@a.test"}}, {Field: "note"},
	}}}
}

func judgeBody(limits []record.Limit, body string) Verdict {
	fields, err := ReadFields(strings.NewReader(body), limits)
	if err != nil {
		return Verdict{Reason: err.Error()}
	}
	return Decide(limits, record.Act{Outlet: record.AnyRequest, Fields: fields})
}

func TestFieldsAreBounded(t *testing.T) {
	const to = `"to": {"mail": "x@a.test"}`
	for body, want := range map[string]string{
		`"amount": 500, "note": [{"deep": 1}], ` + to:                          "",
		`"amount": "4.50", "to": [{"mail": "x@a.test"}, {"mail": "y@a.test"}]`: "",
		`"amount": 1, "to": [{"mail": "x@a.test"}, {"mail": "y@b.test"}]`:      `"y@b.test"`,
		`"amount": 1, "to": {"mail": "x@b.test;y@a.test"}`:                     "must be *@a.test",
		`"amount": 1, "to.mail": "x@a.test"`:                                   "not granted",
		`"amount": 1, "to": []`:                                                "not granted",
		`"amount": 500.001, ` + to:                                             "from 0 to 500",
		`"amount": 1e2, ` + to:                                                 "from 0 to 500",
		`"amount": "010", ` + to:                                               "from 0 to 500",
		`"amount": null, ` + to:                                                "from 0 to 500",
		`"amount": {"value": 900}, ` + to:                                      "not granted",
		`"amount": 1, "Amount": 900, ` + to:                                    "not granted",
		`"amount": 1, "\u0061mount": 900, ` + to:                               "twice",
		`"amount": 1, ` + to + `} {"amount": 900`:                              "not one JSON object",
		to:                                    "is missing",
		`"note": ` + strings.Repeat("[", 100): "levels",
		`"amount": [` + strings.Repeat("1,", 9999) + `1], ` + to: "KiB",
	} {
		wantReason(t, body, judgeBody(payment(), "{"+body+"}").Reason, want)
	}

	priced := payment()
	priced[0].Fields = nil
	for body, want := range map[string]string{
		`{"amount": [100, 0.00001], "other": 1}`: "true $1.000001", `{"amount": 1, "AMOUNT": 9}`: "false $0.00", `{"amount": -1}`: "false $0.00",
		`{}`: "false $0.00", `{"amount": 99999999999999999999999}`: "false $0.00",
	} {
		if v := judgeBody(priced, body); fmt.Sprint(v.Allowed, " ", v.Price) != want {
			t.Errorf("%s: got %+v, want %s", body, v, want)
		}
	}
}

func TestEveryLimitThatAllowsAnActCountsIt(t *testing.T) {
	hourly := record.Limit{Outlet: record.Git, Branches: []string{"a/*"}, Max: 2, Per: 3600}
	daily := record.Limit{Outlet: record.Git, Branches: []string{"*"}, Max: 9, Per: 86400}
	late := record.Limit{Outlet: record.Git, Branches: []string{"main"}, After: "MS1"}
	push := func(branch string, defaults, passed []string) Verdict {
		return Decide([]record.Limit{hourly, daily, late}, record.Act{Updates: []record.RefUpdate{{Ref: "refs/heads/" + branch, New: "1"}}, Defaults: defaults, Passed: passed})
	}
	main := []string{"main"}
	if got := []int{len(push("a/b/c", main, nil).Charges), len(push("b", main, nil).Charges)}; fmt.Sprint(got) != "[2 1]" {
		t.Errorf("charges: %v", got)
	}
	wantReason(t, "early", push("main", main, nil).Reason, `after the milestone "MS1"`)
	wantReason(t, "late", push("main", main, []string{"MS1"}).Reason, "")
	wantReason(t, "in another case", push("MAIN", main, nil).Reason, "is the default branch")
	wantReason(t, "unknown default", push("b", nil, nil).Reason, "did not say")
}

func TestCountsHoldAcrossProcessesAndTime(t *testing.T) {
	dir, start := t.TempDir(), time.Now()
	charges := []Charge{{Limit: record.Limit{Max: 10, Per: 60}, Count: 1}, {Limit: record.Limit{Max: 20, Per: 60}, Count: 1}}
	var taken atomic.Int32
	var takers sync.WaitGroup
	for range 32 {
		takers.Go(func() {
			if _, err := (&Counts{Dir: dir}).Take(charges, start); err == nil {
				taken.Add(1)
			}
		})
	}
	takers.Wait()
	counts := &Counts{Dir: dir}
	for ; ; taken.Add(1) { // those that yielded in a contest left their room
		if _, err := counts.Take(charges, start); err != nil {
			break
		}
	}
	if taken.Load() != 10 {
		t.Fatalf("%d were taken", taken.Load())
	}
	for shift, full := range map[time.Duration]bool{-time.Hour: true, 59 * time.Second: true, time.Minute: false} {
		if _, usedUp := errors.AsType[*UsedUpError](counts.Check(charges, start.Add(shift))); usedUp != full {
			t.Errorf("after %v, used up: %v", shift, usedUp)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, charges[0].Key(), "2_later"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantReason(t, "a newer format", fmt.Sprint(counts.Check(charges, start.Add(time.Hour))), "upgrade sbx")
}

// readers are the parsers of bodies, each with one that it accepts.
func readers() map[string]struct {
	read func(io.Reader, *record.Act) error
	body string
} {
	part := func(name, value string) string {
		return "--edge\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\n" + value + "\r\n"
	}
	parse := func(document string) ast.OperationList {
		parsed, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: document}, 1000)
		if err != nil {
			return nil
		}
		return parsed.Operations
	}
	return map[string]struct {
		read func(io.Reader, *record.Act) error
		body string
	}{
		"npm": {ReadNpm, `{"_id":"@t/a","name":"@t/a","dist-tags":{"next":"1.0.0"},"versions":{"1.0.0":{"name":"@t/a","version":"1.0.0"}},"_attachments":{"a-1.0.0.tgz":{}}}`},
		"cargo": {func(body io.Reader, act *record.Act) error {
			data, _ := io.ReadAll(body)
			return ReadCrate(strings.NewReader(string(binary.LittleEndian.AppendUint32(nil, uint32(len(data))))+string(data)+"crate"), act)
		}, `{"name":"a","vers":"1.0.0-rc.1"}`},
		"pypi": {func(body io.Reader, act *record.Act) error {
			return ReadPyPI(body, "multipart/form-data; boundary=edge", act)
		},
			part(`":action"`, "file_upload") + part("name", "a.b") + part("version", "1.0rc1") + part(`content; filename="a_b-1.0rc1-py3-none-any.whl"`, "DATA") + "--edge--\r\n"},
		"pull":  {ReadPullRequest, `{"head":"x","base":"main","title":"t"}`},
		"merge": {ReadMergeRequest, `{"source_branch":"x","target_branch":"main","description":"a/b"}`},
		"mutation": {func(body io.Reader, act *record.Act) error { _, err := ReadMutation(body, parse, act); return err },
			`{"query":"mutation($b: String!) { createPullRequest(input: {repositoryId: \"R\", headRefName: $b, baseRefName: \"main\"}) { id } }","variables":{"b":"x"}}`},
	}
}

func TestABodyThatCouldDoMoreThanItSeemsIsRefused(t *testing.T) {
	tags := func(count int) (text string) {
		for i := range count {
			text += fmt.Sprintf(`"t%d":"1.0.0",`, i)
		}
		return text + `"next"`
	}
	for _, c := range []struct{ reader, from, to, want string }{
		{"npm", "", "", "@t/a 1.0.0 as next []"},
		{"npm", `"_id"`, `"access":"public","_id"`, "[access=public]"},
		{"npm", `"next":"1.0.0"`, `"next":"1.0.0","latest":"1.0.0"`, "as latest, next"},
		{"npm", `"next":"1.0.0"`, `"next":"0.9.0"`, "another version"},
		{"npm", `"next"`, tags(15), "as next, t0"},
		{"npm", `"next"`, tags(16), "at most 16 tags"},
		{"npm", "next", strings.Repeat("n", 256), "1.0.0 as nnn"},
		{"npm", "next", strings.Repeat("n", 257), "1 to 256 bytes"},
		{"npm", `"name":"@t/a"`, `"name":"b"`, "disagree"},
		{"npm", `"_id"`, `"maintainers":[],"_id"`, "maintainers"},
		{"npm", `"a-1.0.0.tgz":{}`, "", "only publishing"},
		{"npm", `a-1.0.0.tgz`, "a-0.9.0.tgz", "not of that version"},
		{"cargo", "", "", "a 1.0.0-rc.1 as prerelease"},
		{"cargo", `"vers"`, `"Name":"b","vers"`, "lower case"},
		{"pypi", "", "", "a.b 1.0rc1 as prerelease"},
		{"pypi", "1.0rc1", "1.0.post1+dev", "as release"},
		{"pypi", "a_b-1.0rc1", "a_b-1.0", "of that name and version"},
		{"pypi", "file_upload", "remove_pkg", "only the action"},
		{"pypi", "--edge--", "--edge\r\nContent-Disposition: form-data; name=version\r\n\r\n2\r\n--edge--", "twice"},
		{"pypi", "DATA", "\n--edge\nContent-Disposition: form-data; name=name\n\nb", "boundary"},
		{"pypi", "--edge--\r\n", "--edge--\r\n--edge\r\n", "boundary"},
		{"pypi", "name=name", "name*=UTF-8''name", "plainly"},
		{"pull", "", "", "x into main"},
		{"pull", `"title"`, `"head_repo"`, "head_repo"},
		{"merge", "", "", "x into main"},
		{"merge", "a/b", `a\n\r /approve`, "quick action"},
		{"merge", `"description"`, `"target_project_id"`, "target_project_id"},
		{"mutation", "", "", "x into main"},
		{"mutation", "{ id } }", "{ id } mergePullRequest { id } }", "the one mutation"},
		{"mutation", "{ id } }", "{ id } } mutation Other { mergeBranch }", "the one mutation"},
		{"mutation", "headRefName: $b", `headRefName: \"y\", headRefName: $b`, "the one mutation"},
		{"mutation", `"variables"`, `"extensions":{},"variables"`, "extensions"},
	} {
		r, act := readers()[c.reader], record.Act{Name: "@t/a"}
		body := r.body
		if c.from != "" {
			body = strings.ReplaceAll(body, c.from, c.to)
		}
		got := fmt.Sprint(r.read(strings.NewReader(body), &act))
		if got == "<nil>" {
			got = fmt.Sprint(act, " ", act.Options)
		}
		wantReason(t, c.reader+" with "+c.to, got, c.want)
	}
}

func FuzzBodies(f *testing.F) {
	all := readers()
	for name, r := range all {
		f.Add(name, r.body)
	}
	f.Fuzz(func(t *testing.T, name, body string) {
		act := record.Act{Name: "@t/a"}
		if r, known := all[name]; known && r.read(strings.NewReader(body), &act) == nil && (act.String() == "" || len(act.String()) > maxName*(maxChannels+4)) {
			t.Fatalf("it was read as %q", act)
		}
	})
}

func FuzzFields(f *testing.F) {
	f.Add(`{"amount": 500, "to": {"mail": "x@a.test"}, "note": [1]}`)
	f.Fuzz(func(t *testing.T, body string) {
		if v := judgeBody(payment(), body); v.Allowed && (v.Price < 0 || !strings.Contains(body, "[") && v.Price > 5*money.Dollar) {
			t.Fatalf("it was allowed at %s", v.Price)
		}
	})
}
