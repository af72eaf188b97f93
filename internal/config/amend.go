package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// A Table is settings as TOML decodes them.
type Table = map[string]any

// ParseAnswers checks text that has the keys of sbx.toml, further keys that hold words, and a table of questions with their answers.
func ParseAnswers(sources Sources, path, text string, words []string, questions string) (Table, error) {
	more := fields{questions: func(v value) {
		for _, answer := range v.entries(`{ "Which currency?" = "euros" }`) {
			answer.text()
		}
	}}
	for _, key := range words {
		more[key] = func(v value) { v.text() }
	}
	f, answers := readFile(sources, path, text, more), Table{}
	top, _ := f.top.raw.(Table)
	maps.Copy(answers, top)
	return answers, f.err
}

// Amend puts more into the project's sbx.toml, which must be approved as it stands. A value replaces
// the one that is there, lists add up, and the rest keeps its bytes. sources.Project must have no links.
func Amend(sources Sources, more Table) (*Amendment, error) {
	a, err := openApproved(sources)
	if err != nil {
		return nil, err
	}
	want := Merged(a.Before, more)
	if err := a.change(want, func(text string) string { return rewrite(text, nil, a.Before, want) }); errors.Is(err, errMisfit) {
		return nil, fmt.Errorf("the answers do not fit into %s as that is laid out: put them there yourself, and run `sbx approve`", a.Path)
	} else if err != nil {
		return nil, err
	}
	return a, a.loaded.grantText(sources, a.Path, a.Text)
}

// Merged returns a copy of under with over in it. An entry such as a [[secret]] takes the place of the one that it restates.
func Merged(under, over Table) Table {
	merged := Table{}
	maps.Copy(merged, under)
	for key, value := range over {
		switch value := value.(type) {
		case Table:
			had, _ := under[key].(Table)
			if table := Merged(had, value); len(table) > 0 {
				merged[key] = table
			}
		case []any:
			had, _ := under[key].([]any)
			if len(value) > 0 {
				merged[key] = mergedList(had, value)
			}
		default:
			merged[key] = value
		}
	}
	return merged
}

func mergedList(under, over []any) []any {
	has := func(list []any, item any) bool {
		return slices.ContainsFunc(list, func(other any) bool { return reflect.DeepEqual(item, other) })
	}
	merged := slices.Clone(under)
	for _, item := range over {
		if has(merged, item) {
			continue
		}
		restated := func(old any) bool {
			return subjectOf(item) != "" && subjectOf(old) == subjectOf(item) && !has(over, old)
		}
		if i := slices.IndexFunc(merged, restated); i >= 0 {
			merged[i] = item
		} else {
			merged = append(merged, item)
		}
	}
	return merged
}

// subjectKeys say what a [[model]], a [[secret]] or a [[publish]] is about.
func subjectKeys() []string {
	return strings.Fields("name endpoint git pull_requests npm pypi cargo oci request names after during")
}

func subjectOf(item any) (subject string) {
	entry, _ := item.(Table)
	for _, key := range subjectKeys() {
		if value, has := entry[key]; has {
			subject += fmt.Sprintf("%s=%q ", key, value)
		}
	}
	return subject
}
