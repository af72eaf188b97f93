package limits

import "cmp"

const (
	ollamaFields        = "model messages prompt system suffix raw images tools format options stream keep_alive think truncate shift logprobs top_logprobs"
	ollamaMessageFields = "role content thinking images tool_calls tool_name tool_call_id"
)

// ollama is a request to Ollama's own /api/chat or /api/generate.
type ollama struct{ fields, options object }

func parseOllama(call *Call) (o ollama, err error) {
	o.fields = call.fields
	if o.options, err = lowerCase.object(o.fields["options"], "options"); err == nil {
		call.output.limit, err = o.options.limit("num_predict")
	}
	return o, err
}

// check has nothing to refuse unless strict: this format carries images only inline.
func (o ollama) check(in *inspection) error {
	if !in.strict {
		return nil
	}
	images := func(holder object) {
		for _, data := range holder["images"].Array() {
			in.image(data, largeImage)
		}
	}
	images(o.fields)
	return cmp.Or(in.fields(o.fields, ollamaFields), in.functionTools(o.fields["tools"]), lowerCase.each(o.fields["messages"], "messages", func(message object) error {
		images(message)
		return in.fields(message, ollamaMessageFields)
	}))
}

func (o ollama) prepare(limit int64, _ Terms, _ rates) {
	o.options.setInteger("num_predict", limit)
	o.fields.set("options", o.options.String())
}

func (ollama) read(m *Meter, data []byte) {
	reply := parseReply(data, `"eval_count"`)
	if output, ok := tokens(reply.Get("eval_count")); ok && reply.Get("done").Bool() {
		m.usage = Usage{Input: part(reply, "prompt_eval_count"), Output: output, CacheRead: part(reply, "prompt_eval_cached_count")}.withCacheInInput()
		m.ended = true
	}
}
