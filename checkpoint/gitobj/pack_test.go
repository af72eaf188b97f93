package gitobj_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"sbx/checkpoint/gitobj"
)

func newPack(t *testing.T) (pack *gitobj.Pack, gitDir string) {
	t.Helper()
	gitDir = t.TempDir()
	unmade := gitobj.SHA1.Init(gitDir, func(path string, data []byte) error { return os.WriteFile(path, data, 0o600) })
	pack, err := gitobj.SHA1.NewPack(gitDir)
	if err := errors.Join(unmade, err); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = pack.Close() })
	return pack, gitDir
}

func TestGitReadsObjectsOfEverySizeThoughEachIsAddedTwice(t *testing.T) {
	pack, gitDir := newPack(t)
	noise := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	blobs := map[string][]byte{}
	for _, size := range []int{0, 1, 15, 16, 128, 1 << 15, 1<<16 - 1, 1 << 16, 1 << 20, len(noise)} {
		for _, data := range [][]byte{noise[:size], make([]byte, size), noise[:size]} {
			id, err := pack.Add(gitobj.KindBlob, gitobj.Bytes(data))
			if blobs[id] = data; err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := pack.Finish(); err != nil {
		t.Fatal(err)
	}
	git := func(args ...string) []byte {
		out, err := exec.CommandContext(t.Context(), "git", append([]string{"--git-dir", gitDir}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("git %s: %v\n%s", args, err, out)
		}
		return out
	}
	git("fsck", "--full", "--strict")
	for id, want := range blobs {
		if got := git("cat-file", "blob", id); !bytes.Equal(got, want) {
			t.Errorf("got %d bytes for a blob of %d", len(got), len(want))
		}
	}
}

func TestAPackIsNotFinishedAfterAFailure(t *testing.T) {
	pack, _ := newPack(t)
	_, _ = pack.Add(gitobj.KindBlob, gitobj.Content{Size: 1, Write: func(io.Writer) error { return io.ErrUnexpectedEOF }})
	_, _ = pack.Add(gitobj.KindBlob, gitobj.Bytes(nil))
	if err := pack.Finish(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
