package gates

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/record"
	"sbx/internal/render"
)

// A Dossier gathers from the record what a reviewer should know of the run itself. The zero Dossier is ready.
type Dossier struct {
	choices, setbacks []string
	prompts, crowded  int
}

// Add takes the record's next entry.
func (d *Dossier) Add(e record.Entry) {
	line := func(format string, args ...any) string {
		return fmt.Sprintf("- step %d: ", e.Step) + render.Line(fmt.Sprintf(format, args...), 300)
	}
	switch {
	case e.Kind == record.KindChoice || e.Kind == record.KindOverride || e.Kind == record.KindApplied:
		d.choices = append(d.choices, line("%s", e.Text))
	case e.Gate != nil && !e.Passed:
		d.setbacks = append(d.setbacks, line("%s `%s`: %s", e.Name, e.Command, e.Text))
	case e.Revert != nil || e.Review != nil && !e.Review.Accepted:
		d.setbacks = append(d.setbacks, line("%s", e.Text))
	case e.Action != nil && e.WindowTokens > 0:
		// A prompt may take half the window.
		if d.prompts++; e.PromptTokens*20 >= e.WindowTokens*9 {
			d.crowded++
		}
	}
}

// Words returns the dossier, given what the run has spent.
func (d *Dossier) Words(spend string) string {
	list := func(lines []string) string {
		if len(lines) == 0 {
			return " none"
		}
		return "\n" + strings.Join(lines, "\n")
	}
	return fmt.Sprintf("Spend: %s\nPrompts within a tenth of their limit: %d of %d\nChoices and overrides:%s\nGates that failed, and reverts:%s\n",
		spend, d.crowded, d.prompts, list(d.choices), list(d.setbacks))
}

// FirstInPatch moves the files that matter to the start of a patch, where no cut reaches them so soon.
func FirstInPatch(patch string, matters func(path string) bool) string {
	const header = "\ndiff --git a/"
	files := strings.Split("\n"+strings.TrimSuffix(patch, "\n"), header)
	rank := func(file string) int {
		if path, _, _ := strings.Cut(file, " b/"); matters(path) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(files[1:], func(a, b string) int { return rank(a) - rank(b) })
	return strings.TrimPrefix(strings.Join(files, header), "\n") + "\n"
}
