package hosted

import (
	"context"
	"errors"
	"io"
)

// ErrNoImage means that a daemon's store has no image of that name.
var ErrNoImage = errors.New("it has no image of that name")

// An Image is one in a daemon's store.
type Image struct {
	ID   string                                        // changes with its content
	Save func(ctx context.Context, to io.Writer) error // writes it as `docker save` does
}
