// Package models chooses a run's models among those that are listed or can be found, asks their
// servers what the settings left open, and replays recorded replies in place of one.
package models

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/egress"
	"sbx/internal/config"
)

const (
	discoverTimeout = 700 * time.Millisecond
	ollamaPort      = "11434"
	llamaPort       = "8080"
)

// Discover lists the chat models of a running Ollama and llama.cpp, the best for
// coding first. It leaves out those that Ollama relays to a cloud.
func Discover(ctx context.Context) []config.Model {
	ctx, cancel := context.WithTimeout(ctx, discoverTimeout)
	defer cancel()
	var fromOllama, fromLlama []offer
	var group sync.WaitGroup
	if s, ok := nearbyServer(ollamaAddress(os.Getenv("OLLAMA_HOST"))); ok {
		group.Go(func() {
			listed, _, _ := s.ollamaOffers(ctx)
			fromOllama = s.describeAll(ctx, listed)
		})
	}
	if s, ok := nearbyServer("http://127.0.0.1:" + cmp.Or(strings.TrimSpace(os.Getenv("LLAMA_ARG_PORT")), llamaPort)); ok {
		group.Go(func() {
			// A server that wants a key is of no use until the person configures it.
			if offers, needsKey := s.chatOffers(ctx); !needsKey {
				fromLlama = offers
			}
		})
	}
	group.Wait()
	var found []config.Model
	for _, o := range best(append(fromOllama, fromLlama...)) {
		o.Context = cmp.Or(o.Context, localWindow)
		found = append(found, o.Model)
	}
	return found
}

// ollamaAddress reads OLLAMA_HOST as Ollama does: scheme, host and port are each optional.
func ollamaAddress(setting string) string {
	setting = strings.Trim(setting, " \t\r\"'")
	scheme, rest, hasScheme := strings.Cut(setting, "://")
	defaultPort := map[string]string{"http": "80", "https": "443"}[scheme]
	if !hasScheme {
		scheme, rest, defaultPort = "http", setting, ollamaPort
	}
	hostPort, path, _ := strings.Cut(rest, "/")
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		host, port = strings.Trim(hostPort, "[]"), defaultPort
	}
	switch host { // a server that listens everywhere is asked on loopback
	case "", "0.0.0.0":
		host = "127.0.0.1"
	case "::":
		host = "::1"
	}
	return scheme + "://" + net.JoinHostPort(host, port) + strings.TrimRight("/"+path, "/")
}

// nearbyServer accepts no name but localhost, since looking one up would already leave the machine.
func nearbyServer(address string) (server, bool) {
	endpoint, err := config.ParseEndpoint(strings.TrimSuffix(address, "/v1") + "/v1")
	if err != nil {
		return server{}, false
	}
	parsed, _ := url.Parse(endpoint) // it has been checked
	ip, _ := netip.ParseAddr(parsed.Hostname())
	return server{endpoint: endpoint}, parsed.Hostname() == "localhost" || egress.IsLocalAddress(ip)
}

// An offer is a model that a server lists. Its Context is what a run should use, or zero if unknown.
type offer struct {
	config.Model
	longest      int   // the window that it cannot exceed, or zero
	size         int64 // of its weights
	capabilities []string
	family       string
	relayed      bool
}

// answersTo reads a name as Ollama does.
func (o offer) answersTo(name string) bool {
	return egress.OllamaName(o.Name) == egress.OllamaName(name)
}

func (o offer) chats() bool {
	if len(o.capabilities) > 0 {
		return slices.Contains(o.capabilities, "completion")
	}
	return !o.named("embed", "rerank", "bge-", "minilm") && !strings.Contains(o.family, "bert")
}

func (o offer) named(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(o.Name), word) })
}

// merit is a guess from what servers tell: size, weighted by what the model was trained for.
func (o offer) merit() float64 {
	merit := float64(cmp.Or(o.size, 4<<30))
	if o.named("code", "devstral", "gpt-oss") {
		merit *= 8
	}
	if slices.Contains(o.capabilities, "tools") {
		merit *= 3
	}
	if o.named("-base", ":base") { // it follows no instructions
		merit /= 1000
	}
	return merit
}

// best returns the offers that can do a run's work on this side of the network, in order of merit.
func best(offers []offer) []offer {
	offers = slices.DeleteFunc(slices.Clone(offers), func(o offer) bool { return o.relayed || o.Name == "" || !o.chats() })
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(b.merit(), a.merit()) })
	return offers
}

// describeAll asks about the likeliest models first, in case time runs out.
func (s server) describeAll(ctx context.Context, listed []offer) []offer {
	offers := best(listed)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range offers {
		group.Go(func() error { return s.describe(ctx, &offers[i]) })
	}
	_ = group.Wait() // a model that is not described keeps what the list said
	return offers
}
