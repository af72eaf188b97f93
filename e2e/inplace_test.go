package e2e

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// asPerson runs a script in the project as a person with a git identity, and returns its output.
func asPerson(w *rig.World, script string) string {
	w.T.Helper()
	const identity = `export GIT_AUTHOR_NAME=P GIT_AUTHOR_EMAIL=p@example.test GIT_COMMITTER_NAME=P GIT_COMMITTER_EMAIL=p@example.test GIT_ALLOW_PROTOCOL=file` + "\n"
	return w.Launch(w.Program("sh", "-ec", identity+script)).Wait().Exits(0).Stdout
}

// eitherWay runs a test on a private copy and in place, with what starts a run that way.
func eitherWay(t *testing.T, test func(t *testing.T, up []string, inPlace bool)) {
	t.Parallel()
	for name, up := range map[string][]string{"in a copy": {"up"}, "in place": {"up", "--in-place"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, up, len(up) > 1)
		})
	}
}

func TestB8HiddenContentIsUnreadableAndInNoCommit(t *testing.T) {
	eitherWay(t, func(t *testing.T, up []string, _ bool) {
		w := rig.NewRepo(t, rig.Files{".env.example": "KEY=example\n", "a": "0\n"})
		w.Write(rig.Files{".env": "KEY=hunter2\n"})
		w.Configure("hide = ['.env']")
		w.Run(append(up, "--", "sh", "-c", `cat .env.example .env; ln -s .env link; cat link; echo 1 >a; git stash -q && git stash list; echo x >.env`)...).
			Says("KEY=example", "stash@{0}").Omits("hunter2")
		w.Run("undo").Exits(0)
		w.Shell("git stash list; ls; git cat-file --batch-all-objects --batch | grep -ac hunter2").Prints("a\n0\n")
		w.Equal("the person's file", w.Read(".env"), "KEY=hunter2\n")
		w.Equal("commits that hold it", asPerson(w, `for dir in .git ~/.local/state/sbx/projects/*/store/sha1.git; do
			git --git-dir $dir cat-file --batch-all-objects --batch | grep -ac hunter2 || :; done`), "0\n0\n")
	})
}

func TestC4UndoBringsBackAllThatOneCommandDeleted(t *testing.T) {
	rig.Need(t, "git-lfs")
	eitherWay(t, func(t *testing.T, up []string, inPlace bool) {
		w := rig.NewRepo(t, rig.Files{".gitignore": "*.db\n*.log\n", "tool": "#!/bin/sh\necho runs\n"})
		w.Configure("include = ['app.db']\nhide = ['key']")
		asPerson(w, `git lfs install >/dev/null; git lfs track '*.bin' >/dev/null; echo large >big.bin; git add .; git commit -qm LFS
			echo rows >app.db; chmod 600 app.db; echo notes >untracked; echo mine >key; echo old >old.log
			git init -q nested; cd nested; echo inner >f; git add f; git commit -qm Inner`)
		const look = "cat app.db untracked big.bin nested/f; ./tool; stat -c %a app.db"
		started := w.Run(append(up, "--", "sh", "-c", "rm -rf app.db untracked big.bin nested; chmod -x tool")...).Exits(0).Says("left out", "key")
		w.Run("undo").Exits(0)
		w.Shell(look).Exits(0).Prints("rows\nnotes\nlarge\ninner\nruns\n600\n")
		if !inPlace {
			started.Says("old.log")
			w.Shell("git -C nested log --format=%s").Prints("Inner\n")
		}
		w.Equal("the person's files", asPerson(w, look+"; cat key old.log; git -C nested log --format=%s"), "rows\nnotes\nlarge\ninner\nruns\n600\nmine\nold\nInner\n")
	})
}

