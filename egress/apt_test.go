package egress

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func aptList(found registries) string {
	return aptFiles(found.sources)["/etc/apt/sources.list.d/sbx.sources"]
}

func TestAptSourcesReadAlikeInBothFormatsAndLoseTheirCredentials(t *testing.T) {
	key := writeFile(t, filepath.Join(t.TempDir(), "vendor.gpg"), "\x00key")
	mirrors := writeFile(t, filepath.Join(t.TempDir(), "mirrors.list"), "# near\nhttp://a.test/os\tpriority:1\nhttp://b.test/os\n")
	lines := "# hunter2\ndeb mirror+file://" + mirrors + " one main extra # hunter2\ndeb cdrom:[A disc]/ one main\ndeb file:/srv ./\n" +
		"\tdeb  [ arch+=i386,arm64 signed-by=" + key + " note=hunter2 ]  https://me:hunter2@vendor.test/apt/ flat/\n"
	stanzas := "Types: deb\n# hunter2\nURIs: http://a.test/os\nSuites: one\nComponents: main extra\n \n\nEnabled: no\nURIs: http://off.test\n\n" +
		"types:deb\nURIs:\n https://me:hunter2@vendor.test/apt/\nSuites: flat/\nArchitectures-Add: i386 arm64\nX-Note: hunter2\nSigned-By: " + key
	var lists []string
	for name, text := range map[string]string{
		"sources.list": lines, "sources.list.d/a.sources": stanzas, "sources.list.d/saved.sources": "\ufeff" + strings.ReplaceAll(stanzas, "\n", " \r\n"),
	} {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, name), text)
		writeFile(t, filepath.Join(dir, "sources.list.d/old.list.save"), "deb http://old.test one main")
		found, err := aptReader{}.registries(dir)
		must(t, err)
		if got := fmt.Sprint(found.Main, found.Others); got != "[a.test:80/os/**] [vendor.test:443/apt/**]" {
			t.Errorf("%s grants %s", name, got)
		}
		inside := fmt.Sprint(aptFiles(found.sources))
		if wantText(t, inside, "-vendor.gpg:\x00key", "architectures-add: i386 arm64\n"); strings.Contains(inside, "hunter2") {
			t.Errorf("a password is inside: %s", inside)
		}
		lists = append(lists, aptList(found))
	}
	if len(slices.Compact(lists)) != 1 {
		t.Errorf("the formats differ: %q", lists)
	}
}

func TestAnAptListThatCannotBeTrustedOrReadIsRefused(t *testing.T) {
	project := t.TempDir()
	planted := writeFile(t, filepath.Join(project, "planted"), "deb http://planted.test one main")
	for text, want := range map[string]string{
		"":                       "has none",
		"\ndeb http://a.test":    "sources.list: line 2 is not a source",
		"deb http://u:p@[ one a": "is not a URL",
		"deb [signed-by=" + planted + "] http://a.test one a": "leads into the project",
		"deb mirror+file:" + planted + " one a":               "leads into the project",
	} {
		_, err := aptReader{project: project}.registries(filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "sources.list"), text)))
		wantText(t, fmt.Sprint(err), want)
	}
	dir := t.TempDir()
	must(t, os.Symlink(planted, filepath.Join(dir, "sources.list")))
	_, err := aptReader{project: project}.registries(dir)
	wantText(t, fmt.Sprint(err), "leads into the project")
}

func TestAnAptServiceTakesTheDistributionsArchivesAlone(t *testing.T) {
	dir := filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "sources.list"),
		"deb http://a.test/os one main\ndeb [signed-by=/k/debian-archive.gpg] http://b.test/os-security one main\ndeb [signed-by=/k/v.gpg] http://v.test/os one main"))
	for _, path := range []string{"/cache", "/cache/", "/cache/os/"} {
		found, err := aptReader{}.registries(dir)
		must(t, err)
		followApt(&found, &url.URL{Scheme: "http", Host: "near.test", Path: path})
		wantText(t, aptList(found), "uris: http://near.test/cache/os\n", "uris: http://near.test/cache/os-security\n", "uris: http://v.test/os\n")
	}
}
