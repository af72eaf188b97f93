package limits

import (
	"slices"
	"strings"
	"testing"

	"sbx/internal/money"
)

func TestLookUp(t *testing.T) {
	const anthropic, google, gateway = "https://api.anthropic.com/v1", "https://generativelanguage.googleapis.com/v1beta", "https://gateway.test/v1"
	for _, test := range []struct {
		endpoint, name string
		output         money.Micros // in cents, or zero for no price
		window         int
	}{
		{anthropic, "claude-opus-5", 2500, 1_000_000},
		{anthropic, "Claude-Opus-5-20260101", 2500, 1_000_000},
		{anthropic, "claude-opus-5-9", 0, 0},
		{anthropic, "gpt-5.4", 0, 0},
		{anthropic, "", 0, 0},
		{gateway, "gpt-5.4", 1500, 1_050_000},
		{"https://team.openai.azure.com/openai/v1", "gpt-5.4", 1500, 1_050_000},
		{google, "models/gemini-2.5-pro", 1000, 0},
		{google, "gemini-2.5-pro-tts", 2000, 8192},
		{google, "gemini-2.5-flash-image", 0, 1_000_000}, // its images cost more than its text
		{"https://api.openai.com/v1", "gpt-4o-search-preview", 0, 128_000},
		{"https://api.deepseek.com", "deepseek-chat", 110, -1}, // by day, when it is dearer
		{"https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.5", 1500, -1},
		{"https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.5:online", 0, 0},
		{"https://openrouter.ai/api/v1", "deepseek/deepseek-r1:free", 0, -1},
	} {
		got := lookUp(test.endpoint, test.name, "2027-01-02")
		if (got.Price == nil) != (test.output == 0) || got.Price != nil && got.Price.Output != test.output*cent || test.window >= 0 && got.Context != test.window {
			t.Errorf("%s at %s: got %+v, window %d", test.name, test.endpoint, got.Price, got.Context)
		}
	}
}

func TestAPriceBeginsOnItsDay(t *testing.T) {
	m := readModels("=m\t0\t" + `{"output":1}` + "\t2030-01-02" + `{"output":2}` + "\t2030-02-01null\n")[0]
	if m.priceOn("2030-01-01").Output != money.Dollar || m.priceOn("2030-01-02").Output != 2*money.Dollar || m.priceOn("2030-02-01") != nil {
		t.Errorf("%q is misread", m.prices)
	}
}

func TestTheWholeTableReadsAndNoModelInItIsFree(t *testing.T) {
	priced := 0
	for _, p := range providers() {
		for _, wanted := range slices.Concat(p.searched, makers) {
			if !slices.ContainsFunc(providers(), func(other provider) bool { return other.name == wanted }) {
				t.Errorf("%s is not in the table", wanted)
			}
		}
		for _, m := range p.models() {
			for _, column := range m.prices {
				price := m.priceOn(column[:strings.IndexAny(column, "{n")])
				if priced++; (price == nil) != strings.HasSuffix(column, "null") || price != nil && min(price.Input, price.Output) <= 0 {
					t.Errorf("%s of %s reads as %+v", column, p.name, price)
				}
			}
		}
	}
	if priced < 1000 || !strings.Contains(table, "Permission is hereby granted") {
		t.Errorf("the table has %d prices, or lacks its licence", priced)
	}
}
