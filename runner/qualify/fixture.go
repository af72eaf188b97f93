// Package qualify scores a model's report on a fixture: a small project with defects planted in it.
package qualify

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"sbx/internal/config"
	"sbx/runner/gates"
)

// The files of a fixture that give the answers away.
const (
	AnswersFile  = "defects.json"
	expectedFile = "EXPECTED_REPORT.md"
)

const (
	maxBytes = 64 << 20
	maxFiles = 10_000
)

// The binary is inside every container, so the answers in these are digests.
//
//go:embed fixtures
var builtIn embed.FS

// A Fixture qualifies a model for a skill, or for roles.
type Fixture struct {
	Name    string       `json:"-"`
	Dir     string       `json:"-"` // empty for one that is built in
	Skill   string       `json:"skill"`
	Roles   []gates.Role `json:"roles"`
	Request string       `json:"request"`
	Defects []Defect     `json:"defects"`
	files   fs.FS
}

// BuiltIn returns the fixtures that come with sbx.
func BuiltIn() (all []Fixture, err error) {
	for _, name := range []string{"parcel-rates", "green-suite"} {
		f := Fixture{Name: name}
		data, err := builtIn.ReadFile(path.Join("fixtures", name, AnswersFile))
		if err == nil {
			f.files, err = fs.Sub(builtIn, path.Join("fixtures", name))
		}
		if err == nil {
			err = f.decode(string(data))
		}
		if err != nil {
			return nil, err
		}
		all = append(all, f)
	}
	return all, nil
}

// Open reads the fixture in the folder name below dir, through no link.
func Open(dir, name string) (Fixture, error) {
	f := Fixture{Name: filepath.Base(name), Dir: filepath.Join(dir, name)}
	text, err := config.ReadBelow(dir, filepath.Join(name, AnswersFile))
	if err != nil {
		return f, err
	}
	if err := f.decode(text); err != nil {
		return f, fmt.Errorf("%s: %w", filepath.Join(f.Dir, AnswersFile), err)
	}
	f.files = os.DirFS(f.Dir)
	return f, nil
}

func (f *Fixture) decode(text string) error {
	if err := json.Unmarshal([]byte(text), f); err != nil {
		return err
	}
	if len(f.Defects) == 0 {
		return fmt.Errorf("fixture %s lists no defects, so any report would pass: list them", f.Name)
	}
	for i, d := range f.Defects {
		if !d.canBeMissed() {
			return fmt.Errorf("defect %d has no id, or an empty text under must_mention: fill that in", i+1)
		}
	}
	for _, role := range f.Roles {
		if _, err := gates.ParseRole(string(role)); err != nil {
			return fmt.Errorf("roles: %w", err)
		}
	}
	return nil
}

// Unpack copies the project into an empty folder, without the answers and without any history that might hold them.
func (f Fixture) Unpack(dir string) error {
	var size, count int64
	return fs.WalkDir(f.files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch base := path.Base(name); {
		case base == ".git" && entry.IsDir():
			return fs.SkipDir
		case base == ".git" || base == AnswersFile || base == expectedFile:
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		switch size, count = size+info.Size(), count+1; {
		case size > maxBytes || count > maxFiles:
			return fmt.Errorf("fixture %s has more than %d MiB or %d files: make it smaller", f.Name, maxBytes>>20, maxFiles)
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(dir, name), 0o755)
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s in fixture %s is a link or a device, and could lead to the answers: put the file itself there", name, f.Name)
		}
		data, err := fs.ReadFile(f.files, name)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, name), data, 0o644|info.Mode()&0o111)
	})
}
