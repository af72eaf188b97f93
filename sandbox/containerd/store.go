package containerd

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"

	"sbx/sandbox/hosted"
)

// Image returns the image of that name in the namespace that ctr and nerdctl would use.
func Image(ctx context.Context, engine hosted.Engine, name string) (hosted.Image, error) {
	full, err := reference.ParseDockerRef(name)
	if err != nil {
		return hosted.Image{}, err
	}
	persons := cmp.Or(os.Getenv(namespaces.NamespaceEnvVar), namespaces.Default)
	daemon, err := connect(engine, persons)
	if err != nil {
		return hosted.Image{}, err
	}
	defer daemon.Close()
	found, err := daemon.ImageService().Get(ctx, full.String())
	if errdefs.IsNotFound(err) {
		err = hosted.ErrNoImage
	}
	return hosted.Image{ID: found.Target.Digest.String(), Save: func(ctx context.Context, to io.Writer) error {
		daemon, err := connect(engine, persons)
		if err != nil {
			return err
		}
		defer daemon.Close()
		return daemon.Export(ctx, to, archive.WithManifest(found.Target, found.Name), archive.WithPlatform(platforms.DefaultStrict()))
	}}, err
}
