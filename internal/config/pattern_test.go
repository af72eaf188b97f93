package config

import (
	"fmt"
	"testing"
)

func TestAPatternThatSelectsNothingIsRefusedUnderEveryKey(t *testing.T) {
	f := newFixture(t)
	for pattern, fix := range map[string]string{
		"*.{pem,key}": "{a,b}", `deploy\keys`: "write /", `deploy\.env`: "write /", `keys\`: "write /", "deploy//keys": "take that out",
		"a/./b": "take that out", "#secrets": "[#]", ".": "name a path", "./": "name a path", "keys[1": "[[]", "!a//b": "take that out",
		`keys\*`: "write /", `a\\b`: "write /", `a\été`: "write /", `[ab]\_c`: "write /", `keys\/`: "write /", `a[b\]`: "[[]",
		`id\.key`: "is ambiguous", `a/**\.env`: "is ambiguous", `*/a\.env`: "is ambiguous",
	} {
		for _, form := range []string{"hide = ['%s']", "protect = ['%s']", "include = ['%s']", "tests = ['%s']", "confidential.'%s' = 'machine'"} {
			f.project(fmt.Sprintf(form, pattern))
			f.refuses("sbx.toml:1", fix)
		}
	}
}

func TestAPatternThatSelectsWhatItNamesIsAccepted(t *testing.T) {
	f := newFixture(t)
	for _, pattern := range []string{
		`app/\(admin\)/keys`, `*\~`, `~\$*.docx`, `[a-z\-]*.key`, `[\a\\]b`, `*\.pem`, `*\.tar\.gz`, `a\/b`, `{a\,b}`,
		`\#file`, `\!file`, `\.env`, `a/\*`, `a\ b`, `a\[1`, `a\?`, "[#]a", "[[]1", "[{]a,b}", "{{name}}", "/#a", "!#a", "*.[ch]",
	} {
		f.approve("hide = ['" + pattern + "']")
		f.equal(f.load().Config.Hide, []string{pattern})
	}
}
