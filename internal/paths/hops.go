package paths

import (
	"iter"
	"os"
	"path/filepath"
	"strings"
)

// A Hop is one name on the way along a path.
type Hop struct {
	From, To string   // neither leads through a link
	Rest     []string // the names that are left, this one first
	Link     string   // what To holds, if it is a link
}

// Hops follows an absolute path name by name, through as many links as the kernel would. The names need not exist.
func Hops(path string) iter.Seq[Hop] {
	const mostLinks = 40
	return func(yield func(Hop) bool) {
		at, rest := "/", strings.Split(path, "/")
		for links := 0; len(rest) > 0 && links <= mostLinks; {
			hop := Hop{From: at, To: filepath.Join(at, rest[0]), Rest: rest}
			if hop.To != at {
				hop.Link, _ = os.Readlink(hop.To) // it is no link
			}
			if !yield(hop) {
				return
			}
			if rest = rest[1:]; hop.Link == "" {
				at = hop.To
				continue
			}
			if links++; filepath.IsAbs(hop.Link) {
				at = "/"
			}
			rest = append(strings.Split(hop.Link, "/"), rest...)
		}
	}
}
