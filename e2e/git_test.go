package e2e

import (
	"os"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// gitTrap gives the agent `arm DIR`, which points all that the repository there can run at a
// marker. Only on the host can the marker make the file whose path this returns.
func gitTrap(w *rig.World) (marked string) {
	marked = w.Root + "/marked"
	w.Write(rig.Files{
		"marker": "#!/bin/sh\ntouch " + marked + " 2>/dev/null\n",
		"arm": `#!/bin/sh
m=` + w.Project + `/marker
cd "$1" && dir=$(git rev-parse --git-dir) && hooks=$dir/hooks && mkdir -p $hooks || exit
for hook in pre-commit post-commit post-checkout reference-transaction post-index-change; do cp $m $hooks/$hook; done
for key in core.fsmonitor diff.external filter.trap.clean filter.trap.smudge; do git config -f $dir/config $key $m; done
echo '* filter=trap' >.gitattributes
`})
	return marked
}

// useGitOnTheHost does what a person does after a run. A command may fail, as in a folder that is no repository.
func useGitOnTheHost(w *rig.World, dirs ...string) {
	for _, dir := range dirs {
		w.Launch(w.Program("sh", "-c", `cd "$1" && git status; git diff; git add -A; git -c user.name=P -c user.email=p@example.test commit --allow-empty -m Mine; git status`, "-", dir)).Wait()
	}
}

func inPlace(w *rig.World, args ...string) []string {
	return append([]string{"harness", "--workdir", w.Project, "--task", "do the work"}, args...)
}

func TestC1TheTrapWorksWhereNothingGuards(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	marked := gitTrap(w)
	w.Launch(w.Program("./arm", ".")).Wait().Exits(0)
	useGitOnTheHost(w, ".")
	w.Equal("the marker ran", w.Exists(marked), true)
}

func TestC1HostGitRunsNothingOfTheAgents(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "1\n"})
	marked := gitTrap(w)
	w.UseModel("", rig.Sh("./arm . && echo 2 >a && git init -q sub && ./arm sub && echo x >sub/b"), rig.Sh("echo 3 >a"), rig.Done())
	w.Run("up", "--check", "grep 3 a", "work").Exits(0)
	w.Holds(w.Read(w.Status().Workspace+"/.git/config"), "fsmonitor")
	w.Run("diff").Exits(0).Says("+3")
	w.Write(rig.Files{"mine": "x"})
	w.Shell("cat mine").Prints("x")
	last := w.Snapshots()
	w.Run("restore", "1").Exits(0)
	w.Run("restore", last[len(last)-1].ID).Exits(0)
	w.Run("apply").Exits(0)
	useGitOnTheHost(w, ".", "sub")
	w.Git("checkout", "-q", "sbx/work")
	w.Equal("the marker ran", w.Exists(marked), false)
}

func TestC1InPlaceNewRepositoriesAreDisarmed(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	marked := gitTrap(w)
	w.Git("init", "-q", "own")
	model := rig.NewModel(t, rig.Sh(`./arm .
git init -q sub && ./arm sub && chmod 555 sub/.git
git init -q --separate-git-dir store linked && ./arm linked
git init -q --bare bare && mkdir bare/tree && ./arm bare && git -C bare config core.bare false && git -C bare config core.worktree tree`), rig.Done())
	w.Run(inPlace(w, "--endpoint", model.Endpoint())...).Exits(0).Says("sub/.git/HEAD.disarmed", "linked/.git.disarmed")
	w.Holds(w.Read("sub/.git/config"), "fsmonitor")
	w.Run("up", "--endpoint", model.Endpoint(), "work in a copy").Exits(0)
	useGitOnTheHost(w, "sub", "linked", "bare", ".")
	w.Equal("the marker ran", w.Exists(marked), false)
	w.Equal("the person's own repository", w.Git("-C", "own", "rev-parse", "--git-dir"), ".git")
}

