package limits

import (
	"cmp"
	"encoding/json"

	"sbx/internal/money"
)

const (
	openAIFields = `model stream stream_options service_tier temperature top_p top_logprobs tools tool_choice parallel_tool_calls
		reasoning store metadata user safety_identifier prompt_cache_key prompt_cache_retention prompt_cache_options `
	chatFields = openAIFields + `messages max_tokens max_completion_tokens n top_k min_p seed stop frequency_penalty presence_penalty
		repetition_penalty logit_bias logprobs response_format reasoning_effort verbosity prediction functions function_call
		usage include_reasoning session_id cache_control cache_prompt chat_template_kwargs`
	chatMessageFields = "role content name tool_calls tool_call_id function_call refusal reasoning reasoning_content reasoning_details cache_control"
)

var chatLimitFields = []string{"max_tokens", "max_completion_tokens"}

// chat is a request in OpenAI's Chat Completions format, which Azure, OpenRouter, Ollama and llama.cpp speak too.
type chat struct{ fields, provider object }

func parseChat(call *Call) (c chat, err error) {
	c.fields = call.fields
	if call.output.limit, err = c.fields.limit(chatLimitFields...); err != nil {
		return c, err
	}
	if call.output.replies, err = c.fields.count("n"); err != nil {
		return c, err
	}
	call.output.beside = int64(len(c.fields["prediction"].Raw)) // what is rejected of it is billed as output
	if c.provider, err = lowerCase.object(c.fields["provider"], "provider"); err != nil || !call.stream {
		return c, err
	}
	// A stream reports its usage only when asked.
	options, err := lowerCase.object(c.fields["stream_options"], "stream_options")
	if err != nil {
		return c, err
	}
	options.set("include_usage", "true")
	c.fields.set("stream_options", options.String())
	return c, nil
}

func (c chat) check(in *inspection) error {
	known := chatFields
	if in.terms.Routes {
		known += " provider"
	}
	if err := cmp.Or(in.fields(c.fields, known), checkOpenAISettings(in, c.fields), in.functionTools(c.fields["tools"])); err != nil {
		return err
	}
	return lowerCase.each(c.fields["messages"], "messages", func(message object) error {
		return cmp.Or(in.fields(message, chatMessageFields), eachPart(message["content"], func(part object) error { return checkChatPart(in, part) }))
	})
}

// checkOpenAISettings checks what both of OpenAI's formats have.
func checkOpenAISettings(in *inspection, fields object) error {
	in.tier = fields["service_tier"].String()
	if !in.strict {
		return nil
	}
	cache, errCache := lowerCase.object(fields["prompt_cache_options"], "prompt_cache_options")
	reasoning, errReasoning := lowerCase.object(fields["reasoning"], "reasoning")
	return cmp.Or(errCache, errReasoning, in.setting(cache, "ttl", "30m"), in.setting(reasoning, "mode", "standard"))
}

func checkChatPart(in *inspection, part object) error {
	switch kind := part["type"].Str; kind {
	case "text", "refusal":
		return in.fields(part, "type text refusal cache_control prompt_cache_breakpoint")
	case "image_url":
		image, err := lowerCase.object(part[kind], kind)
		return cmp.Or(err, in.imageURL(image["url"]), in.cacheMark(part))
	case "file":
		file, err := lowerCase.object(part[kind], kind)
		return cmp.Or(err, checkOpenAIFile(in, file), in.cacheMark(part))
	default:
		return in.otherContent(kind)
	}
}

func checkOpenAIFile(in *inspection, file object) error {
	if file.has("file_id") || file.has("file_url") || isURL(file["file_data"].Str) {
		return in.hosted("a file that the server fetches, as", "file_url")
	}
	return in.inlineFile(file["file_data"].Str)
}

func (c chat) prepare(limit int64, terms Terms, dearest rates) {
	obeyed := "max_tokens"
	if terms.RefusesMaxTokens {
		obeyed = "max_completion_tokens"
	}
	for _, key := range chatLimitFields {
		if c.fields.has(key) || key == obeyed && (!terms.RefusesMaxTokens || !c.fields.has("max_tokens")) {
			c.fields.setInteger(key, limit)
		}
	}
	pinOpenAIPrice(c.fields, c.provider, terms, dearest)
}

// pinOpenAIPrice leaves the server no choice of a price above the one that is held.
func pinOpenAIPrice(fields, provider object, terms Terms, dearest rates) {
	if terms.Price == nil {
		return
	}
	if tier := fields["service_tier"].String(); terms.PicksTier && (tier == "" || tier == "auto") {
		fields.set("service_tier", `"default"`)
	}
	if terms.Routes {
		most, _ := json.Marshal(map[string]money.Micros{"prompt": dearest.input, "completion": dearest.output, "request": 0}) // amounts always encode
		provider.set("max_price", string(most))
		fields.set("provider", provider.String())
	}
}

// read keeps the last usage. Some servers send a running count with every chunk, which is not final until the stream ends.
func (c chat) read(m *Meter, data []byte) {
	if string(data) == "[DONE]" {
		m.ended, m.running = true, false
		return
	}
	reply := parseReply(data, `"usage"`, `"error"`)
	m.refusedMaxTokens = reply.Get("error.code").Str == "unsupported_parameter" && reply.Get("error.param").Str == "max_tokens"
	if m.readOpenAIUsage(reply, "prompt_tokens", "completion_tokens") {
		m.final = !reply.Get("choices.0").Exists()
		finished := reply.Get("choices.0.finish_reason").Str != "" && c.fields["n"].Int() <= 1
		m.running = m.events && !m.final && !finished
	}
}
