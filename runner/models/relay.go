package models

import (
	"context"
	"slices"
	"strings"
	"sync"

	"sbx/internal/config"
)

// MarkRelayed asks the servers of the models that local picks which of them they pass on
// to a cloud, as Ollama does for a cloud model under any name. It returns a copy of all.
func MarkRelayed(ctx context.Context, all []config.Model, local func(config.Model) bool) []config.Model {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	all = slices.Clone(all)
	var group sync.WaitGroup
	for i, model := range all {
		if !local(model) || model.Name == "" { // Complete picks no relayed model for one with no name
			continue
		}
		group.Go(func() {
			listed, _ := server{model.Endpoint}.ollamaOffers(ctx)
			all[i].Relayed = slices.ContainsFunc(listed, func(o offer) bool {
				return o.relayed && (strings.EqualFold(o.Name, model.Name) || strings.EqualFold(o.Name, model.Name+":latest"))
			})
		})
	}
	group.Wait()
	return all
}
