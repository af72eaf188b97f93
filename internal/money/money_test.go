package money

import (
	"encoding/json"
	"testing"
)

func TestAmountsAreExact(t *testing.T) {
	for _, c := range []struct {
		text  string
		want  Micros
		shown string
	}{
		{"5", 5_000_000, "$5.00"},
		{" $20 ", 20_000_000, "$20.00"},
		{"0.1", 100_000, "$0.10"},
		{".25", 250_000, "$0.25"},
		{"010", 10_000_000, "$10.00"},
		{"0.0042", 4200, "$0.0042"},
		{"1.000001", 1_000_001, "$1.000001"},
		{"0", 0, "$0.00"},
	} {
		got, err := Parse(c.text)
		if err != nil || got != c.want || got.String() != c.shown {
			t.Errorf("Parse(%q) = %d, shown as %s, %v", c.text, got, got, err)
		}
		var back Micros
		if data, _ := json.Marshal(got); json.Unmarshal(data, &back) != nil || back != got {
			t.Errorf("%s came back from JSON %s as %s", got, data, back)
		}
	}
}

func TestAmbiguousAmountsAreRefused(t *testing.T) {
	for _, text := range []string{"", "-1", "1,000", "1,5", "1e3", "1/2", "0x10", "NaN", "1.2.3", ".", "0.0000001", "1000000001", "5 USD"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %s", text, got)
		}
	}
}
