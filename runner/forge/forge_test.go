package forge

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

type roundTrip func(*http.Request) (*http.Response, error)

func (do roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return do(r) }

func TestGitHubsTwoHostsEachGetTheirOwnToken(t *testing.T) {
	sent := map[string]string{}
	f := Forge{Host: "github.com", Repository: "team/app", TokenFor: func(host string) string { return "for-" + host }}
	f.Transport = roundTrip(func(r *http.Request) (*http.Response, error) {
		_, password, _ := r.BasicAuth()
		if sent[r.URL.Host] = password; password != "" {
			return nil, errors.New("enough")
		}
		sent[r.URL.Host] = r.Header.Get("Authorization")
		return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(strings.NewReader("{}"))}, nil
	})
	_, _, err := f.locate(t.Context())
	if !strings.Contains(fmt.Sprint(err), "a secret for api.github.com") {
		t.Errorf("got %v", err)
	}
	_, _ = f.exchange(t.Context(), "git-receive-pack", nil)
	if got := fmt.Sprint(sent); got != "map[api.github.com:Bearer for-api.github.com github.com:for-github.com]" {
		t.Errorf("got %s", got)
	}
}
