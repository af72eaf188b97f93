package config

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/render"
)

// A value is one place in a file. Its readers note the file's first error and
// return a zero value, so that reading goes on without a check at each key.
type value struct {
	file  *file
	key   string // such as model.price
	place string // the key with positions in lists, as lineOf takes it
	raw   any
}

func (v value) at(name string) value {
	table, _ := v.raw.(map[string]any)
	return value{v.file, strings.TrimPrefix(v.key+"."+name, "."), child(v.place, name), table[name]}
}

func (v value) items(want string) []value {
	var items []value
	for i, raw := range as[[]any](v, want) {
		items = append(items, value{v.file, v.key, child(v.place, strconv.Itoa(i)), raw})
	}
	return items
}

func (v value) fail(format string, args ...any) {
	if v.file.err == nil {
		v.file.failAt(lineOf(v.file.text, v.place), v.key+": "+fmt.Sprintf(format, args...))
	}
}

func (v value) check(err error) {
	if err != nil {
		v.fail("%v", err)
	}
}

func as[T any](v value, want string) T {
	typed, ok := v.raw.(T)
	if !ok {
		v.fail("found %s: write %s", kindOf(v.raw), want)
	}
	return typed
}

func kindOf(raw any) string {
	switch raw.(type) {
	case string:
		return "a string"
	case int64:
		return "a number"
	case float64:
		return "a number with a point"
	case bool:
		return "true or false"
	case []any:
		return "a list"
	case map[string]any:
		return "a table"
	}
	return "a date or time"
}

func (v value) exactText(example string) string {
	text := as[string](v, strings.TrimSuffix("a string in quotes, such as "+example, ", such as "))
	if strings.Contains(text, "\x00") {
		v.fail(`it holds the character \u0000: remove that`)
	}
	return text
}

func (v value) text() string { return strings.TrimSpace(v.exactText("")) }

func (v value) boolean() bool { return as[bool](v, "true or false, with no quotes") }

func parsed[T any](v value, example string, parse func(string) (T, error)) T {
	result, err := parse(v.exactText(example))
	v.check(err)
	return result
}

func oneOf[T ~string](v value, choices ...T) T {
	choice := T(v.text())
	if !slices.Contains(choices, choice) {
		v.fail("%q is not a choice: write one of %q%s", choice, choices, render.DidYouMean(string(choice), choices))
		return choices[0]
	}
	return choice
}

func (v value) list(read func(value) string) []string {
	var list []string
	for _, item := range v.items(`a list of strings, such as ["one", "two"]`) {
		if item.text() == "" {
			item.fail("an item is empty: remove it")
		}
		list = append(list, read(item))
	}
	return list
}

func (v value) count() int {
	count := as[int64](v, "a whole number, with no quotes")
	if count < 1 || count > math.MaxInt32 {
		v.fail("%d is out of range: write a number from 1 to %d", count, math.MaxInt32)
	}
	return int(count)
}

func (v value) decimal(want string) string {
	if whole, ok := v.raw.(int64); ok {
		return strconv.FormatInt(whole, 10)
	}
	return strconv.FormatFloat(as[float64](v, want), 'f', -1, 64)
}

func (v value) processors() float64 {
	cpus, err := strconv.ParseFloat(v.decimal("a number with no quotes, such as 2 or 0.5"), 64)
	if inRange := cpus >= 0.01 && cpus <= 65536; err != nil || !inRange {
		v.fail("%v is out of range: write a number from 0.01 to 65536", cpus)
	}
	return cpus
}

// entries yields a table's keys in alphabetical order.
func (v value) entries(example string) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		for _, name := range slices.Sorted(maps.Keys(as[map[string]any](v, "a table, such as "+example))) {
			if !yield(name, v.at(name)) {
				return
			}
		}
	}
}

func (v value) tables() []value {
	return v.items("[[" + v.key + "]], with two brackets, above each entry")
}

// tableName is the name under which the schema has v's keys.
func (v value) tableName() string {
	if strings.HasPrefix(v.key, "service.") {
		return serviceKey
	}
	if strings.HasPrefix(v.key, "model.worst_case.") {
		return worstCaseKey
	}
	return v.key
}

// table reads a table by the schema.
func (v value) table(required ...string) {
	example := "[" + v.key + "] with its keys on the lines below"
	if len(required) > 0 {
		example = "{ " + strings.Join(required, " = …, ") + " = … }"
	}
	for name, entry := range v.entries(example) {
		if read, known := v.file.tables[v.tableName()][name]; known {
			read(entry)
			v.file.noteKey(entry.key)
		} else {
			v.failUnknown(name)
		}
	}
	for _, name := range required {
		if v.at(name).raw == nil {
			v.fail("the key %q is missing: add it", name)
		}
	}
}