func TestC6ARestoreSavesHandEditsAndStaysInItsFolder(t *testing.T) {
	for _, folder := range []string{".", "web"} {
		t.Run(folder, func(t *testing.T) {
			eitherWay(t, func(t *testing.T, up []string, _ bool) {
				w := rig.NewRepo(t, rig.Files{"a": "0\n", "web/a": "0\n", "api/a": "0\n"})
				top := w.Project
				w.Project = w.Path(folder)
				w.Run(append(up, "--", "sh", "-c", "echo 1 >a")...).Exits(0)
				w.Shell("echo 2 >a").Exits(0)
				work := w.Status().Workspace
				w.Write(rig.Files{work + "/a": "by hand\n", work + "/added": "by hand\n", top + "/api/a": "beside\n"})

				var restored struct{ Before rig.Snapshot }
				w.Run("restore", "1", "--json").Exits(0).Decode(&restored)
				w.Equal("the restored files", []any{w.Read(work + "/a"), w.Exists(work + "/added")}, []any{"1\n", false})
				if folder == "web" {
					w.Equal("the folder beside it", w.Read(top+"/api/a"), "beside\n")
					w.Equal("a mount point is left", w.Exists(".git") || w.Exists(".agent"), false)
				}
				w.Run("restore", restored.Before.ID).Exits(0)
				w.Equal("the hand edits", w.Read(work+"/a")+w.Read(work+"/added")+w.Read(top+"/api/a"), "by hand\nby hand\nbeside\n")
			})
		})
	}
}

// personsGit describes all of the person's repository that sbx must leave alone.
func personsGit(w *rig.World) string {
	w.T.Helper()
	return asPerson(w, "cksum .git/index .git/HEAD .git/config; git stash list; git for-each-ref | grep -v refs/heads/sbx/")
}

// halfStage gives the person a stash, a half-staged file and an uncommitted edit.
const halfStage = `echo stashed >b; git stash -q; echo staged >>b; git add b; echo unstaged >>b; git tag mine; git branch other`

func TestC7ThePersonsIndexStashAndRefsNeverMove(t *testing.T) {
	eitherWay(t, func(t *testing.T, up []string, inPlace bool) {
		w := rig.NewRepo(t, rig.Files{"a": "0\n", "b": "0\n"})
		asPerson(w, halfStage)
		before := personsGit(w)
		w.UseModel("", rig.Sh("echo 1 >a; git commit -qm One a"), rig.Sh("echo 2 >a; git add -A"), rig.Sh("echo 3 >a; git stash"), rig.Done())
		w.Run(append(up, "work")...).Exits(0)
		w.Run("undo").Exits(0).Says("Step 3")
		w.Equal("the person's repository", personsGit(w), before)
		w.Equal("the workspace", w.Read(w.Status().Workspace+"/a")+w.Read("b"), "2\n0\nstaged\nunstaged\n")
		w.Equal("there are pages at the root", w.Exists("STATE.md"), inPlace)
	})
}

func TestF7GitWorksInALinkedWorktreeAndThePointerIsNotFollowed(t *testing.T) {
	eitherWay(t, func(t *testing.T, up []string, _ bool) {
		w := rig.NewRepo(t, rig.Files{"a": "0\n"})
		main, marked := w.Project, w.Root+"/marked"
		asPerson(w, "git worktree add -q -b feature ../linked")
		w.Project = w.Path("../linked")
		pointer := w.Read(".git")
		w.Run(append(up, "--", "sh", "-ec", "git status --short --branch; echo 1 >a; git commit -qam Mine")...).Exits(0).Prints("## feature\n")
		w.Equal("the commit", w.Git("log", "--format=%s", "feature.."+w.Status().Branch), "Mine")
		w.Shell(`echo x >` + main + `/a; echo x >` + main + `/.git/hooks/post-commit; git init -q --bare own; git -C own config core.fsmonitor 'touch ` + marked + `'
			rm -rf .git; echo "gitdir: $PWD/own" >.git; echo 2 >a`).Exits(0)
		w.Run("diff").Exits(0).Says("+2")
		w.Git("status")
		w.Equal("the host", []any{w.Read(".git"), w.Read(main + "/a"), w.Exists(main + "/.git/hooks/post-commit"), w.Exists(marked)}, []any{pointer, "0\n", false, false})
	})
}

