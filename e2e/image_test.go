package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sbx/e2e/rig"
)

// onHost runs a script in the project, as the person, and returns its output.
func onHost(w *rig.World, script string) string {
	w.T.Helper()
	return w.Launch(w.Program("sh", "-ec", script)).Wait().Exits(0).Stdout
}

// putOnPath puts folders of the person's home first on PATH.
func putOnPath(w *rig.World, dirs ...string) {
	path := ""
	for _, dir := range dirs {
		path += filepath.Join(w.Home, dir) + ":"
	}
	w.Env = append(w.Env, "PATH="+path+os.Getenv("PATH"))
}

func TestHostImageShowsToolInstallsAndNotTheirCredentials(t *testing.T) {
	t.Parallel()
	const key = "made-up-key"
	for name, install := range map[string]struct {
		files rig.Files // in the home
		links string
		path  []string
	}{
		"nvm": {
			files: rig.Files{
				".nvm/versions/node/v22/lib/node_modules/tool/cli":  "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/data\"\n",
				".nvm/versions/node/v22/lib/node_modules/tool/data": "works\n",
				".nvm/versions/node/v22/etc/npmrc":                  key, ".nvm/.npmrc": key, ".npmrc": key,
			},
			links: "mkdir .nvm/versions/node/v22/bin; ln -s ../lib/node_modules/tool/cli .nvm/versions/node/v22/bin/tool; ln -s versions/node/v22 .nvm/current",
			path:  []string{".nvm/current/bin"},
		},
		"pyenv": {
			files: rig.Files{
				".pyenv/shims/tool":             "#!/bin/sh\nexec \"$PYENV_ROOT/libexec/pyenv\"\n",
				".pyenv/libexec/pyenv":          "#!/bin/sh\nexec \"$PYENV_ROOT/versions/$(cat \"$PYENV_ROOT/version\")/bin/tool\"\n",
				".pyenv/version":                "3.13",
				".pyenv/versions/3.13/bin/tool": "#!/bin/sh\necho works\n",
				".pyenv/versions/3.13/pip.conf": key, ".pyenv/versions/3.13/envs/app/pip.conf": key, ".pyenv/.git/config": key, ".pypirc": key,
			},
			path: []string{".pyenv/shims"},
		},
		"rustup": {
			files: rig.Files{
				".cargo/bin/rustup":                  "#!/bin/sh\ntest -d \"$RUSTUP_HOME/update-hashes\" && exec \"$RUSTUP_HOME/toolchains/$(cat \"$RUSTUP_HOME/settings.toml\")/bin/${0##*/}\"\n",
				".rustup/settings.toml":              "stable",
				".rustup/toolchains/stable/bin/tool": "#!/bin/sh\necho works\n",
				".cargo/credentials.toml":            key, ".cargo/config.toml": key,
			},
			links: "ln -s rustup .cargo/bin/tool; mkdir .rustup/update-hashes",
			path:  []string{".cargo/bin"},
		},
		"mise": {
			files: rig.Files{
				".local/bin/mise": "#!/bin/sh\ngrep -q 22 /etc/mise/config.toml && exec \"$MISE_DATA_DIR/installs/node/22/bin/${0##*/}\"\n",
				".local/share/mise/installs/node/22.1/bin/tool":  "#!/bin/sh\necho works\n",
				".local/share/mise/installs/node/22.1/etc/npmrc": key, ".local/share/keyrings/login": key,
				".config/mise/config.toml": "[tools]\nnode = '22'\n[env]\nTOKEN = '" + key + "'\n",
			},
			links: "cd .local/share/mise; mkdir shims; ln -s ~/.local/bin/mise shims/tool; ln -s ./22.1 installs/node/22",
			path:  []string{".local/share/mise/shims"},
		},
		"asdf": {
			files: rig.Files{
				".asdf/shims/tool": "#!/bin/sh\ncd \"$ASDF_DATA_DIR/installs\"; grep -q {} python/miniconda/conda-meta/state && " +
					"grep -q '<settings/>' maven/4/*/conf/settings.xml && grep -o works maven/3/conf/settings.xml\n",
				".asdf/installs/maven/3/conf/settings.xml":                "<settings><servers><!-- <server><password>works</password></server> --></servers></settings>",
				".asdf/installs/maven/4/apache-maven-4/conf/settings.xml": "<settings><servers><server><password>" + key + "</password></server></servers></settings>",
				".asdf/installs/rust/1/credentials.toml":                  key, ".asdf/installs/rust/1/credentials": key, ".asdf/installs/rust/1/config.toml": key,
				".asdf/installs/php/8/.composer/auth.json":   key,
				".asdf/installs/postgres/17/data/PG_VERSION": "17", ".asdf/installs/postgres/17/data/base/1": key,
				".asdf/installs/python/miniconda/envs/app/etc/conda/activate.d/env_vars.sh": key, ".asdf/installs/python/miniconda/conda-meta/state": key,
			},
			path: []string{".asdf/shims"},
		},
		"pipx": {
			files: rig.Files{
				".local/share/pipx/venvs/tool/bin/tool": "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/data\"\n",
				".local/share/pipx/venvs/tool/lib/data": "works\n",
				".local/share/pipx/venvs/tool/pip.conf": key,
			},
			links: "mkdir .local/bin; ln -s ~/.local/share/pipx/venvs/tool/bin/tool .local/bin/",
			path:  []string{".local/bin"},
		},
		"a plain folder": {
			files: rig.Files{
				"scripts/tool": "#!/bin/sh\necho works\n", "scripts/token.txt": key, "scripts/.hidden": "#!" + key,
				"scripts/deeper/program": "#!" + key, ".ssh/id": key, "lib/notes": key,
			},
			links: "ln -s ../.ssh/id scripts/key; ln -s ../.ssh scripts/keys",
			path:  []string{"scripts", "."},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.New(t, nil)
			for name, content := range install.files {
				w.Write(rig.Files{filepath.Join(w.Home, name): content})
			}
			onHost(w, "cd; "+install.links)
			putOnPath(w, install.path...)
			w.Shell("tool && ! grep -rs " + key + " .. /etc /home").Exits(0).Prints("works\n")
		})
	}
}

