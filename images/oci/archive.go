package oci

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"sbx/images/layer"
	"sbx/internal/render"
)

const (
	maxMembers = 100_000
	maxName    = 4 << 10
)

// A bundle opens the files of a layout or an archive by name.
type bundle func(name string) (*io.SectionReader, io.Closer, error)

func (b bundle) read(name string) (io.ReadCloser, error) {
	content, closer, err := b(name)
	return readCloser{content, closer}, err
}

func (b bundle) open(_ context.Context, _, digest string) (io.ReadCloser, error) {
	return b.read("blobs/" + strings.Replace(digest, ":", "/", 1))
}

// ReadLayout reads the image called tag, or the only one, from an OCI layout.
func ReadLayout(ctx context.Context, dir, tag string) (Image, error) {
	return bundle(func(name string) (*io.SectionReader, io.Closer, error) {
		e, err := layer.View{Layers: []string{dir}}.Find(name)
		if err != nil {
			return nil, nil, err
		}
		file, err := e.Open()
		if err != nil {
			return nil, nil, err
		}
		return io.NewSectionReader(file, 0, e.Info.Size()), file, nil
	}).image(ctx, tag)
}

// ReadArchive is ReadLayout for an uncompressed archive of a layout, or one from `docker save`.
// The file must stay open while the layers are read.
func ReadArchive(ctx context.Context, file *os.File, tag string) (Image, error) {
	type member struct {
		offset, size int64
		link         string
	}
	members := map[string]member{}
	for entries, count := tar.NewReader(file), 1; ; count++ {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Image{}, errors.New("it is not a whole archive of an image: make one with `docker save` or `podman save`")
		}
		if count > maxMembers || max(len(h.Name), len(h.Linkname)) > maxName {
			return Image{}, fmt.Errorf("an archive may have at most %d members, with names of %d bytes: save one image alone", maxMembers, maxName)
		}
		name, m := path.Clean(h.Name), member{size: h.Size}
		if m.offset, err = file.Seek(0, io.SeekCurrent); err != nil {
			return Image{}, err
		}
		if h.Typeflag == tar.TypeSymlink { // to a layer that comes twice
			m.link = path.Join(path.Dir(name), h.Linkname)
		}
		members[name] = m
	}
	return bundle(func(name string) (*io.SectionReader, io.Closer, error) {
		m, found := members[path.Clean(name)]
		if m.link != "" {
			m, found = members[m.link]
		}
		if !found {
			return nil, nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
		return io.NewSectionReader(file, m.offset, m.size), io.NopCloser(nil), nil
	}).image(ctx, tag)
}

func (b bundle) image(ctx context.Context, tag string) (Image, error) {
	// Newer archives have both lists. Docker's names only the platform that was saved.
	if document, err := readDocument(b.read("manifest.json")); !errors.Is(err, fs.ErrNotExist) {
		if err != nil {
			return Image{}, err
		}
		return b.savedImage(document, tag)
	}
	document, err := readDocument(b.read("index.json"))
	var index manifest
	if err != nil || json.Unmarshal(document, &index) != nil {
		return Image{}, errors.New("it has no index.json or manifest.json that lists images: make it with `docker save` or `podman save`, not `export`")
	}
	listed := slices.DeleteFunc(index.Manifests, func(d Descriptor) bool { return d.Platform != nil && !d.Platform.runsHere() })
	chosen, err := choose(listed, tag, func(d Descriptor) []string { return []string{d.Annotations["org.opencontainers.image.ref.name"]} })
	if err != nil {
		return Image{}, err
	}
	if document, err = readDocument(openVerified(ctx, b, manifests, chosen, maxDocument)); err != nil {
		return Image{}, err
	}
	return load(ctx, b, document)
}

type saved struct {
	Config           string
	RepoTags, Layers []string
}

func (b bundle) savedImage(document []byte, tag string) (Image, error) {
	var listed []saved
	if err := json.Unmarshal(document, &listed); err != nil {
		return Image{}, fmt.Errorf("its manifest.json is not that of `docker save`: %w", err)
	}
	chosen, err := choose(listed, tag, func(s saved) []string { return s.RepoTags })
	if err != nil {
		return Image{}, err
	}
	config, err := readDocument(b.read(chosen.Config))
	if err != nil {
		return Image{}, err
	}
	image := Image{Digest: DigestOf(config)}
	if named := "sha256:" + strings.TrimSuffix(path.Base(chosen.Config), ".json"); isDigest(named) && named != image.Digest {
		return Image{}, fmt.Errorf("its configuration %w", ErrMismatch)
	}
	for _, name := range chosen.Layers {
		content, closer, err := b(name)
		if err != nil {
			return Image{}, err
		}
		_ = closer.Close() // nothing was written
		image.Layers = append(image.Layers, Layer{Size: content.Size(), Open: func(context.Context) (io.ReadCloser, error) { return b.read(name) }})
	}
	err = image.configure(config)
	return image, err
}

func choose[T any](listed []T, tag string, namesOf func(T) []string) (chosen T, err error) {
	var known []string
	var matching, exact []T
	for _, one := range listed {
		names := namesOf(one)
		known = append(known, names...)
		if tag != "" && slices.Contains(names, tag) {
			exact = append(exact, one)
		} else if tag == "" || slices.ContainsFunc(names, func(name string) bool {
			return strings.HasSuffix(name, "/"+tag) || strings.HasSuffix(name, ":"+tag)
		}) {
			matching = append(matching, one)
		}
	}
	if len(exact) > 0 {
		matching = exact
	}
	if len(matching) != 1 {
		return chosen, fmt.Errorf("%d of its images for this machine fit: name one after a colon, out of %s", len(matching), render.Some(known))
	}
	return matching[0], nil
}
