package oci

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
)

const (
	maxDocument = 8 << 20
	maxLayers   = 128
	maxBlob     = 32 << 30
	maxNesting  = 4
)

// ErrMismatch means that content is not what its digest says.
var ErrMismatch = errors.New("does not match its digest")

// A Descriptor names one blob.
type Descriptor struct {
	Digest      string
	Size        int64
	Platform    *platform
	Annotations map[string]string
}

type platform struct{ OS, Architecture string }

func (p platform) runsHere() bool {
	return (p.OS == "" || p.OS == "linux") && (p.Architecture == "" || p.Architecture == runtime.GOARCH)
}

// Settings are what an image asks of the programs that run in it.
type Settings struct {
	Env        []string `json:",omitempty"`
	User       string   `json:",omitempty"`
	WorkingDir string   `json:",omitempty"`
	Shell      []string `json:",omitempty"`
	OnBuild    []string `json:",omitempty"`
}

// An Image is a verified manifest. Its layers are still to be read.
type Image struct {
	Digest string
	Settings
	Layers []Layer
}

// A Layer is one archive of an image.
type Layer struct {
	DiffID string // the digest of its content, uncompressed; the reader's to verify
	Size   int64
	// Open gives the blob. Its last read fails unless the blob was as its descriptor says.
	Open func(context.Context) (io.ReadCloser, error)
}

// A source holds blobs.
type source interface {
	open(ctx context.Context, kind, digest string) (io.ReadCloser, error)
}

// The kinds of blob, as a registry names them.
const (
	manifests = "manifests"
	blobs     = "blobs"
)

func isDigest(text string) bool {
	hex, found := strings.CutPrefix(text, "sha256:")
	return found && len(hex) == 2*sha256.Size && strings.Trim(hex, "0123456789abcdef") == ""
}

// DigestOf returns the digest of data.
func DigestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Verified returns r, failing at its end unless it held at most limit bytes, with that digest.
func Verified(r io.Reader, digest string, limit int64) io.Reader {
	hash := sha256.New()
	return io.MultiReader(io.TeeReader(io.LimitReader(r, limit), hash), lastRead(func() error {
		if fmt.Sprintf("sha256:%x", hash.Sum(nil)) != digest {
			return fmt.Errorf("the content of %s %w", digest, ErrMismatch)
		}
		return io.EOF
	}))
}

type lastRead func() error

func (check lastRead) Read([]byte) (int, error) { return 0, check() }

type readCloser struct {
	io.Reader
	io.Closer
}

func openVerified(ctx context.Context, from source, kind string, d Descriptor, limit int64) (io.ReadCloser, error) {
	if !isDigest(d.Digest) {
		return nil, fmt.Errorf("it names a blob by %.100q, and only SHA-256 digests are supported", d.Digest)
	}
	if d.Size < 0 || d.Size > limit {
		return nil, fmt.Errorf("its blob %s is larger than the limit of %d MiB", d.Digest, limit>>20)
	}
	blob, err := from.open(ctx, kind, d.Digest)
	if err != nil {
		return nil, err
	}
	return readCloser{Verified(blob, d.Digest, d.Size), blob}, nil
}

func readDocument(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(data) > maxDocument {
		return nil, fmt.Errorf("a manifest is larger than the limit of %d MiB", maxDocument>>20)
	}
	return data, err
}

type manifest struct {
	SchemaVersion int
	Manifests     []Descriptor
	Config        Descriptor
	Layers        []Descriptor
}

// load follows a manifest or an index to the image for this machine.
func load(ctx context.Context, from source, document []byte) (Image, error) {
	digest := DigestOf(document)
	for range maxNesting {
		var m manifest
		if err := json.Unmarshal(document, &m); err != nil || m.SchemaVersion != 2 {
			return Image{}, errors.New("its manifest is not of the OCI or Docker format, version 2")
		}
		if m.Manifests == nil {
			config, err := readDocument(openVerified(ctx, from, blobs, m.Config, maxDocument))
			if err != nil {
				return Image{}, err
			}
			image := Image{Digest: digest}
			for _, d := range m.Layers {
				image.Layers = append(image.Layers, Layer{Size: d.Size, Open: func(ctx context.Context) (io.ReadCloser, error) {
					return openVerified(ctx, from, blobs, d, maxBlob)
				}})
			}
			err = image.configure(config)
			return image, err
		}
		i := slices.IndexFunc(m.Manifests, func(d Descriptor) bool { return d.Platform == nil || d.Platform.runsHere() })
		if i < 0 {
			return Image{}, fmt.Errorf("it has no form for linux/%s", runtime.GOARCH)
		}
		var err error
		if document, err = readDocument(openVerified(ctx, from, manifests, m.Manifests[i], maxDocument)); err != nil {
			return Image{}, err
		}
	}
	return Image{}, fmt.Errorf("its indexes are nested more than %d deep", maxNesting-1)
}

func (image *Image) configure(document []byte) error {
	var config struct {
		platform
		Config Settings
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	ids := &config.RootFS.DiffIDs
	switch err := json.Unmarshal(document, &config); {
	case err != nil || len(*ids) != len(image.Layers) || slices.ContainsFunc(*ids, func(id string) bool { return !isDigest(id) }):
		return errors.New("it is no image of a container, or its configuration does not list its layers")
	case !config.runsHere():
		return fmt.Errorf("it is for %.20s/%.20s, and this machine is linux/%s", config.OS, config.Architecture, runtime.GOARCH)
	case len(*ids) > maxLayers:
		return fmt.Errorf("it has %d layers, and the limit is %d", len(*ids), maxLayers)
	}
	image.Settings = config.Config
	for i, id := range *ids {
		image.Layers[i].DiffID = id
	}
	return nil
}
