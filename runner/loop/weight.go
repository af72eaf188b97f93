package loop

import (
	"sort"
	"unicode/utf8"

	"sbx/internal/render"
)

// Text is measured by weight, in twelfths of a token. No tokenizer is at hand,
// so each kind of character weighs what it costs under the less frugal ones.
const (
	token      = 12
	lightest   = token / 3 // no byte weighs less
	typicalMix = token / 2 // a byte of source code
)

func weight(text string) int {
	total := 0
	for _, r := range text {
		switch {
		case r >= 'a' && r <= 'z', r == ' ':
			total += lightest
		case r >= '0' && r <= '9':
			total += token
		case r < utf8.RuneSelf:
			total += token * 3 / 4
		case r < 0x800: // Greek, Cyrillic, Arabic, accents
			total += token
		case r <= 0xffff: // CJK, Indic scripts, symbols
			total += token * 3 / 2
		default:
			total += token * 3
		}
	}
	return total
}

func tokensIn(weight int) int { return (weight + token - 1) / token }

// fit drops as much of the middle of text as it takes to weigh at most limit.
func fit(text string, limit int) string {
	longest := limit / lightest
	if len(text) <= longest && weight(text) <= limit {
		return text
	}
	tooLong := sort.Search(min(len(text), longest), func(size int) bool { return weight(render.Cut(text, size)) > limit })
	return render.Cut(text, tooLong-1)
}
