package limits

import (
	"fmt"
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
		{config.Chat, `"tools":[{"type":"web_search"}]`, "web_search", true},
		{config.Responses, `"tools":[{"type":"web_search"}]`, `fees = { "web_search" = USD }`, true},
		{config.Chat, `"messages":[{"content":[{"type":"text","type":"file"}]}]`, "twice", true},
		{config.Chat, strings.Replace(image, "%s", "http://a.test/", 1), "", true},
		{config.Chat, `"n_predict":-1`, "n_predict", false},
		{config.Chat, `"models":["dearer"]`, "models", false},
		{config.Chat, `"service_tier":"scale"`, "no price", false},
		{config.Chat, `"messages":[{"audio":{"id":"a"}}]`, "audio", false},
		{config.Chat, `"provider":{"max_price":{"prompt":99}}`, "provider", false},
		{config.Chat, `"modalities":["audio"]`, "modalities", false},
		{config.Chat, `"messages":[{"content":[{"type":"file","file":{"file_data":"https://a.test/"}}]}]`, "file_url", true},
		{config.Chat, `"messages":[{"content":[{"type":"file","file":{"file_data":"AAAA"}}]}]`, "set context", false},
		{config.Chat, fmt.Sprintf(image, "data:application/pdf;base64,AAAA"), "set context", false},
		{config.Chat, fmt.Sprintf(image, "data:Video/mp4;base64,AAAA"), "video/mp4", true},
		{config.Chat, `"messages":[{"content":[{"type":"file","file":{"file_data":"data:audio/wav;base64,AAAA"}}]}]`, "audio/wav", true},
		{config.Responses, `"background":true`, "background", false},
		{config.Responses, `"conversation":"c"`, "conversation", false},
		{config.Responses, `"previous_response_id":"r"`, "set context", false},
		{config.Responses, `"input":[{"id":"m"}]`, "set context", false},
		{config.Responses, `"reasoning":{"mode":"pro"}`, `"pro" = USD`, false},
		{config.Responses, `"prompt_cache_options":{"ttl":"12h"}`, `"12h" = USD`, false},
		{config.Responses, `"tools":[{"type":"tool_search"}]`, "tool_search", true},
		{config.Responses, `"input":[{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]}]`, "mcp", true},
		{config.Responses, `"input":[{"type":"function_call_output","output":[{"type":"input_image","image_url":"https://a.test/"}]}]`, "image_url", true},
		{config.Messages, `"fallbacks":[{"model":"dearer"}]`, "fallbacks", false},
		{config.Messages, `"mcp_servers":[]`, "mcp_servers", true},
		{config.Messages, `"inference_geo":"us"`, `"us" = USD`, false},
		{config.Messages, `"cache_control":{"ttl":"1d"}`, `"1d" = USD`, false},
		{config.Messages, `"context_management":{"edits":[{"type":"compact_20260112"}]}`, "compact_20260112", true},
		{config.Messages, `"tools":[{"type":"web_fetch_20250910"}]`, "web_fetch_20250910", true},
		{config.Messages, `"messages":[{"content":[{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"type":"advisor_20260301"}}}]}]`, "advisor", true},
		{config.Messages, `"messages":[{"content":[{"type":"tool_result","content":[{"type":"image","source":{"type":"url"}}]}]}]`, `"url" = USD`, true},
		{config.Gemini, `"generationConfig":{"maxOutputTokens":1,"max_output_tokens":9}`, "twice", true},
		{config.Gemini, `"generationConfig":{"MaxOutputTokens":9}`, "MaxOutputTokens", false},
		{config.Gemini, `"generationConfig":{"responseModalities":["IMAGE"]}`, "IMAGE", true},
		{config.Gemini, `"tools":[{"google_search":{}}]`, "googleSearch", true},
		{config.Gemini, `"contents":[{"parts":[{"functionResponse":{"parts":[{"file_data":{}}]}}]}]`, "fileData", true},
		{config.Gemini, `"contents":[{"parts":[{"inlineData":{"mimeType":"audio/wav"}}]}]`, "audio/wav", true},
		{Completion, `"prompt":["a","b"]`, "one string", false},
		{Completion, `"prompt":"a","n_cmpl":9`, "n_cmpl", false},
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
		{config.Chat, Terms{Quirks: Quirks{PicksTier: true}}, `"max_tokens":10`, `{"max_tokens":10,"model":"m","service_tier":"default"}`, 1},
		{config.Chat, Terms{Quirks: Quirks{Routes: true}}, `"max_tokens":10,"provider":{"max_price":{"completion":9999},"sort":"latency"}`,
			`{"max_tokens":10,"model":"m","provider":{"max_price":{"completion":1000.00,"prompt":0.00,"request":0.00},"sort":"latency"}}`, 1},
		{config.Responses, Terms{}, `"background":false`, `{"max_output_tokens":1000,"model":"m"}`, 100},
		{config.Messages, Terms{}, `"max_tokens":128000`, `{"max_tokens":1000,"model":"m"}`, 100},
		{config.Gemini, Terms{}, `"generation_config":{"candidate_count":2,"thinkingConfig":{"thinkingBudget":100}}`,
			`{"generationConfig":{"candidateCount":2,"maxOutputTokens":400,"thinkingConfig":{"thinkingBudget":100}},"model":"m"}`, 100},
		{Completion, Terms{}, `"prompt":"a","n_predict":-1,"max_tokens":20`, `{"model":"m","n_predict":20,"prompt":"a"}`, 2},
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

// held returns a call that is checked and reserved under a cap of that many dollars.
func held(t *testing.T, api config.API, body string, terms Terms, dollars money.Micros) (*Call, *Hold, error) {
	t.Helper()
	call, err := ParseCall(api, []byte(body))
	must(t, err)
	if err := call.Check(terms); err != nil {
		return nil, nil, err
	}
	hold, err := call.Reserve(t.Context(), OpenAccount(t.TempDir(), "a1", Caps{Run: new(dollars * money.Dollar)}))
	return call, hold, err
}

func TestInputIsHeldAtATokenForEachByteAndTheDearestRate(t *testing.T) {
	const window = 100_000
	terms := Terms{Context: window, Fees: map[string]money.Micros{"web_search": 7}, Price: &config.Price{
		Input: 4 * money.Dollar, Priority: &config.Price{Input: 10 * money.Dollar}, Long: &config.Price{Above: 60_000, Input: 6 * money.Dollar},
	}}
	image := `{"type":"image_url","image_url":{"url":"data:image/png,"}}`
	for _, test := range []struct {
		api         config.API
		fields      string
		extra, rate int
	}{
		{config.Chat, `"messages":[{"content":"` + strings.Repeat("é", 500) + `"}]`, 0, 4},
		{config.Chat, `"service_tier":"priority"`, 0, 10},
		{config.Chat, `"messages":[{"content":[` + image + `]}]`, largeImage - 15, 4},
		{config.Chat, `"messages":[{"content":[` + image + "," + image + `]}]`, 2 * (largeImage - 15), 6},
		{config.Messages, `"system":"a"`, 0, 4},
		{config.Messages, `"speed":"fast"`, 0, 10},
		{config.Messages, `"system":[{"type":"text","cache_control":{}}]`, 0, 5},
		{config.Messages, `"messages":[{"content":[{"type":"tool_result","content":[{"type":"text","cache_control":{"\u0074tl":"1h"}}]}]}]`, 0, 8},
		{config.Messages, `"tools":[{"name":"12345678"}],"messages":[{"content":[{"type":"tool_reference"},{"type":"tool_reference"}]}]`, toolPrompt + 20, 4},
	} {
		body := `{"model":"m",` + test.fields + `}`
		if _, hold, err := held(t, test.api, body, terms, 9); err != nil || hold.Amount() != money.Micros((len(body)+hiddenTokens+test.extra)*test.rate) {
			t.Errorf("%.100s: got %+v, %v", test.fields, hold, err)
		}
	}
	for fields, fee := range map[string]money.Micros{`"previous_response_id":"r"`: 0, `"input":[{"type":"web_search"},{"type":"web_search"}]`: 7} {
		if _, hold, err := held(t, config.Responses, `{`+fields+`}`, terms, 9); err != nil || hold.Amount() != window*6+fee {
			t.Errorf("%s: got %+v, %v; want the whole window", fields, hold, err)
		}
	}
	if _, _, err := held(t, config.Messages, `{"speed":"fast"}`, Terms{Price: perToken}, 9); err == nil || !strings.Contains(err.Error(), "priority = {") {
		t.Errorf("fast output with no price: got %v", err)
	}
}

func TestAProvidersOwnToolIsUsedNoMoreOftenThanTheHoldPaysFor(t *testing.T) {
	terms := Terms{Context: 100_000, Price: &config.Price{Input: 10 * money.Dollar}, Fees: map[string]money.Micros{
		"web_search_20250305": cent, "web_search": cent,
	}} // a full window costs a dollar
	for _, test := range []struct {
		api        config.API
		body, want string
		uses       money.Micros
	}{
		{config.Messages, `{"tools":[{"type":"web_search_20250305"}]}`, `"max_uses":3,`, 3},
		{config.Messages, `{"tools":[{"type":"web_search_20250305","max_uses":99}]}`, `"max_uses":3,`, 3},
		{config.Messages, `{"tools":[{"name":"own"},{"type":"web_search_20250305","max_uses":2}]}`, `[{"name":"own"},{"max_uses":2,`, 2},
		{config.Responses, `{"tools":[{"type":"web_search"}]}`, `"max_tool_calls":3,`, 3},
		{config.Responses, `{"tools":[{"type":"web_search"}],"max_tool_calls":1}`, `"max_tool_calls":1,`, 1},
	} {
		call, hold, err := held(t, test.api, test.body, terms, 4)
		if must(t, err); !strings.Contains(call.Body(), test.want) || hold.Amount() < test.uses*(money.Dollar+cent) {
			t.Errorf("%s became %s, with %s held", test.body, call.Body(), hold.Amount())
		}
		if cost, err := call.Settle(hold, Usage{Input: 1000}); err != nil || cost != (1+test.uses)*cent {
			t.Errorf("%s cost %s, %v", test.body, cost, err)
		}
	}
}

func TestAToolWithNoBoundIsHeldAtTheWorstCaseThatThePersonStates(t *testing.T) {
	for tool, test := range map[string]struct {
		api  config.API
		body string
	}{
		"googleSearch":            {config.Gemini, `{"tools":[{"googleSearch":{}},{"google_search":{}}]}`},
		"code_execution_20250825": {config.Messages, `{"tools":[{"type":"code_execution_20250825"}]}`},
		"mcp_servers":             {config.Messages, `{"mcp_servers":[],"tools":[{"type":"mcp_toolset"}]}`},
		"web_search":              {config.Chat, `{"tools":[{"type":"web_search"}]}`},
	} {
		terms := Terms{Price: &config.Price{Input: 10 * money.Dollar}, Fees: map[string]money.Micros{tool: cent}}
		if _, _, err := held(t, test.api, test.body, terms, 9); err == nil || !strings.Contains(err.Error(), `worst_case = { "`+tool+`" = { usd`) {
			t.Errorf("%s with only a fee: got %v", tool, err)
		}
		terms.WorstCases = map[string]config.WorstCase{tool: {USD: 50 * cent, Input: 100_000}}
		if _, _, err := held(t, test.api, test.body, terms, 1); err == nil {
			t.Errorf("%s was sent though it could pass the cap", tool)
		}
		call, hold, err := held(t, test.api, test.body, terms, 2)
		if must(t, err); hold.Amount() < 150*cent || hold.Amount() > 152*cent {
			t.Errorf("%s: %s is held", tool, hold.Amount())
		}
		if cost, err := call.Settle(hold, Usage{Input: 1000}); err != nil || cost != 51*cent {
			t.Errorf("%s cost %s, %v", tool, cost, err)
		}
	}
}

func TestALoweredLimitStaysAboveTheBudgetForThinking(t *testing.T) {
	const body = `{"max_tokens":32000,"thinking":{"budget_tokens":31999,"type":"enabled"}}`
	call, _, err := held(t, config.Messages, body, Terms{Price: perToken}, 3)
	if must(t, err); call.Body() != `{"max_tokens":3000,"thinking":{"budget_tokens":1500,"type":"enabled"}}` {
		t.Errorf("the call became %s", call.Body())
	}
	if _, _, err := held(t, config.Messages, body, Terms{Price: perToken}, 2); err == nil {
		t.Error("a limit with no room for the least thinking was sent")
	}
}

func TestAServerThatTakesNoLimitIsHeldToTheLongestReply(t *testing.T) {
	terms := Terms{Price: perToken, Quirks: Quirks{TakesNoLimit: true}}
	if call, hold, err := held(t, config.Responses, `{}`, terms, 200); err != nil || call.Body() != `{}` || hold.Amount() != 128*money.Dollar {
		t.Errorf("got %+v, %v", hold, err)
	}
	if _, _, err := held(t, config.Responses, `{}`, terms, 127); err == nil {
		t.Error("a call that could pass the cap was sent")
	}
}

func TestACallIsChargedAtTheTierOrTheCostThatItsReplyNames(t *testing.T) {
	price := &config.Price{Output: 2 * money.Dollar, Priority: &config.Price{Output: 4 * money.Dollar}, Flex: &config.Price{Output: money.Dollar}}
	for _, test := range []struct {
		asked  string
		usage  Usage
		routes bool
		want   money.Micros
	}{
		{"priority", Usage{}, false, 400},
		{"priority", Usage{tier: "default"}, false, 200},
		{"priority", Usage{tier: "new"}, false, 400},
		{"flex", Usage{tier: "flex"}, false, 100},
		{"auto", Usage{billed: 150}, true, 150},
		{"auto", Usage{billed: 150}, false, 200},
		{"auto", Usage{billed: 250}, false, 250},
	} {
		call, hold, err := held(t, config.Chat, `{"service_tier":"`+test.asked+`"}`, Terms{Price: price, Quirks: Quirks{Routes: test.routes}}, 1)
		must(t, err)
		test.usage.Output = 100
		if got, err := call.Settle(hold, test.usage); err != nil || got != test.want {
			t.Errorf("%+v: got %d, %v", test, got, err)
		}
		wantTotals(t, hold.account, Totals{Spent: test.want, SpentTokens: 100})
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

func BenchmarkParseAndCheck400kB(b *testing.B) {
	output := strings.Repeat(`\tif v1, ok := table[\"k9f3c01aa\"]; ok { total += v1 }\n`, 55)
	turn := `{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"Read","input":{}}]},` +
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"` + output + `"}]},`
	body := []byte(`{"model":"m","messages":[` + strings.Repeat(turn, 400_000/len(turn)) + `{"content":"go on"}]}`)
	for b.Loop() {
		call, err := ParseCall(config.Messages, body)
		if err != nil || call.Check(Terms{Price: perToken}) != nil {
			b.Fatal(err)
		}
	}
}
