// Package forge pushes a branch that holds one task's work, and opens a pull request for it, on GitHub, GitLab or Gitea.
// It can change nothing else there.
package forge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"sbx/internal/program"
	"sbx/internal/record"
	"sbx/internal/render"
)

const (
	maxReply = 64 << 20 // of a forge
	maxBody  = 60_000   // GitHub takes no description past 65,536 characters
)

// A Forge is one repository on one.
type Forge struct {
	Host, Repository string                   // HOST[:PORT], and OWNER/NAME
	Remote           string                   // the person's name for it
	Base             string                   // the branch that requests go into; empty for the default one
	TokenFor         func(host string) string // "" for none
	Transport        http.RoundTripper

	bases []record.Limit // of each limit on requests, only the bases that it grants
}

// A Refusal is a no that only the person can turn into a yes. Any other error is a failure of the tools.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

func refuse(format string, args ...any) error {
	return Refusal{fmt.Errorf(program.Reword(format), args...)}
}

// An api is where one kind of forge keeps the repository.
type api struct {
	url    string
	gitLab bool
}

func (f Forge) apis() []api {
	if f.Host == "github.com" || strings.HasSuffix(f.Host, ".ghe.com") {
		return []api{{url: "https://api." + f.Host + "/repos/" + f.Repository}}
	}
	site := "https://" + f.Host + "/api/"
	return []api{{site + "v4/projects/" + url.PathEscape(f.Repository), true}, {url: site + "v1/repos/" + f.Repository}, {url: site + "v3/repos/" + f.Repository}}
}

func (f Forge) apiHost() string {
	host, _, _ := strings.Cut(strings.TrimPrefix(f.apis()[0].url, "https://"), "/")
	return host
}

func (a api) requests() string {
	if a.gitLab {
		return a.url + "/merge_requests"
	}
	return a.url + "/pulls"
}

// open asks the forge for a request into a branch, and returns its address.
func (v *visit) open(ctx context.Context, r Request, into string) (string, error) {
	r.Body = render.Cut(r.Body, maxBody)
	fields := map[string]string{"title": r.Title, "body": r.Body, "head": r.Branch, "base": into}
	if v.at.gitLab {
		fields = map[string]string{"title": r.Title, "description": r.Body, "source_branch": r.Branch, "target_branch": into}
	}
	body, _ := json.Marshal(fields) // plain data always encodes
	var opened listed
	if err := v.call(ctx, http.MethodPost, v.at.requests(), body, &opened); err != nil {
		return "", err
	}
	if opened.address() == "" {
		return "", errors.New("the forge took the request, but gave no address for it")
	}
	return opened.address(), nil
}

// locate finds the API that knows the repository, and its default branch.
func (f Forge) locate(ctx context.Context) (api, string, error) {
	var failures []error
	for _, at := range f.apis() {
		var repository struct {
			DefaultBranch string `json:"default_branch"`
		}
		err := f.call(ctx, http.MethodGet, at.url, nil, &repository)
		if err == nil && repository.DefaultBranch != "" {
			return at, repository.DefaultBranch, nil
		}
		if _, unknown := errors.AsType[*json.SyntaxError](err); err != nil && !unknown && !errors.Is(err, errNotFound) {
			failures = append(failures, err)
		}
	}
	return api{}, "", cmp.Or(append(failures, refuse("%s shows no repository %s with a branch: check the name, and that a secret for %s may read it", f.Host, f.Repository, f.apiHost()))...)
}

// listed is a request as any of the forges describes it. It is zero for none.
type listed struct {
	Page       string `json:"html_url"`
	WebURL     string `json:"web_url"`
	Source     string `json:"source_branch"`
	Target     string `json:"target_branch"`
	SHA, State string
	Head       struct{ SHA, Ref string }
	Base       any
}

func (l listed) address() string { return render.Line(cmp.Or(l.Page, l.WebURL), 500) }
func (l listed) commit() string  { return cmp.Or(l.Head.SHA, l.SHA) }
func (l listed) closed() bool    { return l.State == "closed" || l.State == "merged" }

func (l listed) into() string {
	base, _ := l.Base.(map[string]any)
	ref, _ := base["ref"].(string)
	return cmp.Or(ref, l.Target)
}

// find returns the newest request of the work's branch or commit. Each forge ignores the others' filters, and Gitea has none.
func (v *visit) find(ctx context.Context, w Work) (listed, error) {
	const pageSize, mostPages = 50, 20
	owner, _, _ := strings.Cut(v.Repository, "/")
	query := url.Values{"state": {"all"}, "head": {owner + ":" + w.Branch}, "source_branch": {w.Branch}, "limit": {fmt.Sprint(pageSize)}, "per_page": {fmt.Sprint(pageSize)}}
	for page := 1; page <= mostPages; page++ {
		var all []listed
		query.Set("page", fmt.Sprint(page))
		if err := v.call(ctx, http.MethodGet, v.at.requests()+"?"+query.Encode(), nil, &all); err != nil {
			return listed{}, err
		}
		if i := slices.IndexFunc(all, func(l listed) bool { return l.commit() == w.Commit || cmp.Or(l.Head.Ref, l.Source) == w.Branch }); i >= 0 {
			return all[i], nil
		}
		if len(all) < pageSize {
			break
		}
	}
	return listed{}, nil
}

func (f Forge) call(ctx context.Context, method, address string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if request.Header.Set("Accept", "application/json"); body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if token := f.TokenFor(request.URL.Host); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := f.send(request)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(reply, answer); err != nil {
		return fmt.Errorf("read the forge's answer to %s %s: %w", method, request.URL.Path, err)
	}
	return nil
}

var errNotFound = errors.New("404 Not Found")

// send follows no redirect.
func (f Forge) send(request *http.Request) ([]byte, error) {
	request.Header.Set("User-Agent", "sbx")
	reply, err := f.Transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("reach %s: %w", request.URL.Host, err)
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(io.LimitReader(reply.Body, maxReply+1))
	what := request.Method + " " + request.URL.Path
	switch code := reply.StatusCode; {
	case len(data) > maxReply:
		return nil, fmt.Errorf("%s got a reply of over %s", what, render.Size(maxReply))
	case code/100 == 2:
		return data, err
	case code == http.StatusNotFound:
		return nil, refuse("%s got %w", what, errNotFound)
	case code == http.StatusUnauthorized || code == http.StatusForbidden || code/100 == 3:
		return nil, refuse("%s got %s: %s", what, reply.Status, render.Line(string(data), 600))
	}
	return nil, fmt.Errorf("%s got %s: %s", what, reply.Status, render.Line(string(data), 600))
}
