package imaging

import (
	"io"

	"sbx/images"
	"sbx/internal/config"
	"sbx/sandbox/engines"
)

// copyFromEngine brings an image from an engine's store into sbx's, unless that has it as it is now.
func (m *making) copyFromEngine(engine config.Engine, name string) (images.Stack, error) {
	image, err := engines.Image(m.ctx, engine, name)
	if err != nil {
		return images.Stack{}, err
	}
	store, key := m.Builder.Store, images.Key(engine, image.ID)
	if stack, known := store.Recall(key); known {
		return stack, nil
	}
	saved, into := io.Pipe()
	defer saved.Close()
	go func() { into.CloseWithError(image.Save(m.ctx, into)) }()
	stack, err := store.Import(m.ctx, saved, "", m.bar(name))
	if err != nil {
		return stack, err
	}
	return stack, store.Remember(key, stack)
}