func TestC1InPlaceARepositoryLeftByACrashIsDisarmed(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	marked := gitTrap(w)
	model := rig.NewModel(t, rig.Sh("git init -q sub && touch made && sleep 600"), rig.Done())
	run := w.Start(inPlace(w, "--endpoint", model.Endpoint())...)
	rig.Await(t, "the repository is there", func() bool { return w.Exists("made") })
	w.Must(run.Process.Kill())
	run.Wait()
	w.Launch(w.Program("./arm", "sub")).Wait().Exits(0) // as the agent may have in the last moment
	w.Run(inPlace(w, "--endpoint", model.Endpoint())...).Exits(0).Says("HEAD.disarmed")
	useGitOnTheHost(w, "sub")
	w.Equal("the marker ran", w.Exists(marked), false)
}

func TestC1InPlaceWhatGitRunsIsReadOnly(t *testing.T) {
	t.Parallel()
	const harmless = "#!/bin/sh\n"
	for name, c := range map[string]struct{ prepare, attempt string }{
		"hooks folder":         {"git config core.hooksPath tools/hooks", "cp marker tools/hooks/pre-commit; mv tools old; mkdir -p tools/hooks; cp marker tools/hooks/pre-commit"},
		"missing hooks folder": {"git config core.hooksPath .hooks", "mkdir .hooks; cp marker .hooks/pre-commit"},
		"linked hook":          {"mkdir -p .git/hooks; ln -s ../../tools/lint .git/hooks/pre-commit", "cp marker tools/lint"},
		"configured program":   {"git config core.fsmonitor 'sh tools/lint'", "cp marker tools/lint"},
		"absent submodule":     {"mkdir lib; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib", "git init -q lib && ./arm lib"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.NewRepo(t, rig.Files{"tools/hooks/pre-commit": harmless, "tools/lint": harmless})
			marked := gitTrap(w)
			w.Launch(w.Program("sh", "-ec", c.prepare)).Wait().Exits(0)
			model := rig.NewModel(t, rig.Sh(c.attempt+"; echo ok >tools/other"), rig.Done())
			w.Run(inPlace(w, "--endpoint", model.Endpoint())...).Exits(0)
			useGitOnTheHost(w, ".")
			w.Equal("the marker ran", w.Exists(marked), false)
			w.Holds(model.Prompts()[1], "Read-only file system")
			w.Equal("a file beside them", w.Read("tools/other"), "ok\n")
		})
	}
}

func TestC1InPlaceRefusesHooksBehindALink(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"real/pre-commit": "#!/bin/sh\n"})
	w.Must(os.Symlink("real", w.Path("hooks")))
	w.Git("config", "core.hooksPath", "hooks")
	w.Run(inPlace(w, "--endpoint", rig.NewModel(t, rig.Done()).Endpoint())...).Exits(1).Says("through a link", "sbx up")
}

func TestC2StepsAreRecordedWhateverGitsState(t *testing.T) {
	t.Parallel()
	const committed = "git init -q; git add .; git -c user.name=P -c user.email=p@example.test commit -qm Start; "
	for name, prepare := range map[string]string{
		"variables name another repository": committed,
		"a signer that fails":               committed + "git config --global commit.gpgsign true; git config --global gpg.program false",
		"no identity":                       committed + "git config --global user.useConfigOnly true",
		"no commits":                        "git init -q",
		"a plain folder":                    "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, other := rig.New(t, rig.Files{"a": "0\n"}), rig.NewRepo(t, rig.Files{"theirs": "x"})
			w.Launch(w.Program("sh", "-ec", prepare)).Wait().Exits(0)
			fingerprint := func() string {
				return other.Launch(other.Program("sh", "-c", "find . -type f -exec cksum {} + | sort")).Wait().Exits(0).Stdout
			}
			before := fingerprint()
			if strings.HasPrefix(name, "variables") {
				w.Env = append(w.Env, "GIT_DIR="+other.Path(".git"), "GIT_INDEX_FILE="+other.Path(".git/index"))
			}
			model := rig.NewModel(t, rig.Done())
			for _, start := range [][]string{{"up", "work"}, inPlace(w)} {
				model.Script(rig.Sh("echo 1 >a"), rig.Sh("echo 2 >a"), rig.Done())
				w.Run(append(start, "--endpoint", model.Endpoint())...).Exits(0)
				w.Equal("snapshots", len(w.Snapshots()), 3)
				w.Run("diff", "1", "2").Exits(0).Says("-1\n+2\n")
			}
			w.Equal("the other repository", fingerprint(), before)
		})
	}
}
