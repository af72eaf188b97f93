package oci

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A stalling server sends its text, of no stated length, and then nothing.
type stalling string

func (text stalling) RoundTrip(r *http.Request) (*http.Response, error) {
	silence := lastRead(func() error {
		<-r.Context().Done()
		return context.Cause(r.Context())
	})
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(io.MultiReader(strings.NewReader(string(text)), silence))}, nil
}

func TestADownloadEndsAtItsLimitOrInSilence(t *testing.T) {
	for size, want := range map[int]string{1 << 20: "a.test has sent nothing for 1m0s, after 1m0s", 1<<20 + 1: "the reply is larger than the limit of 1 MiB, after 0s"} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://a.test", nil)
			reply, err := Send(stalling(make([]byte, size)), request, 1<<20)
			if err != nil {
				t.Fatal(err)
			}
			defer reply.Body.Close()
			_, err = io.Copy(io.Discard, reply.Body)
			if got := fmt.Sprint(err, ", after ", time.Since(start)); got != want {
				t.Errorf("got %s", got)
			}
		})
	}
}
