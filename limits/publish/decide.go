// Package publish decides what may be pushed, proposed, released or otherwise done outside.
// It reads requests' bodies into acts, judges those by the person's limits, and keeps the counts. It uses no network.
package publish

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/money"
	"sbx/internal/record"
)

// A Verdict is the limits' answer to an act. The zero Verdict refuses.
type Verdict struct {
	Allowed bool
	Rule    string
	Reason  string       // of a refusal
	Price   money.Micros // the dearest that any of the limits puts on it
	Charges []Charge     // each must still find room
}

// Decide judges act by the limits that concern it, of which there is at least one. One of them must allow it,
// and all that do count it. Request limits with different targets must each be met, so a wide one opens no narrow one.
func Decide(limits []record.Limit, act record.Act) (v Verdict) {
	if act.Obstacle != "" {
		return Verdict{Rule: limits[0].Name(), Reason: act.Obstacle}
	}
	allowed, refused := map[string]bool{}, map[string][]string{}
	for _, l := range limits {
		price, why := weigh(l, act)
		if why != "" {
			refused[groupOf(l)] = append(refused[groupOf(l)], why)
			continue
		}
		allowed[groupOf(l)], v.Rule, v.Price = true, cmp.Or(v.Rule, l.Name()), max(v.Price, price)
		if l.Max > 0 || l.Cap != nil {
			v.Charges = append(v.Charges, Charge{Limit: l, Count: max(1, len(act.Updates)), Price: price})
		}
	}
	for _, l := range limits {
		if !allowed[groupOf(l)] {
			return Verdict{Rule: l.Name(), Reason: strings.Join(slices.Compact(refused[groupOf(l)]), "; or by another limit, ")}
		}
	}
	v.Allowed = true
	return v
}

func groupOf(l record.Limit) string {
	if l.Outlet == record.AnyRequest {
		return l.Target
	}
	return ""
}

// weigh returns what act costs under l, or why l does not allow it.
func weigh(l record.Limit, act record.Act) (price money.Micros, why string) {
	switch {
	case l.After != "" && !slices.Contains(act.Passed, l.After):
		return 0, fmt.Sprintf("it is allowed only after the milestone %q has passed", l.After)
	case l.Incident && !act.Incident:
		return 0, "it is allowed only while the person has declared an incident"
	case l.Names != nil && act.Name != "" && !slices.ContainsFunc(l.Names, func(name string) bool {
		return matches(normalName(l.Outlet, name), normalName(l.Outlet, act.Name))
	}):
		return 0, notAmong("the package", act.Name, l.Names)
	}
	why = cmp.Or(eachAmong("the option", act.Options, l.Options), eachAmong("the channel", act.Channels, l.Channels))
	if why != "" || act.Preparing {
		return 0, why
	}
	switch l.Outlet {
	case record.Git:
		for _, u := range act.Updates {
			why = cmp.Or(why, weighUpdate(l, u, act.Defaults))
		}
	case record.PullRequests:
		if l.Branches != nil {
			why = eachAmong("the branch", []string{act.Head}, l.Branches)
		}
		if l.Into != nil {
			why = cmp.Or(why, eachAmong("the base", []string{act.Base}, l.Into))
		}
	case record.AnyRequest:
		if why = weighFields(l, act.Fields); why == "" {
			return priceOf(l, act.Fields)
		}
	default:
		if act.Name == "" || len(act.Channels) == 0 {
			why = "it names no package or no channel"
		}
	}
	return 0, why
}

func weighUpdate(l record.Limit, u record.RefUpdate, defaults []string) string {
	branch, isBranch := strings.CutPrefix(u.Ref, "refs/heads/")
	tag, isTag := strings.CutPrefix(u.Ref, "refs/tags/")
	isNamed := slices.Contains(l.Branches, branch)
	switch {
	case !isBranch && !isTag:
		return u.Ref + " is neither a branch nor a tag"
	case isTag && !anyMatches(l.Tags, tag):
		return notAmong("the tag", tag, l.Tags)
	case isBranch && !anyMatches(l.Branches, branch):
		return notAmong("the branch", branch, l.Branches)
	case u.New == "" && !l.Delete:
		return "deleting " + u.Ref + " is not granted"
	case isBranch && !isNamed && len(defaults) == 0:
		return "the forge did not say which its default branch is, and a pattern never covers that one"
	case isBranch && !isNamed && slices.ContainsFunc(defaults, func(name string) bool { return strings.EqualFold(name, branch) }):
		return branch + " is the default branch, which a pattern never covers"
	case u.Old == "" || u.New == "" || l.Rewrite:
		return ""
	case isTag:
		return "moving the tag " + tag + " is a rewrite, which is not granted"
	case !u.Forward:
		return fmt.Sprintf("a rewrite of %s is not granted, and nothing shows that %.8s descends from %.8s: add commits on top of it", branch, u.New, u.Old)
	}
	return ""
}

func eachAmong(what string, names, patterns []string) string {
	for _, name := range names {
		if !anyMatches(patterns, name) {
			return notAmong(what, name, patterns)
		}
	}
	return ""
}

func notAmong(what, name string, patterns []string) string {
	if len(patterns) == 0 {
		return fmt.Sprintf("%s %.100q is not granted, and none is", what, name)
	}
	return fmt.Sprintf("%s %.100q is not granted, only %s", what, name, strings.Join(patterns, ", "))
}

func anyMatches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, name) })
}

// matches takes a star for any text, slashes too, as git does.
func matches(pattern, text string) bool {
	return matchStars(pattern, text, func(byte) bool { return true })
}

// matchStars takes a star for any run of the bytes that it covers, in time bounded by the product of the lengths.
func matchStars(pattern, text string, covers func(byte) bool) bool {
	reached := make([]bool, len(text)+1) // by the pattern so far
	reached[0] = true
	for _, want := range []byte(pattern) {
		if want == '*' {
			for i := range len(text) {
				reached[i+1] = reached[i+1] || reached[i] && covers(text[i])
			}
			continue
		}
		for i := len(text); i > 0; i-- {
			reached[i] = reached[i-1] && text[i-1] == want
		}
		reached[0] = false
	}
	return reached[len(text)]
}

// normalName spells alike the names that a registry takes for one.
func normalName(outlet record.Outlet, name string) string {
	if outlet != record.PyPI && outlet != record.Cargo {
		return name
	}
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '-' || r == '_' || r == '.' })
	return strings.Join(words, "-")
}
