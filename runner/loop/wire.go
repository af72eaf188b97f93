package loop

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"sbx/internal/render"
	"sbx/runner/step"
)

type chatMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type chatRequest struct {
	Model               string        `json:"model"`
	Messages            []chatMessage `json:"messages"`
	MaxTokens           int           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int           `json:"max_completion_tokens,omitempty"`
}

type ollamaRequest struct {
	chatRequest
	Stream   bool `json:"stream"`
	Truncate bool `json:"truncate"` // unless these two are false, Ollama drops text that does not fit
	Shift    bool `json:"shift"`
	Options  struct {
		Context int `json:"num_ctx"`
		Reply   int `json:"num_predict"`
	} `json:"options"`
}

// request returns where to post the prompt, and the body.
func request(model step.Model, p prompt, completionTokens bool) (address, body string) {
	chat := chatRequest{Model: model.Name, Messages: []chatMessage{{"system", p.system}, {"user", p.text()}}}
	switch {
	case model.API == step.Messages:
		return messagesRequest(model, p)
	case model.API == step.Responses:
		return responsesRequest(model, p)
	case model.API == step.Gemini:
		return geminiRequest(model, p)
	case model.API == step.Ollama:
		native := ollamaRequest{chatRequest: chat}
		native.Options.Context, native.Options.Reply = model.ContextTokens, model.ReplyTokens
		return strings.TrimSuffix(model.Endpoint, "/v1") + "/api/chat", encode(native)
	case completionTokens:
		chat.MaxCompletionTokens = model.ReplyTokens
	default:
		chat.MaxTokens = model.ReplyTokens
	}
	return model.Endpoint + "/chat/completions", encode(chat)
}

// wantsCompletionTokens picks out OpenAI's newer models, which reject max_tokens.
// Other servers may ignore the newer key, and would then reply without a limit.
func wantsCompletionTokens(model step.Model) bool {
	if endpoint, err := url.Parse(model.Endpoint); err == nil && endpoint.Hostname() == "api.openai.com" {
		return true
	}
	var generation int
	if _, err := fmt.Sscanf(model.Name, "gpt-%d", &generation); err == nil {
		return generation >= 5 && generation != 35 // Azure's name for 3.5
	}
	_, err := fmt.Sscanf(model.Name, "o%d", &generation)
	return err == nil
}

type replyMessage struct {
	Content      json.RawMessage
	FunctionCall *toolCall                     `json:"function_call"`
	ToolCalls    []struct{ Function toolCall } `json:"tool_calls"`
}

type toolCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"` // an object, or a string that holds one
}

// text always has arguments, which is what tells a call from data with a name.
func (c toolCall) text() string {
	if len(c.Arguments) == 0 || string(c.Arguments) == "null" {
		c.Arguments = json.RawMessage("{}")
	}
	return encode(c) + "\n"
}

// A response has the fields of every API.
type response struct {
	hostedFields
	Choices []struct {
		Message      *replyMessage
		FinishReason string `json:"finish_reason"`
	}
	Message      *replyMessage
	Done         *bool
	DoneReason   string `json:"done_reason"`
	PromptTokens int    `json:"prompt_eval_count"`
	Error        any
}

// readResponse reads the body of a successful response.
func readResponse(model step.Model, body []byte) (step.Reply, *callError) {
	var r response
	err := json.Unmarshal(body, &r)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset >= int64(len(body)) || r.Done != nil && !*r.Done {
		return step.Reply{}, &callError{message: "the model's server broke off its reply", passing: true}
	}
	message, finish := r.Message, r.DoneReason
	if len(r.Choices) > 0 {
		message, finish = r.Choices[0].Message, r.Choices[0].FinishReason
	}
	cutOff := finish == "length" || finish == "max_tokens" || finish == "content_filter"
	if message == nil {
		message, cutOff = r.message(model.API)
	}
	switch {
	case r.PromptFeedback.BlockReason != "":
		return step.Reply{}, &callError{message: "the provider blocked the prompt: " + render.Line(r.PromptFeedback.BlockReason, 200)}
	case r.Error != nil && message == nil, finish == "error":
		// Gateways report a provider's failure after they have sent status 200.
		detail, _ := r.Error.(map[string]any)
		status, _ := detail["code"].(float64)
		if status < 400 || status > 599 {
			status = http.StatusBadGateway
		}
		return step.Reply{}, refusal(int(status), nil, body)
	case err != nil || message == nil:
		return step.Reply{}, &callError{message: fmt.Sprintf("%s did not answer as a chat API does: check the endpoint. It sent: %s",
			model.Endpoint, render.Line(string(body), 200))}
	case model.API == step.Ollama && r.PromptTokens >= model.ContextTokens-1:
		// Versions that do not know "truncate" cut the prompt to fill the window.
		return step.Reply{}, &callError{message: fmt.Sprintf("the prompt filled Ollama's window of %d tokens, so part of it was dropped: "+
			"raise the model's context", model.ContextTokens)}
	}
	reply := step.Reply{Text: message.text(), CutOff: cutOff}
	if len(reply.Text) > step.MaxReply {
		reply = step.Reply{Text: render.Cut(reply.Text, step.MaxReply), CutOff: true}
	}
	return reply, nil
}

// text is the message's tool calls written out, or else its content without reasoning.
func (m *replyMessage) text() string {
	var text strings.Builder
	for _, call := range m.ToolCalls {
		text.WriteString(call.Function.text())
	}
	if m.FunctionCall != nil && m.FunctionCall.Name != "" {
		text.WriteString(m.FunctionCall.text())
	}
	var plain string
	if text.Len() > 0 || json.Unmarshal(m.Content, &plain) == nil {
		return cmp.Or(strings.ToValidUTF8(text.String(), "\uFFFD"), plain)
	}
	var parts []struct{ Type, Text string }
	_ = json.Unmarshal(m.Content, &parts) // content of any other shape is an empty reply
	for _, part := range parts {
		if part.Type == "text" || part.Type == "output_text" || part.Type == "" {
			text.WriteString(part.Text)
		}
	}
	return text.String()
}
