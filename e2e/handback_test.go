package e2e

import (
	"strings"
	"testing"

	"sbx/e2e/rig"
)

func TestThreeTasksInARowEachHandBackOnlyTheirOwnWork(t *testing.T) {
	t.Parallel()
	for name, take := range map[string]string{
		"merge":  "git merge -q --no-ff -m Merge $b",
		"squash": "git merge -q --squash $b >/dev/null 2>&1; git commit -qm Squash",
		"rebase": "git rebase -q main $b; git checkout -q main; git merge -q --ff-only $b",
	} {
		for _, oneRun := range []bool{false, true} {
			t.Run(name+map[bool]string{false: " of three runs", true: " of follow-ups"}[oneRun], func(t *testing.T) {
				t.Parallel()
				w := rig.NewRepo(t, rig.Files{"shared": "one\n\n\n\ntwo\n\n\n\nthree\n"})
				model := w.UseModel("", rig.Done())
				for i, task := range []string{"one", "two", "three"} {
					script := "git status --short >~/status; sed -i s/" + task + "/done/ shared; echo x >" + task
					if i == 1 {
						script += "; git add -A; git commit -qm Own"
					}
					model.Script(rig.Sh(script), rig.Done())
					if oneRun && i > 0 {
						w.Run("up", "--continue", task).Exits(0)
					} else {
						w.Run("up", task).Exits(0)
					}
					branch := w.Status().Branch
					w.Equal("the files of "+branch, w.Git("diff", "--name-only", "main..."+branch), map[bool]string{true: "one\nshared", false: "shared\n" + task}[i == 0])
					w.Equal("the commits of "+branch, w.Git("rev-list", "--count", "--no-merges", "main.."+branch), 1)
					w.Shell("cat ~/status").Prints("")
					asPerson(w, "b="+branch+"; echo x >>mine; git add mine; git commit -qm Mine; "+take)
				}
				w.Equal("the result", strings.Fields(w.Read("shared")), "[done done done]")
				w.Run("apply").Exits(0).Says("already hold")
			})
		}
	}
}

func TestEveryKindOfProjectIsHandedBackAndResumed(t *testing.T) {
	t.Parallel()
	const committed = "git init -q -b main; git add .; git commit -qm Start; "
	for name, c := range map[string]struct{ prepare, folder string }{
		"a plain folder":    {"", "."},
		"no commit":         {"git init -q -b main", "."},
		"a sub-folder":      {"mkdir web; cp a b web; " + committed, "web"},
		"a linked worktree": {committed + "git worktree add -q ../linked", "../linked"},
		"a shallow clone":   {committed + "git commit -qm More --allow-empty; git clone -q --depth 1 file://$PWD ../shallow", "../shallow"},
		"a submodule":       {committed + "git init -q ../outer; cd ../outer; git submodule -q add ../project lib", "../outer/lib"},
		"hidden history":    {"echo hunter2 >key; " + committed, "."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, rig.Files{"a": "0\n", "b": "0\n"})
			w.Configure("hide = ['key']")
			asPerson(w, c.prepare)
			w.Project = w.Path(c.folder)
			w.Run("up", "--check", "grep 1 a", "--", "sh", "-c", "echo 1 >a").Exits(0)
			if c.prepare == "" {
				w.Write(rig.Files{"b": "mine\n"})
			} else {
				w.Equal("the branch", w.Git("show", "sbx/shell:./a"), "1")
				asPerson(w, "echo mine >b; git add .; git commit -qm Mine; git tag v2")
				w.Shell("git fsck --no-dangling; git log -1 --format=%s; git status --short; git cat-file --batch-all-objects --batch | grep -ac hunter2").Prints("Mine\n M a\n0\n")
			}
			w.Shell("cat b; echo 2 >a").Prints("mine\n")
			w.Run("apply").Exits(0)
			w.Equal("the person's files", w.Read("a")+w.Read("b"), "2\nmine\n")
		})
	}
}

