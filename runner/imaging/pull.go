package imaging

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/images"
	"sbx/images/oci"
	"sbx/internal/config"
	"sbx/internal/render"
)

const (
	// mirrorService is the service that stands in for registries.
	mirrorService = "registry"
	// askPatience is how long a registry has to answer for a tag that was pulled before.
	askPatience = 10 * time.Second
)

// pull returns the image that a reference stands for, which is the same for the rest of the run.
func (m *making) pull(ctx context.Context, text string) (images.Stack, error) {
	ref, err := oci.ParseReference(text)
	if err != nil {
		return images.Stack{}, err
	}
	name := ref.String()
	if stack, done := m.pulled[name]; done {
		return stack, nil
	}
	if digest := m.next.Pulled[name]; digest != "" {
		ref.Digest = digest
	}
	approved := slices.Contains(m.approved, ref.Name())
	stack, err := m.fetch(ctx, ref, approved)
	if err != nil {
		return stack, fmt.Errorf("pull %s: %w", ref, err)
	}
	if m.pulled[name] = stack; approved {
		m.trusted = append(m.trusted, stack.Digest)
	}
	if m.next.Pulled == nil {
		m.next.Pulled = map[string]string{}
	}
	m.next.Pulled[name] = stack.Digest
	return stack, nil
}

func (m *making) fetch(ctx context.Context, ref oci.Reference, approved bool) (stack images.Stack, err error) {
	store := m.Builder.Store
	// What the store remembers may have been pulled with a login, for another project.
	known, wasPulled := store.Recall(ref.String())
	if wasPulled = wasPulled && approved; !wasPulled {
		known = images.Stack{}
	} else if ref.Digest != "" {
		return known, nil
	}
	defer func() { // the registry is sbx's to reach, and no build's or agent's
		m.basis = ""
		err = errors.Join(err, m.grant(images.Stack{}))
	}()
	asking := ctx
	if wasPulled {
		var cancel func()
		asking, cancel = context.WithTimeout(ctx, askPatience)
		defer cancel()
	}
	image, err := m.ask(asking, ref, known.Digest, approved)
	switch {
	case err != nil && wasPulled && ctx.Err() == nil && !errors.Is(err, oci.ErrMismatch):
		m.Note("%s is used as it was last pulled, since its registry cannot be asked: %s", ref, render.Line(err.Error(), 200))
		return known, nil
	case err != nil:
		return stack, err
	case image.Digest == known.Digest:
		return known, nil
	}
	if stack, err = store.Pull(ctx, image, m.bar(ref.String())); err != nil || !approved {
		return stack, err
	}
	exact := ref
	exact.Digest = stack.Digest
	return stack, errors.Join(store.Remember(ref.String(), stack), store.Remember(exact.String(), stack))
}

// ask reads the manifest from the mirror that the mode picks, if there is one, and else from the registry.
func (m *making) ask(ctx context.Context, ref oci.Reference, known string, approved bool) (image oci.Image, err error) {
	from := func(server url.URL, repository, loginHost string) (oci.Image, error) {
		registry := &oci.Registry{URL: server, Repository: repository, Transport: m.Transport(), Known: known}
		if approved {
			registry.Transport = &puller{making: m, registry: server.Hostname(), next: registry.Transport, services: map[string]config.Service{}}
			registry.Login = func() (oci.Login, error) { return oci.FindLogin(loginHost, m.Home, m.Project) }
		}
		return registry.Image(ctx, ref)
	}
	server := ref.Server()
	_, mirrored := m.Settings.Services[mirrorService].In(m.Settings.Mode)
	if mirror, _ := url.Parse(mirrored); mirrored != "" && !isNear(server.Hostname()) { // the settings have checked it
		repository := ref.Repository
		if ref.Host != oci.Hub { // so that no one's image on the Hub can stand in for it
			repository = server.Hostname() + "/" + repository
		}
		image, err = from(url.URL{Scheme: mirror.Scheme, Host: mirror.Host}, path.Join(mirror.Path, repository), mirror.Host)
		if err == nil || errors.Is(err, oci.ErrMismatch) {
			return image, err
		}
	}
	image, failure := from(server, ref.Repository, ref.Host)
	if failure == nil {
		return image, nil
	}
	return image, errors.Join(err, failure)
}

// isNear reports whether a host is, by its form, on this machine or its network.
func isNear(host string) bool {
	address, _ := netip.ParseAddr(host)
	return oci.IsLoopback(host) || address.IsPrivate()
}

// A puller sends one pull's requests through the proxy. To name an image is to allow reading
// from its registry, and from the servers to which that sends its logins and downloads.
type puller struct {
	*making
	registry string
	next     http.RoundTripper

	mu       sync.Mutex
	seen     []string
	services map[string]config.Service
	rules    []string
}

func (p *puller) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := p.admit(request.Method, request.URL); err != nil {
		return nil, err
	}
	return p.next.RoundTrip(request)
}

func (p *puller) admit(method string, to *url.URL) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	const mostServers = 16
	origin, host := to.Scheme+"://"+to.Host, to.Hostname()
	_, notLiteral := netip.ParseAddr(host)
	switch {
	case slices.Contains(p.seen, method+origin) || len(p.seen) == mostServers || strings.Contains(host, "*"):
		return nil
	case host == p.registry || isNear(p.registry) && isNear(host):
		service := config.Service{Remote: origin, Methods: []string{method}}
		if p.Settings.Mode == config.Offline {
			service.Local = origin
		}
		p.services[strings.TrimSuffix(fmt.Sprint("image-", len(p.seen)), "-0")] = service
	case notLiteral != nil && to.Scheme == "https" && !strings.HasSuffix("."+strings.ToLower(strings.TrimSuffix(host, ".")), ".localhost"):
		p.rules = append(p.rules, method+" "+to.Host) // such a rule covers no local address
	default:
		return nil // the run's own rules decide
	}
	p.seen = append(p.seen, method+origin)
	err := p.widen(p.services, p.rules)
	if err != nil && p.Settings.Mode == config.Offline {
		return fmt.Errorf("the mode is offline, and %s is not known to be local: pull the image once in another mode, "+
			"or name a mirror as local under [service.%s]", host, mirrorService)
	}
	return err
}

// bar returns what shows the progress of a pull.
func (m Maker) bar(name string) images.Progress {
	var mu sync.Mutex
	shown := int64(-1)
	return func(done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		if shown < 0 {
			m.Say("pulling %s (%s)", name, render.Size(total/2))
		}
		const width = 25
		if percent := min(100, done*100/max(total, 1)); percent > shown {
			shown = percent
			m.Progress.Show(fmt.Sprintf("[%-*s] %3d%%", width, strings.Repeat("=", int(percent)*width/100), percent))
		}
		if done == total {
			m.Progress.Show("")
		}
	}
}
