package gates

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"
)

// Launchers returns patterns for the files that say what commands run: a Makefile for make, and
// a script that is named for checking. Any other file that a command names may be the product.
func Launchers(commands ...string) (patterns []string) {
	isBreak := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`;&|()"'`, r) }
	for word := range strings.FieldsFuncSeq(strings.Join(commands, " "), isBreak) {
		name := path.Base(word)
		switch stem := strings.ToLower(strings.TrimSuffix(name, path.Ext(name))); {
		case word == "make" || word == "gmake":
			patterns = append(patterns, "Makefile", "makefile", "GNUmakefile", "*.mk")
		case word == "just":
			patterns = append(patterns, "justfile", "Justfile")
		case word == "tox":
			patterns = append(patterns, "tox.ini")
		case word == "nox":
			patterns = append(patterns, "noxfile.py")
		case strings.ContainsAny(word, "./") && slices.Contains(strings.Fields("check checks test tests runtests run-tests run_tests verify ci"), stem):
			patterns = append(patterns, "/"+path.Clean(word))
		}
	}
	return patterns
}

// ScriptsChanged reports whether a package.json has lost or changed a script that it had, or gained one that runs beside those.
func ScriptsChanged(before, after []byte) bool {
	var old, now struct{ Scripts map[string]string }
	if json.Unmarshal(before, &old) != nil {
		return false
	}
	_ = json.Unmarshal(after, &now) // one that cannot be read has no scripts
	maps.DeleteFunc(now.Scripts, func(name, _ string) bool {
		_, had := old.Scripts[name]
		return !had && !strings.HasPrefix(name, "pre") && !strings.HasPrefix(name, "post")
	})
	return !maps.Equal(old.Scripts, now.Scripts)
}
