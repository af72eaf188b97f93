package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// rewrite returns text with the table at path changed from had to want, which has all its keys and more.
func rewrite(text string, path []string, had, want Table) string {
	for _, key := range keysInOrder(want) {
		if reflect.DeepEqual(had[key], want[key]) {
			continue
		}
		s, at := splicer{text, lineEnding(text)}, append(slices.Clone(path), key)
		table, isTable := want[key].(Table)
		old, _ := had[key].([]any)
		switch edited, found := s.withValue(at, old, want[key]); {
		case found:
			text = edited
		case isTable:
			below, _ := had[key].(Table)
			text = rewrite(text, at, below, table)
		case isEntries(want[key]):
			text = s.withEntries(key, old, want[key].([]any))
		default:
			text = s.withPair(path, key, want[key])
		}
	}
	return text
}

func keysInOrder(table Table) []string {
	keys := slices.Sorted(maps.Keys(table))
	first := slices.DeleteFunc(subjectKeys(), func(key string) bool { return table[key] == nil })
	return union(first, keys)
}

func isEntries(value any) bool {
	list, _ := value.([]any)
	return len(list) > 0 && subjectOf(list[0]) != ""
}

// pair returns `key = value` on one line.
func pair(key string, value any) string {
	var line strings.Builder
	_ = toml.NewEncoder(&line).SetTablesInline(true).Encode(Table{key: value}) // Amend reads the result back
	return strings.TrimSpace(line.String())
}

func inline(value any) string { return strings.TrimPrefix(pair("v", value), "v = ") }

func dotted(path []string) string {
	names := make([]string, len(path))
	for i, name := range path {
		names[i] = strings.TrimSuffix(pair(name, 0), " = 0")
	}
	return strings.Join(names, ".")
}

// withValue changes the pair at path, if there is one. A list of strings only grows, and so keeps its comments.
func (s splicer) withValue(at []string, old []any, value any) (edited string, found bool) {
	list, isList := value.([]any)
	grows := isList && !isEntries(list) && len(list) > len(old)
	s.statements(func(node *unstable.Node, _, path []string) {
		if node.Kind != unstable.KeyValue || !slices.Equal(path, at) {
			return
		}
		_, keyEnd := keyOf(node)
		was := s.text[keyEnd:endOf(node)]
		switch found = true; {
		case grows:
			edited = s.withItem(node, strings.TrimSuffix(inline(list[len(old):])[1:], "]"))
		case node.Value().Kind != unstable.String && strings.ContainsAny(was, "\r\n") && strings.Contains(was, "#"):
			edited = s.text // its comments would be lost, so Amend finds that the change does not fit
		default:
			gap := len(s.text[keyEnd:]) - len(strings.TrimLeft(s.text[keyEnd:], " \t="))
			edited = s.text[:keyEnd+gap] + inline(value) + s.text[endOf(node):]
		}
	})
	return edited, found
}

// withPair adds a key after the last one of its table.
func (s splicer) withPair(parent []string, key string, value any) string {
	line := pair(key, value)
	edited := s.withTable("[" + dotted(parent) + "]" + s.newline + line)
	if len(parent) == 0 && strings.HasPrefix(s.text, "#:schema") { // editors look for it on the first line
		edited = s.lineAfter(0, line)
	} else if len(parent) == 0 {
		if edited = line + s.newline; s.text != "" {
			edited += s.newline + s.text
		}
	}
	s.statements(func(node *unstable.Node, table, path []string) {
		_, end := keyOf(node)
		if node.Kind == unstable.KeyValue {
			end = endOf(node)
		}
		if slices.Equal(table, parent) {
			edited = s.lineAfter(end, line)
		} else if len(table) < len(parent) && len(path) > len(parent) && slices.Equal(path[:len(parent)], parent) {
			edited = s.lineAfter(end, dotted(parent[len(table):])+"."+line)
		}
	})
	return edited
}

// withEntries writes each [[name]] that is new or has changed.
func (s splicer) withEntries(name string, had, want []any) string {
	for i, item := range want {
		if i < len(had) && reflect.DeepEqual(had[i], item) {
			continue
		}
		entry, _ := item.(Table)
		pairs := []string{""}
		for _, key := range keysInOrder(entry) {
			pairs = append(pairs, pair(key, entry[key]))
		}
		body := strings.Join(pairs, s.newline)
		from, to, seen := 0, 0, -1
		s.statements(func(node *unstable.Node, table, _ []string) {
			if len(table) == 0 || table[0] != name {
				return
			}
			_, end := keyOf(node)
			if node.Kind == unstable.KeyValue {
				end = endOf(node)
			} else if len(table) == 1 {
				if seen++; seen == i {
					from = s.lineEnd(end)
				}
			}
			if seen == i {
				to = s.lineEnd(end)
			}
		})
		if from == 0 {
			s.text = s.withTable("[[" + name + "]]" + body)
		} else {
			s.text = s.text[:from] + body + s.text[to:]
		}
	}
	return s.text
}
