package limits

import (
	"strings"
	"testing"

	"sbx/internal/config"
	"sbx/internal/money"
)

// perToken makes output cost a tenth of a cent for each token, and input nothing.
var perToken = &config.Price{Output: 1000 * money.Dollar}

func TestCallsThatCannotBePricedAreRefused(t *testing.T) {
	const image = `"messages":[{"content":[{"type":"image_url","image_url":{"url":"%s"}}]}]`
	for _, test := range []struct {
		api          config.API
		fields, want string
		whenFree     bool
	}{
		{config.Chat, `"max_tokens":1,"max_tokens":9`, "twice", true},
		{config.Chat, `"mod\u0065l":"other"`, "twice", true},
		{config.Chat, `"Max_Tokens":9`, "lower-case", true},
		{config.Chat, `"max_toKens":9`, "lower-case", true},
		{config.Chat, `"max_tokens":"9"`, "whole number", true},
		{config.Chat, `"max_tokens":1e9`, "whole number", true},
		{config.Chat, `"n":0`, "1 or more", true},
		{config.Chat, `"stream":"yes"`, "true or false", true},
		{config.Chat, `"x":` + strings.Repeat("[", 1<<20), "not valid JSON", true},
		{config.Chat, `"tools":[{"type":"web_search"}]`, `fees = { "web_search" = USD }`, true},
		{config.Chat, `"messages":[{"content":[{"type":"text","type":"file"}]}]`, "twice", true},
		{config.Chat, strings.Replace(image, "%s", "http://a.test/", 1), "", true},
		{config.Chat, `"n_predict":-1`, "n_predict", false},
		{config.Chat, `"models":["dearer"]`, "models", false},
		{config.Chat, `"service_tier":"scale"`, "no price", false},
		{config.Chat, `"messages":[{"audio":{"id":"a"}}]`, "audio", false},
		{config.Ollama, `"options":{"num_predict":1,"NUM_PREDICT":9}`, "lower-case", true},
		{config.Ollama, `"template":"{{ . }}"`, "template", false},
	} {
		check := func(terms Terms) error {
			call, err := ParseCall(test.api, []byte(`{"model":"m",`+test.fields+`}`))
			if err != nil {
				return err
			}
			return call.Check(terms)
		}
		for _, terms := range []Terms{{Price: perToken}, {Remote: true}} {
			if err := check(terms); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%.80s: got %v, want %q", test.fields, err, test.want)
			}
		}
		if err := check(Terms{}); (err != nil) != test.whenFree {
			t.Errorf("%.80s on a free local model: got %v", test.fields, err)
		}
	}
}

func TestTheOutputLimitIsWhatTheHoldPaysFor(t *testing.T) {
	for _, test := range []struct {
		api        config.API
		terms      Terms
		sent, want string
		cents      money.Micros
	}{
		{config.Chat, Terms{}, `"max_tokens":300`, `{"max_tokens":300,"model":"m"}`, 30},
		{config.Chat, Terms{}, `"max_tokens":5000`, `{"max_tokens":1000,"model":"m"}`, 100},
		{config.Chat, Terms{Reply: 200}, `"max_tokens":-1`, `{"max_tokens":200,"model":"m"}`, 20},
		{config.Chat, Terms{}, `"n":4`, `{"max_tokens":250,"model":"m","n":4}`, 100},
		{config.Chat, Terms{}, `"max_completion_tokens":10`, `{"max_completion_tokens":10,"max_tokens":10,"model":"m"}`, 1},
		{config.Chat, Terms{}, `"max_completion_tokens":10,"max_tokens":50`, `{"max_completion_tokens":50,"max_tokens":50,"model":"m"}`, 5},
		{config.Chat, Terms{Quirks: Quirks{RefusesMaxTokens: true}}, `"seed":1`, `{"max_completion_tokens":1000,"model":"m","seed":1}`, 100},
		{config.Chat, Terms{}, `"stream":true,"stream_options":{"include_usage":false}`,
			`{"max_tokens":1000,"model":"m","stream":true,"stream_options":{"include_usage":true}}`, 100},
		{config.Ollama, Terms{}, `"options":{"num_ctx":8,"num_predict":-1}`, `{"model":"m","options":{"num_ctx":8,"num_predict":1000}}`, 100},
	} {
		call, err := ParseCall(test.api, []byte(`{"model":"m",`+test.sent+`}`))
		must(t, err)
		test.terms.Price = perToken
		must(t, call.Check(test.terms))
		hold, err := call.Reserve(t.Context(), OpenAccount(t.TempDir(), "a1", Caps{Run: new(money.Dollar)}))
		must(t, err)
		if got := call.Body(); got != test.want || hold.Amount() != test.cents*cent {
			t.Errorf("%s became %s with %s held; want %s with %s", test.sent, got, hold.Amount(), test.want, test.cents*cent)
		}
	}
}

