package egress

import (
	"io/fs"
	"strings"
	"testing"

	"sbx/internal/config"
)

type fakeImage struct {
	variables []string
	files     map[string]string
}

func (i fakeImage) Variables() []string              { return i.variables }
func (fakeImage) Glob(name string) ([]string, error) { return []string{name}, nil }

func (i fakeImage) Text(name string) (string, error) {
	if text, has := i.files[name]; has {
		return text, nil
	}
	return "", fs.ErrNotExist
}

func TestNpmsScopesHideNoGlobalSettingOfTheImage(t *testing.T) {
	for variable, global := range map[string]string{
		"A=b": "/usr/local/etc/npmrc", "NPM_CONFIG_PREFIX=/opt/npm": "/opt/npm/etc/npmrc", "NPM_CONFIG_GLOBALCONFIG=/opt/npmrc": "/opt/npmrc",
	} {
		image := fakeImage{[]string{variable}, map[string]string{
			global: "fund=false", "/root/.npmrc": "registry=https://a.test/\n@acme:registry=https://u:p@b.test/\n",
		}}
		got, err := expand(t.Context(), Config{Network: config.Network{Allow: []string{"preset:npm"}, Image: image}})
		must(t, err)
		if text := got.files["/etc/sbx/npmrc"]; text != "fund=false\n@acme:registry=\"https://b.test/\"\n" {
			t.Errorf("with %s, npm's global settings are %q", variable, text)
		}
		if global == "/opt/npmrc" {
			wantText(t, strings.Join(got.env, " "), "NPM_CONFIG_GLOBALCONFIG=/etc/sbx/npmrc")
		}
	}
}
