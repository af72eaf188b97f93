package limits

import (
	"bytes"
	"strconv"
)

const (
	ollamaFields        = "model messages tools format options stream keep_alive think truncate shift logprobs top_logprobs"
	ollamaMessageFields = "role content thinking tool_calls tool_name tool_call_id"
)

// ollama is a request to Ollama's own /api/chat.
type ollama struct {
	fields, options object
	limit           int64
	stream          bool
}

func parseOllama(fields object) (o *ollama, err error) {
	o = &ollama{fields: fields}
	if o.options, err = readObject(fields["options"], "options"); err != nil {
		return nil, err
	}
	if o.limit, err = o.options.integer("num_predict"); err != nil {
		return nil, err
	}
	o.stream, err = fields.boolean("stream", true)
	return o, err
}

// check has nothing to refuse unless strict: this format carries images only inline.
func (o *ollama) check(strict bool) error {
	if !strict {
		return nil
	}
	if err := o.fields.only(ollamaFields); err != nil {
		return err
	}
	if err := checkTools(o.fields); err != nil {
		return err
	}
	return eachObject(o.fields["messages"], "messages", func(message object) error { return message.only(ollamaMessageFields) })
}

func (o *ollama) output() (limit, replies int64) { return max(o.limit, 0), 1 }

func (o *ollama) limitOutput(limit int64, _ Terms) {
	o.options.set("num_predict", strconv.FormatInt(limit, 10))
	o.fields.set("options", o.options.String())
}

func (o *ollama) meter(string) *Meter { return &Meter{byLine: o.stream, read: readOllamaReply} }

func readOllamaReply(m *Meter, data []byte) {
	if !bytes.Contains(data, []byte(`"eval_count"`)) {
		return
	}
	reply := parseReply(data)
	if output, ok := tokens(reply.Get("eval_count")); ok && reply.Get("done").Bool() {
		input, _ := tokens(reply.Get("prompt_eval_count")) // left out when zero
		m.usage, m.ended = Usage{Input: input, Output: output}, true
	}
}
