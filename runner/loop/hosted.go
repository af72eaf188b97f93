package loop

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"sbx/runner/step"
)

// The providers' own formats, beside the chat format that most servers speak.

type object = map[string]any

// messagesRequest marks what Anthropic may cache, which its compatible route never does.
// A cache holds whole blocks, so each part that changes at its own pace is one.
func messagesRequest(model step.Model, p prompt) (address, body string) {
	var blocks []object
	for _, part := range p.user {
		if part != "" {
			blocks = append(blocks, object{"type": "text", "text": part})
		}
	}
	// The newest steps are shown at length at first, and cut later.
	for _, i := range []int{0, max(len(blocks)-1-shownAtLength-1, 0)} {
		blocks[i]["cache_control"] = object{"type": "ephemeral"}
	}
	return model.Endpoint + "/messages", encode(object{
		"model": model.Name, "max_tokens": model.ReplyTokens, "system": p.system,
		"messages": []object{{"role": "user", "content": blocks}},
	})
}

func responsesRequest(model step.Model, p prompt) (address, body string) {
	return model.Endpoint + "/responses", encode(object{
		"model": model.Name, "max_output_tokens": model.ReplyTokens, "instructions": p.system, "input": p.text(), "store": false,
	})
}

func geminiRequest(model step.Model, p prompt) (address, body string) {
	parts := func(text string) []object { return []object{{"text": text}} }
	return model.Endpoint + "/models/" + url.PathEscape(strings.TrimPrefix(model.Name, "models/")) + ":generateContent", encode(object{
		"systemInstruction": object{"parts": parts(p.system)},
		"contents":          []object{{"role": "user", "parts": parts(p.text())}},
		"generationConfig":  object{"maxOutputTokens": model.ReplyTokens},
	})
}

func authorise(header http.Header, model step.Model) {
	name, value := "Authorization", "Bearer "+model.Key
	switch model.API {
	case step.Messages:
		header.Set("Anthropic-Version", "2023-06-01")
		name, value = "X-Api-Key", model.Key
	case step.Gemini:
		name, value = "X-Goog-Api-Key", model.Key
	}
	if model.Key != "" {
		header.Set(name, value)
	}
}

// hostedFields are those of a reply in the providers' own formats.
type hostedFields struct {
	Content    json.RawMessage // Messages
	StopReason string          `json:"stop_reason"`

	Output     []replyMessage          // Responses
	Incomplete struct{ Reason string } `json:"incomplete_details"`

	Candidates []struct { // Gemini
		Content struct {
			Parts []struct {
				Text    string
				Thought bool
			}
		}
		FinishReason string
	}
	PromptFeedback struct{ BlockReason string }
}

// message returns the reply as a chat's, or nil when there is none.
func (r hostedFields) message(api step.API) (message *replyMessage, cutOff bool) {
	var text strings.Builder
	switch {
	case api == step.Messages && r.Content != nil:
		return &replyMessage{Content: r.Content}, slices.Contains([]string{"max_tokens", "model_context_window_exceeded", "refusal"}, r.StopReason)
	case api == step.Responses && (len(r.Output) > 0 || r.Incomplete.Reason != ""):
		for _, item := range r.Output {
			text.WriteString(item.text())
		}
		cutOff = r.Incomplete.Reason != ""
	case api == step.Gemini && len(r.Candidates) > 0:
		for _, part := range r.Candidates[0].Content.Parts {
			if !part.Thought {
				text.WriteString(part.Text)
			}
		}
		cutOff = r.Candidates[0].FinishReason != "STOP" && r.Candidates[0].FinishReason != ""
	default:
		return nil, false
	}
	return &replyMessage{Content: json.RawMessage(encode(text.String()))}, cutOff
}
