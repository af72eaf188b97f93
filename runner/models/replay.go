package models

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"sbx/internal/config"
	"sbx/internal/render"
	"sbx/runner/step"
)

// RecordingVersion is the newest format of a recording. A line may give its format
// as "version", alone or beside its other keys; without one it is 1.
const RecordingVersion = 1

const maxRecording = 256 << 20

// A Replay answers chat completions from a recording, whatever the prompt.
type Replay struct {
	replies []step.Reply
	mu      sync.Mutex
	used    int
}

// OpenReplay reads and checks a whole recording: JSON lines, each a step.Reply or
// a bare action. The first skip replies count as used.
func OpenReplay(path string, skip int) (*Replay, error) {
	text, err := config.ReadText(path, maxRecording)
	if err != nil {
		return nil, fmt.Errorf("read the recording: %w", err)
	}
	replay := &Replay{used: max(skip, 0)}
	for i, line := range strings.Split(text, "\n") {
		reply, err := readLine(strings.TrimSpace(line))
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %s", path, i+1, render.Line(err.Error(), 400))
		}
		if reply != nil {
			replay.replies = append(replay.replies, *reply)
		}
	}
	if len(replay.replies) == 0 {
		return nil, fmt.Errorf("%s holds no replies: %s", path, lineFormat)
	}
	return replay, nil
}

const lineFormat = `write one object a line, either {"reply": "the model's text"} or an action such as {"tool": "run", "cmd": "ls"}`

// readLine returns nil for a line that is empty or only gives the version.
func readLine(line string) (*step.Reply, error) {
	if line == "" {
		return nil, nil
	}
	var keys map[string]any
	if err := json.Unmarshal([]byte(line), &keys); err != nil || keys == nil {
		if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
			return nil, fmt.Errorf("not valid JSON (%w): %s", err, lineFormat)
		}
		return nil, errors.New("not an object: " + lineFormat)
	}
	if version, given := keys["version"]; given {
		if number, _ := version.(float64); number < 1 || number > RecordingVersion {
			return nil, fmt.Errorf("the recording has format %v, and this sbx reads up to %d: upgrade sbx", version, RecordingVersion)
		}
		if delete(keys, "version"); len(keys) == 0 {
			return nil, nil
		}
	}
	if tool, bare := keys["tool"].(string); bare {
		tools := []step.Tool{step.Read, step.Write, step.Edit, step.Search, step.Run, step.Choose, step.State, step.Done}
		if !slices.Contains(tools, step.Tool(tool)) {
			return nil, fmt.Errorf("there is no tool %q: use one of %q", tool, tools)
		}
		return &step.Reply{Text: line}, nil
	}
	var reply struct {
		step.Reply
		Version float64
	}
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.DisallowUnknownFields()
	if keys["reply"] == nil || decoder.Decode(&reply) != nil {
		return nil, errors.New("neither a reply nor an action: " + lineFormat)
	}
	return &reply.Reply, nil
}

// RoundTrip answers a chat completion with the next reply, at no cost. Past the
// end it answers 410, with a header that forbids retries.
func (r *Replay) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	type object = map[string]any
	if req.Method != http.MethodPost || !strings.HasSuffix(req.URL.Path, "/chat/completions") {
		return respond(req, http.StatusNotFound, object{"error": object{"message": "a recording answers only chat completions"}})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used >= len(r.replies) {
		message := fmt.Sprintf("the recording has ended at reply %d: add to it, or go on with a real model", len(r.replies))
		return respond(req, http.StatusGone, object{"error": object{"message": message}})
	}
	reply, finish := r.replies[r.used], "stop"
	r.used++
	if reply.CutOff {
		finish = "length"
	}
	return respond(req, http.StatusOK, object{
		"object":  "chat.completion",
		"choices": []object{{"index": 0, "message": object{"role": "assistant", "content": reply.Text}, "finish_reason": finish}},
		"usage":   object{"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
	})
}

func respond(req *http.Request, status int, content any) (*http.Response, error) {
	body, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: status,
		Status:     fmt.Sprintf("%d %s", status, http.StatusText(status)),
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        http.Header{"Content-Type": {"application/json"}, "X-Should-Retry": {"false"}},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       req,
	}, nil
}
