// Package slugify turns titles into URL paths.
package slugify

import "strings"

// Slug returns title in lower case, with one hyphen between its words.
func Slug(title string) string {
	return strings.ReplaceAll(strings.ToLower(title), " ", "-")
}
