package limits

import (
	"slices"
	"strings"
	"testing"

	"sbx/internal/config"
	"sbx/internal/money"
)

const (
	eventStream  = "text/event-stream; charset=utf-8"
	chatUsage    = `"usage":{"prompt_tokens":7,"completion_tokens":3}`
	chatRunning  = `data: {"choices":[{}],` + chatUsage + "}\r\n\r\n"
	messageStart = "event: message_start\n" + `data: {"type":"message_start","message":{"usage":{"input_tokens":7,"output_tokens":1,"cache_read_input_tokens":20}}}` + "\n\n"
	geminiChunk  = `{"candidates":[{}],"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":1}}`
	geminiLast   = `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":3}}`
)

var plain = Usage{Input: 7, Output: 3}

var replies = map[string]struct {
	api                config.API
	contentType, reply string
	cut                bool
	want               Usage
}{
	"whole":                  {config.Chat, "", "{\n" + chatUsage + "\n}", false, plain},
	"reasoning in the total": {config.Chat, "", `{"usage":{"prompt_tokens":7,"completion_tokens":3,"total_tokens":20}}`, false, Usage{Input: 7, Output: 13}},
	"usage in the text":      {config.Chat, "", `{"choices":[{` + chatUsage + `}]}`, false, Usage{}},
	"negative":               {config.Chat, "", `{"usage":{"prompt_tokens":7,"completion_tokens":-3}}`, false, Usage{}},
	"zeros":                  {config.Chat, "", `{"usage":{"prompt_tokens":0,"completion_tokens":0}}`, false, Usage{}},
	"running count, done":    {config.Chat, eventStream, chatRunning + "data: [DONE]\n", true, plain},
	"running count, cut":     {config.Chat, eventStream, chatRunning, true, Usage{}},
	"running count, unended": {config.Chat, eventStream, chatRunning, false, Usage{}},
	"finished, with no DONE": {config.Chat, eventStream, `data:{"choices":[{"finish_reason":"stop"}],` + chatUsage + "}\n", false, plain},
	"last chunk, cut":        {config.Chat, eventStream, `data:{"choices":[],` + chatUsage + "}\n", true, plain},
	"cache beside the input": {
		config.Chat, "", `{"usage":{"prompt_tokens":7,"completion_tokens":3,"total_tokens":30,"prompt_tokens_details":{"cached_tokens":20}}}`,
		false, Usage{Input: 27, Output: 3, CacheRead: 20},
	},
	"OpenRouter": {
		config.Chat, eventStream, ": OPENROUTER PROCESSING\n\n" + `data: {"choices":[{}],"usage":{"prompt_tokens":7,"completion_tokens":3,"cost":1.4e-4}}` + "\ndata: [DONE]\n",
		false, Usage{Input: 7, Output: 3, billed: 140},
	},
	"OpenRouter with one's own key": {
		config.Chat, "", `{"usage":{"prompt_tokens":7,"completion_tokens":3,"cost":0.05,"is_byok":true,"cost_details":{"upstream_inference_cost":1}}}`,
		false, Usage{Input: 7, Output: 3, billed: 105 * cent},
	},

	"a response that ran out": {
		config.Responses, eventStream, `data: {"type":"response.incomplete","response":{"service_tier":"flex","usage":{"input_tokens":7,"output_tokens":3}}}` + "\n",
		true, Usage{Input: 7, Output: 3, tier: "flex"},
	},
	"a response that failed":  {config.Responses, eventStream, `data: {"type":"response.failed","response":{"usage":{"input_tokens":7,"output_tokens":3}}}` + "\n", true, plain},
	"a response under way":    {config.Responses, eventStream, `data: {"type":"response.in_progress","response":{"usage":{"input_tokens":7,"output_tokens":0}}}` + "\n", false, Usage{}},
	"a response to be polled": {config.Responses, "", `{"status":"queued","usage":{"input_tokens":7,"output_tokens":0}}`, false, Usage{}},

	"a message that only began": {config.Messages, eventStream, messageStart + `data: {"type":"error"}` + "\n", false, Usage{}},
	"a message's running totals": {
		config.Messages, eventStream, messageStart + `data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":9,"cache_read_input_tokens":null,"output_tokens":3}}` + "\n",
		true, Usage{Input: 29, Output: 3, CacheRead: 20},
	},
	"a message with both cache lifetimes": {
		config.Messages, "", `{"usage":{"input_tokens":7,"output_tokens":3,"speed":"fast","cache_creation_input_tokens":30,"cache_creation":{"ephemeral_1h_input_tokens":10}}}`,
		false, Usage{Input: 37, Output: 3, CacheWrite: 20, CacheWriteHour: 10, tier: "fast"},
	},
	"a message after a compaction": {
		config.Messages, "", `{"usage":{"input_tokens":7,"output_tokens":3,"iterations":[{"type":"compaction","input_tokens":100,"output_tokens":10},{"type":"message","input_tokens":7}]}}`,
		false, Usage{Input: 107, Output: 13},
	},

	"Gemini's events":           {config.Gemini, eventStream, "data: " + geminiChunk + "\r\n\r\ndata: " + geminiLast + "\r\n", true, plain},
	"Gemini's events, unended":  {config.Gemini, eventStream, "data: " + geminiChunk + "\r\n\r\n", false, Usage{}},
	"Gemini's array":            {config.Gemini, "", "[" + geminiChunk + ",\n" + geminiLast + "]", false, plain},
	"Gemini's array, unended":   {config.Gemini, "", "[" + geminiChunk + "]", false, Usage{}},
	"a prompt that was blocked": {config.Gemini, eventStream, `data: {"promptFeedback":{"blockReason":"OTHER"},"usageMetadata":{"promptTokenCount":7}}` + "\n", false, Usage{Input: 7}},

	"ollama":                  {config.Ollama, "", `{"done":false}` + "\n" + `{"done":true,"prompt_eval_count":7,"eval_count":3}`, false, plain},
	"ollama, prompt in cache": {config.Ollama, "", `{"done":true,"eval_count":3}` + "\n", true, Usage{Output: 3}},
	"ollama, not done":        {config.Ollama, "", `{"done":false,"eval_count":3}` + "\n", false, Usage{}},
	"llama.cpp, not done":     {Completion, eventStream, `data: {"stop":false,"tokens_evaluated":7,"tokens_predicted":3}` + "\n", false, Usage{}},
}

