package checkpoint

import (
	"path"
	"strings"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/rules"
	"sbx/checkpoint/store"
)

// selfRunning selects, in lower case, files that a tool on the person's machine or their forge acts on unasked.
func selfRunning() rules.Patterns {
	return rules.NewPatterns(strings.Fields(`
		sbx.toml .gitattributes .gitmodules .lfsconfig .gitconfig
		.vscode/ *.code-workspace .idea/ .zed/ .devcontainer/ .devcontainer.json .exrc .nvim.lua .nvimrc .vimrc .dir-locals.el
		.claude/ .codex/ .cursor/ .gemini/ .mcp.json
		.envrc mise.toml .mise.toml .tool-versions flake.nix shell.nix
		.husky/ .githooks/ .pre-commit-config.yaml lefthook.* .lefthook.* .lintstagedrc* .overcommit.yml
		**/.github/workflows/ **/.github/actions/ .forgejo/ .gitea/ .gitlab-ci.yml .circleci/ .buildkite/ .woodpecker* .drone.yml
		.travis.yml jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml .readthedocs.y*ml netlify.toml vercel.json
		package.json .npmrc .yarnrc* .yarn/ .pnpmfile.cjs binding.gyp eslint.config.* .eslintrc.*js prettier.config.*
		setup.py pyproject.toml conftest.py sitecustomize.py *.pth build.rs .cargo/ composer.json gemfile
		*.gradle *.gradle.kts gradlew mvnw .mvn/`)...)
}

// notable returns the changed paths that run by themselves, or are links that leave the project.
func (r *run) notable(m merged) ([]string, error) {
	var notable []string
	patterns := selfRunning()
	for _, changed := range m.changed {
		e, err := r.forest.Lookup(m.tree, changed)
		if err != nil {
			return nil, err
		}
		leaves := false
		if e.IsLink() {
			if leaves, err = r.leaves(m.tree, changed); err != nil {
				return nil, err
			}
		}
		if leaves || patterns.Covers(strings.ToLower(changed), e.IsLink()) {
			notable = append(notable, changed)
		}
	}
	return notable, nil
}

// leaves follows a link as the kernel would, and reports whether that passes outside the project or into a .git.
func (r *run) leaves(root store.ID, link string) (bool, error) {
	const maxLinks = 40
	at, ahead := "", strings.Split(link, "/")
	for followed := 0; len(ahead) > 0 && followed < maxLinks; {
		next := path.Join(at, ahead[0])
		if next == ".." || gitobj.IsGitName(ahead[0]) {
			return true, nil
		}
		ahead = ahead[1:]
		e, err := r.forest.Lookup(root, next)
		if err != nil {
			return false, err
		}
		if !e.IsLink() {
			at = next
			continue
		}
		text, err := r.forest.Read(e)
		if err != nil {
			return false, err
		}
		target := string(text)
		if path.IsAbs(target) {
			inside, isInside := strings.CutPrefix(target+"/", r.opts.Project+"/")
			if !isInside {
				return true, nil
			}
			at, target = "", inside
		}
		ahead, followed = append(strings.Split(target, "/"), ahead...), followed+1
	}
	return len(ahead) > 0, nil
}
