package trace

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"sbx/checkpoint/hostgit"
	"sbx/internal/lazy"
)

const milestoneNumber = `(?:\bMS|\bmilestones? +(?:MS)?)(\d+)\b`

// request matches a phrase where it is what a task asks for. One may speak of milestones and ask for none, as of "the milestones page".
func request(phrase string) string {
	const (
		verb = `\b(?:build|do|finish|complete|implement|deliver|reach|ship|start|begin|tackle|continue|(?:work|go|move|carry|proceed)(?: on)?)(?: (?:on|with|to|through))? `
		end  = `(?: *(?:$|[.,;:!(])| (?:in|of|from|for|on|and|then|that|one|as|with|until|now|please|listed)\b)`
	)
	return `(?im)^` + phrase + `[.! ]*$|` + verb + phrase + end
}

var (
	span       = lazy.Regexp(`(?i)` + milestoneNumber + `\s*(?:to|through|up to|[-–—…]|\.\.+)\s*(?:MS|milestone +)?(\d+)\b`)
	spelt      = lazy.Regexp(`(?i)\bmilestones? +(\d+(?:(?:,? and |, *| & )\d+)*)\b`)
	digits     = lazy.Regexp(`\d+`)
	everyOne   = lazy.Regexp(request(`(?:(?:every|each) (?:\w+ )?milestone|(?:all|both|the|its|our|remaining|open|other) (?:\w+ ){0,3}milestones)`) + `|\bmilestone by milestone\b`)
	theNext    = lazy.Regexp(request(`(?:the |our |its )?(?:next|current|first) (?:open )?milestone`))
	doneMark   = lazy.Regexp(`(?i)^[\s*_]*(?:✅|✓|✔|\[x\]|(?:done|reached|shipped|completed?)[\s*_.]*(?:$|[(,:]|on \d|\d))`)
	acceptance = lazy.Regexp(`(?m)^Verified: (MS\d+) accepted by `)
)

// IsMarkedDone reports whether a cell of the row says so.
func (r Row) IsMarkedDone() bool { return slices.ContainsFunc(r.Cells, doneMark().MatchString) }

// AskedFor returns the milestones that a task asks for: by id, number or range, by their own words, or as all or the next
// of those that are open. One is no longer open if its row says so, or reached lists it.
func (l Ledger) AskedFor(task string, reached func() []string) []Row {
	all := slices.DeleteFunc(slices.Clone(l.Rows), func(r Row) bool { return !r.IsMilestone() })
	named := slices.DeleteFunc(slices.Clone(all), func(r Row) bool { return !r.isNamedIn(task) })
	if len(all) == 0 || len(named) > 0 || !everyOne().MatchString(task) && !theNext().MatchString(task) {
		return named
	}
	earlier := reached()
	open := slices.DeleteFunc(all, func(r Row) bool { return r.IsMarkedDone() || slices.Contains(earlier, r.ID) })
	if everyOne().MatchString(task) {
		return open
	}
	return open[:min(len(open), 1)]
}

// WithNext returns the task with id, if there is one, in place of its request for the next milestone.
func WithNext(task, id string) string {
	if id == "" {
		return task
	}
	return theNext().ReplaceAllLiteralString(task, " "+id+" ")
}

func (r Row) isNamedIn(task string) bool {
	number := func(id string) int {
		n, _ := strconv.Atoi(strings.TrimPrefix(id, "MS")) // too large a one gives the largest
		return n
	}
	own := number(r.ID)
	isIts := func(list string) bool {
		return slices.ContainsFunc(digits().FindAllString(list, -1), func(n string) bool { return number(n) == own })
	}
	isAround := func(ends []string) bool { return number(ends[1]) <= own && own <= number(ends[2]) }
	return slices.Contains(IDs(task), r.ID) || slices.ContainsFunc(spelt().FindAllString(task, -1), isIts) ||
		slices.ContainsFunc(span().FindAllStringSubmatch(task, -1), isAround) ||
		len(r.Cells) > 0 && len(strings.Fields(r.Cells[0])) > 2 && strings.EqualFold(strings.Trim(task, ". \n"), strings.Trim(r.Cells[0], ". "))
}

// Accepted words the `Verified:` line by which Reached knows a milestone.
func Accepted(milestone, by string) string { return milestone + " accepted by " + by }

// IsAcceptance reports whether Reached would take a line of a commit for one.
func IsAcceptance(line string) bool { return acceptance().MatchString(line) }

// Reached returns the milestones that the history of the project in dir has as accepted. One with no history has none.
func Reached(ctx context.Context, dir string) (ids []string) {
	git, err := hostgit.Find(dir)
	if err != nil {
		return nil
	}
	log, _ := git.Output(ctx, "-C", dir, "log", "--no-show-signature", "--format=%B", "--grep=^Verified: MS", "HEAD", "--", ".")
	for _, match := range acceptance().FindAllStringSubmatch(log, -1) {
		ids = append(ids, match[1])
	}
	return ids
}
