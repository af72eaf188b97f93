package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// mostBrackets bounds how deep the parser can recurse.
const mostBrackets = 100_000

// A reader keeps the first thing that is wrong with a document.
type reader struct {
	document
	file     string
	newlines []int
	err      error
}

// A node is a JSON value and its place. One for a key that is absent has no Value, and the place of its object.
type node struct {
	hujson.Value
	key string
	r   *reader
}

func read(file string, data []byte) (*reader, node, error) {
	d, err := decode(file, data)
	if err != nil {
		return nil, node{}, err
	}
	if strings.Count(d.text, "[")+strings.Count(d.text, "{") > mostBrackets {
		return nil, node{}, Finding{File: file, Cause: fmt.Sprintf("it has more than %d brackets: split it", mostBrackets)}
	}
	top, err := hujson.Parse([]byte(d.text))
	if err != nil {
		wrong, column := Finding{File: file}, 0
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &wrong.Line, &column) // it gives the place only as text
		_, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
		wrong.Cause = fmt.Sprintf("this is not JSON, at column %d: %s", column, cause)
		return nil, node{}, wrong
	}
	r := &reader{document: d, file: file}
	for i := range len(d.text) {
		if d.text[i] == '\n' {
			r.newlines = append(r.newlines, i)
		}
	}
	return r, node{top, "the file", r}, nil
}

func (n node) line() int {
	before, _ := slices.BinarySearch(n.r.newlines, n.StartOffset)
	return before + 1
}

func (n node) fail(format string, args ...any) {
	if n.r.err == nil {
		n.r.err = Finding{n.r.file, n.line(), fmt.Sprintf(format, args...)}
	}
}

func (n node) present() bool { return n.Value.Value != nil }

// kind is the first character of the value's form, or 'n' if it is null or absent.
func (n node) kind() hujson.Kind {
	if !n.present() {
		return 'n'
	}
	return n.Value.Value.Kind()
}

func (n node) members() []hujson.ObjectMember {
	if object, is := n.Value.Value.(*hujson.Object); is {
		return object.Members
	}
	return nil
}

func nameOf(m hujson.ObjectMember) string { return m.Name.Value.(hujson.Literal).String() }

// object requires an object in which no key comes twice, since readers differ on which counts.
func (n node) object() node {
	if n.kind() != '{' {
		n.fail("%s must be an object, in { }", n.key)
	}
	seen := map[string]bool{}
	for _, m := range n.members() {
		if seen[nameOf(m)] {
			node{m.Name, "", n.r}.fail("the key %q is there twice: remove one", nameOf(m))
		}
		seen[nameOf(m)] = true
	}
	return n
}

// at returns the value of the first of the keys that the object has.
func (n node) at(keys ...string) node {
	for _, key := range keys {
		for _, m := range n.members() {
			if nameOf(m) == key {
				return node{m.Value, `"` + key + `"`, n.r}
			}
		}
	}
	return node{hujson.Value{StartOffset: n.StartOffset}, `"` + keys[0] + `"`, n.r}
}

func (n node) items() (items []node) {
	array, is := n.Value.Value.(*hujson.Array)
	if !is {
		if n.kind() != 'n' {
			n.fail("%s must be a list, in [ ]", n.key)
		}
		return nil
	}
	for _, element := range array.Elements {
		items = append(items, node{element, "each item of " + n.key, n.r})
	}
	return items
}

// text takes a number too, as ids often are.
func (n node) text() string {
	switch n.kind() {
	case '"', '0':
		return strings.TrimSpace(n.Value.Value.(hujson.Literal).String())
	case 'n':
	default:
		n.fail("%s must be text, in quotes", n.key)
	}
	return ""
}

// prose is text, or any other value as it is written.
func (n node) prose() string {
	if n.kind() == '[' || n.kind() == '{' {
		return strings.Trim(n.canonical(), "[]{}")
	}
	return n.text()
}

// texts takes one text for a list of one. It is nil only for a key that is absent.
func (n node) texts() []string {
	if !n.present() {
		return nil
	}
	items, texts := []node{n}, []string{}
	if n.kind() == '[' {
		items = n.items()
	}
	for _, item := range items {
		if text := item.text(); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

func (n node) flag() bool {
	if !strings.ContainsRune("tfn", rune(n.kind())) {
		n.fail("%s must be true or false, with no quotes", n.key)
	}
	return n.kind() == 't'
}

// canonical is the same for values that mean the same. It leaves out these keys.
func (n node) canonical(without ...string) string {
	var text strings.Builder
	n.spell(&text, without)
	return text.String()
}

func (n node) spell(to *strings.Builder, without []string) {
	switch value := n.Value.Value.(type) {
	case hujson.Literal:
		if n.kind() == '"' {
			value = hujson.String(value.String())
		}
		to.Write(value)
	case *hujson.Array:
		to.WriteByte('[')
		for _, item := range n.items() {
			item.spell(to, nil)
			to.WriteByte(',')
		}
		to.WriteByte(']')
	case *hujson.Object:
		to.WriteByte('{')
		for _, m := range slices.SortedStableFunc(slices.Values(value.Members), func(a, b hujson.ObjectMember) int { return strings.Compare(nameOf(a), nameOf(b)) }) {
			if !slices.Contains(without, nameOf(m)) {
				fmt.Fprintf(to, "%q:", nameOf(m))
				node{m.Value, "", n.r}.spell(to, nil)
				to.WriteByte(',')
			}
		}
		to.WriteByte('}')
	}
}

// set returns the document with a key of this object set to a value in JSON. A new key is laid out like the last.
func (n node) set(key, value string) document {
	d := n.r.document
	if old := n.at(key); old.present() {
		return d.splice(old.StartOffset, old.EndOffset, value)
	}
	last := n.members()[len(n.members())-1]
	colon := ":" + d.gapBefore(last.Value.StartOffset)
	if strings.Contains(colon, "\n") {
		colon = ": "
	}
	return d.splice(last.Value.EndOffset, last.Value.EndOffset, fmt.Sprintf(",%s%q%s%s", d.gapBefore(last.Name.StartOffset), key, colon, value))
}