func TestInputIsHeldAtATokenForEachByte(t *testing.T) {
	body := `{"model":"m","messages":[{"content":"` + strings.Repeat("é", 500) + `"}]}`
	call, err := ParseCall(config.Chat, []byte(body))
	must(t, err)
	must(t, call.Check(Terms{Price: &config.Price{Input: money.Dollar}}))
	hold, err := call.Reserve(t.Context(), OpenAccount(t.TempDir(), "a1", Caps{Run: new(money.Dollar)}))
	if err != nil || hold.Amount() != money.Micros(len(body)+hiddenTokens) {
		t.Fatalf("got %+v, %v for %d bytes", hold, err, len(body))
	}
}

func TestCostRoundsUpAndSaturates(t *testing.T) {
	if got := (rates{input: cent}).cost(Usage{Input: 1}); got != 1 {
		t.Errorf("one cheap token costs %s", got)
	}
	if got := (rates{output: money.Max}).cost(Usage{Output: 1 << 47}); got != money.Max {
		t.Errorf("a huge usage costs %s", got)
	}
}

func TestMeter(t *testing.T) {
	const (
		events  = "text/event-stream; charset=utf-8"
		usage   = `"usage":{"prompt_tokens":7,"completion_tokens":3}`
		running = `data: {"choices":[{}],` + usage + "}\r\n\r\n"
	)
	for name, test := range map[string]struct {
		api                config.API
		contentType, reply string
		cut                bool
		want               Usage
	}{
		"whole":                   {config.Chat, "", "{\n" + usage + "\n}", false, Usage{Input: 7, Output: 3}},
		"reasoning in the total":  {config.Chat, "", `{"usage":{"prompt_tokens":7,"completion_tokens":3,"total_tokens":20}}`, false, Usage{Input: 7, Output: 13}},
		"usage in the text":       {config.Chat, "", `{"choices":[{` + usage + `}]}`, false, Usage{}},
		"negative":                {config.Chat, "", `{"usage":{"prompt_tokens":7,"completion_tokens":-3}}`, false, Usage{}},
		"zeros":                   {config.Chat, "", `{"usage":{"prompt_tokens":0,"completion_tokens":0}}`, false, Usage{}},
		"running count, done":     {config.Chat, events, running + "data: [DONE]\n", true, Usage{Input: 7, Output: 3}},
		"running count, cut":      {config.Chat, events, running, true, Usage{}},
		"last chunk, cut":         {config.Chat, events, `data:{"choices":[],` + usage + "}\n", true, Usage{Input: 7, Output: 3}},
		"ollama":                  {config.Ollama, "", `{"done":false}` + "\n" + `{"done":true,"prompt_eval_count":7,"eval_count":3}`, false, Usage{Input: 7, Output: 3}},
		"ollama, prompt in cache": {config.Ollama, "", `{"done":true,"eval_count":3}` + "\n", true, Usage{Input: 0, Output: 3}},
		"ollama, not done":        {config.Ollama, "", `{"done":false,"eval_count":3}` + "\n", false, Usage{}},
	} {
		call, err := ParseCall(test.api, []byte(`{"model":"m"}`))
		must(t, err)
		for _, size := range []int{1, 7, len(test.reply)} {
			meter := call.Meter(test.contentType)
			for rest := test.reply; rest != ""; rest = rest[min(size, len(rest)):] {
				meter.Feed([]byte(rest[:min(size, len(rest))]))
			}
			if !test.cut {
				meter.End()
			}
			if got, reported := meter.Usage(); got != test.want || reported != (test.want != Usage{}) {
				t.Errorf("%s, %d bytes at a time: got %+v, %v; want %+v", name, size, got, reported, test.want)
			}
		}
	}
}
