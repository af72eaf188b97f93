// Package oci reads images from registries, OCI layouts and archives, and verifies what it reads.
package oci

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"
)

// Hub is the registry of a reference that names none.
const Hub = "docker.io"

// A Reference names an image in a registry.
type Reference struct {
	Host, Repository string
	Tag, Digest      string // at least one is set
	Plain            bool   // it was written with http://
}

// ParseReference reads a name as Docker does.
func ParseReference(text string) (Reference, error) {
	rest, plain := strings.CutPrefix(text, "http://")
	named, err := reference.ParseDockerRef(strings.TrimPrefix(strings.TrimPrefix(rest, "https://"), "docker://"))
	if err != nil {
		return Reference{}, fmt.Errorf("%q is not the name of an image: write one such as debian:12 or registry.example.test/team/app@sha256:…, "+
			"in small letters; a path begins with ./", text)
	}
	ref := Reference{Host: strings.ToLower(reference.Domain(named)), Repository: reference.Path(named), Plain: plain}
	switch named := named.(type) {
	case reference.Digested:
		ref.Digest = named.Digest().String()
	case reference.Tagged:
		ref.Tag = named.Tag()
	}
	return ref, nil
}

// Name is the reference with no tag and no digest.
func (r Reference) Name() string { return r.Host + "/" + r.Repository }

func (r Reference) String() string {
	if r.Digest != "" {
		return r.Name() + "@" + r.Digest
	}
	return r.Name() + ":" + r.Tag
}
