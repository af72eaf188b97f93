package publish

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
)

const (
	maxAnswer = 1 << 20
	maxHaves  = 256
)

// A Remote asks a repository's git-upload-pack, in that version of the protocol. An empty request asks for its advertisement.
type Remote func(version int, request string) (io.ReadCloser, error)

func (ask Remote) read(version int, request string, use func(*bufio.Reader)) {
	if answer, err := ask(version, request); err == nil {
		defer answer.Close()
		bounded := bufio.NewReader(io.LimitReader(answer, maxAnswer))
		use(bounded)
		_, _ = io.Copy(io.Discard, bounded) // so that a short answer is recorded as whole
	}
}

// Defaults returns the default branch; the usual ones if the repository has none yet; or nil if it gives no answer.
func (ask Remote) Defaults() (branches []string) {
	var lines []string
	var answered bool
	collect := func(r *bufio.Reader) {
		lines = nil
		err := readSection(r, func(line string) error { lines = append(lines, line); return nil })
		if err == nil && len(lines) == 1 && strings.HasPrefix(lines[0], "# service=") {
			lines = nil
			err = readSection(r, func(line string) error { lines = append(lines, line); return nil })
		}
		// A long list of refs is cut short, but HEAD comes first.
		answered = err == nil && len(lines) == 0
		if len(lines) > 0 {
			id, _, _ := strings.Cut(lines[0], " ")
			answered = isID(id) || id == "unborn"
		}
	}
	if ask.read(2, "", collect); slices.Contains(lines, "version 2") {
		request := packet("command=ls-refs\n")
		if slices.Contains(lines, "object-format=sha256") {
			request += packet("object-format=sha256\n")
		}
		request += "0001" + packet("symrefs\n") + packet("ref-prefix HEAD\n")
		if slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "ls-refs=") && strings.Contains(line, "unborn") }) {
			request += packet("unborn\n")
		}
		answered = false
		ask.read(2, request+flush, collect)
	}
	if !answered {
		return nil
	}
	for _, line := range lines {
		words := strings.Fields(strings.ReplaceAll(line, "\x00", " "))
		if len(words) < 2 || words[1] != "HEAD" {
			continue
		}
		for _, word := range words {
			if attribute, branch, found := strings.Cut(word, ":refs/heads/"); found && (attribute == "symref=HEAD" || attribute == "symref-target") {
				return []string{branch[:min(len(branch), maxName+1)]}
			}
		}
		return nil
	}
	return []string{"main", "master"}
}

// Reaches reports whether old, a branch's tip, is an ancestor of one of the commits.
// It is just then that a fetch of old, by a client that has those, brings an empty pack.
func (ask Remote) Reaches(commits []string, old string) (proven bool) {
	if len(commits) == 0 {
		return false
	}
	want := "want " + old
	if len(old) == sha256Digits {
		want += " object-format=sha256"
	}
	request := []string{packet(want + "\n"), flush}
	for _, id := range commits[:min(len(commits), maxHaves)] {
		request = append(request, packet("have "+id+"\n"))
	}
	ask.read(0, strings.Join(request, "")+packet("done\n"), func(r *bufio.Reader) {
		for next, _ := r.Peek(len(packMark)); string(next) != packMark; next, _ = r.Peek(len(packMark)) {
			if _, err := readPacket(r); err != nil && !errors.Is(err, errFlush) {
				return
			}
		}
		count, ok := readPackHead(r)
		proven = ok && count == 0
	})
	return proven
}