func metered(t *testing.T, api config.API, contentType string, reply []byte, chunk int, cut bool) (Usage, bool) {
	call, err := ParseCall(api, []byte(`{"model":"m"}`))
	must(t, err)
	meter := call.Meter(contentType)
	for piece := range slices.Chunk(reply, chunk) {
		meter.Feed(piece)
	}
	if !cut {
		meter.End()
	}
	return meter.Usage()
}

func TestMeter(t *testing.T) {
	for name, test := range replies {
		for _, size := range []int{1, 7, len(test.reply)} {
			if got, reported := metered(t, test.api, test.contentType, []byte(test.reply), size, test.cut); got != test.want || reported != (test.want != Usage{}) {
				t.Errorf("%s, %d bytes at a time: got %+v, %v; want %+v", name, size, got, reported, test.want)
			}
		}
	}
}

func TestARunningCountIsNotFinalWhenALaterLineWasTooLongToRead(t *testing.T) {
	reply := chatRunning + "data: " + strings.Repeat(" ", maxMetered) + "\ndata: [DONE]\n"
	if got, reported := metered(t, config.Chat, eventStream, []byte(reply), 1<<16, false); reported {
		t.Errorf("got %+v", got)
	}
}

var formats = []config.API{config.Chat, config.Responses, config.Messages, config.Gemini, config.Ollama, Completion}

// FuzzUsage holds every parser to counts that make sense, however the reply is split.
func FuzzUsage(f *testing.F) {
	for _, seed := range replies {
		f.Add(uint8(slices.Index(formats, seed.api)), seed.contentType != "", []byte(seed.reply), uint8(6))
	}
	f.Fuzz(func(t *testing.T, format uint8, events bool, reply []byte, chunk uint8) {
		api, contentType := formats[int(format)%len(formats)], map[bool]string{true: eventStream}[events]
		u, reported := metered(t, api, contentType, reply, len(reply)+1, false)
		if split, _ := metered(t, api, contentType, reply, int(chunk)+1, false); split != u {
			t.Fatalf("%+v whole, but %+v in pieces", u, split)
		}
		if min(u.Output, u.CacheRead, u.CacheWrite, u.CacheWriteHour, u.Input-u.cached(), int64(u.billed)) < 0 || u.billed > money.Max {
			t.Fatalf("%+v makes no sense", u)
		}
		if cost := ratesFor(&config.Price{Input: 1, Output: money.Max}, api, u.Input).cost(u); reported != (cost > 0) || cost > money.Max {
			t.Fatalf("%+v costs %d", u, cost)
		}
	})
}

// FuzzCall holds what is sent on to being a call that has the limit which was paid for.
func FuzzCall(f *testing.F) {
	for format := range formats {
		f.Add(uint8(format), []byte(`{"model":"m","max_tokens":9999,"n":2,"stream":true,"messages":[{"content":[{"type":"text","text":"a"}]}]}`))
		f.Add(uint8(format), []byte(`{"generation_config":{"max_output_tokens":-1},"contents":[{"parts":[{"text":"a"}]}]}`))
		f.Add(uint8(format), []byte(`{"prompt":"a"}`))
	}
	f.Fuzz(func(t *testing.T, format uint8, body []byte) {
		api := formats[int(format)%len(formats)]
		call, err := ParseCall(api, body)
		if err != nil || call.Check(Terms{Price: perToken, Context: 1000}) != nil {
			return
		}
		call.dialect.prepare(77, call.terms, rates{})
		sent, err := ParseCall(api, []byte(call.Body()))
		if err != nil || sent.output.limit != 77 && !strings.Contains(call.Body(), `"max_tokens":0`) || sent.output.replies != call.output.replies {
			t.Fatalf("%s was sent: %v", call.Body(), err)
		}
		if call.content.input(call.size) < hiddenTokens {
			t.Fatal("the input is held at less than nothing")
		}
	})
}
