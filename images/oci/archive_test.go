package oci

import "testing"

func TestAnImagesExactNameWins(t *testing.T) {
	listed := []string{"registry.example.test/team/app:1", "app:1", "team/tool:2"}
	for tag, want := range map[string]string{"app:1": listed[1], "team/app:1": listed[0], "2": listed[2], "1": "", "": "", "app:3": ""} {
		if got, err := choose(listed, tag, func(name string) []string { return []string{name} }); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q and %v, want %q", tag, got, err, want)
		}
	}
}
