// Package tomltext decodes TOML that anyone may have written, at a bounded cost.
package tomltext

import (
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

const (
	maxSize = 1 << 20
	maxKeys = 10_000  // the decoder compares each with all before it
	maxName = 1 << 10 // the encoder repeats a table's name for each table in it
)

// ErrTooLarge marks a text that passes a bound.
var ErrTooLarge = errors.New("shorten it")

// Unmarshal is toml.Unmarshal within the bounds.
func Unmarshal(data []byte, into any) error {
	if len(data) > maxSize {
		return fmt.Errorf("it is larger than %d MiB: %w", maxSize>>20, ErrTooLarge)
	}
	var parser unstable.Parser
	var seen tally
	parser.Reset(data)
	// A mistake ends the count, and then the decoder at the same place.
	for table := 0; parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			seen.add(node, table)
		} else {
			table = seen.add(node, 0)
		}
	}
	switch {
	case seen.keys > maxKeys:
		return fmt.Errorf("it has more than %d keys, tables and lists: %w", maxKeys, ErrTooLarge)
	case seen.longest > maxName:
		return fmt.Errorf("a key, with the names of its tables, is longer than %d bytes: %w", maxName, ErrTooLarge)
	}
	return toml.Unmarshal(data, into)
}

type tally struct{ keys, longest int }

// add counts a node that lies under a name of that length, and returns the length of its own.
func (t *tally) add(node *unstable.Node, name int) int {
	switch node.Kind {
	case unstable.Table, unstable.ArrayTable, unstable.KeyValue:
		for parts := node.Key(); parts.Next(); t.keys++ {
			t.longest = max(t.longest, name+len(parts.Node().Data))
			name += len(parts.Node().Data) + len(".")
		}
		if node.Kind == unstable.KeyValue {
			t.add(node.Value(), name)
		}
	case unstable.Array, unstable.InlineTable:
		t.keys++
		for items := node.Children(); items.Next(); {
			t.add(items.Node(), name)
		}
	default:
	}
	return name
}
