package config

import (
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/record"
)

// outletKeys returns the keys that a [[publish]] table of that outlet takes, beside those that all do.
func outletKeys(outlet record.Outlet) (keys, required []string) {
	packages := []string{"names", "channels"}
	switch outlet {
	case record.Git:
		return []string{"branches", "tags", "delete", "rewrite", "options"}, nil
	case record.PullRequests:
		return []string{"branches", "into"}, nil
	case record.AnyRequest:
		return []string{"fields", "price", "price_field", "cap"}, nil
	case record.Npm:
		return append(packages, "options"), packages
	}
	return packages, packages
}

// publishFields reads each key of a [[publish]] table into l.
func publishFields(l *record.Limit) fields {
	patterns := func(into *[]string) func(value) {
		return func(v value) {
			if *into = v.list(value.text); len(*into) == 0 {
				v.fail("the list is empty: fill it, or remove the key")
			}
		}
	}
	all := fields{
		"branches": patterns(&l.Branches), "into": patterns(&l.Into), "tags": patterns(&l.Tags),
		"options": patterns(&l.Options), "names": patterns(&l.Names), "channels": patterns(&l.Channels),
		"delete":      func(v value) { l.Delete = v.boolean() },
		"rewrite":     func(v value) { l.Rewrite = v.boolean() },
		"fields":      func(v value) { l.Fields = v.bounds("") },
		"after":       func(v value) { l.After = v.name("a milestone") },
		"during":      func(v value) { l.Incident = oneOf(v, "incident") != "" },
		"max":         func(v value) { l.Max = v.count() },
		"per":         func(v value) { l.Per = v.period() },
		"price":       func(v value) { l.Price = new(v.dollars()) },
		"price_field": func(v value) { l.PriceField = v.name("a field") },
		"cap":         func(v value) { l.Cap = new(v.dollars()) },
	}
	for _, outlet := range []record.Outlet{record.Git, record.PullRequests, record.Npm, record.PyPI, record.Cargo, record.OCI, record.AnyRequest} {
		all[string(outlet)] = func(v value) {
			if l.Outlet != "" {
				v.fail("the table also has %s: give each a [[publish]] of its own", l.Outlet)
			}
			l.Outlet, l.Target = outlet, v.publishTarget(outlet)
		}
	}
	return all
}

// limits reads the [[publish]] tables, whose keys the schema puts in l.
func (v value) limits(l *record.Limit) (all []record.Limit) {
	const day = 24 * 60 * 60
	for _, entry := range v.tables() {
		if *l = (record.Limit{Per: day}); v.file.path != v.file.sources.Personal {
			l.Project = v.file.sources.Project
		}
		entry.table()
		entry.checkLimit(*l)
		all = append(all, *l)
	}
	return all
}

func (v value) checkLimit(l record.Limit) {
	if l.Outlet == "" {
		v.fail("say what may be published: add one of git, pull_requests, npm, pypi, cargo, oci or request")
	}
	keys, required := outletKeys(l.Outlet)
	keys = append(keys, "max", "per", "after", "during")
	for name, entry := range v.entries("") {
		if name != string(l.Outlet) && !slices.Contains(keys, name) {
			entry.fail("it does not go with %s, which takes %s", l.Outlet, strings.Join(keys, ", "))
		}
	}
	for _, name := range required {
		if v.at(name).raw == nil {
			v.fail("the key %q is missing: add it", name)
		}
	}
	switch {
	case l.Outlet == record.Git && l.Branches == nil && l.Tags == nil:
		v.fail(`say what may be pushed: add branches = ["sbx/*"], or tags`)
	case slices.ContainsFunc(slices.Concat(l.Branches, l.Into, l.Tags), func(p string) bool { return strings.HasPrefix(p, "refs/") }):
		v.fail(`write branches and tags by their short names, such as "sbx/*", with no refs/`)
	case (l.Outlet == record.PyPI || l.Outlet == record.Cargo) &&
		slices.ContainsFunc(l.Channels, func(c string) bool { return c != record.Release && c != record.Prerelease }):
		v.at("channels").fail("the channels of %s are %q and %q: for a test registry, name that in %[1]s", l.Outlet, record.Prerelease, record.Release)
	case l.Price == nil && l.PriceField != "":
		v.at("price_field").fail("add price, the dollars that one unit of the field stands for: 1 for dollars, 0.01 for cents")
	case l.Price == nil && l.Cap != nil:
		v.at("cap").fail("nothing would be charged to it: add price")
	case v.at("per").raw != nil && l.Max == 0 && l.Cap == nil:
		v.at("per").fail("nothing is counted: add max")
	}
}

