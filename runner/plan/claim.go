package plan

import (
	"strings"

	"sbx/internal/lazy"
	"sbx/internal/render"
)

var (
	verifyLine  = lazy.Regexp(`(?m)(?:^|\s)\**Verify\**:\**[ \t]*(\S.*)$`)
	blockedLine = lazy.Regexp(`(?im)(?:^|\s)\**blocked\**:[* \t]*(authority|owner|tool)\**:[* \t]*(\S.*)$`)
	harmless    = lazy.Regexp(`^\s*(?:true|:|exit 0|(?:echo|printf)\b[^|&;]*|)\s*$|(?:\|\||;)\s*(?:true|:|exit 0|echo\b[^|&;]*)\s*$`)
)

// CannotFail knows the usual commands that exit 0 whatever happens.
func CannotFail(command string) bool { return harmless().MatchString(command) }

// NamedCommand returns the command by which a worker's summary says that its feature can be verified.
func NamedCommand(summary string) string {
	found := verifyLine().FindStringSubmatch(summary)
	if found == nil {
		return ""
	}
	return unquoted(found[1])
}

func unquoted(command string) string {
	if quoted, is := strings.CutPrefix(command, "`"); is {
		command, _, _ = strings.Cut(quoted, "`")
	}
	return strings.TrimSpace(command)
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
