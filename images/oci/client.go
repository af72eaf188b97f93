package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	maxSilence   = time.Minute
	maxRedirects = 5
)

// Send makes one download, of at most limit bytes.
func Send(transport http.RoundTripper, request *http.Request, limit int64) (*http.Response, error) {
	reply, err := newClient(transport, limit).Do(request)
	if failure, failed := errors.AsType[*url.Error](err); failed { // its URL may be a signed one
		return nil, failure.Err
	}
	return reply, nil
}

// newClient follows redirects with no credentials for another server.
func newClient(transport http.RoundTripper, maxReply int64) *http.Client {
	return &http.Client{Transport: watched{transport, maxReply}, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		first := earlier[0]
		if next.URL.Host != first.URL.Host || next.URL.Scheme != first.URL.Scheme {
			next.Header.Del("Authorization")
			next.Header.Del("Referer")
		}
		if first.Method != http.MethodGet {
			return http.ErrUseLastResponse
		} else if len(earlier) > maxRedirects {
			return fmt.Errorf("%s redirects more than %d times", first.URL.Host, maxRedirects)
		}
		return nil
	}}
}

// watched gives up on a reply that is too long, or that falls silent.
type watched struct {
	next     http.RoundTripper
	maxReply int64
}

func (w watched) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	silence := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("%s has sent nothing for %s", request.URL.Host, maxSilence)) })
	reply, err := w.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		silence.Stop()
		cancel(nil)
		return nil, err
	}
	reply.Body = &watchedBody{http.MaxBytesReader(nil, reply.Body, w.maxReply), silence, cancel}
	if reply.ContentLength > w.maxReply {
		return nil, errors.Join(tooLong(w.maxReply), reply.Body.Close())
	}
	return reply, nil
}

type watchedBody struct {
	io.ReadCloser
	silence *time.Timer
	cancel  context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(maxSilence)
	n, err := b.ReadCloser.Read(p)
	if over, isOver := errors.AsType[*http.MaxBytesError](err); isOver {
		err = tooLong(over.Limit)
	}
	return n, err
}

func tooLong(limit int64) error {
	return fmt.Errorf("the reply is larger than the limit of %d MiB", limit>>20)
}

func (b *watchedBody) Close() error {
	b.silence.Stop()
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