func (v value) publishTarget(outlet record.Outlet) string {
	words := strings.Fields(v.text())
	if outlet == record.AnyRequest {
		if len(words) != 2 || !slices.Contains([]string{"GET", "POST", "PUT", "PATCH", "DELETE"}, strings.ToUpper(words[0])) {
			v.fail(`write one method, a host and a path, such as "POST hooks.example.test/notify"`)
			return ""
		}
		v.rule()
		return strings.ToUpper(words[0]) + " " + words[1]
	}
	target := strings.TrimSuffix(strings.TrimRight(v.text(), "/"), ".git")
	host, path, _ := strings.Cut(target, "/")
	switch isRepository := outlet == record.Git || outlet == record.PullRequests; {
	case strings.Contains(host, "@") || strings.HasSuffix(host, ":") || len(words) != 1 || strings.HasPrefix(host, "preset:"):
		v.fail(`write HOST[:PORT]/PATH with no scheme or user, such as "forge.example.test/team/app"`)
	case strings.Contains(host, "*") || !isRepository && strings.Contains(path, "*") || strings.Contains(path, "**"):
		v.fail("a star can only stand for a part of one name in a repository's path, as in team/*")
	case isRepository && path == "", outlet == record.PullRequests && !strings.Contains(path, "/"):
		v.fail(`name the repository too, such as "forge.example.test/team/app"`)
	case outlet == record.OCI && path != "":
		v.fail("write the registry's host alone, and put %q in names", path)
	}
	v.check(v.file.sources.CheckRule(target))
	return target
}

func (v value) name(of string) string {
	if v.text() == "" {
		v.fail("it is empty: name %s, or remove the key", of)
	}
	return v.text()
}

func (v value) period() int64 {
	text := strings.ToLower(v.text())
	if text == "ever" {
		return 0
	}
	if length, isWord := map[string]string{"minute": "1m", "hour": "1h", "day": "1d", "week": "7d"}[text]; isWord {
		text = length
	}
	length, err := ParseDuration(text)
	if err != nil || length%time.Second != 0 {
		v.fail(`%q is not a period: write one such as "10m", "1h" or "7d", or "ever"`, text)
	}
	return int64(length / time.Second)
}

// bounds reads a table of fields. A table in it is a range, or else the fields of an object.
func (v value) bounds(prefix string) (all []record.Bound) {
	for name, entry := range v.entries(`{ to = "*@example.test", amount = { max = 50 }, text = "**" }`) {
		bound := record.Bound{Field: prefix + name}
		switch raw := entry.raw.(type) {
		case map[string]any:
			if len(raw) == 0 || slices.ContainsFunc(slices.Collect(maps.Keys(raw)), func(key string) bool { return key != "min" && key != "max" }) {
				all = append(all, entry.bounds(bound.Field+".")...)
				continue
			}
			bound.Min, bound.Max = entry.numberRange()
		case []any:
			for _, item := range entry.items("") {
				bound.OneOf = append(bound.OneOf, item.literal())
			}
			if len(raw) == 0 {
				entry.fail("the list is empty: fill it, or leave the field out to forbid it")
			}
		default:
			if text := entry.literal(); text != "**" {
				bound.OneOf = []string{text}
			}
		}
		all = append(all, bound)
	}
	if all == nil {
		v.fail("the table is empty: list each field that the body may have")
	}
	if prefix != "" && (v.at("min").raw != nil || v.at("max").raw != nil) {
		v.fail("a range has only min and max: for a field of that name, write its whole path in quotes, as in %q", prefix+"max")
	}
	return all
}

func (v value) numberRange() (least, most string) {
	end := func(key, otherwise string) (string, *big.Rat) {
		text := otherwise
		if v.at(key).raw != nil {
			text = v.at(key).decimal("a number with no quotes")
		}
		number, isNumber := new(big.Rat).SetString(text)
		if !isNumber && text != "" {
			v.at(key).fail("%s is not a number: write one", text)
		}
		return text, number
	}
	least, low := end("min", "0") // a negative amount can move money the other way
	most, high := end("max", "")
	if low != nil && high != nil && low.Cmp(high) > 0 {
		v.fail("no number is from %s to %s: set a lower min", least, most)
	}
	return least, most
}

func (v value) literal() string {
	switch raw := v.raw.(type) {
	case bool:
		return strconv.FormatBool(raw)
	case int64, float64:
		return v.decimal("")
	}
	return v.exactText("")
}

// shut adds limits that await approval. Dropping them would leave a wider allow rule in charge.
func (n *Network) shut(limits []record.Limit) (changed bool) {
	for _, l := range limits {
		l = record.Limit{Outlet: l.Outlet, Target: l.Target, Unapproved: true}
		if l.Target != "" && !slices.ContainsFunc(n.Publish, func(other record.Limit) bool { return reflect.DeepEqual(l, other) }) {
			n.Publish, changed = append(n.Publish, l), true
		}
	}
	return changed
}
