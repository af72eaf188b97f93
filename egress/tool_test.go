package egress

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/config"
)

func TestAToolGetsNoVariableThatLeadsIntoTheProject(t *testing.T) {
	root := t.TempDir()
	project, link, seen := root+"/my app, v2", root+"/link", root+"/seen"
	must(t, os.Mkdir(project, 0o700))
	must(t, os.Symlink(project, link))
	must(t, os.Symlink(project, root+"/a link"))
	must(t, os.Chmod(writeFile(t, filepath.Join(root, "bin/go"), "#!/bin/sh\nprintf %s \"$TRIED\" >"+seen+"; echo {}"), 0o700))
	t.Setenv("PATH", root+"/bin")
	for value, passes := range map[string]bool{
		project: false, project + ":/x": false, "/x:" + project + "/lib": false, "-O2 -I" + project + " -g": false,
		link: false, "--require " + link + "/hook.js": false, "--require=" + link + "/hook.js": false,
		`--require /x.js --require "` + root + `/a link/hook.js"`: false, "/x:" + root + "/a link": false,
		"--import file://" + root + "/my%20app,%20v2/hook.js": false, "file://localhost" + link: false,
		root: true, "/home" + project: true, project + "-old/lib": true, "https://a.test" + project: true, "100%": true,
	} {
		t.Setenv("TRIED", value)
		_, err := goTool().registries(t.Context(), Config{Network: config.Network{Project: project}})
		must(t, err)
		if got, err := os.ReadFile(seen); err != nil || (string(got) == value) != passes {
			t.Errorf("%q should pass: %v (%v)", strings.ReplaceAll(value, root, ""), passes, err)
		}
	}
}
