package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"sbx/e2e/rig"
)

// A shelf is a registry that serves whatever it is given, by the last word of a path.
type shelf map[string]rig.Reply

func (s shelf) serve(w *rig.World) (host string) {
	return "127.0.0.1:" + w.Witness("127.0.0.1:0", nil, func(reply http.ResponseWriter, r *http.Request) {
		if answer := s[path.Base(r.URL.Path)]; answer != nil {
			answer(reply, r)
		}
	}).Port
}

func saying(content string) rig.Reply {
	return func(reply http.ResponseWriter, _ *http.Request) { fmt.Fprint(reply, content) }
}

// put returns the descriptor of content.
func (s shelf) put(content string) string {
	s[rig.Digest([]byte(content))] = saying(content)
	return fmt.Sprintf(`{"digest":%q,"size":%d}`, rig.Digest([]byte(content)), len(content))
}

// manifest describes an image that has the same layer count times, which is said to be of size.
func (s shelf) manifest(layer []byte, count, size int) string {
	list := func(item string) string { return "[" + strings.Repeat(item+",", count-1) + item + "]" }
	s.put(string(layer))
	config := s.put(`{"rootfs":{"diff_ids":` + list(`"`+rig.Digest(layer)+`"`) + "}}")
	return `{"schemaVersion":2,"config":` + config + `,"layers":` + list(fmt.Sprintf(`{"digest":%q,"size":%d}`, rig.Digest(layer), size)) + "}"
}

func TestBoundsOnWhatARegistrySends(t *testing.T) {
	t.Parallel()
	w, s := rig.New(t, nil), shelf{}
	var vast bytes.Buffer
	w.Must(tar.NewWriter(&vast).WriteHeader(&tar.Header{Name: "a", Size: 65 << 30}))
	small, deep := rig.Layer("a=b"), rig.Layer(strings.Repeat("a/", 400_000)+"b=c")
	// Each begins an archive, and asks for gigabytes to unpack it in.
	zstd, xz := []byte("\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00"), []byte("\xfd7zXZ\x00\x00\x00\xff\x12\xd9\x41\x02\x00\x21\x01\x26\x00\x00\x00\xd5\xd7\xce\x53")
	nested := s.manifest(small, 1, len(small))
	for range 4 {
		nested = `{"schemaVersion":2,"manifests":[` + s.put(nested) + "]}"
	}
	cases := []struct {
		manifest rig.Reply
		says     string
	}{
		{endless(""), "limit of 8 MiB"},
		{saying(nested), "nested more than 3 deep"},
		{saying(s.manifest(small, 129, len(small))), "the limit is 128"},
		{saying(s.manifest(small, 1, 33<<30)), "limit of 32768 MiB"},
		{saying(s.manifest(vast.Bytes(), 1, vast.Len())), "at most 64 GiB"},
		{saying(s.manifest(deep, 1, len(deep))), "limit of 4095 bytes"},
		{saying(s.manifest(zstd, 1, len(zstd))), "window size exceeded"},
		{saying(s.manifest(xz, 1, len(xz))), "dictionary size"},
		{func(reply http.ResponseWriter, r *http.Request) {
			http.Redirect(reply, r, r.URL.Path, http.StatusFound)
		}, "redirects more than 5 times"},
	}
	for i, c := range cases {
		s[fmt.Sprint("tag", i)] = c.manifest
	}
	s["download"] = func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Length", fmt.Sprint(17<<30))
		_, _ = reply.Write(make([]byte, 1<<20)) // the client may have left
	}
	host := s.serve(w)
	for i, c := range cases {
		t.Run(c.says, func(t *testing.T) {
			capped(rig.New(t, nil), 300, "up", "--image", fmt.Sprint(host, "/image:tag", i), "--", "true").Exits(125).Says(c.says)
		})
	}
	w.Configure("network.allow = ['" + host + "']")
	w.Write(rig.Files{"Dockerfile": "FROM scratch\nADD http://" + host + "/download /a\n"})
	capped(w, 300, "up", "--image", "Dockerfile", "--", "true").Exits(125).Says("limit of 16384 MiB")
}

func TestBoundsOnTheRoomThatAnImageTakes(t *testing.T) {
	if !rig.Alone(t, `mkdir disk; mount -t tmpfs -o size=16m small disk; export SMALL_DISK=$PWD/disk`) {
		return
	}
	w, s := rig.New(t, nil), shelf{}
	w.Env = append(w.Env, "XDG_CACHE_HOME="+os.Getenv("SMALL_DISK"))
	s["tag"] = saying(s.manifest(nil, 1, 20<<20))
	s[rig.Digest(nil)] = func(reply http.ResponseWriter, r *http.Request) {
		_, _ = reply.Write(make([]byte, 14<<20)) // the run may halt first
		<-r.Context().Done()
	}
	capped(w, 300, "up", "--image", s.serve(w)+"/image:tag", "--", "true").Exits(125).Says("of space left")
}

func TestBoundsOnTheTimeThatABuildStepTakes(t *testing.T) {
	t.Parallel()
	w, _, base := withBase(t, nil)
	beats := w.Witness("127.0.0.1:0", nil, nil)
	w.Configure("network.allow = ['localhost:" + beats.Port + "']")
	w.Write(rig.Files{"Dockerfile": "FROM " + base + "\nRUN while sleep 0.1; do wget -qO- http://localhost:" + beats.Port + "; done"})
	w.SkipAhead(0)
	run := w.Start("up", "--image", "Dockerfile", "--", "true")
	for _, ahead := range []time.Duration{2*time.Hour - 5*time.Minute, 2 * time.Hour} {
		before := len(beats.Seen())
		rig.Await(t, "the step to go on", func() bool { return len(beats.Seen()) > before+3 })
		w.SkipAhead(ahead)
	}
	run.Wait().Exits(125).Says("Dockerfile:2", "over 2 hours").Omits("command_timeout")
}

func TestBoundsOfMoreThanADiskMayHold(t *testing.T) {
	t.Parallel()
	w, _, _ := withBase(t, rig.Files{"Dockerfile": "FROM BASE\nRUN head -c 150000000 /dev/zero >/large; sleep 600"})
	w.UseAltered()
	onHost(w, "head -c 129M /dev/zero | gzip -1 >../image.tar.gz")
	capped(w, 300, "up", "--name", "archive", "--image", w.Path("../image.tar.gz"), "--", "true").Exits(125).Says("larger than the limit")
	capped(w, 300, "up", "--name", "built", "--image", "Dockerfile", "--", "true").Exits(125).Says("use a smaller image")
}
