package imaging

import (
	"path/filepath"
	"slices"

	"sbx/images"
	"sbx/images/build"
	"sbx/images/layer"
	"sbx/internal/config"
	"sbx/internal/durable"
)

const (
	// PinFile is in the folder of a run whose image is not the host's.
	PinFile = "image.json"
	// format is the version of that file, and of the list of approved bases.
	format = 1
)

// A Pin is the image that a run works in, whatever its name has come to stand for since.
type Pin struct {
	Format   int      `json:"format"`
	Setting  string   `json:"setting"`
	FromFlag bool     `json:"from_flag,omitempty"`
	Packages []string `json:"packages,omitempty"`
	Files    []string `json:"files,omitempty"` // those that it was made from, and their state then
	Stamp    string   `json:"stamp,omitempty"`
	Content  string   `json:"content,omitempty"`

	// The names of its bases, by whether the person stood behind them.
	Approved   []string `json:"approved,omitempty"`
	Unapproved []string `json:"unapproved,omitempty"`

	// Its Base is empty unless the person has approved it, since presets take their hosts from there.
	build.Built
	Pulled map[string]string `json:"pulled,omitempty"` // the digests of its references
	Env    []string          `json:"env,omitempty"`    // from a devcontainer file, as is Setup
	Setup  string            `json:"setup,omitempty"`
	Steps  []string          `json:"steps,omitempty"` // the layers of all its stages
	Gate   []string          `json:"gate,omitempty"`  // the layers of the last gate's image
}

// ReadPin returns the pin in a run's folder, or nil for a run in the host image.
func ReadPin(run string) (*Pin, error) {
	return durable.ReadKnown[*Pin](filepath.Join(run, PinFile), format)
}

// Save writes p in a run's folder.
func (p Pin) Save(run string) error {
	p.Format = format
	return durable.WriteJSON(filepath.Join(run, PinFile), p)
}

// Needs returns the layers that must stay in the store.
func (p Pin) Needs() []string { return slices.Concat(p.Image.Layers, p.Steps, p.Gate) }

// Lent returns a pin of the same image for a run of another project, which has none of the files that it was made from.
func (p Pin) Lent() Pin {
	return Pin{Setting: p.Setting, FromFlag: true, Stamp: images.Stamp(), Built: p.Built, Env: p.Env}
}

// SettingsOf returns what presets read in base.
func SettingsOf(store images.Store, base images.Stack) config.ImageSettings {
	return settings{store.View(base), base.Env}
}

type settings struct {
	layer.View
	env []string
}

func (s settings) Variables() []string { return s.env }
