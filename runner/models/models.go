// Package models finds local model servers and replays recorded replies.
package models

import (
	"context"
	"errors"
	"net/http"

	"sbx/internal/config"
)

// Discover lists the models of running local servers.
func Discover(context.Context) []config.Model { return nil }

// Complete fills in what the settings left open.
func Complete(_ context.Context, model config.Model, _ bool) (config.Model, error) {
	return model, errors.ErrUnsupported
}

// A Replay answers chat completions from a recording.
type Replay struct{}

// OpenReplay reads a recording.
func OpenReplay(string, int) (*Replay, error) { return nil, errors.ErrUnsupported }

// RoundTrip answers with the next reply.
func (*Replay) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.ErrUnsupported }
