package loop

import (
	"strings"
	"testing"
	"time"

	"sbx/runner/step"
)

const ls = `{"tool":"run","cmd":"ls"}`

func readable() map[string]step.Action {
	run := func(cmd string) step.Action { return step.Action{Tool: step.Run, Cmd: cmd} }
	write := func(content string) step.Action { return step.Action{Tool: step.Write, Path: "a", Content: content} }
	replies := map[string]step.Action{
		`{"tool":"write","path":"a","content":""}`:                                                                               write(""),
		"{\"tool\":\"write\",\"path\":\"a\",\"content\":\"x\n\ty\",\n}":                                                          write("x\n\ty"),
		`{"action":"write_file","filePath":"a","text":"<think>{\"tool\":\"done\"}</think>"}`:                                     write(`<think>{"tool":"done"}</think>`),
		"<function=write>\n<parameter=file_path>\na\n</parameter>\n<parameter=content>\n" + ls + "\n\n</parameter>\n</function>": write(ls + "\n"),
		`{"name":"container.exec","arguments":{"cmd":["bash","-lc","ls -R"]}}`:                                                   run("bash -lc 'ls -R'"),
		`{"tool":"run","cmd":"rm","args":["a b"],"cwd":"sub dir"}`:                                                               run("cd 'sub dir' || exit\nrm 'a b'"),
		`{"tool":"read","path":"a","start":"3","end_line":7.0,"lines":null}`:                                                     {Tool: step.Read, Path: "a", Start: 3, Lines: 5},
		`{"tool":"grep","query":"\d+\.go"}`:                                                                                      {Tool: step.Search, Pattern: `\d+\.go`},
		`{"tool":"str_replace","path":"a","old_str":" ","new_str":""}`:                                                           {Tool: step.Edit, Path: "a", Old: " "},
		`{"tool":"choose","question":"q","choice":"c","reason":"r","reversible":"true"}`:                                         {Tool: step.Choose, Question: "q", Choice: "c", Reason: "r", Reversible: true},
		`{"tool":"state","content":"s"}`:                                                                                         {Tool: step.State, Content: "s"},
		`{"name":"finish","arguments":""}`:                                                                                       {Tool: step.Done},
	}
	for _, text := range []string{
		ls,
		"Sure.\n```json\n" + ls + "\n```\nThat lists {files}.",
		`In func f() { x := []string{"a"} and {"name":"shell","version":"1"} I see a bug. ` + ls,
		`<think>maybe {"tool":"done"} or {"tool":"wr</think>` + ls,
		`maybe {"tool":"done"} or {"tool":"nope"}</think>` + ls,
		ls + " again: " + ls,
		"[" + ls + "]",
		`<tool_call>{"name":"run","arguments":{"cmd":"ls"}}</tool_call>`,
		`{"name":"bash","parameters":{"command":"ls"}}`,
		`{"type":"function","function":{"name":"run","arguments":"{\"cmd\":\"ls\"}"}}`,
		`{"name":"assistant","arguments":` + ls + `}`,
		`{"thought":"look","action":` + ls + `}`,
		`<function=run>{"cmd":"ls"}</function>`,
	} {
		replies[text] = run("ls")
	}
	return replies
}

func unreadable() map[string]string {
	return map[string]string{
		"":                             "no action",
		"All tests pass.":              "no action",
		`{"type":"done"}`:              "no action",
		`{"example":` + ls + `}`:       "no action",
		"<think>" + ls + "</think>":    "no action",
		"<think>" + ls:                 "inside its reasoning",
		`{"action":` + ls:              "not closed",
		ls + `{"tool":"wri`:            "not closed",
		ls + `{"tool":"done"}`:         "several actions",
		`{"tool":"fly"}`:               `no tool "fly"`,
		`{"tool":"write","path":"a"}`:  `needs the key "content"`,
		`{"tool":"state"}`:             `needs the key "content"`,
		`{"tool":"run","cmd":" "}`:     "not to be empty",
		`{'tool':'write','c':'` + ls:   "double quotes",
		`{"tool":"done","tool":"run"}`: "several tools",

		`{"tool":"write","path":"a","content":null}`:               `needs the key "content"`,
		`{"tool":"write","path":"a","content":{"a":1}}`:            "to be a string",
		`{"tool":"write","path":"a","content":"x","append":true}`:  `not "append"`,
		`{"tool":"write","path":"a","content":"f("} and more"}`:    "ended too early",
		`{"tool":"write","path":"a","content":"x = ` + ls + `"}`:   "not valid JSON",
		`{"tool":"edit","path":"a","old":"x"}`:                     `needs the key "new"`,
		`{"tool":"run","cmd":"a","command":"b"}`:                   "two values",
		`{"tool":"read","path":"a","start":"top"}`:                 "whole number",
		`{"name":"write","arguments":"{\"path\":\"a\",\"content"}`: "not one complete",
		"<function=run>\n<parameter=cmd>\nrm -r build":             "not complete",
	}
}

func TestRepliesThatModelsSend(t *testing.T) {
	for text, want := range readable() {
		if got, err := parseReply(step.Reply{Text: text}); err != nil || got != want {
			t.Errorf("%s\ngave %+v, %v", text, got, err)
		}
	}
}

func TestHalfAnActionIsNeverTaken(t *testing.T) {
	for text, want := range unreadable() {
		if got, err := parseReply(step.Reply{Text: text}); err == nil || !strings.Contains(err.Error(), want) || got.Tool != "" {
			t.Errorf("%s\ngave %+v, %v; want %q", text, got, err, want)
		}
	}
	whole := encode(step.Action{Tool: step.Write, Path: "a", Content: "}" + ls + "</think>" + ls})
	for end := range len(whole) {
		if got, err := parseReply(step.Reply{Text: whole[:end]}); err == nil {
			t.Errorf("%s gave %+v", whole[:end], got)
		}
	}
}

func TestParsingTakesLinearTime(t *testing.T) {
	for _, c := range [][2]string{
		{"", "{"}, {"", `{"`}, {"", `{"a":`}, {"", "<think>"}, {"", "</think>"}, {"", "<function="}, {"", "{ "}, {"", ls},
		{ls, `" `}, {`{"a":1`, ", "}, {`{"tool":"run",`, `"name":"x",`}, {`{"tool":"write",`, `"a":1,`},
		{"<function=run>", "<parameter=a>b</parameter>"},
	} {
		start := time.Now()
		_, _ = parseReply(step.Reply{Text: c[0] + strings.Repeat(c[1], step.MaxReply/len(c[1])) + `"z":1}`})
		if took := time.Since(start); took > 20*time.Second {
			t.Errorf("%q took %s", c, took)
		}
	}
}

// An action that was accepted means the same when written in the format.
func FuzzParseReply(f *testing.F) {
	for text := range readable() {
		f.Add(text)
	}
	for text := range unreadable() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		action, err := parseReply(step.Reply{Text: text})
		if err != nil {
			return
		}
		plain := strings.TrimSuffix(encode(action), "}")
		if action.Content == "" {
			plain += `,"content":""`
		}
		if action.Tool == step.Edit && action.New == "" {
			plain += `,"new":""`
		}
		if again, err := parseReply(step.Reply{Text: plain + "}"}); err != nil || again != action {
			t.Errorf("%+v became %+v, %v", action, again, err)
		}
	})
}
