package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"sbx/internal/render"
	"sbx/internal/tomltext"
)

// A file is one settings file, read but not yet in force.
type file struct {
	Config
	sources    Sources
	path, text string
	top        value
	tables     map[string]fields
	keys       []string // those that it sets, such as "check", "budget.usd" and "model"
	paths      []namedPath
	secretUses []value
	err        error // the first mistake
}

// parse checks a file's text. Its models may use its own secrets or those beneath it.
// With an error, the file holds what could be read.
func parse(sources Sources, path, text string, beneath []Secret) (*file, error) {
	f := readFile(sources, path, text, nil)
	for _, use := range f.secretUses {
		if name := use.text(); !hasSecret(f.Secrets, name) && !hasSecret(beneath, name) {
			use.fail("no [[secret]] has this name: add one, with name, from and hosts, and write its name here")
		}
	}
	return f, f.err
}

// readFile reads text by the schema, with more keys at the top level.
func readFile(sources Sources, path, text string, more fields) *file {
	f := &file{sources: sources, path: path, text: text}
	if text == "" {
		return f
	}
	var top map[string]any
	if err := tomltext.Unmarshal([]byte(text), &top); errors.Is(err, tomltext.ErrTooLarge) {
		f.failAt(0, err.Error())
		return f
	} else if err != nil {
		f.failSyntax(err)
		return f
	}
	f.top, f.tables = value{file: f, raw: top}, f.schema()
	maps.Copy(f.tables[""], more)
	f.top.table()
	return f
}

func (f *file) noteKey(key string) {
	sections := []string{"network", "budget", "resources", "notify"}
	if table, _, nested := strings.Cut(key, "."); slices.Contains(sections, table) == nested {
		f.keys = append(f.keys, key)
	}
}

func (f *file) lookUp(key string) any {
	v := f.top
	for name := range strings.SplitSeq(key, ".") {
		v = v.at(name)
	}
	return v.raw
}

func (f *file) failAt(line int, message string) {
	where := f.path
	if line > 0 {
		where += ":" + strconv.Itoa(line)
	}
	f.err = errors.New(render.Text(where) + ": " + render.Line(message, 1000))
}

func (f *file) failSyntax(err error) {
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	syntax, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		f.failAt(0, "not valid TOML: "+cause)
		return
	}
	line, _ := syntax.Position()
	lines := strings.Split(f.text, "\n")
	text := lines[min(max(line, 1), len(lines))-1]
	fix := `write key = value, with strings in "quotes"`
	switch {
	case strings.Contains(cause, "already"):
		fix = "write each key and each [table] once"
	case strings.ContainsAny(text, "“”‘’"):
		cause, fix = "curly quotes", `replace the curly quotes with straight ones (")`
	case strings.ContainsAny(text, "\u00a0\u200b\u3000\ufeff"):
		cause, fix = "an invisible or non-breaking space", "type the line again"
	case strings.HasPrefix(text, "```"):
		cause, fix = "a Markdown fence", "remove the line"
	case strings.Contains(cause, "escape"):
		fix = `double each backslash, or put the string in 'single quotes'`
	}
	if key, _, found := strings.Cut(text, "="); found {
		cause = render.Line(key, 60) + ": not valid TOML (" + cause + ")"
	} else {
		cause = "not valid TOML (" + cause + ")"
	}
	f.failAt(line, cause+": "+fix)
}

// failUnknown names the key that was most likely meant, in this table or another.
func (v value) failUnknown(name string) {
	if v.file.err != nil {
		return
	}
	name, place := render.Line(name, 60), v.at(name).place
	var bestTable, bestKey string
	best := -1
	for _, table := range slices.Sorted(maps.Keys(v.file.tables)) {
		for _, key := range slices.Sorted(maps.Keys(v.file.tables[table])) {
			cost := 2 * render.Distance(strings.ToLower(name), key)
			if table != v.tableName() {
				cost = 2*cost + 1
			}
			if best < 0 || cost < best {
				best, bestTable, bestKey = cost, table, key
			}
		}
	}
	fix := fmt.Sprintf("did you mean %q?", bestKey)
	if bestTable != v.tableName() {
		fix = fmt.Sprintf("%q belongs %s", bestKey, placeOf(bestTable))
	}
	v.file.failAt(lineOf(v.file.text, place), fmt.Sprintf("unknown key %q %s: %s", name, placeOf(v.key), fix))
}

func placeOf(table string) string {
	switch table {
	case "":
		return "at the top level"
	case "model", "secret", "publish":
		return "under [[" + table + "]]"
	}
	return "under [" + table + "]"
}

func child(place, name string) string { return place + "\x00" + name }

// lineOf returns the line on which valid TOML first has the place, or else its
// nearest parent. The decoder keeps no positions, so an error pays for a second pass.
func lineOf(text, place string) int {
	var parser unstable.Parser
	parser.Reset([]byte(text))
	offset, matched := 0, 0
	note := func(at string, node *unstable.Node) {
		if len(at) > matched && node.Raw.Length > 0 && strings.HasPrefix(place+"\x00", at+"\x00") {
			offset, matched = int(node.Raw.Offset), len(at)
		}
	}
	entries := map[string]int{} // how many each [[table]] has so far
	var visit func(at string, node *unstable.Node) string
	visit = func(at string, node *unstable.Node) string {
		if !strings.HasPrefix(place, at) {
			return at
		}
		switch node.Kind {
		case unstable.Table, unstable.ArrayTable, unstable.KeyValue:
			for keys := node.Key(); keys.Next(); {
				at = child(at, string(keys.Node().Data))
				if node.Kind == unstable.ArrayTable && keys.IsLast() {
					entries[at]++
				}
				note(at, keys.Node())
				if count := entries[at]; count > 0 {
					at = child(at, strconv.Itoa(count-1))
					note(at, keys.Node())
				}
			}
			if node.Kind == unstable.KeyValue {
				visit(at, node.Value())
			}
		case unstable.InlineTable:
			for pairs := node.Children(); pairs.Next(); {
				visit(at, pairs.Node())
			}
		case unstable.Array:
			for i, items := 0, node.Children(); items.Next(); i++ {
				note(child(at, strconv.Itoa(i)), items.Node())
				visit(child(at, strconv.Itoa(i)), items.Node())
			}
		default:
		}
		return at
	}
	for table := ""; parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			visit(table, node)
		} else {
			table = visit("", node)
		}
	}
	if matched == 0 {
		return 0
	}
	return 1 + strings.Count(text[:offset], "\n")
}
