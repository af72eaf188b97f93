package forge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/render"
)

// exchange speaks git's protocol, so that none of the person's git settings can redirect it or lend it their credentials.
// With no body, it asks for the refs.
func (f Forge) exchange(ctx context.Context, service string, body []byte) ([]byte, error) {
	method, route := http.MethodPost, service
	if body == nil {
		method, route = http.MethodGet, "info/refs?service="+service
	}
	request, err := http.NewRequestWithContext(ctx, method, "https://"+f.Host+"/"+f.Repository+".git/"+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if token := f.TokenFor(request.URL.Host); token != "" {
		request.SetBasicAuth("x-access-token", token)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/x-"+service+"-request")
		request.Header.Set("Accept", "application/x-"+service+"-result")
	}
	return f.send(request)
}

// list reads the forge's refs, and fetches the base.
func (v *visit) list(ctx context.Context) error {
	advertised, err := v.exchange(ctx, "git-receive-pack", nil)
	if err != nil {
		return err
	}
	lines, _ := packets(advertised)
	for _, line := range lines {
		line, _, _ = strings.Cut(line, "\x00")
		if id, name, _ := strings.Cut(line, " "); isID(id) {
			v.refs[name] = id
		}
	}
	_, err = v.fetch(ctx, v.Base)
	return err
}

func isID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == "" && strings.Trim(text, "0") != ""
}

func (v *visit) tip(branch string) string { return v.refs["refs/heads/"+branch] }

// fetch returns the tip of a branch, if the forge has it, once its objects are in the person's repository. It moves no ref.
func (v *visit) fetch(ctx context.Context, branch string) (string, error) {
	tip := v.tip(branch)
	if tip == "" || v.from.holds(ctx, tip, tip) {
		return tip, nil
	}
	known, err := v.known(ctx)
	if err != nil {
		return "", err
	}
	recent, err := v.from.run(ctx, "", "rev-list", "--max-count=256", "--ignore-missing", "HEAD", "--remotes="+v.Remote)
	if err != nil {
		return "", err
	}
	body := []byte(packet("want "+tip+" ofs-delta no-progress"+objectFormat(tip)+"\n") + "0000")
	for _, id := range slices.Concat(known[:min(len(known), 256)], strings.Fields(recent)) {
		body = append(body, packet("have "+id+"\n")...)
	}
	reply, err := v.exchange(ctx, "git-upload-pack", append(body, packet("done\n")...))
	if err == nil {
		_, pack := packets(reply)
		_, err = v.from.run(ctx, string(pack), "index-pack", "--stdin")
	}
	if err != nil {
		return "", fmt.Errorf("fetch %s, which `git fetch %s` would do too: %w", branch, v.Remote, err)
	}
	return tip, nil
}

// known returns those of the forge's tips that the person's repository has.
func (v *visit) known(ctx context.Context) (ids []string, err error) {
	answers, err := v.from.run(ctx, strings.Join(slices.Collect(maps.Values(v.refs)), "\n")+"\n", "cat-file", "--batch-check=%(objectname)")
	return slices.DeleteFunc(strings.Split(answers, "\n"), func(line string) bool { return !isID(line) }), err
}

// beyond lists a commit, and what the forge has, as git's --stdin and --revs read them.
func (v *visit) beyond(ctx context.Context, commit string) (string, error) {
	known, err := v.known(ctx)
	return strings.Join(append([]string{commit}, known...), "\n^") + "\n", err
}

// push moves the forge's branch on to a commit.
func (v *visit) push(ctx context.Context, branch, commit string) error {
	ref, old := "refs/heads/"+branch, v.tip(branch)
	if old == commit {
		return nil
	}
	// A forge takes any update that names the old commit: it is the client that declines to force one.
	if old != "" && !v.from.holds(ctx, commit, old) {
		return refuse("the forge's %s has commits that a push would drop: rename or delete it there", branch)
	}
	revisions, err := v.beyond(ctx, commit)
	if err != nil {
		return err
	}
	pack, err := v.from.run(ctx, revisions, "pack-objects", "--revs", "--stdout", "--quiet")
	if err != nil {
		return err
	}
	command := fmt.Sprintf("%s %s %s\x00report-status%s", cmp.Or(old, strings.Repeat("0", len(commit))), commit, ref, objectFormat(commit))
	report, err := v.exchange(ctx, "git-receive-pack", []byte(packet(command)+"0000"+pack))
	lines, _ := packets(report)
	switch said := render.Line(strings.Join(lines, "; "), 600); {
	case err != nil || slices.Contains(lines, "ok "+ref):
		return err
	case slices.ContainsFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "ng ") && !strings.Contains(line, "unpacker error")
	}):
		return refuse("the push of %s was rejected: %s", branch, said)
	default:
		return errors.New("the push of " + branch + " failed: " + cmp.Or(said, "the forge sent no report"))
	}
}

func objectFormat(id string) string {
	if len(id) == 64 {
		return " object-format=sha256"
	}
	return ""
}

func packet(line string) string { return fmt.Sprintf("%04x%s", len(line)+4, line) }

// packets splits git's length-prefixed lines, as far as they are whole, from what follows them.
func packets(data []byte) (lines []string, rest []byte) {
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
	return lines, data
}
