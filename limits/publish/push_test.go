package publish

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
)

// A repository is a real one, with a branch named line whose commits are much alike, so that they pack as deltas.
type repository struct {
	testing.TB
	dir string
}

func newRepository(t testing.TB, format string) repository {
	r := repository{t, t.TempDir()}
	r.git("", "init", "-q", "-b", "line", "--object-format="+format)
	for i := range 12 {
		r.git("", "commit", "-q", "--allow-empty", "-m", fmt.Sprint(i, strings.Repeat(" the same words", 40)))
	}
	return r
}

func (r repository) git(input string, args ...string) string {
	r.Helper()
	cmd := exec.Command("git", append([]string{"-C", r.dir, "-c", "user.name=n", "-c", "user.email=n@example.test"}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.Output()
	if err != nil {
		r.Fatal(args, err)
	}
	return string(output)
}

func (r repository) id(name string) string { return strings.TrimSpace(r.git("", "rev-parse", name)) }

// push is what git would send to move the branch from line~10 to its tip.
func (r repository) push(packOptions ...string) string {
	return packet(r.id("line~10")+" "+r.id("line")+" refs/heads/line\x00 report-status side-band-64k") + flush +
		r.git("line\n^line~10\n", append([]string{"pack-objects", "-q", "--revs", "--stdout"}, packOptions...)...)
}

// remote serves git-upload-pack in no newer version than that.
func (r repository) remote(newest int) Remote {
	return func(version int, request string) (io.ReadCloser, error) {
		cmd := exec.Command("git", "upload-pack", "--stateless-rpc", r.dir)
		if request == "" {
			cmd.Args = append(cmd.Args, "--advertise-refs")
		}
		cmd.Env, cmd.Stdin = []string{fmt.Sprint("GIT_PROTOCOL=version=", min(version, newest))}, strings.NewReader(request)
		output, err := cmd.Output()
		return io.NopCloser(bytes.NewReader(output)), err
	}
}

func TestAncestryIsReadFromRealPacks(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		r := newRepository(t, format)
		for _, deltas := range []string{"--delta-base-offset", "--no-reuse-delta", "--window=0"} {
			push, err := ReadPush(strings.NewReader(r.push(deltas)))
			if err != nil {
				t.Fatal(err)
			}
			history := push.History()
			if proven, _ := history.Descends(r.id("line"), r.id("line~10")); !proven || len(history) != 10 {
				t.Errorf("%s %s: %d commits, proven: %v", format, deltas, len(history), proven)
			}
			if proven, edge := history.Descends(r.id("line~3"), r.id("line~2")); proven || fmt.Sprint(edge) != "["+r.id("line~10")+"]" {
				t.Errorf("%s %s: a rewind has the edge %v, proven: %v", format, deltas, edge, proven)
			}
		}
	}
}

func TestAncestryIsNotFollowedThroughACommitPastTheBound(t *testing.T) {
	for size, followed := range map[int]bool{4<<20 - 1000: true, 4 << 20: false} {
		r := newRepository(t, "sha1")
		r.git(strings.Repeat("x", size), "commit", "-q", "--allow-empty", "-F", "-")
		push, err := ReadPush(strings.NewReader(r.push()))
		if err != nil {
			t.Fatal(err)
		}
		if proven, _ := push.History().Descends(r.id("line"), r.id("line~10")); proven != followed {
			t.Errorf("with a message of %d bytes, proven: %v", size, proven)
		}
	}
}

func TestAParentNamedInAMessageIsNoAncestor(t *testing.T) {
	old := strings.Repeat("a", 40)
	h := History{"tip": []byte("tree x\nauthor n\nparent " + old + "\n\nparent " + old + "\n")}
	if proven, _ := h.Descends("tip", old); proven {
		t.Error("it was taken for one")
	}
}

func TestTheForgeIsAskedInEitherProtocol(t *testing.T) {
	for version, format := range map[int]string{0: "sha1", 2: "sha256"} {
		r := newRepository(t, format)
		r.git("", "branch", "behind", "line~5")
		remote := r.remote(version)
		if got := fmt.Sprint(remote.Defaults()); got != "[line]" {
			t.Errorf("version %d: the default is %s", version, got)
		}
		if !remote.Reaches([]string{r.id("line~2")}, r.id("behind")) || remote.Reaches([]string{r.id("line~6")}, r.id("behind")) ||
			remote.Reaches([]string{strings.Repeat("1", len(r.id("line")))}, r.id("behind")) {
			t.Errorf("%s: a wrong ancestry", format)
		}
	}
	empty := repository{t, t.TempDir()}
	empty.git("", "init", "-q", "-b", "unborn")
	silent := Remote(func(int, string) (io.ReadCloser, error) { return nil, errors.New("down") })
	page := Remote(func(int, string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("<html>")), nil })
	if got := fmt.Sprint(empty.remote(2).Defaults(), empty.remote(0).Defaults(), silent.Defaults(), page.Defaults()); got != "[unborn] [main master] [] []" {
		t.Errorf("got %s", got)
	}
}

