package audit

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/internal/record"
)

// longScript has steps that end out of order, requests that outlast theirs, and that many hosts in its middle.
func longScript(t *testing.T, hosts int) script {
	s, random := newScript(t), rand.New(rand.NewPCG(1, 2))
	get := func(host, path string) int64 {
		return s.add(record.Entry{Kind: record.KindRequest, Request: &record.Request{Host: host, Port: 443, Method: "GET", Path: path, Verdict: record.Allowed}})
	}
	s.allow("*.test")
	open, slow := get("early.test", "/a"), get("slow.test", "/")
	s.answer(get("early.test", "/b"), "")
	for step := 1; step <= 400; step++ {
		s.SetStep(step)
		s.answer(open, "")
		s.answer(get("model.test", "/v1"), "")
		open = get("packages.test", fmt.Sprint("/", random.IntN(5)))
		s.add(record.Entry{Kind: record.KindStep, Step: 1 + random.IntN(step), Action: &record.Action{}})
		for i := 0; step == 200 && i < hosts; i++ {
			s.ask(fmt.Sprintf("%d.many.test", i), record.Refused)
		}
	}
	s.answer(slow, "")
	return s
}

// answers returns all that the index could bear on.
func (s script) answers() string {
	var all strings.Builder
	source := Source{Path: s.path}
	for _, question := range []string{"model.test", "model.test/v2", "early.test/a", "packages.test", "packages.test/3", "never.test", "*.many.test", "*.test/v1"} {
		v, err := ReadVerdicts(source, question)
		fmt.Fprintln(&all, question, v.Past, v.More, v.InForce, err)
	}
	for _, steps := range []string{"1", "150", "390-", "400", "401"} {
		filter, _ := Query{Step: steps}.Filter(time.Now())
		err := Log{Filter: filter, Show: func(e record.Entry) error {
			_, err := fmt.Fprint(&all, e.Seq, e.Response != nil, " ")
			return err
		}}.Read(s.Context(), []Source{source})
		fmt.Fprintln(&all, steps, err)
	}
	return all.String()
}

func TestTheIndexChangesNoAnswer(t *testing.T) {
	for hosts, more := range map[int]string{60: "] 10 ", 1100: "] 1050 "} {
		s := longScript(t, hosts)
		with := s.answers()
		if err := os.Remove(record.IndexPath(s.path)); err != nil {
			t.Fatal(err)
		}
		if without := s.answers(); with != without {
			t.Errorf("with the index:\n%s\nwithout:\n%s", with, without)
		}
		for _, want := range []string{"model.test 443} 400 ", "model.test/v2 [] 0 &{", "early.test/a [{{allowed  GET early.test 443} 1 ", more} {
			if !strings.Contains(with, want) {
				t.Errorf("want %q in:\n%s", want, with)
			}
		}
	}
}

func TestAForgedIndexIsAFinding(t *testing.T) {
	s := longScript(t, 3)
	isForged := func() bool {
		return slices.ContainsFunc(s.audit().Findings, func(f Finding) bool { return f.Kind == FalseSummary })
	}
	data, err := os.ReadFile(record.IndexPath(s.path))
	if err != nil || isForged() {
		t.Fatal("the true index is missing or a finding:", err)
	}
	line, _, _ := bytes.Cut(bytes.Replace(data, []byte("early.test"), []byte("other.test"), 1), []byte("\n"))
	if err := os.WriteFile(record.IndexPath(s.path), fmt.Appendf(line, "\n%s\n", record.Sum(line)), 0o600); err != nil || !isForged() {
		t.Error("the forged index is no finding:", err)
	}
	s.exports("[summary]", "[summary]", s.source(Owner{}, nil))
}
