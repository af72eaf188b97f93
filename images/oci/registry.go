package oci

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"sbx/internal/render"
)

const (
	acceptedManifests = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " +
		"application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
	maxSilence   = time.Minute
	maxRedirects = 5
)

// A Registry is one repository at one server.
type Registry struct {
	URL        url.URL // its scheme and host
	Repository string
	Transport  http.RoundTripper
	Login      func() (Login, error) // nil to stay anonymous

	mu            sync.Mutex
	authorization string
}

// IsLoopback reports whether a host with no port can only be this machine.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

// Server returns where the reference's registry is asked first.
func (r Reference) Server() url.URL {
	server := url.URL{Scheme: "https", Host: r.Host}
	if r.Host == Hub {
		server.Host = "registry-1." + Hub
	} else if r.Plain || IsLoopback(server.Hostname()) && server.Port() != "" {
		server.Scheme = "http"
	}
	return server
}

// Image reads the manifest that ref's digest names, or else its tag.
func (r *Registry) Image(ctx context.Context, ref Reference) (Image, error) {
	read := func() ([]byte, error) { return readDocument(r.open(ctx, manifests, cmp.Or(ref.Digest, ref.Tag))) }
	document, err := read()
	// This is how a server that wants TLS answers plain HTTP.
	if no, refused := errors.AsType[*statusError](err); refused && no.status == http.StatusBadRequest && r.URL.Scheme == "http" {
		r.URL.Scheme = "https"
		document, err = read()
	}
	if err != nil {
		return Image{}, err
	}
	if ref.Digest != "" && DigestOf(document) != ref.Digest {
		return Image{}, fmt.Errorf("the manifest %w", ErrMismatch)
	}
	return load(ctx, r, document)
}

type statusError struct {
	host, text string
	status     int
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s: %s", e.host, e.status, http.StatusText(e.status), e.text)
	switch e.status {
	case http.StatusUnauthorized:
		return text + "\nCheck the name, and if the image is private, run `docker login` or `podman login` for its registry"
	case http.StatusNotFound:
		return text + "\nCheck the name and the tag"
	}
	return text
}

// content returns the body of a good reply.
func content(reply *http.Response) (io.ReadCloser, error) {
	if reply.StatusCode == http.StatusOK {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 4096)) // the status says enough
	var listed struct{ Errors []struct{ Message string } }
	if json.Unmarshal(text, &listed) == nil && len(listed.Errors) > 0 {
		text = []byte(listed.Errors[0].Message)
	}
	return nil, &statusError{reply.Request.URL.Host, render.Line(string(text), 500), reply.StatusCode}
}

func (r *Registry) open(ctx context.Context, kind, name string) (io.ReadCloser, error) {
	for tried := false; ; tried = true {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL.JoinPath("v2", r.Repository, kind, name).String(), nil)
		if err != nil {
			return nil, err
		}
		if kind == manifests {
			request.Header.Set("Accept", acceptedManifests)
		}
		r.mu.Lock()
		if r.authorization != "" {
			request.Header.Set("Authorization", r.authorization)
		}
		r.mu.Unlock()
		reply, err := Send(r.Transport, request)
		if err != nil {
			return nil, err
		}
		// Only the registry itself may say where the person's login goes.
		if reply.StatusCode != http.StatusUnauthorized || tried || reply.Request.URL.Host != r.URL.Host {
			return content(reply)
		}
		if err := errors.Join(reply.Body.Close(), r.authorize(ctx, reply.Header.Get("WWW-Authenticate"))); err != nil {
			return nil, err
		}
	}
}

// Send follows redirects with no credentials for another server, and gives up on a minute of silence.
func Send(transport http.RoundTripper, request *http.Request) (*http.Response, error) {
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Host != request.URL.Host || next.URL.Scheme != request.URL.Scheme {
			next.Header.Del("Authorization")
			next.Header.Del("Referer")
		}
		if len(earlier) > maxRedirects || request.Method != http.MethodGet {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	ctx, cancel := context.WithCancelCause(request.Context())
	silence := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("%s has sent nothing for %s", request.URL.Host, maxSilence)) })
	reply, err := client.Do(request.WithContext(ctx))
	if failure, failed := errors.AsType[*url.Error](err); failed { // its URL may be a signed one
		silence.Stop()
		return nil, failure.Err
	}
	reply.Body = &watchedBody{reply.Body, silence, cancel}
	return reply, nil
}

type watchedBody struct {
	io.ReadCloser
	silence *time.Timer
	cancel  context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(maxSilence)
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	b.silence.Stop()
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

var challengeField = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\w+)=(?:"([^"]*)"|([^\s,]*))`) })

// authorize answers a challenge, with the person's login where that travels safely.
func (r *Registry) authorize(ctx context.Context, challenge string) (err error) {
	scheme, rest, _ := strings.Cut(challenge, " ")
	fields := map[string]string{}
	for _, field := range challengeField().FindAllStringSubmatch(rest, -1) {
		fields[strings.ToLower(field[1])] = field[2] + field[3]
	}
	isSafe := func(to *url.URL) bool { return to.Scheme == "https" || IsLoopback(to.Hostname()) }
	var login Login
	if r.Login != nil && isSafe(&r.URL) {
		if login, err = r.Login(); err != nil {
			return err
		}
	}
	authorization := login.basic()
	if strings.EqualFold(scheme, "bearer") {
		realm, err := url.Parse(fields["realm"])
		if err != nil || realm.Host == "" || login != (Login{}) && !isSafe(realm) {
			return fmt.Errorf("%s wants a login at %.100q, which is not an https URL", r.URL.Host, fields["realm"])
		}
		if authorization, err = r.token(ctx, realm, fields["service"], login); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.authorization = authorization
	return nil
}

func (l Login) basic() string {
	if l.Password == "" {
		return ""
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(l.User+":"+l.Password))
}

func (r *Registry) token(ctx context.Context, realm *url.URL, service string, login Login) (string, error) {
	form, method, body := realm.Query(), http.MethodGet, ""
	form.Set("service", service)
	form.Set("scope", "repository:"+r.Repository+":pull")
	if login.Refresh == "" {
		realm.RawQuery = form.Encode()
	} else {
		form.Set("grant_type", "refresh_token")
		form.Set("refresh_token", login.Refresh)
		form.Set("client_id", "sbx")
		method, body = http.MethodPost, form.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, method, realm.String(), strings.NewReader(body))
	if err != nil {
		return "", err
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else if login.Password != "" {
		request.Header.Set("Authorization", login.basic())
	}
	reply, err := Send(r.Transport, request)
	if err != nil {
		return "", err
	}
	document, err := readDocument(content(reply))
	if err != nil {
		return "", err
	}
	var granted struct {
		Token       string
		AccessToken string `json:"access_token"`
	}
	if json.Unmarshal(document, &granted) != nil || granted.Token+granted.AccessToken == "" {
		return "", fmt.Errorf("%s gave no token", realm.Host)
	}
	return "Bearer " + cmp.Or(granted.Token, granted.AccessToken), nil
}
