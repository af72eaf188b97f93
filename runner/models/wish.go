package models

import (
	"cmp"
	"slices"

	"sbx/egress"
	"sbx/internal/config"
)

// A Wish is what the command line says of the model.
type Wish struct {
	Named
	AllowRemote   bool `json:"allow_remote,omitempty"`
	ContextTokens int  `json:"context_tokens,omitempty"`
	ReplyTokens   int  `json:"reply_tokens,omitempty"`
}

// Named picks the model. Giving any of it again replaces it all.
type Named struct {
	Model    string `json:"model,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	Replay   string `json:"replay,omitempty"`
}

// Over returns w, with kept filling in what w leaves out.
func (w Wish) Over(kept Wish) Wish {
	return Wish{
		Named:         cmp.Or(w.Named, kept.Named),
		AllowRemote:   w.AllowRemote || kept.AllowRemote,
		ContextTokens: cmp.Or(w.ContextTokens, kept.ContextTokens),
		ReplyTokens:   cmp.Or(w.ReplyTokens, kept.ReplyTokens),
	}
}

// NamesModel reports whether the person has picked the model, so that no other may stand in.
func (w Wish) NamesModel() bool { return w.Named != Named{} }

// Selects reports whether m is a model that w could mean.
func (w Wish) Selects(m config.Model) bool {
	return (w.Endpoint == "" || w.Endpoint == m.Endpoint) && (w.Model == "" || w.Model == m.Name || w.Model+":latest" == m.Name)
}

// WithEndpoint returns a copy of configured, with the model that --endpoint names if that is not among them.
func (w Wish) WithEndpoint(configured []config.Model) []config.Model {
	all := slices.Clone(configured)
	if w.Endpoint != "" && !slices.ContainsFunc(all, w.Selects) {
		all = append(all, config.Model{Name: w.Model, Endpoint: w.Endpoint})
	}
	return all
}

// Permit marks a model off the local network as allowed, if w or the mode stands for that yes.
func (w Wish) Permit(mode config.Mode, m config.Model) config.Model {
	m.Remote = m.Remote || (w.AllowRemote || mode == config.Online) && !egress.IsLocal(m)
	return m
}

// Describe names a model to the person.
func Describe(model config.Model, w Wish) string {
	switch {
	case w.Replay != "":
		return "none (replies come from the recording " + w.Replay + ")"
	case model.Name == "":
		return "the one at " + model.Endpoint
	}
	return model.Name + " at " + model.Endpoint
}