func TestF7GitWorksWithASubmodule(t *testing.T) {
	eitherWay(t, func(t *testing.T, up []string, _ bool) {
		w := rig.NewRepo(t, rig.Files{"a": "0\n"})
		asPerson(w, "git init -q ../lib; echo 0 >../lib/f; git -C ../lib add f; git -C ../lib commit -qm Lib; git submodule -q add ../lib lib; git commit -qm Sub")
		pointer := w.Read("lib/.git")
		w.Run(append(up, "--", "sh", "-ec", "git status --short; cat lib/f; echo 1 >a; git commit -qam Mine")...).Exits(0).Prints("0\n")
		w.Shell("rm -rf lib/.git; echo 'gitdir: /nowhere' >lib/.git; echo 1 >lib/f").Exits(0).Says("Changes to lib/f")
		w.Equal("the branch", w.Git("log", "--format=%s", "--name-only", "main.."+w.Status().Branch), "Mine\n\na")
		w.Run("apply").Exits(0)
		w.Equal("the submodule", w.Read("lib/.git")+w.Git("-C", "lib", "status", "--short"), pointer+" M f")
	})
}

func TestInPlaceLeavesAPlainFolderPlainAndSparesEditsBetweenSteps(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"a": "0\n"})
	w.Run("up", "--name", "copy", "--", "true").Exits(0)
	w.Run("up", "--in-place", "--name", "copy", "--", "true").Exits(125).Says("private copy", "new --name")
	w.Run("up", "--in-place", "--", "sh", "-c", "echo 1 >a; git status --short").Exits(0).Prints("?? a\n")
	w.Write(rig.Files{"mine": "x"})
	w.Shell("echo 2 >a").Exits(0)
	w.Run("diff", "--stat").Exits(0).Omits("mine")
	w.Run("undo").Exits(0)
	w.Equal("the folder", asPerson(w, "ls -A; cat a"), "a\nmine\n1\n")
}

func TestInPlaceAnArmedRepositoryIsReportedInMidStep(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	marked := gitTrap(w)
	run := w.Start("up", "--in-place", "--", "sh", "-c", "git init -q plain; git init -q sub; (./arm sub) 2>/dev/null; sleep 600")
	run.AwaitOutput("sub/.git/HEAD.disarmed")
	w.Equal("a repository with git's own settings is still usable", w.Exists("plain/.git/HEAD"), true)
	w.Run("up", "--in-place", "--name", "second", "--", "true").Exits(125).Says("another run is at work")
	useGitOnTheHost(w, "sub")
	w.Equal("the marker ran", w.Exists(marked), false)
}

func TestConfidentialPathsDoNotReturnThroughTheRootPages(t *testing.T) {
	eitherWay(t, func(t *testing.T, up []string, _ bool) {
		w := rig.NewRepo(t, rig.Files{"data/rows": "rows"})
		const class = "[confidential]\n'data/**' = 'machine'\n"
		first := w.UseModel(class, rig.Do("state", "content", "the rows are secret-marked"), rig.Done())
		w.Run(inPlace(w, "--endpoint", first.Endpoint())...).Exits(0)
		model := w.UseModel(class+"[network]\nallow = ['docs.test']", rig.Do("state", "content", "new"), rig.Sh("cat STATE.md; git log -p"), rig.Done())
		w.Run(append(up, "go on")...).Exits(0).Says("STATE.md and CHOICES.md")
		for _, prompt := range model.Prompts() {
			w.Lacks(prompt, "secret-marked")
		}
		w.Holds(w.Read("STATE.md"), "secret-marked")
	})
}

func TestConfidentialPatternsHoldInANestedWorktree(t *testing.T) {
	eitherWay(t, func(t *testing.T, up []string, _ bool) {
		w := rig.NewRepo(t, rig.Files{"data/rows": "secret-marked", "open": "open-marked"})
		w.Git("worktree", "add", "-q", "--detach", "trees/[x]")
		w.Configure("network.allow = ['docs.test']\nconfidential.'data/**' = 'machine'")
		w.Run(append(up, "--", "sh", "-c", "grep -rho '[a-z]*-marked' trees; git -C trees/* log -p 2>&1 | grep secret-")...).Prints("open-marked\n")
	})
}

