package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// maxFile bounds a settings file.
const maxFile = 256 << 10

// Sources says where the settings are.
type Sources struct {
	Project   string             // the project's folder; its sbx.toml is optional
	File      string             // read in place of sbx.toml; must exist, and needs approval only inside the project
	Personal  string             // the person's config.toml; optional, and needs no approval
	Approvals string             // this project's folder in sbx's state; may not exist yet
	CheckRule func(string) error // the syntax of network rules; nil leaves that to the caller
}

// Loaded is the settings in force, and what the person has yet to decide.
type Loaded struct {
	Config   Config
	Pending  *Pending // nil unless the project's file awaits approval
	Answered bool     // the first question has a saved yes
}

// Pending is the project's file when it is not approved as it stands.
type Pending struct {
	Path    string
	Text    string   // exactly what would be approved, and not safe for a terminal; empty when the file was deleted
	Ignored []string // keys that have no effect until then
	Kept    []string // keys of the version last approved whose stricter values hold until then
}

// Load puts the project's file over the saved answer, over the personal file, over
// the defaults. A file that is not approved can only narrow what the others give.
func Load(sources Sources) (Loaded, error) {
	project, err := filepath.EvalSymlinks(sources.Project)
	if err == nil {
		sources.Project, err = filepath.Abs(project)
	}
	if err != nil {
		return Loaded{}, fmt.Errorf("find the project: %w", err)
	}
	if sources.CheckRule == nil {
		sources.CheckRule = func(string) error { return nil }
	}
	loaded := Loaded{Config: Config{
		Mode:           Mixed,
		CommandTimeout: 10 * time.Minute,
		Network:        Network{KeepSent: 7 * 24 * time.Hour, Project: sources.Project},
		Budget:         Budget{Steps: 500, Time: 8 * time.Hour},
	}}
	config := &loaded.Config
	if sources.Personal != "" {
		text, err := ReadText(sources.Personal, maxFile)
		if err == nil {
			err = config.grantText(sources, sources.Personal, text)
		} else if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		if err != nil {
			return Loaded{}, err
		}
	}
	if loaded.Answered, err = config.grantAnswer(sources); err != nil {
		return Loaded{}, err
	}
	approved, present, err := replacedFile(sources)
	if err != nil {
		return Loaded{}, err
	}
	config.classify(approved, true) // first, so that the hosts which another file names do not widen them
	config.classify(present, false)
	if loaded.Pending, err = config.addProjectFile(sources); err != nil {
		return Loaded{}, err
	}
	for _, f := range []*file{approved, present} { // last, where no ! of another file undoes them
		addPatterns(&config.Hide, f.Hide, approved.Hide)
		config.addSecretFiles(f)
	}
	return loaded, nil
}

// replacedFile reads sbx.toml for a run under another file, which is still held to what it says
// about the project's data. For any other run, both versions are empty.
func replacedFile(sources Sources) (approved, present *file, err error) {
	path := filepath.Join(sources.Project, projectFile)
	if given, _ := filepath.Abs(sources.File); sources.File == "" || given == path {
		return new(file), new(file), nil
	}
	text, err := ReadBelow(sources.Project, projectFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	approvals, unread := readApprovals(sources)
	if err := errors.Join(err, unread); err != nil {
		return nil, nil, err
	}
	approved = readFile(sources, path, approvals.Files[path], nil)
	switch {
	case !slices.ContainsFunc([]string{"confidential", "hide", "file:"}, func(word string) bool { return strings.Contains(text, word) }):
		return approved, new(file), nil // its mistakes do not bear on this run
	case text == approved.text:
		return approved, new(file), approved.err
	}
	present = readFile(sources, path, text, nil)
	return approved, present, present.err
}

func (c *Config) grantText(sources Sources, path, text string) error {
	file, err := parse(sources, path, text, c.Secrets)
	if err != nil {
		return err
	}
	return c.grant(file)
}

func (c *Config) addProjectFile(sources Sources) (*Pending, error) {
	path := filepath.Join(sources.Project, projectFile)
	if sources.File != "" {
		var err error
		if path, err = filepath.Abs(sources.File); err != nil {
			return nil, err
		}
	}
	var text string
	var err error
	name, inside := nameInProject(sources.Project, path)
	if inside {
		path = filepath.Join(sources.Project, name)
		text, err = ReadBelow(sources.Project, name)
	} else {
		text, err = ReadText(path, maxFile)
	}
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case missing && sources.File != "":
		return nil, fmt.Errorf("the settings file %s does not exist: check the path given to --config", path)
	case err != nil && !missing:
		return nil, err
	case !inside:
		return nil, c.grantText(sources, path, text)
	}

	approvals, err := readApprovals(sources)
	if err != nil {
		return nil, err
	}
	approved := approvals.Files[path]
	if text == approved {
		return nil, c.grantText(sources, path, text)
	}
	file, err := parse(sources, path, text, c.Secrets)
	if err != nil {
		return nil, err
	}
	pending := &Pending{Path: path, Text: text}
	// Taking a limit out is an edit too. The old text may no longer be valid as a
	// whole, as when it names a secret that is gone; what can be read of it holds.
	former, _ := parse(sources, path, approved, c.Secrets)
	for _, key := range former.keys {
		if changed, _ := c.narrow(former, key, true); changed && !file.repeats(former, key) {
			pending.Kept = append(pending.Kept, key)
		}
	}
	for _, key := range file.keys {
		if _, whole := c.narrow(file, key, false); !whole {
			pending.Ignored = append(pending.Ignored, key)
		}
	}
	if missing && len(pending.Kept) == 0 {
		return nil, nil
	}
	slices.Sort(pending.Kept)
	slices.Sort(pending.Ignored)
	return pending, nil
}