func TestHostImageLeavesOutWindowsFoldersAndTheMachinesOwnVariables(t *testing.T) {
	if !rig.Alone(t, `mount -t tmpfs drives /mnt; mkdir -p /mnt/c/bin /mnt/etc/php/8.2/fpm/pool.d /mnt/etc/php/php-fpm.d; ln -s c/bin /mnt/linked
		for file in c/bin/settings.json etc/bash.bashrc etc/php/8.2/fpm/pool.d/www.conf etc/php/php-fpm.d/www.conf; do echo made-up-key >/mnt/$file; done
		chmod +x /mnt/c/bin/settings.json; echo shown >/mnt/etc/php/8.2/php.ini
		cp -R /etc/passwd /etc/group /etc/alternatives /mnt/etc; mount --bind /mnt/etc /etc`) {
		return
	}
	w := rig.New(t, nil)
	w.Env = append(w.Env, "WSL_DISTRO_NAME=Debian", "PATH="+os.Getenv("PATH")+":/mnt/c/bin:/mnt/linked")
	w.Shell("cat /etc/php/8.2/php.ini; ! grep -rs made-up-key /mnt /etc").Exits(0).Prints("shown\n")
}

func TestHostImagePassesOverARelativeHomeOfATool(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{".rustup/toolchains/stable/bin/rustc": "", "../.cargo/bin/rustup": "#!/bin/sh\n"})
	w.Env = append(w.Env, "RUSTUP_HOME=.rustup")
	putOnPath(w, ".cargo/bin")
	w.Shell("true").Exits(0)
}

func TestHostImageShowsTheInterpreterOfAVirtualEnvironment(t *testing.T) {
	t.Parallel()
	for _, environment := range []string{".venv", "backend/.venv"} {
		const python = "../.local/share/uv/python/cpython-3.13.1"
		w := rig.NewRepo(t, rig.Files{
			".gitignore": ".venv\n", "backend/app.py": "", environment + "/pyvenv.cfg": "", "decoy/pyvenv.cfg": "",
			python + "/bin/python3.13":       "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/python3.13/os.py\"\n",
			python + "/lib/python3.13/os.py": "works\n",
			"../private/bin/not-a-python":    "#!/bin/sh\n", "../private/lib/notes": "",
		})
		onHost(w, "mkdir decoy/bin "+environment+"/bin; ln -s ~/private/bin/not-a-python decoy/bin/python; uv=~/.local/share/uv/python; "+
			"ln -s $uv/cpython-3.13.1 $uv/cpython-3.13; ln -s $uv/cpython-3.13/bin/python3.13 "+environment+"/bin/python")
		w.Shell(environment + "/bin/python && test ! -e ../private").Exits(0).Prints("works\n")
	}
}

func TestHomePersistsAcrossCommandsAndCarriesToANewRun(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Shell("echo home >~/a; echo cache >~/.cache/b; touch /tmp/c /var/tmp/c /dev/shm/c").Exits(0)
	const look = "cat ~/a ~/.cache/b; ls /tmp/c /var/tmp/c /dev/shm/c"
	w.Shell(look).Prints("home\ncache\n")
	w.Run("up", "--name", "next", "--", "sh", "-c", look+"; echo changed >~/a").Prints("home\ncache\n")
	w.Run("up", "--name", "shell", "--", "sh", "-c", look).Prints("home\ncache\n")
}

