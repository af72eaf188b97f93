// Package program words sbx's messages for the name under which it is installed, since another
// tool is named sbx too. A message spells a command to type as `sbx …`, in backticks.
package program

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/lazy"
	"sbx/internal/render"
)

const usual = "sbx"

var name = usual

// SetPath takes the name from the path by which the program was started. It comes before any message.
func SetPath(path string) { name = render.Shell(render.Line(filepath.Base(path), 100)) }

// Name is what the person types, quoted for a shell if it needs that.
func Name() string { return name }

// Sprintf is fmt.Sprintf with the program's name in the commands of format, and of errors.
// Other arguments may be anyone's text, and stay as they are.
func Sprintf(format string, args ...any) string {
	if name == usual {
		return fmt.Sprintf(format, args...)
	}
	worded := slices.Clone(args)
	for i, arg := range worded {
		if err, is := arg.(error); is {
			worded[i] = Reword(err.Error())
		}
	}
	return fmt.Sprintf(strings.ReplaceAll(format, "`sbx ", "`"+strings.ReplaceAll(name, "%", "%%")+" "), worded...)
}

// commandOrQuote finds a command, or one of the ways in which a message quotes others: in double quotes,
// on a line that is indented or begins with a bar, after "says:", and as the command of a check.
var commandOrQuote = lazy.Regexp("(?m)`sbx " + `|"(?:[^"\\\n]|\\.)*"|^(?:  |\| ).*| says: .*|` + "check `[^`]*`")

// Reword puts the program's name in the commands of a message that is already put together, such as an error.
func Reword(message string) string {
	if name == usual {
		return message
	}
	return commandOrQuote().ReplaceAllStringFunc(message, func(found string) string {
		if found == "`sbx " {
			return "`" + name + " "
		}
		return found
	})
}

// Examples puts the program's name at the start of each line of examples.
func Examples(lines string) string {
	return strings.ReplaceAll("\n"+lines, "\n  sbx ", "\n  "+name+" ")[1:]
}
