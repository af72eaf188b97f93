package render

import (
	"fmt"
	"slices"
	"strings"
)

// DidYouMean returns a question such as ` (did you mean "npm"?)` when one of known is close to typed, and else "".
func DidYouMean[T ~string](typed string, known []T) string {
	if len(known) == 0 || len(typed) > 200 {
		return ""
	}
	cost := func(word T) int { return Distance(strings.ToLower(typed), strings.ToLower(string(word))) }
	nearest := slices.MinFunc(known, func(a, b T) int { return cost(a) - cost(b) })
	if cost(nearest) > max(2, len(nearest)/3) || cost(nearest) >= len(nearest) {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", nearest)
}

// Distance counts the bytes to add, drop or change to turn a into b.
func Distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