func TestF4PoolTmpHomeAndGitWorkAndLeaveNoStubs(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"pool.py": "import multiprocessing\nif __name__ == '__main__':\n    print(sum(multiprocessing.Pool(2).map(abs, [-1, -2])))\n"})
	unique := filepath.Base(filepath.Dir(w.Root))
	shared, err := os.Create("/dev/shm/" + unique)
	w.Must(err)
	defer os.Remove(shared.Name())
	w.Must(shared.Close())

	w.Shell("set -e; python3 pool.py; ls /dev/shm; touch ~/x /tmp/" + unique + "-inside /dev/shm/" + unique + "-inside; echo new >new; git add .; git status --porcelain").
		Exits(0).Prints("3\nA  new\n")
	w.Run("apply").Exits(0)

	var stat syscall.Stat_t
	w.Must(syscall.Stat(w.Path("new"), &stat))
	if int(stat.Uid) != os.Getuid() || w.Exists("/tmp/"+unique+"-inside") || w.Exists("/dev/shm/"+unique+"-inside") {
		t.Errorf("the new file belongs to %d, or a temporary one reached the host", stat.Uid)
	}
	if files := onHost(w, "ls -A; git ls-tree -r --name-only sbx/shell-wip"); files != ".git\nnew\npool.py\nnew\npool.py\n" {
		t.Errorf("the project and the branch hold:\n%s", files)
	}
}

func TestLinksWhereMountsGoLeadNowhereOutside(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"../outside/secret": "made-up-key"})
	outside := w.Path("../outside")
	w.Shell("touch ~/mark").Exits(0)
	// The kernel lets no command replace a mount point, so the test plants the links itself.
	workspace := w.Status().Workspace
	home := strings.TrimSpace(onHost(w, "dirname $(find '"+filepath.Dir(w.Status().Record)+"' -name mark)"))
	for _, point := range []string{home + "/.cache", workspace + "/.agent"} {
		for _, target := range []string{outside, outside + "/new", strings.Repeat("../", 20) + outside, "/proc/1/root" + outside} {
			w.Must(os.RemoveAll(point))
			w.Must(os.Symlink(target, point))
			w.Shell("cat ~/.cache/secret .agent/secret; touch ~/.cache/x").Exits(125).Says("cannot start", filepath.Base(point)).Prints("")
			if files := onHost(w, "ls -A ../outside"); files != "secret\n" {
				t.Fatalf("with a link to %s, the folder outside holds:\n%s", target, files)
			}
		}
		w.Must(os.Remove(point))
		w.Shell("true").Exits(0)
	}
}

// requireTestsPassInside has check fail, and pass once the model has fixed file, with no configuration.
func requireTestsPassInside(t *testing.T, w *rig.World, check, file string) {
	t.Helper()
	w.Shell(check).Exits(0)
	onHost(w, "sed -i 's/a + b/a - b/' "+file+"; git -c user.name=P -c user.email=p@example.test commit -qam Break")
	model := rig.NewModel(t, rig.Do("edit", "path", file, "old", "a - b", "new", "a + b"), rig.Done())
	startLoop(w, model, "--check", check).Wait().Exits(0).Says("the check fails for now", "passed")
	if changed := w.Git("diff", "--name-only", "main", "sbx/work"); changed != file {
		t.Errorf("the branch changes %q", changed)
	}
}

func TestNodeWorkspacePassesItsTestsInside(t *testing.T) {
	t.Parallel()
	rig.Need(t, "npm")
	w := rig.NewRepo(t, rig.Files{
		".gitignore":                "node_modules\n",
		"package.json":              `{"private": true, "workspaces": ["packages/*"], "scripts": {"test": "expect-three"}}`,
		"packages/sum/package.json": `{"name": "sum", "version": "1.0.0"}`,
		"packages/sum/index.js":     "module.exports = (a, b) => a + b\n",
		"../expect/package.json":    `{"name": "expect-three", "version": "1.0.0", "bin": "cli.js"}`,
		"../expect/cli.js":          "#!/usr/bin/env node\nrequire('assert').equal(require('sum')(1, 2), 3)\n",
	})
	onHost(w, "tar -C .. -czf ../expect.tgz expect; npm install --offline --no-audit --no-fund --no-update-notifier ../expect.tgz; git add -A")
	w.Git("commit", "-qm", "Install")
	requireTestsPassInside(t, w, "npm test", "packages/sum/index.js")
}

func TestPythonProjectWithAnEditableEnvironmentPassesItsTestsInside(t *testing.T) {
	t.Parallel()
	rig.Need(t, "/usr/bin/python3")
	w := rig.NewRepo(t, rig.Files{
		".gitignore":           ".venv\n*.egg-info\n__pycache__\n",
		"pyproject.toml":       "[build-system]\nbuild-backend = 'setuptools.build_meta'\nrequires = []\n[project]\nname = 'calc'\nversion = '1'\n[project.scripts]\ncalc = 'calc:main'\n",
		"src/calc/__init__.py": "def add(a, b):\n    return a + b\ndef main():\n    assert add(1, 2) == 3\n",
		"test_calc.py":         "import unittest, calc\nclass Add(unittest.TestCase):\n    def test(self):\n        self.assertEqual(calc.add(1, 2), 3)\n",
	})
	onHost(w, "/usr/bin/python3 -m venv --system-site-packages .venv; .venv/bin/pip install -q --no-index --no-build-isolation -e .")
	requireTestsPassInside(t, w, ".venv/bin/python -m unittest && .venv/bin/calc", "src/calc/__init__.py")
}
