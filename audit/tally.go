package audit

import (
	"cmp"
	"slices"
	"strings"

	"sbx/internal/record"
	"sbx/internal/render"
)

// What a report lists is bounded, since the agent chooses how many hosts it asks for.
const (
	mostListed  = 1000
	longestName = 300
	longestText = 2000
	otherHosts  = "(other hosts)"
)

// A tally is a Report in the making.
type tally struct {
	Report
	destinations map[destinationKey]*Destination
	refusals     map[refusalKey]*Refusal
	inRequests   int // findings listed about requests, which must not crowd out those about chains
}

type destinationKey struct {
	host  string
	port  uint16
	place string
}

type refusalKey struct {
	host string
	port uint16
	rule string
}

func (k refusalKey) short() refusalKey { return refusalKey{short(k.host), k.port, short(k.rule)} }

func newTally() *tally {
	return &tally{
		Report: Report{ // no list is null in JSON
			Format: Format, Records: []Record{}, Findings: []Finding{}, Destinations: []Destination{},
			Refusals: []Refusal{}, Publishes: []Publish{}, Decisions: []Decision{},
		},
		destinations: map[destinationKey]*Destination{}, refusals: map[refusalKey]*Refusal{},
	}
}

// shorten returns a copy, since a part of a line would keep all of it in memory.
func shorten(text string, limit int) string { return strings.Clone(render.Cut(text, limit)) }

func short(name string) string { return shorten(name, longestName) }

// hasRoom reports whether list takes one more, and counts that one if not.
func hasRoom[T any](list []T, unlisted *int64) bool {
	if len(list) < mostListed {
		return true
	}
	*unlisted++
	return false
}

func (t *tally) find(f Finding) {
	f.Text = shorten(f.Text, longestText)
	t.Findings = append(t.Findings, f)
	t.Total.Findings++
}

func (t *tally) add(r *record.Request, sums Sums) {
	key := destinationKey{render.Cut(r.Host, longestName), r.Port, record.Remote}
	if r.Place == record.Local {
		key.place = record.Local
	}
	d := t.destinations[key]
	if d == nil && len(t.destinations) >= mostListed {
		key.host, key.port = otherHosts, 0
		d = t.destinations[key]
	}
	if d == nil {
		key.host = strings.Clone(key.host)
		d = &Destination{Host: key.host, Port: key.port, Place: key.place}
		t.destinations[key] = d
	}
	d.add(sums)
	t.Total.add(sums)
}

func (t *tally) report() *Report {
	for _, d := range t.destinations {
		t.Destinations = append(t.Destinations, *d)
	}
	slices.SortFunc(t.Destinations, func(a, b Destination) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Place, b.Place))
	})
	for _, r := range t.refusals {
		t.Refusals = append(t.Refusals, *r)
	}
	slices.SortFunc(t.Refusals, func(a, b Refusal) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Rule, b.Rule))
	})
	// A damaged record explains what else is wrong in it, so it comes first.
	rank := map[FindingKind]int{Unreadable: 1, FalseSummary: 2, Breach: 3}
	slices.SortStableFunc(t.Findings, func(a, b Finding) int { return cmp.Compare(rank[a.Kind], rank[b.Kind]) })
	return &t.Report
}
