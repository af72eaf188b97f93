package plan

import "sbx/internal/config"

// A Draft is a catalogue that may have its harness alone so far.
type Draft struct {
	Harness  Harness
	Line     int // of the harness, or zero if there is none
	HasTasks bool
}

// ParseDraft reads no more of a catalogue than its harness. An error is a Finding.
func ParseDraft(data []byte) (d Draft, err error) {
	r, top, err := read(CatalogFile, data)
	if err != nil {
		return d, err
	}
	if harness := top.object().at("harness"); harness.present() {
		d.Harness, d.Line = readHarness(harness), harness.line()
	}
	d.HasTasks = len(top.at("tasks").items()) > 0
	return d, r.err
}

// ParseFields reads an object that has a text under each of these keys, and no other key. An error is a Finding.
func ParseFields(file string, data []byte, keys ...string) (texts map[string]string, lines map[string]int, err error) {
	r, top, err := read(file, data)
	if err != nil {
		return nil, nil, err
	}
	top.only(keys...)
	texts, lines = map[string]string{}, map[string]int{}
	for _, key := range keys {
		value := top.at(key)
		if !value.present() {
			top.fail("the key %q is missing", key)
		}
		texts[key], lines[key] = value.text(), value.line()
	}
	return texts, lines, r.err
}

// Decode is Source.Text for a file that has been read. An error is a Finding with a line.
func Decode(file string, data []byte) (string, error) {
	if _, err := decode(file, data); err != nil {
		return "", err
	}
	return config.DecodeText(data)
}
