package e2e

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"sbx/e2e/rig"
)

func TestFilesAsWindowsEditorsSaveThemGiveTheSameResult(t *testing.T) {
	t.Parallel()
	for name, form := range map[string]encoding.Encoding{
		"UTF-8 with a mark": unicode.UTF8BOM,
		"UTF-16":            unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := exampleRepo(t, "tasks")
			save := func(files rig.Files) {
				for path, text := range files {
					saved, err := form.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
					w.Must(err)
					w.Write(rig.Files{path: saved})
				}
				w.Git("add", "-A")
				w.Git("commit", "-qm", "Save")
			}
			save(rig.Files{
				"sbx.toml":       "check = '''\ntest $PLACE = café &&\ntest -e src/words\n'''\nenv = { PLACE = 'café' }\n",
				"BRIEFING.md":    "# Briefing\n- **Goal:** a café till\n",
				catalogFile:      w.Read(catalogFile),
				"docs/design.md": w.Read("docs/design.md"),
			})
			w.Run("approve", "--yes").Exits(0)
			w.Run("plan", "approve", "--yes").Exits(0)
			model := w.UseModel("", chooseADatabase(), counts("words"), rig.Done())
			w.Run("up", "--plan", "--name", "t", "--supervision", "task").Exits(6).Says("T1 is on the local branch sbx/t-t1")
			w.Holds(last(model.Prompts()), "- **Goal:** a café till\n", "For the line 'a b' it prints 2\n")
			w.Git("merge", "-q", "sbx/t-t1")
			w.Run("plan").Says("1/3 tasks are done")

			save(rig.Files{"CHOICES.md": withOverride(w.Read("CHOICES.md"), "use SQLite, café"), "task.md": "Count the\ncafé's guests\n"})
			model.Script(rig.Done())
			w.Run("harness", "--workdir", ".", "--task", "task.md", "--endpoint", model.Endpoint()).Exits(0)
			w.Holds(last(model.Prompts()), "Count the\ncafé's guests", "Override: use SQLite, café\n")
			w.Lacks(strings.Join(model.Prompts(), ""), "\r", "\ufeff", "\x00")
		})
	}
}
