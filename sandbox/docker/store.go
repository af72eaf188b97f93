package docker

import (
	"context"
	"io"

	"github.com/containerd/errdefs"

	"sbx/sandbox/hosted"
)

// Image returns the image of that name in the daemon's store.
func Image(ctx context.Context, engine hosted.Engine, name string) (hosted.Image, error) {
	daemon, err := connect(engine)
	if err != nil {
		return hosted.Image{}, err
	}
	defer daemon.Close() // it connects again when it is used
	found, err := daemon.ImageInspect(ctx, name)
	if errdefs.IsNotFound(err) {
		err = hosted.ErrNoImage
	}
	return hosted.Image{ID: found.ID, Save: func(ctx context.Context, to io.Writer) error {
		defer daemon.Close()
		archive, err := daemon.ImageSave(ctx, []string{found.ID})
		if err != nil {
			return err
		}
		defer archive.Close()
		_, err = io.Copy(to, archive)
		return err
	}}, err
}
