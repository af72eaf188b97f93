package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"sbx/images"
	"sbx/images/build"
	"sbx/images/layer"
	"sbx/internal/config"
	"sbx/internal/durable"
)

const (
	pinFile   = "image.json" // in the folder of a run whose image is not the host's
	pinFormat = 1
)

// A pin is the image that a run works in, whatever its name has come to stand for since.
type pin struct {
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

// pinned returns nil for a run in the host image.
func (r *Run) pinned() (*pin, error) {
	var p pin
	if err := durable.ReadJSON(r.path(pinFile), &p); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if p.Format > pinFormat {
		return nil, fmt.Errorf("the image of run %s has format %d, which is newer than this sbx reads (%d): upgrade sbx", r.Name, p.Format, pinFormat)
	}
	return &p, nil
}

// passPinTo gives a fork the image that its snapshot was made over.
func (r *Run) passPinTo(fork *Run) error {
	p, err := r.pinned()
	if p == nil {
		return err
	}
	return durable.WriteJSON(fork.path(pinFile), p)
}

// Images returns the person's store of images.
func (f Folders) Images() images.Store { return images.StoreIn(f.Cache) }

// CollectImages frees the layers that no run of any project needs.
func (f Folders) CollectImages(ctx context.Context) (images.Freed, error) {
	return f.Images().Collect(ctx, func() (layers []string, err error) {
		projects, err := subfolders(f.State + "/projects")
		for _, project := range projects {
			runs, unlisted := subfolders(project + "/runs") // one that is starting has a pin before it has a manifest
			err = errors.Join(err, unlisted)
			for _, dir := range runs {
				var p pin
				if unread := durable.ReadJSON(dir+"/"+pinFile, &p); !errors.Is(unread, fs.ErrNotExist) {
					layers, err = slices.Concat(layers, p.Image.Layers, p.Steps, p.Gate), errors.Join(err, unread)
				}
			}
		}
		return layers, err
	})
}

type imageSettings struct {
	layer.View
	env []string
}

func (s imageSettings) Variables() []string { return s.env }

func (f Folders) settingsOf(base images.Stack) config.ImageSettings {
	return imageSettings{f.Images().View(base), base.Env}
}

// pinnedSettings returns what the run's presets would read, or nil in the host image.
func (r *Run) pinnedSettings() config.ImageSettings {
	if p, _ := r.pinned(); p != nil { // a start reports one that cannot be read
		return r.Project.settingsOf(p.Base)
	}
	return nil
}
