package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"sbx/internal/config"
	"sbx/internal/render"
	"sbx/limits"
)

const (
	probeTimeout = 3 * time.Second
	// Windows, in tokens, for when neither the settings nor the server give one.
	localWindow  = 8192
	remoteWindow = 32768
	// widestWindow keeps prompts small and cheap where a model is listed with more.
	widestWindow = 128 << 10
	// ollamaChatWindow is the least that Ollama's compatible route holds. It cannot be asked for more.
	ollamaChatWindow = 4096
	longestReply     = 8192
)

// Complete fills in a model's Name, API, Context and Reply. With probe it asks the
// server, which must be local. One that does not answer leaves the defaults.
func Complete(ctx context.Context, model config.Model, probe bool) (config.Model, error) {
	var served offer
	if probe {
		var err error
		if served, err = ask(ctx, model); err != nil {
			return config.Model{}, err
		}
	}
	if model.API == config.Chat && served.API == config.Ollama {
		served.Context = ollamaChatWindow
	}
	model.Name = cmp.Or(model.Name, served.Name, "local")
	model.Vouched = model.Vouched || served.Vouched
	model.API = cmp.Or(model.API, served.API, config.Chat)
	if (served.relayed || model.NamesACloud()) && !model.Remote {
		return config.Model{}, fmt.Errorf("the model %q runs in a cloud, to which Ollama would relay the project's text: "+
			"pick a local model, or allow that with remote = true or --allow-remote", model.Name)
	}
	fallback := localWindow
	if model.Remote {
		fallback = min(cmp.Or(limits.LookUp(model.Endpoint, model.Name).Context, remoteWindow), widestWindow)
	}
	model.Context = cmp.Or(model.Context, served.Context, fallback)
	if served.longest > 0 {
		model.Context = min(model.Context, served.longest)
	}
	model.Reply = cmp.Or(model.Reply, min(model.Context/4, longestReply))
	if model.Reply >= model.Context {
		return config.Model{}, fmt.Errorf("a reply of %d tokens leaves no room for a prompt in the %d-token window of %q: "+
			"lower reply, or raise context", model.Reply, model.Context, model.Name)
	}
	return model, nil
}

// chatOffer is ask for a server that is not known to be Ollama.
func (s server) chatOffer(ctx context.Context, name string) offer {
	offers, _ := s.chatOffers(ctx)
	if i := slices.IndexFunc(offers, func(o offer) bool { return o.Name == name }); i >= 0 {
		return offers[i]
	}
	if len(offers) == 1 { // llama.cpp serves its one model under any name
		return offers[0]
	}
	if offers = best(offers); name == "" && len(offers) > 0 {
		return offers[0]
	}
	return offer{}
}

// ask returns what the server says of the model, or of its best one when the model has no name.
func ask(ctx context.Context, model config.Model) (offer, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	s := server{endpoint: model.Endpoint}
	offers, isOllama, err := s.ollamaOffers(ctx)
	if !isOllama {
		served := s.chatOffer(ctx, model.Name)
		served.Vouched = !leavesDoubt(err)
		return served, nil
	}
	if model.Name == "" {
		if offers = best(s.describeAll(ctx, offers)); len(offers) == 0 {
			return offer{}, fmt.Errorf("the Ollama at %s has no local chat model: get one, as with `ollama pull qwen3-coder`", model.Endpoint)
		}
		offers[0].Vouched = true
		return offers[0], nil
	}
	named := offer{Model: config.Model{Name: model.Name, API: config.Ollama}}
	if model.NamesACloud() { // asking about it would reach the cloud
		return named, nil
	}
	i := slices.IndexFunc(offers, func(o offer) bool { return o.answersTo(model.Name) })
	if i >= 0 {
		named = offers[i]
	}
	switch err := s.describe(ctx, &named); {
	case i < 0 && errors.Is(err, statusError(http.StatusNotFound)):
		return offer{}, fmt.Errorf("the Ollama at %s has no model %q: see `ollama list`, or run `ollama pull %s`",
			model.Endpoint, model.Name, render.Text(render.Shell(model.Name)))
	case i < 0 && err != nil:
		return offer{}, fmt.Errorf("ask the Ollama at %s about %q, which it does not list: %w", model.Endpoint, model.Name, err)
	case !named.chats():
		return offer{}, fmt.Errorf("the model %q cannot chat: pick another from `ollama list`", model.Name)
	}
	named.Vouched = true
	return named, nil
}