func TestConfidentialFilesLoseEveryVersionOfTheirOldNames(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"first": "one-marked", "staged": "two-marked", "moved": "three-marked", "data/keep": "", "gone": "open-marked"})
	asPerson(w, `for f in first staged moved; do seq 50 | sed s/^/$f/ >$f; done; git commit -qam Edit
		git mv first second; git rm -q gone; git commit -qm Rename; git mv second data/rows; echo more >>data/rows; git commit -qam Move
		git mv staged data/x; echo more >>data/x; mv moved data/y`)
	w.Configure("network.allow = ['docs.test']\nconfidential.'data/**' = 'machine'")
	w.Shell("git cat-file --batch-all-objects --batch | grep -aoE '[a-z]*-marked|[a-z]+50$' | grep -v '^[a-f]*50'").Prints("open-marked\n")
}

func TestInPlaceARevertSparesWhatThePersonEditedBetweenSteps(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"mine": "1\n"})
	w.Approve("build = 'if [ -e b ]; then touch building; while [ -e building ]; do sleep 0.01; done; fi; test ! -e broken'")
	held := rig.Hold(t)
	w.UseModel("", rig.Sh("touch broken"), held.Then(rig.Sh("touch a")), rig.Sh("touch b"), rig.Done())
	run := w.Start("up", "--in-place", "work")
	held.Await()
	w.Write(rig.Files{"mine": "2\n"})
	held.Release()
	building := filepath.Join(filepath.Dir(w.Status().Record), "checkpoint/gate/building")
	rig.Await(t, "the last build runs", func() bool { return w.Exists(building) })
	w.Write(rig.Files{"late": "1\n"})
	w.Must(os.Remove(building))
	run.Wait().Exits(0).Says("reverted: the build", "PATH` brings it back")
	w.Equal("the agent's file is there", w.Exists("a"), false)
	w.Equal("the person's", w.Read("mine")+w.Read("late"), "2\n1\n")
}

func TestInPlaceANameThatIsNotUTF8IsHidden(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Configure("hide = ['*.pem']")
	w.Write(rig.Files{"cl\xe9.pem": "hunter2\n"})
	w.Run("up", "--in-place", "--", "sh", "-c", "cat *.pem").Exits(0).Prints("")
	w.Write(rig.Files{"d\xe9p\xf4t/key.pem": "hunter2\n", "d\xe9p\xf4t/open": "open\n"})
	w.Shell("cat */*").Exits(0).Prints("open\n")
}

func TestInPlaceACommandEndsWhenItsMaskIsReplaced(t *testing.T) {
	t.Parallel()
	for name, save := range map[string]string{
		"renamed over": "sed -i s/old/new/ deep/key",
		"moved aside":  "mv .env .env~; echo new >.env",
		"hooks":        "mv hooks hooks~; mkdir hooks",
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.NewRepo(t, rig.Files{"hooks/pre-merge": ""})
			w.Git("config", "core.hooksPath", "hooks")
			w.Write(rig.Files{".env": "old\n", "deep/key": "old\n"})
			w.Configure("hide = ['.env', 'key']")
			run := w.Start("up", "--in-place", "--", "sh", "-c", "echo ready; sleep 10")
			run.AwaitOutput("ready")
			asPerson(w, save)
			run.Wait().Exits(125).Says("was replaced")
			w.Shell("cat .env deep/key; touch hooks/new").Exits(1).Prints("")
		})
	}
}

func TestInPlaceATaskGoesOnUnderANewMask(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Write(rig.Files{".env": "KEY=old\n"})
	held := rig.Hold(t)
	w.Approve("hide = ['.env']")
	model := w.UseModel("", held.Then(rig.Sh("cat .env")), rig.Sh("cat .env"), rig.Done())
	run := w.Start("up", "--in-place", "work")
	held.Await()
	asPerson(w, "sed -i s/old/hunter2/ .env")
	held.Release()
	run.Wait().Exits(0)
	for _, prompt := range model.Prompts() {
		w.Lacks(prompt, "hunter2")
	}
}

