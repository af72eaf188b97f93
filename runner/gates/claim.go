package gates

import (
	"strings"

	"sbx/internal/lazy"
)

// A Claim is what a worker says of its finished work. Lines of its summary declare the rest.
type Claim struct {
	Summary  string
	Refactor bool
	Serves   string
}

const acceptWord = `[ \t#*_]*(?i:verdict[*_]*:)?[ \t*_]*ACCEPT(?:ED)?[*_]*[ \t]*`

var (
	// Models often run the declarations on after a sentence.
	declaration = lazy.Regexp(`(?im)\brefactor\**:[* \t]*(yes|true)\b\.?|\bserves\**:[* \t]*((?-i:[A-Z]+\d+\b[, \t]*(?:and )?)+)\.?`)
	// Words may follow an ACCEPT only on the first line: further down, it may be about one criterion of several.
	acceptance = lazy.Regexp(`(?m)\A\s*` + acceptWord + `[:.,;—–-]|^` + acceptWord + `\.?[*_\s]*$`)
	objection  = lazy.Regexp(`(?m)REJECT|(?i:^[ \t#*_]*(?:verdict[*_]*:)?[ \t*_]*reject(?:ed)?[*_ \t]*(?:\r?$|[:.,;—–-])|\bI reject\b)` +
		`|ACCEPT(?:ED)?[*_ \t:,;—–-]*(?i:but|only|if|once|provided|unless)\b`)
)

// ReadClaim takes `Refactor: yes` and `Serves: IDS` out of a summary.
func ReadClaim(summary string) (c Claim) {
	var serves []string
	for _, found := range declaration().FindAllStringSubmatch(summary, -1) {
		c.Refactor, serves = c.Refactor || found[1] != "", append(serves, strings.Fields(found[2])...)
	}
	c.Serves = strings.Join(serves, " ")
	c.Summary = strings.TrimSpace(declaration().ReplaceAllString(summary, ""))
	return c
}

// Accepts reports whether a reviewer's answer is a plain yes. Silence and doubt are a no.
func Accepts(answer string) bool {
	return acceptance().MatchString(answer) && !objection().MatchString(answer)
}
