package limits

import (
	"strings"

	"github.com/tidwall/gjson"
)

// members is gjson's ForEach for a valid JSON object, but for prose, whose Str it leaves empty.
// That is most of a call, and no check reads it, so undoing its escapes would be wasted.
func members(object string, visit func(key, value gjson.Result) bool) {
	const space = " \t\r\n"
	for rest := object[1:]; ; {
		if rest = strings.TrimLeft(rest, space+","); rest[0] == '}' {
			return
		}
		key := gjson.Parse(rest)
		rest = strings.TrimLeft(rest[len(key.Raw):], space+":")
		var value gjson.Result
		switch {
		case rest[0] == '"' && (key.Str == "text" || key.Str == "content" || key.Str == "thinking"):
			value = gjson.Result{Type: gjson.String, Raw: rest[:stringEnd(rest)]}
		case rest[0] == '{' || rest[0] == '[':
			value = gjson.Result{Type: gjson.JSON, Raw: rest[:containerEnd(rest)]}
		default:
			value = gjson.Parse(rest)
		}
		if rest = rest[len(value.Raw):]; !visit(key, value) {
			return
		}
	}
}

func stringEnd(text string) int {
	for end := 1; ; {
		end += strings.IndexByte(text[end:], '"') + 1
		escapes := 0
		for text[end-2-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return end
		}
	}
}

func containerEnd(text string) int {
	for i, depth := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			i += stringEnd(text[i:]) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
}
