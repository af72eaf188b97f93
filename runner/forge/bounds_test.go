package forge

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// A boundless forge never ends its reply.
type boundless struct{}

func (boundless) Read(p []byte) (int, error) { return len(p), nil }

func (b boundless) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(b)}, nil
}

func TestAReplyAndAPushAreBounded(t *testing.T) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://forge.test/a", nil)
	if _, err := (Forge{Transport: boundless{}}).send(request); !strings.Contains(fmt.Sprint(err), "over 64MiB") {
		t.Errorf("the reply gave %v", err)
	}
	if _, err := new(bounded).Write(make([]byte, maxPack+1)); !strings.Contains(fmt.Sprint(err), "over 512MiB") {
		t.Errorf("the push gave %v", err)
	}
}
