package tomltext

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestOnlyWhatPassesABoundIsRefused(t *testing.T) {
	numbered := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	long := strings.Repeat("a", 511)
	for _, c := range []struct{ text, says string }{
		{"a = [" + numbered(20_000, "'%d.=[{',") + "] # " + strings.Repeat("=", 20_000), ""},
		{strings.Repeat("#", 1<<20), ""},
		{strings.Repeat("#", 1<<20+1), "1 MiB"},
		{numbered(100, "k%d"+strings.Repeat(".a", 99)+" = 1\n"), ""},
		{numbered(101, "k%d"+strings.Repeat(".a", 99)+" = 1\n"), "10000 keys"},
		{numbered(5001, "[k%d.a]\n"), "10000 keys"},
		{strings.Repeat("[[a]]\n", 10_001), "10000 keys"},
		{"a = [" + strings.Repeat("{},[],", 5000) + "]", "10000 keys"},
		{"a = {" + numbered(10_000, "k%d = 1,") + "z = 1}\nbroken", "10000 keys"},
		{"[" + long + "]\n" + long + "b = 1", ""},
		{"[" + long + "]\n" + long + " = [{b = 1}]", "1024 bytes"},
	} {
		err := Unmarshal([]byte(c.text), new(map[string]any))
		if c.says == "" && err != nil || c.says != "" && (!errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), c.says)) {
			t.Errorf("%.40q: want %q, got %v", c.text, c.says, err)
		}
	}
}
