package record

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"sbx/internal/money"
)

// An Outlet is a way of publishing. Its text is the key that begins a [[publish]] table.
type Outlet string

// The outlets.
const (
	Git          Outlet = "git"
	PullRequests Outlet = "pull_requests"
	Npm          Outlet = "npm"
	PyPI         Outlet = "pypi"
	Cargo        Outlet = "cargo"
	OCI          Outlet = "oci"
	AnyRequest   Outlet = "request"
)

// The channels of PyPI and Cargo, where a version's own form says which it is in.
const (
	Release    = "release"
	Prerelease = "prerelease"
)

// A Limit is one [[publish]] table.
type Limit struct {
	Outlet     Outlet `json:"outlet"`
	Target     string `json:"target"`
	Project    string `json:"project,omitempty"`    // whose count it keeps; empty for all of the person's
	Unapproved bool   `json:"unapproved,omitempty"` // it shuts what it concerns, and grants nothing

	Branches []string `json:"branches,omitempty"`
	Into     []string `json:"into,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	Delete   bool     `json:"delete,omitempty"`
	Rewrite  bool     `json:"rewrite,omitempty"`
	Options  []string `json:"options,omitempty"`
	Names    []string `json:"names,omitempty"`
	Channels []string `json:"channels,omitempty"`
	Fields   []Bound  `json:"fields,omitempty"`

	After    string `json:"after,omitempty"` // a milestone
	Incident bool   `json:"incident,omitempty"`

	Max        int           `json:"max,omitempty"`
	Per        int64         `json:"per_seconds,omitempty"` // zero for ever
	Price      *money.Micros `json:"price,omitempty"`       // of a request, or of each unit of PriceField
	PriceField string        `json:"price_field,omitempty"`
	Cap        *money.Micros `json:"cap,omitempty"`
}

// Name is the limit as the rule of a request.
func (l Limit) Name() string {
	if l.Outlet == AnyRequest {
		return "publish:" + l.Target
	}
	return "publish:" + string(l.Outlet) + " " + l.Target
}

// A Bound says what one field of a JSON body may hold. With only a Field, that is anything or nothing.
type Bound struct {
	Field string   `json:"field"` // keys joined by dots
	OneOf []string `json:"one_of,omitempty"`
	Min   string   `json:"min,omitempty"` // decimals
	Max   string   `json:"max,omitempty"`
}

// An Act is all that limits look at in a request, beyond its method, host and path.
type Act struct {
	Outlet    Outlet    `json:"outlet"`
	At        time.Time `json:"at,omitzero"`         // when it was counted
	Preparing bool      `json:"preparing,omitempty"` // it only leads up to a publish, and is not counted
	Obstacle  string    `json:"obstacle,omitempty"`  // it could not be read, or a count or cap was used up

	Name     string              `json:"name,omitempty"` // of the repository or package
	Updates  []RefUpdate         `json:"updates,omitempty"`
	Defaults []string            `json:"defaults,omitempty"` // what may be the default branch; empty when unknown
	Options  []string            `json:"options,omitempty"`
	Head     string              `json:"head,omitempty"`
	Base     string              `json:"base,omitempty"`
	Version  string              `json:"version,omitempty"`
	Channels []string            `json:"channels,omitempty"`
	Fields   map[string][]string `json:"fields,omitempty"` // with values only where a limit bounds them

	Passed   []string `json:"passed,omitempty"` // of the milestones that its limits name
	Incident bool     `json:"incident,omitempty"`
}

// A RefUpdate is one command of a push. An id is empty where the ref does not exist.
type RefUpdate struct {
	Ref     string `json:"ref"`
	Old     string `json:"old,omitempty"`
	New     string `json:"new,omitempty"`
	Forward bool   `json:"forward,omitempty"` // New is proven to descend from Old
}

// String says in a few words what is published. It is not safe for a terminal.
func (a Act) String() string {
	var parts []string
	switch {
	case a.Preparing:
		return "prepares to publish"
	case a.Outlet == Git:
		for _, u := range a.Updates {
			parts = append(parts, fmt.Sprintf("%s %.8s..%.8s", u.Ref, cmp.Or(u.Old, "none"), cmp.Or(u.New, "none")))
		}
	case a.Head != "":
		return a.Head + " into " + a.Base + " of " + a.Name
	case a.Channels != nil:
		return strings.TrimSpace(a.Name+" "+a.Version) + " as " + strings.Join(a.Channels, ", ")
	}
	return strings.Join(parts, ", ")
}
