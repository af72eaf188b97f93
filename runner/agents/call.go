package agents

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	"sbx/internal/lazy"
	"sbx/internal/render"
	"sbx/runner/step"
)

// Tools that only another agent's steps have.
const (
	Say   step.Tool = "say"  // the reply used no tool
	Other step.Tool = "tool" // one that is like none of the loop's
)

// A Call is what an agent's request to its model shows. An agent sends its whole conversation
// each time, so the request for one step holds what was done in the step before.
type Call struct {
	IsAside bool              // it offers no tool, or wants its answer in a fixed form, as for a title
	History [sha256.Size]byte // the same for a call that is tried again
	Before  Deed
	Model   string        // if the body names one
	Tokens  int           // an estimate
	Reply   func() []byte // set when the call comes back with its reply, which this reads
}

// A Deed is what an agent did with one reply of its model.
type Deed struct {
	Tool    step.Tool
	Subject string
	Input   string // all that its tools were given
	Result  string
	Output  string
	Failed  bool
}

// A piece is an item of a conversation, or a part of one, in any of the four formats.
type piece struct {
	Type, Role, Name, Text string
	Content, Output        pieces
	Parts                  pieces
	Input, Arguments, Args json.RawMessage
	IsError                bool   `json:"is_error"`
	ToolCalls              pieces `json:"tool_calls"`
	Function, FunctionCall *piece
	FunctionResponse       *struct {
		Response struct{ Output, Error string }
	}
}

// pieces are a list, or the string that stands for one piece of text.
type pieces []piece

func (list *pieces) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*list = pieces{{Text: text}}
	} else {
		_ = json.Unmarshal(data, (*[]piece)(list)) // what can be read is enough to describe a step
	}
	return nil
}

func (list pieces) text() string {
	var all strings.Builder
	for _, p := range list {
		all.WriteString(p.Text)
	}
	return all.String()
}

// ReadCall reads the body of a call. What it cannot read, it leaves out.
func ReadCall(body []byte) Call {
	if _, values := shapeOf(body); values > mostInAll {
		return Call{History: sha256.Sum256(body)}
	}
	var request struct {
		Model                     string
		Tools                     []struct{}
		Text                      struct{ Format struct{ Type string } }
		Messages, Input, Contents []json.RawMessage
	}
	_ = json.Unmarshal(body, &request)
	history := slices.Concat(request.Messages, request.Input, request.Contents)
	offersTools := len(request.Tools) > 0 || bytes.Contains(body, []byte(`"type":"additional_tools"`))
	call := Call{IsAside: !offersTools || request.Text.Format.Type == "json_schema", Model: request.Model, Tokens: tokensIn(body)}
	sum := sha256.New()
	for _, item := range history {
		sum.Write(item)
	}
	sum.Sum(call.History[:0])

	// Backwards: what came after the model's last reply, and then that reply.
	var last pieces
	inReply, room := false, mostValues
	for _, raw := range slices.Backward(history) {
		depth, values := shapeOf(raw)
		if room -= 1 + values; room < 0 || depth > mostDepth {
			break
		}
		var item piece
		_ = json.Unmarshal(raw, &item)
		if inReply && !item.isModels() {
			break
		}
		inReply = item.isModels()
		last = append(last, item)
	}
	if slices.Reverse(last); inReply {
		call.Before = describe(last)
	}
	return call
}

func (p piece) isModels() bool {
	return p.Role == "assistant" || p.Role == "model" || p.Type == "reasoning" || strings.HasSuffix(p.Type, "_call")
}

func describe(items pieces) Deed {
	var deed Deed
	var said, inputs, output strings.Builder
	var subjects []string
	for _, item := range items {
		if item.Role == "tool" {
			output.WriteString(item.Content.text())
		}
		for _, p := range slices.Concat(pieces{item}, item.Content, item.Parts, item.ToolCalls) {
			switch use := cmp.Or(p.Function, p.FunctionCall, &p); {
			case p.FunctionResponse != nil:
				response := p.FunctionResponse.Response
				output.WriteString(response.Output + response.Error)
				deed.Failed = deed.Failed || response.Error != ""
			case p.Type == "tool_result" || strings.HasSuffix(p.Type, "_output"):
				output.WriteString(p.Content.text() + p.Output.text())
				deed.Failed = deed.Failed || p.IsError
			case !item.isModels():
			case use.Name != "" && use.Role == "":
				input := use.input()
				inputs.WriteString(input)
				deed.Tool = cmp.Or(deed.Tool, kindOf(use.Name))
				subjects = append(subjects, subjectOf(use.Name, input))
			default:
				said.WriteString(p.Text)
			}
		}
	}
	if deed.Tool == "" {
		return Said(said.String())
	}
	deed.Subject, deed.Input, deed.Output, deed.Result = strings.Join(subjects, "; "), inputs.String(), output.String(), "ok"
	if status := exitStatus().FindStringSubmatch(render.Cut(deed.Output, 1000)); deed.Tool == step.Run && status != nil {
		deed.Result, deed.Failed = "exit "+status[1], deed.Failed || status[1] != "0"
	} else if deed.Failed {
		deed.Result = "failed"
	}
	return deed
}

// Said is the Deed of a reply that used no tool.
func Said(text string) Deed {
	return Deed{Tool: Say, Result: cmp.Or(render.Line(text, 300), "nothing")}
}

var exitStatus = lazy.Regexp(`(?m)^(?:Exit [Cc]ode:?|Process exited with code) (\d+)$`)

// input returns a tool's arguments, which some formats wrap in a string.
func (p piece) input() string {
	raw := slices.Concat(p.Input, p.Arguments, p.Args)
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return text
	}
	return string(raw)
}

// kindOf names a tool as the loop would. No agent's name for one reaches the record, where it could pass for sbx's own.
func kindOf(name string) step.Tool {
	switch strings.ToLower(name) {
	case "bash", "shell", "exec", "exec_command", "shell_command", "run_shell_command":
		return step.Run
	case "read", "read_file":
		return step.Read
	case "write", "write_file":
		return step.Write
	case "edit", "replace", "apply_patch":
		return step.Edit
	case "grep", "glob", "grep_search", "list_directory":
		return step.Search
	}
	return Other
}

func subjectOf(name, input string) string {
	var arguments map[string]any
	if data := []byte(input); isTame(data) {
		_ = json.Unmarshal(data, &arguments) // some tools take plain text
	}
	for _, key := range []string{"command", "cmd", "pattern", "file_path", "filePath", "path", "dir_path", "url", "description"} {
		if text := field(arguments, key); text != "" {
			input = text
			break
		}
	}
	if kindOf(name) == Other {
		return name + " " + input
	}
	return input
}

// Gist is the same for two deeds that did the same and saw the same. It is empty for one that used no tool.
func (d Deed) Gist() string {
	if d.Input == "" {
		return ""
	}
	return d.Input + "\n" + bookkeeping().ReplaceAllString(d.Output, "")
}

// bookkeeping matches what agents add to a command's output that differs each time.
var bookkeeping = lazy.Regexp(`(?m)^(Chunk ID|Wall time|Process Group PGID):? .*$`)
