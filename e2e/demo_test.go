package e2e

import (
	"os"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

func TestDemoFixesTheFailingTestFromItsRecording(t *testing.T) {
	t.Parallel()
	rig.Need(t, "go")
	w := rig.NewRepo(t, nil)
	w.Must(os.CopyFS(w.Project, os.DirFS(rig.Example("slugify"))))
	w.Git("add", "-A")
	w.Git("commit", "-q", "-m", "Add Slug")

	w.Run("up", "--yes", "--replay", rig.Example("slugify.jsonl"), "make the failing test pass").Exits(0).
		Says("replies come from the recording", "not done: the check `go test ./...` did not pass", "sbx/make-the-failing-test-pass")

	if changed := w.Git("diff", "--name-only", "main", "sbx/make-the-failing-test-pass"); changed != "slugify.go" {
		t.Errorf("the branch changes %q", changed)
	}
	if message := w.Git("log", "-1", "--format=%B", "sbx/make-the-failing-test-pass"); !strings.Contains(message, "Verified: go test ./...") {
		t.Errorf("the commit says %q", message)
	}
	if status := w.Git("status", "--porcelain"); status != "" {
		t.Errorf("the person's tree changed: %s", status)
	}
}
