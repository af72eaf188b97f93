package main

import (
	"errors"
	"strconv"
	"strings"
)

// packFolders makes a folder whose lock file names one npm package for each of the given folders of Go's source.
const packFolders = `mkdir "$1" && cd "$1" && shift && for folder; do
		cp -RL "$(go env GOROOT)/src/$folder" package && chmod -R u+w package && name=go-$(basename "$folder")
		printf '{"name": "%s", "version": "1.0.0"}' "$name" >package/package.json && tar -czf "$name.tgz" package && rm -r package
	done
	echo '{}' >package.json && echo node_modules >.gitignore && npm install --offline --no-audit ./*.tgz`

// benchWork times work inside an image beside the same work outside. Each command times itself,
// which leaves out the start and the checkpoint.
func (m *machine) benchWork() error {
	err := errors.Join(m.fillRegistry(), m.makeProject("work", "cmd"), m.do("work", "sh", "-ec", `
		sh -ec "$1" - one cmd/compile
		sh -ec "$1" - many $(cd "$(go env GOROOT)/src" && ls -d */ | grep -vx cmd/)`, "-", packFolders)())
	if err != nil {
		return err
	}
	if _, err := m.holdOpen("work", "--name", "running", "--image", toolsImage); err != nil {
		return err
	}
	const install = " && npm ci --offline --no-audit --no-update-notifier"
	for _, work := range []struct {
		title, script string
		rounds        int
	}{
		{"`go build -a sort`", "cd / && CGO_ENABLED=0 go build -a sort", 11},
		{"`npm ci` of one package", "cd one" + install, 61},
		{"`npm ci` of many packages", "cd many" + install, 15},
		{"`git status`, 20 times", "for i in $(seq 20); do git status; done", 31},
	} {
		place := func(name string, prefix ...string) trial {
			script := `began=$(date +%s%N); (` + work.script + `) >&2; echo $(($(date +%s%N) - began))`
			return trial{name: name, measure: func() (float64, error) {
				output, err := m.command("work", append(prefix, "sh", "-ec", script)...).Output()
				nanoseconds, unread := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
				return nanoseconds / 1e6, errors.Join(err, unread)
			}}
		}
		err := table{work.title + ", ms", work.rounds, []trial{
			place("Outside"),
			place("In a running sandbox", "sbx", "exec", "--name", "running", "--"),
			place("As a container's first command", "sbx", "up", "--name", "fresh", "--image", toolsImage, "--"),
		}}.printAgainstFirst()
		if err != nil {
			return err
		}
	}
	return nil
}
