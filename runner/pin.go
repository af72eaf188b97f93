package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"sbx/images"
	"sbx/internal/config"
	"sbx/runner/imaging"
)

// pinned returns nil for a run in the host image.
func (r *Run) pinned() (*imaging.Pin, error) { return imaging.ReadPin(r.path()) }

// passPinTo gives a fork the image that its snapshot was made over.
func (r *Run) passPinTo(fork *Run) error {
	p, err := r.pinned()
	if p == nil {
		return err
	}
	return p.Save(fork.path())
}

// pinnedSettings returns what the run's presets would read, or nil in the host image.
func (r *Run) pinnedSettings() config.ImageSettings {
	if p, _ := r.pinned(); p != nil { // a start reports one that cannot be read
		return imaging.SettingsOf(r.Project.Images(), p.Base)
	}
	return nil
}

// withItsImage fills in the image that an earlier --image has left the run in.
func (r *Run) withItsImage(f Flags) Flags {
	if made, _ := r.pinned(); made != nil && made.FromFlag && f.Image == "" { // a start reports one that cannot be read
		f.Image = made.Setting
	}
	return f
}

// lendImage gives a trial's run the image that one of the project's has made, since making it would need the network.
func (p *Project) lendImage(c config.Config, to *Run) error {
	if c.Image == "" {
		return nil
	}
	runs, unread := p.Runs()
	for _, r := range slices.Backward(runs) {
		made, _ := r.pinned() // another run may have it
		if made == nil || made.Setting != c.Image || !slices.Equal(made.Packages, c.Packages) || !p.Images().Has(made.Image.Layers...) {
			continue
		}
		return cmp.Or(os.MkdirAll(to.path(), 0o700), made.Lent().Save(to.path()))
	}
	return errors.Join(unread, fmt.Errorf("no run has made the image %s yet, and a trial fetches nothing: run `sbx up -- true` first", c.Image))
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
				p, unread := imaging.ReadPin(dir)
				if err = errors.Join(err, unread); p != nil {
					layers = append(layers, p.Needs()...)
				}
			}
		}
		return layers, err
	})
}
