package loop

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sbx/runner/step"
)

var reasoningTags = [...]struct{ open, close string }{
	{"<think>", "</think>"},
	{"<thinking>", "</thinking>"},
	{"<thought>", "</thought>"},
	{"<reasoning>", "</reasoning>"},
	{"<seed:think>", "</seed:think>"},
	{"[THINK]", "[/THINK]"},
	{"<|channel|>analysis", "<|end|>"},
}

// parseReply finds the one action in a reply. Its error is worded for the model.
func parseReply(reply step.Reply) (step.Action, error) {
	if reply.CutOff {
		return step.Action{}, errors.New("the reply was cut off at the length limit\nThink less, and make a large change in several smaller edits")
	}
	s := scanner{rest: reply.Text}
	for s.rest != "" {
		if err := s.next(); err != nil {
			return step.Action{}, err
		}
	}
	switch {
	case s.err != nil:
		return step.Action{}, s.err
	case s.action.Tool == "":
		return step.Action{}, errors.New("the reply held no action")
	}
	return s.action, nil
}

// A scanner goes through a reply once, and never looks for an action inside an object that it has passed.
type scanner struct {
	rest string
	findings
}

// findings are dropped if the text so far turns out to have been reasoning.
type findings struct {
	action step.Action
	err    error
	braces int // open in the prose
}

func (f *findings) add(action step.Action, err error) {
	switch {
	case f.err != nil:
	case err != nil:
		f.err = err
	case f.action.Tool != "" && f.action != action:
		f.err = errors.New("the reply held several actions\nSend one, and see its result before the next")
	default:
		f.action = action
	}
}

func (s *scanner) skip(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

// next reads one piece. It fails only when the reply ends in the middle of it.
func (s *scanner) next() error {
	first, after := s.rest[0], s.rest[1:]
	switch first {
	case '<', '[':
		for _, tag := range reasoningTags {
			if s.skip(tag.open) {
				var closed bool
				if _, s.rest, closed = strings.Cut(s.rest, tag.close); !closed {
					return errors.New("the reply ended inside its reasoning")
				}
				return nil
			}
			// Some chat templates put the opening tag in the prompt.
			if tag.close != "<|end|>" && s.skip(tag.close) {
				s.findings = findings{}
				return nil
			}
		}
		if s.skip("<function=") {
			return s.taggedCall()
		}
	case '{':
		inside := trimBlanks(after)
		if strings.HasPrefix(inside, `"`) || inside == "" {
			return s.object()
		}
		if opensLooseAction(inside) {
			s.add(step.Action{}, errors.New("keys and strings need double quotes"))
		}
		s.braces++
	case '}':
		s.braces = max(s.braces-1, 0)
	case '"':
		// An unescaped `"}` in a string ends the object early, and leaves its real end here.
		if s.action.Tool != "" && s.braces == 0 && strings.HasPrefix(trimBlanks(after), "}") {
			s.add(step.Action{}, errors.New("the object ended too early\n"+`Write each " inside a string as \"`))
		}
	}
	s.rest = after
	return nil
}

func trimBlanks(text string) string { return strings.TrimLeft(text, " \t\r\n") }

// opensLooseAction spots the start of an action in Python's or JavaScript's notation.
func opensLooseAction(inside string) bool {
	key, _, found := strings.Cut(inside[:min(len(inside), 16)], ":")
	return found && slices.Contains([]string{"tool", "action", "'tool'", "'action'", "'name'"}, key)
}

func (s *scanner) object() error {
	text, length := repairObject(s.rest)
	if length == 0 {
		return errors.New("an object in the reply is not closed\n" + `End it with }, and write each " inside a string as \"`)
	}
	s.rest = s.rest[length:]
	members, err := decodeObject(text)
	if err == nil {
		s.addObject(members, 0)
	} else if slices.ContainsFunc([]string{`"tool"`, `"action"`, `"arguments"`}, func(key string) bool { return strings.Contains(text, key) }) {
		s.add(step.Action{}, fmt.Errorf("the object is not valid JSON (%w)\n"+`Inside a string, write " as \" and \ as \\`, err))
	}
	return nil
}

// repairObject returns the object that text starts with, and its length in text,
// which is zero if it never closes. It mends only slips that have one meaning.
func repairObject(text string) (object string, length int) {
	var out strings.Builder
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case inString && c == '\\' && i+1 < len(text):
			i++
			if strings.IndexByte("dDwWsS.()[]{}|+*?^", text[i]) >= 0 { // a regular expression's escape
				out.WriteByte('\\')
			}
			out.WriteString(text[i-1 : i+1])
			continue
		case inString && c < ' ':
			fmt.Fprintf(&out, `\u%04x`, c)
			continue
		case c == '"':
			inString = !inString
		case inString:
		case c == ',' && strings.HasPrefix(trimBlanks(text[i+1:]), "}"):
			continue
		case c == '{':
			depth++
		case c == '}':
			depth--
		}
		out.WriteByte(c)
		if depth == 0 {
			return out.String(), i + 1
		}
	}
	return "", 0
}

// taggedCall reads the rest of <function=NAME><parameter=KEY>VALUE</parameter></function>,
// which Qwen's coding models fall back to.
func (s *scanner) taggedCall() error {
	unclosed := errors.New("the <function> in the reply is not complete")
	name, rest, _ := strings.Cut(s.rest, ">")
	members := []member{{"tool", json.RawMessage(encode(name))}}
	for s.rest = trimBlanks(rest); !s.skip("</function>"); s.rest = trimBlanks(s.rest) {
		if strings.HasPrefix(s.rest, "{") { // Llama puts an object here
			object, length := repairObject(s.rest)
			if length == 0 {
				return unclosed
			}
			members, s.rest = append(members, member{"arguments", json.RawMessage(object)}), s.rest[length:]
			continue
		}
		if !s.skip("<parameter=") {
			return unclosed
		}
		key, rest, _ := strings.Cut(s.rest, ">")
		value, rest, closed := strings.Cut(rest, "</parameter>")
		if !closed || strings.Contains(value, "\n<parameter=") {
			return unclosed
		}
		value = strings.TrimSuffix(strings.TrimPrefix(value, "\n"), "\n")
		members, s.rest = append(members, member{plainKey(key), json.RawMessage(encode(value))}), rest
	}
	s.addObject(members, 0)
	return nil
}
