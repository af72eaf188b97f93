package loop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/render"
	"sbx/runner/step"
)

// A member is one key of an object. A list of them keeps a repeated key, which a map would hide.
type member struct {
	key   string // as plainKey gives it
	value json.RawMessage
}

// plainKey makes file_path, filePath and file-path the same.
func plainKey(key string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(strings.TrimSpace(key), "_", ""), "-", ""))
}

func among(word, words string) bool { return slices.Contains(strings.Fields(words), word) }

// decodeObject leaves out the members that are null.
func decodeObject(text string) ([]member, error) {
	if err := json.Unmarshal([]byte(text), &struct{}{}); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	_, err := decoder.Token()
	var members []member
	for err == nil && decoder.More() {
		var key json.Token
		var value json.RawMessage
		if key, err = decoder.Token(); err == nil {
			err = decoder.Decode(&value)
		}
		if name, _ := key.(string); err == nil && string(value) != "null" {
			members = append(members, member{plainKey(name), value})
		}
	}
	return members, err
}

func toolNamed(name string) step.Tool {
	name = plainKey(name[strings.LastIndexByte(name, '.')+1:]) // such as functions.read
	for tool, aliases := range map[step.Tool]string{
		step.Read:   "readfile view viewfile open openfile cat",
		step.Write:  "writefile writetofile create createfile",
		step.Edit:   "editfile replace strreplace replaceinfile searchreplace",
		step.Search: "grep searchfiles searchcode grepsearch",
		step.Run:    "bash sh shell exec execute command runcommand executecommand executebash runshellcommand execcommand terminal",
		step.Choose: "choice decide recordchoice",
		step.State:  "updatestate setstate writestate",
		step.Done:   "finish finished complete finalanswer attemptcompletion taskcomplete",
	} {
		if name == string(tool) || among(name, aliases) {
			return tool
		}
	}
	return ""
}

// addObject takes the actions that an object is or wraps. Any other object is data that the model quoted.
func (f *findings) addObject(members []member, depth int) {
	const deepest = 4
	if depth > deepest {
		f.add(step.Action{}, errors.New("the action is nested too deeply"))
		return
	}
	var tool step.Tool
	var sure bool
	var unknown string
	var arguments []member
	isCall := slices.ContainsFunc(members, isArguments)
	for _, m := range members {
		var name string
		switch {
		case among(m.key, "tool toolname action name function type") && json.Unmarshal(m.value, &name) == nil:
			named := toolNamed(name)
			if named != "" && tool != "" && named != tool {
				f.add(step.Action{}, errors.New("the object names several tools"))
			}
			// Data has names and types too, such as {"name": "complete", "version": "1.0"}.
			meant := among(m.key, "tool toolname action") || isCall && m.key != "type"
			if named != "" && (meant || named != step.Done) {
				tool, sure = named, sure || meant
			} else if meant {
				unknown = name
			}
		case among(m.key, "tool action actions function functioncall toolcall toolcalls"):
			wrapped := []json.RawMessage{m.value}
			if m.value[0] == '[' {
				wrapped = nil
				_ = json.Unmarshal(m.value, &wrapped) // it has been checked
			}
			for _, raw := range wrapped {
				if inner, err := decodeObject(string(raw)); err == nil {
					f.addObject(inner, depth+1)
				}
			}
		case isArguments(m):
			inner, err := decodeArguments(m.value)
			if err != nil {
				f.add(step.Action{}, fmt.Errorf("the arguments are not one complete JSON object (%w)", err))
			}
			arguments = append(arguments, inner...)
		default:
			arguments = append(arguments, m)
		}
	}
	switch {
	case slices.ContainsFunc(arguments, func(m member) bool { return m.key == "tool" }):
		f.addObject(arguments, depth+1) // our format inside a native call of any name
	case unknown != "" && !sure:
		f.add(step.Action{}, fmt.Errorf("there is no tool %q", render.Line(unknown, 40)))
	case tool != "":
		if action, err := readAction(tool, arguments); err == nil || sure {
			f.add(action, err)
		}
	}
}

func isArguments(m member) bool {
	return m.key == "arguments" || among(m.key, "args parameters params input toolinput actioninput") && m.value[0] == '{'
}

func decodeArguments(raw json.RawMessage) ([]member, error) {
	text := string(raw)
	if json.Unmarshal(raw, &text) != nil {
		return decodeObject(text)
	}
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	if object, length := repairObject(text); length == len(text) {
		text = object
	}
	return decodeObject(text)
}

