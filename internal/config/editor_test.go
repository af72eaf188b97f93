package config

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var write = flag.Bool("write", false, "write docs/sbx.schema.json")

type object = map[string]any

// A sketch makes the JSON schema for editors, by showing each key's reader a value of each type.
type sketch struct {
	tables   map[string]fields
	meanings map[string]string // from the manual, by table and key
}

// newSketch takes a key's meaning from the last cell of its row, under the heading of its table.
func newSketch(manual string) sketch {
	s, table := sketch{new(file).schema(), map[string]string{}}, ""
	link, quoted := regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`), regexp.MustCompile("`([a-z_]+)`")
	for line := range strings.Lines(manual) {
		if heading, is := strings.CutPrefix(line, "### "); is {
			table = strings.TrimPrefix(strings.Trim(heading, "`[]\n"), "Top level")
		} else if cells := strings.Split(strings.Trim(line, "| \n"), " | "); strings.HasPrefix(line, "| `") {
			for _, key := range quoted.FindAllStringSubmatch(cells[0], -1) {
				s.meanings[table+"."+key[1]] = link.ReplaceAllString(strings.TrimLeft(cells[len(cells)-1], "| "), "$1")
			}
		}
	}
	return s
}

func complaint(top any) string {
	f := &file{sources: Sources{CheckRule: func(string) error { return nil }}}
	f.top, f.tables = value{file: f, raw: top}, f.schema()
	if f.top.table(); f.err == nil {
		return ""
	}
	return f.err.Error()
}

// table describes the table of that name, which within puts in its place in a file.
func (s sketch) table(name string, within func(any) any) object {
	properties := object{}
	for _, key := range slices.Sorted(maps.Keys(s.tables[name])) {
		described := s.key(strings.TrimPrefix(name+"."+key, "."), func(raw any) any { return within(object{key: raw}) })
		if meaning := s.meanings[name+"."+key]; meaning != "" {
			described["description"] = meaning
		}
		properties[key] = described
	}
	return object{"type": "object", "properties": properties, "additionalProperties": false}
}

func (s sketch) key(name string, within func(any) any) object {
	var types []string
	for _, kind := range []struct {
		name   string
		sample any
	}{{"string", "1"}, {"integer", int64(1)}, {"number", 1.5}, {"boolean", true}, {"array", []any{}}, {"object", object{}}} {
		if said := complaint(within(kind.sample)); !strings.Contains(said, ": found ") {
			types = append(types, kind.name)
		}
	}
	switch _, choices, hasChoices := strings.Cut(complaint(within("?")), "write one of ["); {
	case name == "service":
		return object{"type": "object", "additionalProperties": s.table(serviceKey, func(raw any) any { return within(object{"a": raw}) })}
	case s.tables[name] != nil && types[0] == "array":
		return object{"type": "array", "items": s.table(name, func(raw any) any { return within([]any{raw}) })}
	case s.tables[name] != nil:
		return s.table(name, within)
	case hasChoices:
		return object{"enum": strings.Fields(strings.NewReplacer(`"`, "", "]", "").Replace(choices))}
	case slices.Equal(types, []string{"array"}):
		return object{"type": "array", "items": object{"type": "string"}}
	}
	return object{"type": types}
}

func TestTheSchemaForEditorsIsWhatTheSettingsTake(t *testing.T) {
	const path = "../../docs/sbx.schema.json"
	f := newFixture(t)
	manual, err := ReadText("../../docs/configuration.md", maxFile)
	f.must(err)
	schema := newSketch(manual).table("", func(top any) any { return top })
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "sbx.toml"
	want, err := json.MarshalIndent(schema, "", "  ")
	f.must(err)
	if want = append(want, '\n'); *write {
		f.must(os.WriteFile(path, want, 0o644))
	}
	if have, _ := os.ReadFile(path); string(have) != string(want) {
		t.Error("docs/sbx.schema.json is out of date: run `go test ./internal/config -run Editors -write`")
	}
}
