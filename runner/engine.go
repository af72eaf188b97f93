package runner

import (
	"context"

	"sbx/internal/config"
	"sbx/sandbox"
	"sbx/sandbox/engines"
)

// startOn starts a container on the engine of that name.
func startOn(ctx context.Context, name config.Engine, plan sandbox.Plan) (*sandbox.Container, error) {
	engine, err := engines.Find(name)
	if err != nil {
		return nil, err
	}
	return sandbox.Start(ctx, engine, plan)
}

func (s *supervisor) sayFlaw(container *sandbox.Container) {
	if flaw := container.Flaw(); flaw != "" {
		s.say("%s", flaw)
	}
}
