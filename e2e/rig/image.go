package rig

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// An Image is one to push to a registry.
type Image struct {
	Layers [][]byte // archives, gzipped or plain
	Env    []string
	Zstd   bool   // the plain layers are sent compressed with it
	Arch   string // this machine's when empty
}

// Digest returns the digest of content.
func Digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// Layer makes an archive of entries: "dir/", "file=content", "link->target" or "hardlink=>target".
// A file is executable.
func Layer(entries ...string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		h := &tar.Header{Typeflag: tar.TypeDir, Name: entry, Mode: 0o755}
		name, content, isFile := strings.Cut(entry, "=")
		if target, isHard := strings.CutPrefix(content, ">"); isHard {
			h.Typeflag, h.Name, h.Linkname, content = tar.TypeLink, name, target, ""
		} else if isFile {
			h.Typeflag, h.Name, h.Size = tar.TypeReg, name, int64(len(content))
		} else if name, target, isLink := strings.Cut(entry, "->"); isLink {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
		}
		_ = w.WriteHeader(h) // all of this goes to memory
		_, _ = io.WriteString(w, content)
	}
	_ = w.Close()
	return archive.Bytes()
}

// DebianFixture is the folder that scripts/debian-fixture made, or empty.
func DebianFixture() string { return os.Getenv("SBX_TEST_DEBIAN") }

// RegistrySettings returns the settings for Debian's docker-registry.
func RegistrySettings(address, dir string) string {
	return fmt.Sprintf("version: 0.1\nlog: {level: info}\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", dir, address)
}

// Push sends the image to a registry's URL, which may hold a login, and returns its manifest's digest.
func (image Image) Push(registry, repository, tag string) (digest string, err error) {
	send := func(method, address, kind string, body []byte) (location string) {
		request, failure := http.NewRequest(method, address, bytes.NewReader(body))
		if err != nil || failure != nil {
			return ""
		}
		request.Header.Set("Content-Type", kind)
		var reply *http.Response
		if reply, err = http.DefaultClient.Do(request); err != nil {
			return ""
		}
		defer reply.Body.Close()
		if text, _ := io.ReadAll(reply.Body); reply.StatusCode/100 != 2 {
			err = fmt.Errorf("%s %s: %s %s", method, address, reply.Status, text)
		}
		_, location, _ = strings.Cut(reply.Header.Get("Location"), "/v2/")
		return registry + "/v2/" + location
	}
	type object = map[string]any
	const types = "application/vnd.oci.image."
	blob := func(kind string, content []byte) object {
		upload := send(http.MethodPost, registry+"/v2/"+repository+"/blobs/uploads/", "", nil)
		send(http.MethodPut, upload+"&digest="+Digest(content), "application/octet-stream", content)
		return object{"mediaType": types + kind, "digest": Digest(content), "size": len(content)}
	}
	var layers []object
	var contents []string
	var history []object // which Podman needs to build on it
	for _, layer := range image.Layers {
		kind, plain := "layer.v1.tar", layer
		if inflated, notGzip := gzip.NewReader(bytes.NewReader(layer)); notGzip == nil {
			kind += "+gzip"
			plain, _ = io.ReadAll(inflated) // a pull would refuse a short one
		} else if image.Zstd {
			packer, _ := zstd.NewWriter(nil) // it fails only on a bad option
			kind, layer = kind+"+zstd", packer.EncodeAll(plain, nil)
		}
		layers, contents, history = append(layers, blob(kind, layer)), append(contents, Digest(plain)), append(history, object{"created": time.Unix(0, 0)})
	}
	if image.Arch == "" {
		image.Arch = runtime.GOARCH
	}
	config, _ := json.Marshal(object{ // these always encode
		"os": "linux", "architecture": image.Arch, "config": object{"Env": image.Env}, "history": history,
		"rootfs": object{"type": "layers", "diff_ids": contents},
	})
	manifest, _ := json.Marshal(object{"schemaVersion": 2, "mediaType": types + "manifest.v1+json", "config": blob("config.v1+json", config), "layers": layers})
	send(http.MethodPut, registry+"/v2/"+repository+"/manifests/"+tag, types+"manifest.v1+json", manifest)
	return Digest(manifest), err
}
