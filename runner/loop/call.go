package loop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"sbx/internal/render"
	"sbx/runner/step"
)

const (
	attempts      = 6
	firstWait     = 500 * time.Millisecond
	longestPause  = 4 * time.Second  // of our own choosing: the waits add up to 11.5 s
	longestWait   = 10 * time.Minute // at the server's request
	localTimeout  = time.Hour
	remoteTimeout = 20 * time.Minute
	maxResponse   = 16 * step.MaxReply // escapes and reasoning come on top of the text
)

// ask sends the prompt until there is a reply, or no hope of one.
func ask(ctx context.Context, model step.Model, p prompt, onRetry func(step.Retry)) (step.Reply, *step.Failure) {
	transport, err := transportFor(model)
	if err != nil {
		return step.Reply{}, &step.Failure{Message: err.Error()}
	}
	completionTokens := wantsCompletionTokens(model)
	for attempt := 1; ; attempt++ {
		address, body := request(model, p, completionTokens)
		reply, failed := post(ctx, transport, model, address, body)
		if failed == nil {
			return reply, nil
		}
		wait := max(failed.retryAfter, min(firstWait<<(attempt-1), longestPause))
		if failed.status == http.StatusBadRequest && !completionTokens && strings.Contains(failed.message, "'max_completion_tokens' instead") {
			completionTokens, failed.passing, wait = true, true, 0 // a deployment's name hid which model it is
		}
		failure := &step.Failure{Status: failed.status, Message: failed.message}
		switch {
		case !failed.passing || ctx.Err() != nil:
			return step.Reply{}, failure
		case wait > longestWait:
			failure.Message += fmt.Sprintf(" (it asks for a wait of %s)", wait.Round(time.Second))
			return step.Reply{}, failure
		case attempt == attempts:
			failure.Message += fmt.Sprintf(" (gave up after %d attempts)", attempts)
			return step.Reply{}, failure
		}
		if onRetry != nil {
			onRetry(step.Retry{Attempt: attempt, Of: attempts, Wait: wait, Cause: failed.message})
		}
		select {
		case <-ctx.Done():
			return step.Reply{}, failure
		case <-time.After(wait):
		}
	}
}

func post(ctx context.Context, transport *http.Transport, model step.Model, address, body string) (step.Reply, *callError) {
	timeout := localTimeout
	if model.Remote {
		timeout = remoteTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no reply came in %s", timeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(body))
	if err != nil {
		return step.Reply{}, &callError{message: err.Error()}
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "sbx")
	authorise(req.Header, model)
	resp, err := transport.RoundTrip(req) // unlike a client, it follows no redirect
	if err != nil {
		return step.Reply{}, broken(ctx, err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse+1))
	switch {
	case resp.StatusCode == http.StatusInternalServerError && strings.Contains(string(data), "error parsing tool call"):
		// Ollama reports a model's malformed call as its own failure. The model must hear of it.
		return step.Reply{}, nil
	case resp.StatusCode != http.StatusOK:
		return step.Reply{}, refusal(resp.StatusCode, resp.Header, data)
	case err != nil:
		return step.Reply{}, broken(ctx, err)
	case len(data) > maxResponse:
		return step.Reply{CutOff: true}, nil
	}
	return readResponse(model, data)
}

func broken(ctx context.Context, err error) *callError {
	if refused, ok := errors.AsType[*callError](err); ok {
		return refused
	}
	if ctx.Err() != nil {
		return &callError{message: "the call to the model ended: " + context.Cause(ctx).Error()}
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return &callError{message: "the connection to the model failed: " + render.Line(err.Error(), 300), passing: !untrusted}
}

// pool keeps connections open from step to step.
var pool struct {
	sync.Mutex
	proxy, ca string
	transport *http.Transport
}

func transportFor(model step.Model) (*http.Transport, error) {
	pool.Lock()
	defer pool.Unlock()
	if pool.transport != nil && pool.proxy == model.Proxy && pool.ca == string(model.CA) {
		return pool.transport, nil
	}
	proxy, err := url.Parse(model.Proxy)
	if err != nil || proxy.Host == "" {
		return nil, fmt.Errorf("the model is reached only through the proxy, and %q is not a proxy's URL", model.Proxy)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(model.CA) // with none, nothing is trusted
	if pool.transport != nil {
		pool.transport.CloseIdleConnections()
	}
	pool.proxy, pool.ca = model.Proxy, string(model.CA)
	pool.transport = &http.Transport{
		Proxy:                  http.ProxyURL(proxy),
		OnProxyConnectResponse: checkTunnel,
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout:    time.Minute,
		IdleConnTimeout:        30 * time.Second,
	}
	return pool.transport, nil
}

// checkTunnel keeps the status and reason of a refused CONNECT, which the transport would drop.
func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	var reason []byte
	if resp.ContentLength > 0 || len(resp.TransferEncoding) > 0 { // any other body may never end
		reason, _ = io.ReadAll(io.LimitReader(resp.Body, 4096)) // the status is enough without it
	}
	return refusal(resp.StatusCode, resp.Header, reason)
}
