package limits

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	chatFields = `model messages max_tokens max_completion_tokens n stream stream_options service_tier
		temperature top_p top_k min_p seed stop frequency_penalty presence_penalty logit_bias logprobs top_logprobs
		tools tool_choice parallel_tool_calls response_format reasoning_effort verbosity
		user safety_identifier prompt_cache_key`
	chatMessageFields = "role content name tool_calls tool_call_id refusal reasoning reasoning_content"
)

var chatLimitFields = []string{"max_tokens", "max_completion_tokens"}

// chat is a request in OpenAI's Chat Completions format.
type chat struct {
	fields         object
	limit, replies int64
}

func parseChat(fields object) (*chat, error) {
	c := &chat{fields: fields}
	for _, key := range chatLimitFields {
		limit, err := fields.integer(key)
		if err != nil {
			return nil, err
		}
		c.limit = max(c.limit, limit)
	}
	replies, err := fields.integer("n")
	if err != nil || fields.has("n") && replies < 1 {
		return nil, errors.New("n must be a whole number, 1 or more")
	}
	c.replies = max(replies, 1)

	if stream, err := fields.boolean("stream", false); err != nil || !stream {
		return c, err
	}
	// A stream reports its usage only when asked.
	options, err := readObject(fields["stream_options"], "stream_options")
	if err != nil {
		return nil, err
	}
	options.set("include_usage", "true")
	fields.set("stream_options", options.String())
	return c, nil
}

func (c *chat) check(strict bool) error {
	if strict {
		if err := c.fields.only(chatFields); err != nil {
			return err
		}
		if tier := c.fields["service_tier"].String(); !slices.Contains([]string{"", "auto", "default", "flex"}, tier) {
			return fmt.Errorf("the service tier %.60q has no price: leave service_tier out", tier)
		}
	}
	if err := checkTools(c.fields); err != nil {
		return err
	}
	return eachObject(c.fields["messages"], "messages", func(message object) error {
		if strict {
			if err := message.only(chatMessageFields); err != nil {
				return err
			}
		}
		if message["content"].Type == gjson.String {
			return nil
		}
		return eachObject(message["content"], "content", func(part object) error { return checkChatPart(part, strict) })
	})
}

func checkChatPart(part object, strict bool) error {
	switch kind := part["type"].Str; {
	case kind == "text":
		return part.only("type text")
	case kind == "image_url" && !strict:
		image, err := readObject(part["image_url"], "image_url")
		if err == nil && !strings.HasPrefix(image["url"].Str, "data:") {
			err = errors.New("the model's server would fetch that image itself: send it as a data: URL")
		}
		return err
	default:
		return fmt.Errorf("sbx cannot tell what content of type %.60q would cost or reach: send text", kind)
	}
}

func (c *chat) output() (limit, replies int64) { return c.limit, c.replies }

func (c *chat) limitOutput(limit int64, terms Terms) {
	obeyed := "max_tokens"
	if terms.RefusesMaxTokens {
		obeyed = "max_completion_tokens"
	}
	for _, key := range chatLimitFields {
		if c.fields.has(key) || key == obeyed && (!terms.RefusesMaxTokens || !c.fields.has("max_tokens")) {
			c.fields.set(key, strconv.FormatInt(limit, 10))
		}
	}
}

func (c *chat) meter(contentType string) *Meter {
	if strings.HasPrefix(strings.ToLower(contentType), "text/event-stream") {
		return &Meter{byLine: true, read: readChatEvent}
	}
	return &Meter{read: readChatReply}
}

func readChatReply(m *Meter, data []byte) {
	reply := parseReply(data)
	m.refusedMaxTokens = reply.Get("error.code").Str == "unsupported_parameter" && reply.Get("error.param").Str == "max_tokens"
	readChatUsage(m, reply)
}

// readChatEvent keeps the last usage. Some servers send a running count with every
// chunk, which is not final until the stream ends.
func readChatEvent(m *Meter, line []byte) {
	data, _ := bytes.CutPrefix(line, []byte("data:"))
	switch data = bytes.TrimSpace(data); {
	case string(data) == "[DONE]":
		m.ended = true
	case bytes.Contains(data, []byte(`"usage"`)):
		chunk := parseReply(data)
		if readChatUsage(m, chunk) {
			m.final = !chunk.Get("choices.0").Exists()
		}
	}
}

func readChatUsage(m *Meter, reply gjson.Result) bool {
	usage := reply.Get("usage")
	input, hasInput := tokens(usage.Get("prompt_tokens"))
	output, hasOutput := tokens(usage.Get("completion_tokens"))
	if !hasInput || !hasOutput {
		return false
	}
	// Some providers count reasoning in the total alone.
	total, _ := tokens(usage.Get("total_tokens"))
	m.usage = Usage{Input: input, Output: max(output, total-input)}
	return true
}
