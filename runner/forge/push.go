package forge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/render"
)

// push speaks git's protocol itself, so that none of the person's git settings can redirect it or lend it their credentials.
func (f Forge) push(ctx context.Context, from Local, r Request) error {
	exchange := func(method, route string, body io.Reader) ([]byte, error) {
		request, err := http.NewRequestWithContext(ctx, method, "https://"+f.Host+"/"+f.Repository+".git/"+route, body)
		if err != nil {
			return nil, err
		}
		if f.Token != "" {
			request.SetBasicAuth("x-access-token", f.Token)
		}
		if body != nil {
			request.Header.Set("Content-Type", "application/x-git-receive-pack-request")
			request.Header.Set("Accept", "application/x-git-receive-pack-result")
		}
		return f.send(request)
	}
	advertised, err := exchange(http.MethodGet, "info/refs?service=git-receive-pack", nil)
	if err != nil {
		return err
	}
	ref, old := "refs/heads/"+r.Branch, strings.Repeat("0", len(r.Commit))
	theirs := []string{"refs/remotes/" + f.Remote + "/" + f.Base} // their tip may be one that was never fetched
	for _, line := range packets(advertised) {
		line, _, _ = strings.Cut(line, "\x00")
		if id, name, _ := strings.Cut(line, " "); len(id) == len(r.Commit) && strings.Trim(id, "0123456789abcdef") == "" {
			if theirs = append(theirs, id); name == ref {
				old = id
			}
		}
	}
	if old == r.Commit {
		return nil
	}
	// A forge takes any update that names the old commit: it is the client that declines to force one.
	if strings.Trim(old, "0") != "" && !from.holds(ctx, r.Commit, old) {
		return refuse("the forge's %s has commits that a push would drop: rename or delete it there", r.Branch)
	}
	pack, err := from.pack(ctx, r, theirs)
	if err != nil {
		return err
	}
	command := fmt.Sprintf("%s %s %s\x00report-status", old, r.Commit, ref)
	if len(r.Commit) == 64 {
		command += " object-format=sha256"
	}
	report, err := exchange(http.MethodPost, "git-receive-pack", bytes.NewReader(append(fmt.Appendf(nil, "%04x%s0000", len(command)+4, command), pack...)))
	lines := packets(report)
	switch said := render.Line(strings.Join(lines, "; "), 600); {
	case err != nil || slices.Contains(lines, "ok "+ref):
		return err
	case slices.ContainsFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "ng ") && !strings.Contains(line, "unpacker error")
	}):
		return refuse("the push of %s was rejected: %s", r.Branch, said)
	default:
		return errors.New("the push of " + r.Branch + " failed: " + cmp.Or(said, "the forge sent no report"))
	}
}

// packets splits git's length-prefixed lines, as far as they are whole.
func packets(data []byte) (lines []string) {
	for len(data) >= 4 {
		size, err := strconv.ParseUint(string(data[:4]), 16, 16)
		if size = max(size, 4); err != nil || int(size) > len(data) {
			break
		}
		if size > 4 {
			lines = append(lines, strings.TrimSuffix(string(data[4:size]), "\n"))
		}
		data = data[size:]
	}
	return lines
}
