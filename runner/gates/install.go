package gates

import (
	"path"
	"slices"
	"strings"

	"sbx/internal/render"
)

// Reinstall returns the commands that install afresh, from the project's own lists, the packages that a
// run changed in folders that git ignores. It stands in for `setup`. ignored names the files written there.
func Reinstall(ignored []string, exists func(path string) bool) string {
	var commands []string
	seen := map[string]bool{}
	for _, file := range ignored {
		command := ""
		if dir, _, isNode := strings.Cut("/"+file, "/node_modules/"); isNode && !strings.Contains(file, "node_modules/.") && !seen[dir] {
			seen[dir], command = true, nodeInstall("."+dir, exists)
		} else if env, _, isPython := strings.Cut(file, "/lib/python"); isPython && strings.Contains(file, ".dist-info/") && !seen[env] {
			seen[env], command = true, pythonInstall(env, exists)
		}
		if command != "" && !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	return strings.Join(commands, " && ")
}

// firstListed returns the command that follows the first of the files in pairs that dir has, to be run there.
func firstListed(dir string, exists func(string) bool, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		if exists(path.Join(dir, pair[0])) {
			return "(cd " + render.Shell(dir) + " && " + pair[1] + ")"
		}
	}
	return ""
}

func nodeInstall(dir string, exists func(string) bool) string {
	return firstListed(dir, exists, "pnpm-lock.yaml", "pnpm install --frozen-lockfile", "yarn.lock", "yarn install",
		"bun.lock", "bun install", "package.json", "npm install --no-audit --no-fund")
}

func pythonInstall(env string, exists func(string) bool) string {
	name := render.Shell("./" + path.Base(env))
	pip := "{ test -e " + name + "/bin/python || python3 -m venv " + name + "; } && " + name + "/bin/python -m pip install -q "
	return firstListed("./"+path.Dir(env), exists, "uv.lock", "uv sync --frozen", "poetry.lock", "poetry install",
		"requirements.txt", pip+"-r requirements.txt", "pyproject.toml", pip+"-e .")
}
