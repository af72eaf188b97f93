package library

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAWorkflowGivesItsWaysInOrSaysWhatIsWrong(t *testing.T) {
	const steps = `"steps": [{"order": 3, "prompt_slug": "task_c", "done_when": "C"},
		{"order": 2, "prompt_slug": "task_b", "done_when": "B", "required": false}, {"order": 1, "prompt_slug": "task_a", "title": "A"}]`
	for workflow, want := range map[string]string{
		"\ufeff{" + steps + "}": "done yet: A (a,c)\n2. The first thing that is not done yet: B (b,c)\n3.",
		`{"steps": [{"prompt_slug": "a"}], "entries": [{"state": "New", "start": "a", "then": ["c"]}]}`: "1. New (a,c)",
		`{"steps": []}`:                                     "has no steps",
		"{\n\"steps\": [],\n}":                              "workflow.json:3",
		`{"steps": [{"prompt_slug": "task_d"}]}`:            "add skills/d/SKILL.md",
		`{"steps": [{"prompt_slug": "../a"}]}`:              "cannot name a skill",
		`{"steps": [{"prompt_slug": "linked"}]}`:            "is a link",
		`{"steps": [{"prompt_slug": "a", "role": "cook"}]}`: "the role of a",
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{workflowFile: workflow, "skills/a/SKILL.md": "A", "skills/b/SKILL.md": "B", "skills/c/SKILL.md": "C"} {
			if path := filepath.Join(dir, name); os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
				t.Fatal("cannot write", name)
			}
		}
		if err := os.Symlink("a", filepath.Join(dir, "skills/linked")); err != nil {
			t.Fatal(err)
		}
		got := ""
		if l, err := Open(dir); err != nil {
			got = err.Error()
		} else {
			got = l.Ways()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", workflow, got, want)
		}
	}
}
