package loop

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"sbx/runner/step"
)

func TestProvidersOwnFormatsAreRead(t *testing.T) {
	text := encode(ls)
	for _, c := range []struct {
		api         step.API
		body, fault string
	}{
		{step.Messages, `{"content":[{"type":"thinking","thinking":"{"},{"type":"text","text":` + text + `}],"stop_reason":"end_turn"}`, ""},
		{step.Messages, `{"content":[{"type":"text","text":` + text + `}],"stop_reason":"max_tokens"}`, "cut off"},
		{step.Responses, `{"error":null,"output":[{"content":[{"type":"reasoning_text","text":"{"}]},{"content":[{"type":"output_text","text":` + text + `}]}]}`, ""},
		{step.Responses, `{"output":[],"incomplete_details":{"reason":"max_output_tokens"}}`, "cut off"},
		{step.Gemini, `{"candidates":[{"content":{"parts":[{"text":"{","thought":true},{"text":` + text + `}]},"finishReason":"STOP"}]}`, ""},
		{step.Gemini, `{"candidates":[{"content":{"parts":[{"text":` + text + `}]},"finishReason":"MAX_TOKENS"}]}`, "cut off"},
		{step.Gemini, `{"promptFeedback":{"blockReason":"OTHER"}}`, "blocked the prompt"},
		{step.Messages, `{"candidates":[{}]}`, "check the endpoint"},
	} {
		s := newScript(t, answer{body: c.body})
		s.Model.API = c.api
		got := s.propose(t)
		fault := got.Unreadable
		if got.Failure != nil {
			fault = got.Failure.Message
		}
		if !strings.Contains(fault, c.fault) || c.fault == "" && got.Action.Cmd != "ls" {
			t.Errorf("%s %s gave %+v, %q", c.api, c.body, got.Action, fault)
		}
	}
}

func TestWhatIsMarkedForTheCacheBeginsTheNextPrompt(t *testing.T) {
	c := inWindow(200_000)
	var marked string
	for n := 1; n <= 12; n++ {
		c.Number = n
		p, err := buildPrompt(c)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasPrefix(p.text(), marked) {
			t.Fatalf("step %d cannot use what step %d cached", n, n-1)
		}
		_, body := messagesRequest(c.Model, p)
		var sent string
		for _, block := range gjson.Get(body, "messages.0.content").Array() {
			if sent += block.Get("text").Str; block.Get("cache_control").Exists() {
				marked = sent
			}
		}
		if sent != p.text() {
			t.Fatalf("the blocks of step %d are not its prompt", n)
		}
		c.Recent = append(c.Recent, step.Past{Number: n, Action: step.Action{Tool: step.Run, Cmd: "ls"}, Output: "files"})
	}
	if !strings.Contains(marked, "## Step 9:") {
		t.Errorf("older steps are not cached:\n%s", marked)
	}
}
