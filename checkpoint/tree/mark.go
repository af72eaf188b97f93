package tree

import (
	"context"
	"slices"

	"sbx/checkpoint/store"
)

// The ways in which stored bytes are used. One string can be a file and a tree at once.
const (
	asBytes = 1 << iota
	asChunkList
	asTree
)

// Marks are the contents that some trees need, each with the round in which it was first needed.
type Marks struct {
	Round int
	Bytes int64 // what they take in the store

	forest *Forest
	marks  map[store.ID]mark
}

type mark struct {
	round int32
	uses  byte
}

// NewMarks returns no marks yet.
func (f *Forest) NewMarks() *Marks { return &Marks{forest: f, marks: map[store.ID]mark{}} }

// Needed reports whether a tree that was added up to the given round needs id.
func (m *Marks) Needed(id store.ID, round int) bool {
	found, marked := m.marks[id]
	return marked && int(found.round) <= round
}

// Add marks all that a tree needs, at a cost that grows with what is not marked yet.
func (m *Marks) Add(ctx context.Context, root store.ID) error {
	if fresh, err := m.mark(root, asTree); !fresh || err != nil {
		return err
	}
	entries, err := m.forest.Entries(root)
	for _, e := range entries {
		switch {
		case err != nil:
		case e.IsDir():
			err = m.Add(ctx, e.ID)
		case e.Chunked:
			err = m.addChunks(e.ID)
		default:
			_, err = m.mark(e.ID, asBytes)
		}
	}
	if err != nil {
		return err
	}
	return ctx.Err()
}

func (m *Marks) addChunks(list store.ID) error {
	if fresh, err := m.mark(list, asChunkList); !fresh || err != nil {
		return err
	}
	ids, err := m.forest.Get(list)
	for id := range slices.Chunk(ids, len(list)) {
		if err == nil {
			_, err = m.mark(store.ID(id), asBytes)
		}
	}
	return err
}

func (m *Marks) mark(id store.ID, use byte) (fresh bool, err error) {
	found, marked := m.marks[id]
	if id == (store.ID{}) || found.uses&use != 0 {
		return false, nil
	}
	if !marked {
		cost, err := m.forest.Cost(id)
		if err != nil {
			return false, err
		}
		found.round, m.Bytes = int32(m.Round), m.Bytes+cost
	}
	found.uses |= use
	m.marks[id] = found
	return true, nil
}
