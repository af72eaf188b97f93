package config

import (
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// statements visits each header and pair, with the table that it is in and its whole path. A node lasts until the next.
func (s splicer) statements(visit func(node *unstable.Node, table, path []string)) {
	var parser unstable.Parser
	parser.Reset([]byte(strings.NewReplacer("\r\n", "\r\n", "\r", "\n").Replace(s.text))) // which moves no byte
	for table := []string(nil); parser.NextExpression(); {
		node := parser.Expression()
		var path []string
		for keys := node.Key(); keys.Next(); {
			path = append(path, string(keys.Node().Data))
		}
		if node.Kind == unstable.KeyValue {
			path = slices.Concat(table, path)
		} else {
			table = path
		}
		visit(node, table, path)
	}
}

// keyOf returns a dotted key, and the offset at which it ends.
func keyOf(node *unstable.Node) (key string, end int) {
	var names []string
	for keys := node.Key(); keys.Next(); {
		names, end = append(names, string(keys.Node().Data)), endOf(keys.Node())
	}
	return strings.Join(names, "."), end
}

func endOf(node *unstable.Node) int { return int(node.Raw.Offset + node.Raw.Length) }

// A splicer makes copies of a text with something inserted, laid out like what is near it.
type splicer struct{ text, newline string }

func (s splicer) insert(at int, more string) string { return s.text[:at] + more + s.text[at:] }

func (s splicer) lineEnd(at int) int { return at + strings.IndexAny(s.text[at:]+"\n", "\r\n") }

func (s splicer) lineAfter(at int, line string) string {
	return s.insert(s.lineEnd(at), s.newline+line)
}

func (s splicer) indent(at int) string {
	line := s.text[strings.LastIndexAny(s.text[:at], "\r\n")+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

func (s splicer) withTable(table string) string {
	gap := ""
	for s.text != "" && !strings.HasSuffix(s.text+gap, s.newline+s.newline) {
		gap += s.newline
	}
	return s.text + gap + table + s.newline
}

// withItem adds to the list that is pair's value.
func (s splicer) withItem(pair *unstable.Node, item string) string {
	_, keyEnd := keyOf(pair)
	last := 0
	for items := pair.Value().Children(); items.Next(); {
		last = endOf(items.Node())
	}
	opened := keyEnd + strings.IndexByte(s.text[keyEnd:], '[') + 1
	closesLater := s.lineEnd(max(last, opened)) < endOf(pair)
	switch {
	case last == 0 && closesLater:
		return s.lineAfter(opened, s.indent(opened)+"  "+item+",")
	case last == 0:
		return s.insert(opened, item)
	case !closesLater:
		return s.insert(last, ", "+item)
	case strings.HasPrefix(strings.TrimLeft(s.text[last:], " \t"), ","):
		return s.lineAfter(last, s.indent(last)+item+",")
	}
	return splicer{text: s.lineAfter(last, s.indent(last)+item)}.insert(last, ",")
}

// lineEnding returns the first that text has.
func lineEnding(text string) string {
	switch at := strings.IndexAny(text, "\r\n"); {
	case at < 0:
		return "\n"
	case strings.HasPrefix(text[at:], "\r\n"):
		return "\r\n"
	default:
		return text[at : at+1]
	}
}
