// Package oci reads images from registries, OCI layouts and archives, and verifies what it reads.
package oci

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// Hub is the registry of a reference that names none.
const Hub = "docker.io"

// A Reference names an image in a registry.
type Reference struct {
	Host, Repository string
	Tag, Digest      string // at least one is set
	Plain            bool   // it was written with http://
}

var referenceForm = sync.OnceValue(func() *regexp.Regexp {
	const part = `[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`
	return regexp.MustCompile(`^(` + part + `(?:/` + part + `)*)(?::(\w[\w.-]*))?(?:@(.+))?$`)
})

// ParseReference reads a name as Docker does.
func ParseReference(text string) (Reference, error) {
	rest, plain := strings.CutPrefix(text, "http://")
	rest = strings.TrimPrefix(strings.TrimPrefix(rest, "https://"), "docker://")
	ref := Reference{Host: Hub, Plain: plain}
	if host, path, found := strings.Cut(rest, "/"); found && (strings.ContainsAny(host, ".:") || host == "localhost") {
		ref.Host, rest = strings.ToLower(host), path
	}
	parts := referenceForm().FindStringSubmatch(rest)
	if parts == nil || len(rest) > 512 || parts[3] != "" && !isDigest(parts[3]) || strings.Trim(ref.Host, "abcdefghijklmnopqrstuvwxyz0123456789.-:[]") != "" {
		return ref, fmt.Errorf("%q is not the name of an image: write one such as debian:12 or registry.example.test/team/app@sha256:…, "+
			"in small letters; a path begins with ./", text)
	}
	ref.Repository, ref.Tag, ref.Digest = parts[1], parts[2], parts[3]
	if ref.Host == "index."+Hub {
		ref.Host = Hub
	}
	if ref.Host == Hub && !strings.Contains(ref.Repository, "/") {
		ref.Repository = "library/" + ref.Repository
	}
	if ref.Digest == "" {
		ref.Tag = cmp.Or(ref.Tag, "latest")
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
