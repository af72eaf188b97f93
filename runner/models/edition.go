package models

import (
	"context"
	"strconv"

	"sbx/internal/config"
)

// Edition tells apart the weights that a local server has had under one name: by Ollama's digest,
// or by the size that llama.cpp reports. It is empty if the server says neither.
func Edition(ctx context.Context, m config.Model) string {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	s := server{m.Endpoint, nearbyDialTimeout}
	var tags struct{ Models []ollamaFacts }
	_ = s.fetch(ctx, s.beside("/api/tags"), nil, &tags) // only Ollama has it
	for _, facts := range tags.Models {
		if facts.Digest != "" && (offer{Model: config.Model{Name: facts.Name}}).answersTo(m.Name) {
			return facts.Digest
		}
	}
	offers, _ := s.chatOffers(ctx)
	for _, o := range offers {
		if o.size > 0 && (len(offers) == 1 || o.answersTo(m.Name)) {
			return o.Name + ", " + strconv.FormatInt(o.size, 10) + " bytes"
		}
	}
	return ""
}