func TestAnAnswerThatIsCutOrAnErrorNamesNoDefaultBranch(t *testing.T) {
	service, id := packet("# service=git-upload-pack\n"), strings.Repeat("a", 40)
	for answer, want := range map[string]string{
		service: "[]",
		service + flush + packet("ERR try again later"):                        "[]",
		service + flush + packet("ERR try again later") + flush:                "[]",
		service + flush + packet(id+" HEAD\x00symref=HEAD:refs/heads/develop"): "[develop]",
		service + flush + packet(id+" refs/heads/other\x00") + "00":            "[main master]", // HEAD would have come first
	} {
		remote := Remote(func(int, string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(answer)), nil })
		if got := fmt.Sprint(remote.Defaults()); got != want {
			t.Errorf("%q gives %s", answer, got)
		}
	}
}

func TestAPushThatGitCouldReadOtherwiseIsRefused(t *testing.T) {
	ids := strings.Repeat("0", 40) + " " + strings.Repeat("a", 40) + " "
	first := packet(ids + "refs/heads/x\x00 report-status")
	for name, body := range map[string]string{
		"signed":            packet("push-cert\x00 report-status") + flush,
		"late capabilities": first + packet(ids+"refs/heads/y\x00push-options") + flush,
		"dots":              packet(ids+"refs/heads/x/../main") + flush,
		"two lines":         packet(ids+"refs/heads/x\n"+ids+"refs/heads/main") + flush,
		"delimiter":         first + "0001" + flush,
		"signed length":     "+" + first[1:] + flush,
		"unended":           first,
		"too many":          first + strings.Repeat(packet(ids+"refs/heads/y"), maxUpdates) + flush,
	} {
		if push, err := ReadPush(strings.NewReader(body)); err == nil {
			t.Errorf("%s: read as %+v", name, push.Updates)
		}
	}
	push, err := ReadPush(strings.NewReader(packet("shallow "+strings.Repeat("b", 40)) + first + flush + packet("unannounced") + flush + packMark))
	if err != nil || fmt.Sprint(push.Options) != "[unannounced]" || push.Rejection("no") != "000eunpack ok\n0017ng refs/heads/x no\n0000" {
		t.Errorf("got %+v, %v", push, err)
	}
}

func FuzzPktLine(f *testing.F) {
	for _, seed := range []string{flush, "0001", "0004", "0009done\n", "fff1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		r := strings.NewReader(data)
		line, err := readPacket(r)
		if taken := data[:len(data)-r.Len()]; err == nil && !strings.EqualFold(taken, packet(line)) && !strings.EqualFold(taken, packet(line+"\n")) {
			t.Fatalf("%q was read as %q", taken, line)
		}
		remote := Remote(func(int, string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(data)), nil })
		if remote.Defaults(); remote.Reaches([]string{"a"}, "b") && !strings.Contains(data, packMark) {
			t.Fatal("an ancestry was proven with no pack")
		}
	})
}

func FuzzPush(f *testing.F) {
	r := newRepository(f, "sha1")
	f.Add(r.push())
	f.Add(r.push("--delta-base-offset"))
	f.Fuzz(func(t *testing.T, body string) {
		push, err := ReadPush(strings.NewReader(body))
		if rejection := push.Rejection("no"); rejection != "" && readSection(strings.NewReader(rejection), func(string) error { return nil }) != nil {
			t.Fatalf("git could not read %q", rejection)
		}
		if err != nil {
			return
		}
		history := push.History()
		for _, u := range push.Updates {
			if history.Descends(u.New, u.Old); !strings.Contains(body, " "+u.Ref) || strings.ContainsAny(u.Ref, " \n\x00") {
				t.Fatalf("read the ref %q", u.Ref)
			}
		}
	})
}

func FuzzDelta(f *testing.F) {
	f.Add([]byte("base"), []byte("\x04\x05\x91\x01\x03\x02ab"))
	f.Fuzz(func(t *testing.T, base, delta []byte) {
		if result := applyDelta(base, delta); len(result) > maxCommit {
			t.Fatalf("it unfolded to %d bytes", len(result))
		}
	})
}
