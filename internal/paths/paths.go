// Package paths compares file names.
package paths

import "strings"

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}
