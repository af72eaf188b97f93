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
	"slices"
	"sync"

	"github.com/containerd/containerd/v2/core/remotes/docker/auth"
	remote "github.com/containerd/containerd/v2/core/remotes/errors"

	"sbx/internal/render"
)

const acceptedManifests = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " +
	"application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"

// A Registry is one repository at one server.
type Registry struct {
	URL        url.URL // its scheme and host
	Repository string
	Transport  http.RoundTripper
	Login      func() (Login, error) // nil to stay anonymous
	Known      string                // the digest of an image that the caller has, of which Image gives no more than that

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
	if DigestOf(document) == r.Known {
		return Image{Digest: r.Known}, nil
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
	return nil, refusal(reply.Request.URL.Host, reply.StatusCode, text)
}

func refusal(host string, status int, text []byte) error {
	var said struct {
		Message string // the proxy's
		Errors  []struct{ Message string }
	}
	if _ = json.Unmarshal(text, &said); len(said.Errors) > 0 { // any other body is shown as it is
		text = []byte(said.Errors[0].Message)
	} else if said.Message != "" {
		text = []byte(said.Message)
	}
	return &statusError{host, render.Line(string(text), 500), status}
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
		reply, err := Send(r.Transport, request, maxBlob)
		if err != nil {
			return nil, err
		}
		// Only the registry itself may say where the person's login goes.
		if reply.StatusCode != http.StatusUnauthorized || tried || reply.Request.URL.Host != r.URL.Host {
			return content(reply)
		}
		if err := errors.Join(reply.Body.Close(), r.authorize(ctx, auth.ParseAuthHeader(reply.Header))); err != nil {
			return nil, err
		}
	}
}

// authorize answers a challenge, with the person's login where that travels safely.
func (r *Registry) authorize(ctx context.Context, challenges []auth.Challenge) (err error) {
	var login Login
	if r.Login != nil && isSafe(&r.URL) {
		if login, err = r.Login(); err != nil {
			return err
		}
	}
	authorization := ""
	if i := slices.IndexFunc(challenges, func(c auth.Challenge) bool { return c.Scheme == auth.BearerAuth }); i >= 0 {
		token, err := r.token(ctx, challenges[i].Parameters, login)
		if err != nil {
			return err
		}
		authorization = "Bearer " + token
	} else if login.User != "" {
		authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(login.User+":"+login.Secret))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.authorization = authorization
	return nil
}

func isSafe(to *url.URL) bool { return to.Scheme == "https" || IsLoopback(to.Hostname()) }

func (r *Registry) token(ctx context.Context, challenge map[string]string, login Login) (token string, err error) {
	realm, err := url.Parse(challenge["realm"])
	if err != nil || realm.Host == "" || login != (Login{}) && !isSafe(realm) {
		return "", fmt.Errorf("%s wants a login at %.100q, which is not an https URL", r.URL.Host, challenge["realm"])
	}
	client := newClient(r.Transport, maxDocument)
	asked := auth.TokenOptions{
		Realm: realm.String(), Service: challenge["service"], Scopes: []string{"repository:" + r.Repository + ":pull"}, Username: login.User, Secret: login.Secret,
	}
	if login.User == "" && login.Secret != "" {
		var granted *auth.OAuthTokenResponse
		if granted, err = auth.FetchTokenWithOAuth(ctx, client, nil, "sbx", asked); err == nil {
			return granted.AccessToken, nil
		}
	} else {
		var granted *auth.FetchTokenResponse
		if granted, err = auth.FetchToken(ctx, client, nil, asked); err == nil {
			return granted.Token, nil
		}
	}
	if no, refused := errors.AsType[remote.ErrUnexpectedStatus](err); refused {
		return "", refusal(realm.Host, no.StatusCode, no.Body)
	}
	return "", fmt.Errorf("log in at %s: %w", realm.Host, err)
}
