package agents

import "testing"

func TestReadReplyFindsEveryUseOfAToolInEachFormat(t *testing.T) {
	const want = `sh {"a":1,"cmd":"x && y"}`
	for name, c := range map[string]struct{ body, want string }{
		"messages": {`{"type":"message","content":[{"type":"text","text":"Hi"},{"type":"tool_use","name":"sh","input":{"cmd":"x && y","a":1}}]}`, want},
		"messages, streamed": {"event: x\r\n" + `data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","name":"sh","input":{}}}

data: {"type":"content_block_delta","index":1,"delta":{"partial_json":"{\"cmd\": \"x &"}}

: ping
data: {"type":"content_block_delta","index":1,"delta":{"partial_json":"& y\",\"a\":1}"}}`, want},
		"chat, streamed": {`data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":"sh","arguments":"{\"a\":1,"}},{"index":1,"function":{"name":"rm","arguments":""}}]}}]}
data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"\"cmd\":\"x && y\"}"}}]}}]}
data: [DONE]`, want + "\nrm "},
		"responses, streamed": {`data: {"type":"response.output_item.done","item":{"type":"custom_tool_call","name":"patch","input":"*** all"}}
data: {"type":"response.completed","response":{"output":[{"type":"custom_tool_call","name":"patch","input":"*** all"}]}}`, "patch *** all"},
		"a built-in tool": {`{"output":[{"type":"local_shell_call","action":["ls"]}]}`, `local_shell_call {"action":["ls"],"type":"local_shell_call"}`},
		"gemini":          {`[{"candidates":[{"content":{"parts":[{"functionCall":{"name":"sh","args":{"cmd":"x && y","a":1}}}]}}]}]`, want},
		"ollama":          {`{"message":{"role":"assistant","tool_calls":[{"function":{"name":"sh","arguments":{"cmd":"x && y","a":1}}}]}}` + "\n{}\n", want},
		"text":            {`{"choices":[{"message":{"role":"assistant","content":"Done."}}]}`, ""},
		"torn":            {`data: {"choices":`, `something that sbx cannot read {"choices":`},
	} {
		if got := ReadReply([]byte(c.body)).Actions(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
