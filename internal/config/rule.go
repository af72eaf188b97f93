package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A RuleList is one of the two lists under [network], by its key.
type RuleList string

// The lists.
const (
	AllowList RuleList = "allow"
	DenyList  RuleList = "deny"
)

// Rules returns that list of n.
func (n *Network) Rules(list RuleList) *[]string {
	if list == DenyList {
		return &n.Deny
	}
	return &n.Allow
}

// AddRule adds rule to the project's sbx.toml and changes no other byte of it. The file must
// be approved as it stands, so that the result, which is the caller's to Approve, holds nothing
// else that is new. It is nil when the list has the rule. sources.Project must have no links.
func AddRule(sources Sources, list RuleList, rule string) (*Pending, error) {
	a, err := openApproved(sources)
	if errors.Is(err, ErrUnapproved) {
		return nil, fmt.Errorf("%s is not approved as it stands, and saving a rule would approve the rest of it: run `sbx approve` first, or leave out --save",
			filepath.Join(sources.Project, projectFile))
	} else if err != nil {
		return nil, err
	}
	if before, err := parse(sources, a.Path, a.Text, a.loaded.Secrets); err != nil || slices.Contains(*before.Network.Rules(list), rule) {
		return nil, err
	}
	want := Merged(a.Before, Table{"network": Table{string(list): []any{rule}}})
	if err := a.change(want, func(text string) string { return withRule(text, list, rule) }); errors.Is(err, errMisfit) {
		return nil, fmt.Errorf("the rule does not fit into %s as that is laid out: add it to %s under [network] yourself, and run `sbx approve`", a.Path, list)
	} else if err != nil {
		return nil, err
	}
	if _, err := parse(sources, a.Path, a.Text, a.loaded.Secrets); err != nil {
		return nil, err
	}
	if err := a.Write(); err != nil {
		return nil, fmt.Errorf("save the rule: %w", err)
	}
	return &a.Pending, nil
}

// withRule returns text, which is valid settings, with rule at the end of the list. It only inserts.
func withRule(text string, list RuleList, rule string) string {
	s := splicer{text, lineEnding(text)}
	item := strconv.Quote(rule)
	pair := string(list) + " = [" + item + "]"
	edited, found := s.withTable("[network]"+s.newline+pair), false
	s.statements(func(node *unstable.Node, table, path []string) {
		_, keyEnd := keyOf(node)
		switch {
		case found || path[0] != "network":
		case node.Kind != unstable.KeyValue:
			if len(path) == 1 {
				edited = s.lineAfter(keyEnd, s.indent(keyEnd)+pair)
			}
		case len(path) == 1:
			edited, found = s.withInlinePair(node.Value(), list, item, pair), true
		case len(path) == 2 && path[1] == string(list):
			edited, found = s.withItem(node, item), true
		case len(table) == 1:
			edited = s.lineAfter(endOf(node), s.indent(keyEnd)+pair)
		case len(table) == 0:
			edited = s.lineAfter(endOf(node), s.indent(keyEnd)+"network."+pair)
		}
	})
	return edited
}

// withInlinePair adds to a table that is written in braces.
func (s splicer) withInlinePair(table *unstable.Node, list RuleList, item, pair string) string {
	last := 0
	for pairs := table.Children(); pairs.Next(); {
		if key, _ := keyOf(pairs.Node()); key == string(list) {
			return s.withItem(pairs.Node(), item)
		}
		last = endOf(pairs.Node())
	}
	if last == 0 {
		return s.insert(endOf(table), pair)
	}
	return s.insert(last, ", "+pair)
}
