package publish

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"sbx/internal/record"
)

// Describe says on one line what l allows.
func Describe(l record.Limit) string {
	if l.Unapproved {
		return "nothing, until its file is approved"
	}
	var parts []string
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	list := func(key string, items []string) { add(items != nil, "%s %s", key, strings.Join(items, ", ")) }
	list("branches", l.Branches)
	list("into", l.Into)
	list("tags", l.Tags)
	list("names", l.Names)
	list("channels", l.Channels)
	list("options", l.Options)
	add(l.Delete, "deletes")
	add(l.Rewrite, "rewrites")
	for _, b := range l.Fields {
		add(true, "%s %s", b.Field, describeBound(b))
	}
	add(l.Price != nil && l.PriceField == "", "%s each", l.Price)
	add(l.PriceField != "", "%s for each unit of %s", l.Price, l.PriceField)
	add(l.Max > 0, "at most %d %s", l.Max, describePeriod(l))
	add(l.Cap != nil, "at most %s %s", l.Cap, describePeriod(l))
	add(l.After != "", "after the milestone %q", l.After)
	add(l.Incident, "during an incident")
	return cmp.Or(strings.Join(parts, "; "), "any number")
}

func describeBound(b record.Bound) string {
	switch {
	case isFree(b):
		return "anything"
	case b.OneOf != nil:
		return strings.Join(b.OneOf, " or ")
	case b.Max == "":
		return "a number from " + b.Min + " up"
	}
	return "a number from " + b.Min + " to " + b.Max
}

func describePeriod(l record.Limit) string {
	if l.Per == 0 {
		return "ever"
	}
	const day = 24 * time.Hour
	if period(l) > day && period(l)%day == 0 {
		return fmt.Sprintf("in any %d days", period(l)/day)
	}
	return "in any " + strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(period(l).String())
}

func period(l record.Limit) time.Duration { return time.Duration(l.Per) * time.Second }