func TestResumingKeepsTheAgentsOwnCommitsAndShowsThePersons(t *testing.T) {
	eitherWay(t, func(t *testing.T, up []string, _ bool) {
		w := rig.NewRepo(t, rig.Files{"a": "0\n"})
		w.Run(append(up, "--", "true")...).Exits(0)
		asPerson(w, "echo 1 >first; git add first; git commit -qm First; git tag -a v1 -m Release")
		w.Shell("git describe; git status --short; echo 1 >a; git commit -qam Own").Exits(0).Prints("v1\n")
		asPerson(w, "echo 1 >second; git add second; git commit -qm Second")
		w.Shell("git log --format=%s -2; git log --format=%s -1 person; git fsck --no-dangling; echo 2 >a").Exits(0).Prints("Own\nFirst\nSecond\n")
		w.Equal("the branch", w.Git("log", "--format=%s", "--name-only", "main..sbx/"+w.Status().Name+"-wip"), "Work of run "+w.Status().Name+"\n\na\nOwn\n\na")
	})
}

func TestRealLFSReadsWhatIsHandedBack(t *testing.T) {
	t.Parallel()
	rig.Need(t, "git-lfs")
	w := rig.NewRepo(t, nil)
	asPerson(w, "git lfs install; git lfs track '*.bin'; echo old >kept.bin; echo old >changed.bin; git add .; git commit -qm LFS")
	w.Run("up", "--check", "true", "--", "sh", "-ec", "cat kept.bin; git status --short; echo new >changed.bin; echo added >added.bin; git add -A; git commit -qm Own").Exits(0).Prints("old\n")
	w.Equal("the branch", asPerson(w, "git worktree add -q --detach ../look sbx/shell; cd ../look; git lfs fsck >&2; git lfs ls-files -n; cat *.bin; git status --short"),
		"added.bin\nchanged.bin\nkept.bin\nadded\nnew\nold\n")
	w.Run("apply").Exits(0)
	w.Equal("what git makes of the applied files", asPerson(w, "git add -A; git diff --cached sbx/shell; cat changed.bin"), "new\n")
}

func TestABranchThatThePersonTookIsLeftAlone(t *testing.T) {
	t.Parallel()
	for name, take := range map[string]string{
		"checked out":  "git checkout -q sbx/work",
		"committed to": "git checkout -q sbx/work; git commit -qm Mine --allow-empty; git checkout -q main",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.NewRepo(t, nil)
			w.UseModel("", rig.Sh("echo 1 >a"), rig.Done(), rig.Sh("echo 2 >a"), rig.Done())
			w.Run("up", "work").Exits(0)
			before := asPerson(w, take+"; git rev-parse sbx/work HEAD")
			w.Run("up", "--continue", "more").Exits(0).Says("left it alone", "sbx/work.2")
			w.Equal("their branch and HEAD", asPerson(w, "git rev-parse sbx/work HEAD; git status --short"), before)
			w.Equal("the new branch", w.Git("show", "sbx/work.2:a"), "2")
		})
	}
}

func TestApplyKeepsEditsNamesWhatRunsByItselfAndChangesNothingOnAConflict(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "1\n2\n3\n4\n5\n"})
	const notable = ".envrc .github/workflows/ci.yml .husky/pre-commit .vscode/tasks.json out package.json sbx.toml"
	w.Shell("sed -i s/1/work/ a; for f in " + notable + " plain; do mkdir -p $(dirname $f); echo >$f; done; ln -sf ../../.ssh out; ln -s a inside").Exits(0)
	w.Write(rig.Files{"a": "mine\n2\n3\n4\n5\n"})
	w.Run("apply").Exits(1).Says("nothing was changed: a")
	w.Equal("the person's files", w.Git("status", "--short"), " M a")

	w.Write(rig.Files{"a": "1\n2\n3\n4\nmine\n"})
	var applied struct{ Notable []string }
	w.Run("apply", "--json").Exits(0).Decode(&applied)
	w.Equal("what is pointed out", strings.Join(applied.Notable, " "), notable)
	w.Equal("the merged file", w.Read("a"), "work\n2\n3\n4\nmine\n")
}
