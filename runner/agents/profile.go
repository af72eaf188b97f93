// Package agents knows other makers' agents: how to start each, how to read what it prints,
// and what its calls to a model show of its work. All that an agent sends is untrusted.
package agents

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"sbx/internal/config"
	"sbx/internal/render"
	"sbx/runner/models"
)

//go:embed profiles
var builtIn embed.FS

const maxProfile = 256 << 10

// A Profile is all that sbx knows of one agent. docs/agents.md describes each key.
type Profile struct {
	Name        string   `toml:"-"`
	Package     string   `toml:"package"`
	Executables []string `toml:"executables"`

	Headless    []string `toml:"headless"`
	Interactive []string `toml:"interactive"`
	WithModel   []string `toml:"with_model"`
	WithPrompt  []string `toml:"with_prompt"`
	PromptFile  string   `toml:"prompt_file"`
	Resume      []string `toml:"resume"`
	ResumeLast  []string `toml:"resume_last"`
	Asides      bool     `toml:"asides"`
	Kill        bool     `toml:"kill"`

	Hosts        []string                  `toml:"hosts"`
	Needless     []string                  `toml:"needless"`
	Obeys        []string                  `toml:"obeys"`
	Instructions []string                  `toml:"instructions"`
	State        []string                  `toml:"state"`
	Env          map[string]string         `toml:"env"`
	Settings     map[string]map[string]any `toml:"settings"`
	Backends     []Backend                 `toml:"backend"`
	Output       []Rule                    `toml:"output"`
}

// A Backend is one way in which an agent can reach a model.
type Backend struct {
	API          config.API        `toml:"api"`
	Provider     string            `toml:"provider"`
	Variables    []string          `toml:"variables"`
	Subscription string            `toml:"subscription"` // the command that makes the token
	Env          map[string]string `toml:"env"`
}

// Load returns the profile of that name: the person's file in dir, over the built-in one.
func Load(dir, name string) (*Profile, error) {
	known := Names(dir)
	if !slices.Contains(known, name) {
		return nil, fmt.Errorf("there is no agent %q: pass --agent with one of %s, or describe it in a file NAME.toml in %s",
			render.Line(name, 60), strings.Join(known, ", "), dir)
	}
	keys := map[string]any{}
	if text, err := builtIn.ReadFile("profiles/" + name + ".toml"); err == nil {
		if err := toml.Unmarshal(text, &keys); err != nil {
			return nil, err
		}
	}
	file := filepath.Join(dir, name+".toml")
	text, err := config.ReadText(file, maxProfile)
	if err != nil && (len(keys) == 0 || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	var own map[string]any
	// Read alone first, so that an error has the line in the person's file.
	if err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(new(Profile)); err != nil {
		return nil, describeMistake(file, err)
	}
	if err := toml.Unmarshal([]byte(text), &own); err != nil {
		return nil, describeMistake(file, err)
	}
	merged, err := toml.Marshal(overlay(keys, own))
	p := &Profile{Name: name}
	if err := errors.Join(err, toml.Unmarshal(merged, p), p.check()); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return p, nil
}

// Names lists the built-in agents, and those that have a file in dir.
func Names(dir string) (names []string) {
	shipped, _ := fs.Glob(builtIn, "profiles/*.toml") // it fails only on a bad pattern
	own, _ := fs.Glob(os.DirFS(dir), "*.toml")
	for _, file := range slices.Concat(shipped, own) {
		names = append(names, strings.TrimSuffix(path.Base(file), ".toml"))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func describeMistake(file string, err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		key := unknown.Errors[0].Key()
		return fmt.Errorf("%s:%d: unknown key %q%s: correct or remove it", file, line, render.Line(strings.Join(key, "."), 60), render.DidYouMean(key[len(key)-1], keysOf(key[0])))
	}
	if mistake, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := mistake.Position()
		file += fmt.Sprint(":", line)
	}
	return fmt.Errorf(`%s: %s: write key = value, with strings in "quotes" and commands as lists, such as ["agent", "--yes"]`,
		file, render.Line(strings.TrimPrefix(err.Error(), "toml: "), 300))
}

// keysOf lists the keys of the table of that name, or else those of the top level.
func keysOf(table string) (keys []string) {
	tables := map[string]reflect.Type{"backend": reflect.TypeFor[Backend](), "output": reflect.TypeFor[Rule]()}
	for field := range cmp.Or(tables[table], reflect.TypeFor[Profile]()).Fields() {
		keys = append(keys, field.Tag.Get("toml"))
	}
	return keys
}

// overlay merges tables at every depth. Any other value in over takes the place of the one beneath.
func overlay(under, over map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, under)
	for key, value := range over {
		if table, isTable := value.(map[string]any); isTable {
			beneath, _ := merged[key].(map[string]any)
			value = overlay(beneath, table)
		}
		merged[key] = value
	}
	return merged
}

func (p *Profile) check() error {
	if len(p.Headless)+len(p.Interactive) == 0 {
		return errors.New(`it names no command: add headless or interactive, such as headless = ["agent", "--yes"]`)
	}
	if strings.HasPrefix(p.Package, "-") {
		return fmt.Errorf("package: %q is not an npm package: write one such as \"agent@1.2.3\"", p.Package)
	}
	for _, name := range slices.Concat(p.Instructions, p.State, p.Executables, []string{cmp.Or(p.PromptFile, ".")}, slices.Collect(maps.Keys(p.Settings))) {
		if _, err := path.Match(name, ""); err != nil || !fs.ValidPath(name) || strings.HasPrefix(name, "~") {
			return fmt.Errorf(`%q is not a relative path: write one such as ".agent/RULES.md", with no ~ or .. in it`, name)
		}
	}
	for name := range p.Settings {
		if _, known := encodings()[path.Ext(name)]; !known {
			return fmt.Errorf("settings: sbx cannot write %q: name a .json or .toml file", name)
		}
	}
	if len(p.Backends) == 0 {
		return errors.New(`it does not say how the agent reaches a model: add a [[backend]], with api and env`)
	}
	for _, b := range p.Backends {
		if apis := []config.API{config.Messages, config.Responses, config.Chat, config.Gemini}; !slices.Contains(apis, b.API) {
			return fmt.Errorf("backend.api: %q is not a choice: write one of %q", b.API, apis)
		}
		if _, known := b.provider(); !known && (b.Provider != "" || b.Subscription != "" || len(b.Variables) > 0) {
			var names []string
			for _, provider := range models.Providers() {
				names = append(names, provider.Name)
			}
			return fmt.Errorf("backend.provider: %q is not a choice: write one of %q, or leave out provider, variables and subscription, and add a [[model]] to sbx.toml", b.Provider, names)
		}
	}
	return nil
}

// Executable returns the path in an npm prefix that the profile's patterns find, or "". Of several, it takes the first for that C library.
func (p *Profile) Executable(prefix string, musl bool) string {
	var found []string
	for _, pattern := range p.Executables {
		more, _ := fs.Glob(os.DirFS(prefix), "lib/node_modules/"+pattern) // the pattern has been checked
		found = append(found, more...)
	}
	fits := slices.IndexFunc(found, func(name string) bool { return strings.Contains(name, "musl") == musl })
	return append(found, "")[max(fits, 0)]
}

// provider returns the backend's maker of models, as this backend uses it.
func (b Backend) provider() (provider models.Provider, known bool) {
	for _, provider := range models.Providers() {
		if provider.Name == b.Provider {
			if provider.API = b.API; len(b.Variables) > 0 {
				provider.Variables = b.Variables
			}
			return provider, true
		}
	}
	return provider, false
}
