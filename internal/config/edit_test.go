package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// approvedProject makes a project whose sbx.toml holds data, approved.
func approvedProject(t *testing.T, data string) (sources Sources, path string) {
	t.Helper()
	sources = Sources{Project: t.TempDir(), Approvals: t.TempDir(), CheckRule: func(string) error { return nil }}
	path = filepath.Join(sources.Project, projectFile)
	text, err := DecodeText([]byte(data))
	if err == nil {
		err = os.WriteFile(path, []byte(data), 0o640)
	}
	if err == nil {
		err = Approve(sources, &Pending{Path: path, Text: text})
	}
	if err != nil {
		t.Fatal(err)
	}
	return sources, path
}

func TestAddRuleOnlyInserts(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			return encoded
		}
	}
	forms := map[string]func(string) string{
		"plain":    func(text string) string { return text },
		"BOM":      func(text string) string { return "\ufeff" + text },
		"CRLF":     strings.NewReplacer("\n", "\r\n").Replace,
		"CR":       strings.NewReplacer("\n", "\r").Replace,
		"UTF-16LE": utf16(unicode.LittleEndian),
		"UTF-16BE": utf16(unicode.BigEndian),
	}
	// What is between the guillemets is inserted.
	for _, layout := range []string{
		"# naïve\n«\n[network]\nallow = [\"n.test\"]\n»",
		"\ncheck = 'x'«\n\n[network]\nallow = [\"n.test\"]\n»",
		"check = '''\n[network]\nallow = []\n'''\n\n«[network]\nallow = [\"n.test\"]\n»",
		"[network.hosts]\n'a.test' = '10.0.0.1'\n«\n[network]\nallow = [\"n.test\"]\n»",
		"[network] # why«\nallow = [\"n.test\"]»\n\n[budget]\nsteps = 1\n",
		"[network]\n  deny = [\n    'a.test',\n  ] # no«\n  allow = [\"n.test\"]»\n# end\n",
		"[network]\nallow = [«\"n.test\"»] # none]\n",
		"[network]\nallow = [ # none yet«\n  \"n.test\",»\n]\n",
		"[ 'network' ]\n\"allow\"=['a.test'«, \"n.test\"»,]",
		"[network]\nallow = [\n\t'a.test', # docs, mostly«\n\t\"n.test\",»\n\t# 'b.test',\n]\n",
		"[network]\nallow = [\n  'a.test'«,» # docs, mostly«\n  \"n.test\"»\n]\n",
		"network.allow = ['a.test'«, \"n.test\"»]\n",
		"network.deny = ['a.test']«\nnetwork.allow = [\"n.test\"]»\n[budget]\nsteps = 1\n",
		"network = {«allow = [\"n.test\"]»}\n",
		"network = { deny = ['a.test']«, allow = [\"n.test\"]» }\n",
		"network = { allow = ['a.test'«, \"n.test\"»], deny = [] }\n",
	} {
		var before strings.Builder
		for piece := range strings.SplitSeq(layout, "»") {
			kept, _, _ := strings.Cut(piece, "«")
			before.WriteString(kept)
		}
		after := strings.NewReplacer("«", "", "»", "").Replace(layout)
		for name, form := range forms {
			sources, path := approvedProject(t, form(before.String()))
			edit, err := AddRule(sources, AllowList, "n.test")
			if err != nil {
				t.Errorf("%s %q: %v", name, layout, err)
				continue
			}
			data, _ := os.ReadFile(path)
			info, _ := os.Stat(path)
			if string(data) != form(after) || edit.Text != after || info.Mode() != 0o640 {
				t.Errorf("%s %q: got %q with mode %v, and %q to approve", name, layout, data, info.Mode(), edit.Text)
			}
		}
	}
}

func TestAddRuleLeavesAFileThatItMustNotChange(t *testing.T) {
	const approved = "[network]\ndeny = ['a.test']\n"
	for want, change := range map[string]func(path string) error{
		"not approved":    func(path string) error { return os.WriteFile(path, []byte(approved+"allow = ['*']\n"), 0o600) },
		"approve` first":  os.Remove, // which would drop the deny
		"is a link":       func(path string) error { _ = os.Rename(path, path+"2"); return os.Symlink(path+"2", path) },
		"larger than the": nil,
	} {
		text := approved
		if change == nil {
			text += "#" + strings.Repeat("-", maxFile-len(approved)-1)
		}
		sources, path := approvedProject(t, text)
		if change != nil {
			if err := change(path); err != nil {
				t.Fatal(err)
			}
		}
		before, _ := os.ReadFile(path)
		_, err := AddRule(sources, AllowList, "n.test")
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || string(after) != string(before) {
			t.Errorf("want %q and no change, got %v and %.100q", want, err, after)
		}
	}
}