func readAction(tool step.Tool, arguments []member) (step.Action, error) {
	const (
		path    = "path file filepath filename"
		content = "content contents text filetext"
	)
	a := argumentReader{tool: tool, unread: arguments}
	action := step.Action{Tool: tool}
	switch tool {
	case step.Read:
		action.Path = a.filled(path)
		action.Start = a.number("start startline linestart offset from line")
		action.Lines = a.number("lines limit count numlines")
		if end := a.number("end endline lineend to"); action.Lines == 0 && end > 0 {
			action.Lines = max(end-max(action.Start, 1)+1, 1)
		}
	case step.Write:
		action.Path, action.Content = a.filled(path), a.required(content)
		// A key such as "append" means that the model does not expect the whole file to be replaced.
		for _, m := range a.unread {
			if !among(m.key, "id index thought thoughts thinking reason reasoning description explanation comment note summary overwrite") && string(m.value) != "false" {
				a.fail(`takes only "path" and "content", not %q, and replaces the whole file`, render.Line(m.key, 40))
			}
		}
	case step.Edit:
		action.Path = a.filled(path)
		action.Old = a.required("old oldstring oldstr oldtext search find")
		action.New = a.required("new newstring newstr newtext replace replacement")
		if action.Old == "" {
			a.fail(`needs "old" to hold the text to replace`)
		}
	case step.Search:
		action.Pattern, action.Path = a.filled("pattern query regex text"), a.optional(path+" dir directory")
	case step.Run:
		action.Cmd = a.command()
	case step.Choose:
		action.Question, action.Choice = a.filled("question"), a.filled("choice decision answer")
		action.Reason, action.Undo = a.filled("reason why rationale"), a.optional("undo")
		action.Reversible = among(strings.ToLower(strings.Trim(string(a.take("reversible")), `"`)), "true yes")
	case step.State:
		action.Content = a.required(content + " state")
	case step.Done:
		if action.Summary = a.optional("summary"); action.Summary == "" {
			_ = json.Unmarshal(a.take("message result answer"), &action.Summary) // a summary is not required
		}
	}
	return action, a.err
}

// An argumentReader reads arguments by any of their names, the first being ours, and keeps the first error.
type argumentReader struct {
	tool   step.Tool
	unread []member
	err    error
}

func (a *argumentReader) fail(format string, args ...any) {
	if a.err == nil {
		a.err = fmt.Errorf("%s %s", a.tool, fmt.Sprintf(format, args...))
	}
}

func ourName(names string) string { return strings.Fields(names)[0] }

func (a *argumentReader) take(names string) (value json.RawMessage) {
	a.unread = slices.DeleteFunc(a.unread, func(m member) bool {
		if !among(m.key, names) {
			return false
		}
		if value != nil && !bytes.Equal(value, m.value) {
			a.fail("has two values for %q", ourName(names))
		}
		value = m.value
		return true
	})
	return value
}

func (a *argumentReader) asText(names string, value json.RawMessage) (text string) {
	if value == nil {
		a.fail("needs the key %q", ourName(names))
	} else if json.Unmarshal(value, &text) != nil {
		a.fail("needs %q to be a string", ourName(names))
	}
	return text
}

func (a *argumentReader) required(names string) string { return a.asText(names, a.take(names)) }

func (a *argumentReader) optional(names string) string {
	if value := a.take(names); value != nil {
		return a.asText(names, value)
	}
	return ""
}

func (a *argumentReader) filled(names string) string {
	text := a.required(names)
	if strings.TrimSpace(text) == "" {
		a.fail("needs %q not to be empty", ourName(names))
	}
	return text
}

// number is zero for a key that is absent.
func (a *argumentReader) number(names string) int {
	text := strings.Trim(string(a.take(names)), `" `)
	if text == "" {
		return 0
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || number < 0 || number != math.Trunc(number) {
		a.fail("needs %q to be a whole number from 1 up", ourName(names))
		return 0
	}
	return int(min(number, math.MaxInt32))
}

// command also takes a program with its arguments as a list, and a folder to run in.
func (a *argumentReader) command() string {
	const names = "cmd command script"
	var command string
	var words, more []string
	if value := a.take(names); json.Unmarshal(value, &words) != nil {
		command = a.asText(names, value)
	} else if len(words) == 1 {
		command, words = words[0], nil
	}
	if value := a.take("args"); value != nil && json.Unmarshal(value, &more) != nil {
		a.fail(`needs the whole command in "cmd"`)
	}
	words = append(words, more...)
	for i, word := range words {
		words[i] = render.Shell(word)
	}
	if len(words) > 0 {
		command = strings.TrimSpace(command + " " + strings.Join(words, " "))
	}
	if strings.TrimSpace(command) == "" {
		a.fail(`needs "cmd" not to be empty`)
	}
	if dir := a.optional("cwd workdir workingdirectory dir directory"); dir != "" && dir != "." {
		command = "cd " + render.Shell(dir) + " || exit\n" + command
	}
	return command
}
