package models

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"sbx/internal/config"
)

// nearbyDialTimeout keeps a machine that is switched off from holding up every start.
const nearbyDialTimeout = 500 * time.Millisecond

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
			listed, _, err := server{model.Endpoint, nearbyDialTimeout}.ollamaOffers(ctx)
			all[i].Relayed = slices.ContainsFunc(listed, func(o offer) bool { return o.relayed && o.answersTo(model.Name) })
			failed, ok := errors.AsType[*net.OpError](err)
			all[i].Vouched, all[i].Down = !leavesDoubt(err), ok && failed.Op == "dial" || errors.Is(err, context.DeadlineExceeded)
		})
	}
	group.Wait()
	return all
}

// leavesDoubt reports whether a server may have a list of relayed models, though asking for it gave err.
func leavesDoubt(err error) bool {
	return err != nil && !errors.Is(err, statusError(http.StatusNotFound))
}