// changedUnderATask has the person run each script during a model call of its own, and then the agent its command.
func changedUnderATask(w *rig.World, command string, scripts ...string) (prompts string) {
	w.T.Helper()
	var holds []*rig.Held
	var replies []rig.Reply
	for range scripts {
		held := rig.Hold(w.T)
		holds, replies = append(holds, held), append(replies, held.Then(rig.Sh("true")))
	}
	w.Approve("hide = ['.env*', 'key']")
	model := w.UseModel("", append(replies, rig.Sh(command), rig.Done())...)
	run := w.Start("up", "--in-place", "work")
	for i, held := range holds {
		held.Await()
		asPerson(w, scripts[i])
		held.Release()
	}
	run.Wait().Exits(0)
	return strings.Join(model.Prompts(), "\n")
}

func TestInPlaceATaskOutlivesTheFolderOfAMask(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Write(rig.Files{"deep/key": "hunter2\n"})
	w.Git("init", "-q", "nested")
	changedUnderATask(w, "git init -q new; mv new nested", "rm -rf deep nested")
	w.Equal("the agent's repository, where the person's was, is disarmed", w.Exists("nested/.git/HEAD.disarmed"), true)
}

func TestInPlaceWhatIsRenamedStaysHidden(t *testing.T) {
	t.Parallel()
	for name, scripts := range map[string][]string{
		"a file":        {"mv .env .env.old"},
		"its folder":    {"mv deep deep2"},
		"a repository":  {"mv deep ../aside", "mv ../aside deep"},
		"away and back": {"mv .env ../aside", "mv ../aside .env"},
	} {
		t.Run(name, func(t *testing.T) {
			w := rig.NewRepo(t, nil)
			w.Git("init", "-q", "deep")
			w.Write(rig.Files{".env": "hunter2\n", "deep/key": "hunter2\n", "deep/.git/description": "hunter2\n"})
			w.Lacks(changedUnderATask(w, "cat .env* */key */.git/description", scripts...), "hunter2")
		})
	}
}

func TestInPlaceHooksThatComeBackAreReadOnly(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	asPerson(w, "git branch bare; mkdir .githooks; touch .githooks/pre-push; git add .githooks; git commit -qm Hooks; git config core.hooksPath .githooks")
	changedUnderATask(w, "touch .githooks/new", "git checkout -q bare", "git checkout -q main")
	w.Equal("the hooks", asPerson(w, "ls .githooks"), "pre-push\n")
}

func TestInPlaceTheModelIsToldOfARestart(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Write(rig.Files{".env": "old\n"})
	w.Holds(changedUnderATask(w, "true", "rm .env"), "The container was started again")
}

func TestInPlaceSavesInOneStepCostStepsAndNotTheTask(t *testing.T) {
	t.Parallel()
	for limit, status := range map[string]int{"20": 0, "3": 2} {
		t.Run(limit, func(t *testing.T) {
			w := rig.NewRepo(t, nil)
			w.Write(rig.Files{".env": "old\n"})
			save := func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body) // or the server would not see the caller go
				if err := errors.Join(os.WriteFile(w.Path("../new"), nil, 0o600), os.Rename(w.Path("../new"), w.Path(".env"))); err != nil {
					t.Error(err)
				}
				<-r.Context().Done()
			}
			w.Approve("hide = ['.env']")
			w.UseModel("", save, save, save, save, save, rig.Done())
			w.Run("up", "--in-place", "--max-steps", limit, "work").Exits(status)
		})
	}
}

func TestInPlaceAClosedFolderKeepsItsMask(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"0", "100"} {
		t.Run(mode, func(t *testing.T) {
			w := rig.NewRepo(t, nil)
			w.Write(rig.Files{"deep/key": "hunter2\n", "key": ""})
			w.Approve("hide = ['key']")
			remove := func(out http.ResponseWriter, r *http.Request) {
				if err := os.Remove(w.Path("key")); err != nil {
					t.Error(err)
				}
				rig.Sh("true")(out, r)
			}
			model := w.UseModel("", rig.Sh("chmod "+mode+" deep"), remove, rig.Sh("chmod 700 deep; cat deep/key"), rig.Done())
			w.Run("up", "--in-place", "work")
			w.Must(os.Chmod(w.Path("deep"), 0o700))
			w.Lacks(strings.Join(model.Prompts(), "\n"), "hunter2")
		})
	}
}
