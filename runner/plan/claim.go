package plan

import (
	"regexp"
	"strings"
	"sync"

	"sbx/internal/render"
)

var (
	verifyLine  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)(?:^|\s)\**Verify\**:\**[ \t]*(\S.*)$`) })
	blockedLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?im)(?:^|\s)\**blocked\**:[* \t]*(authority|owner|tool)\**:[* \t]*(\S.*)$`)
	})
)

// NamedCommand returns the command by which a worker's summary says that its feature can be verified.
func NamedCommand(summary string) string {
	found := verifyLine().FindStringSubmatch(summary)
	if found == nil {
		return ""
	}
	if quoted, is := strings.CutPrefix(found[1], "`"); is {
		found[1], _, _ = strings.Cut(quoted, "`")
	}
	return strings.TrimSpace(found[1])
}

// Blockage returns why a worker's summary says that it cannot finish. The state is empty if it does not.
func Blockage(summary string) (State, string) {
	found := blockedLine().FindStringSubmatch(summary)
	if found == nil {
		return "", ""
	}
	states := map[string]State{"authority": MissingAuthority, "owner": OwnerAction, "tool": ToolFailure}
	return states[strings.ToLower(found[1])], "the worker says: " + render.Line(found[2], 500)
}
