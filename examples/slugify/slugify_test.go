package slugify

import "testing"

func TestSlug(t *testing.T) {
	for title, want := range map[string]string{
		"Hello World":       "hello-world",
		"  Hello,   World!": "hello-world",
		"Top 10 Tips":       "top-10-tips",
	} {
		if got := Slug(title); got != want {
			t.Errorf("Slug(%q) = %q, want %q", title, got, want)
		}
	}
}
