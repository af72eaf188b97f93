package checkpoint_test

import (
	"fmt"
	"testing"

	"sbx/checkpoint"
)

func TestInPlaceCommitsEachStepInAPlainFolder(t *testing.T) {
	f := plain(t, "put notes x")
	f.InPlace, f.OnBranch = true, true
	f.create()
	f.do("put hello.txt hi; put build/x x; put .agent/log x")
	f.do("put .gitignore build")
	f.do("put build/y x")
	f.says(f.person("git status --short; git fsck >&2; git log --format=%s --name-only"), "step 2 .gitignore step 1 build/x hello.txt step 0 notes")
	f.equal([]any{f.sync(), f.handBack(true), f.apply()}, []any{checkpoint.Synced{}, checkpoint.Handed{}, checkpoint.Applied{}})
	f.equal(f.changes(), "added:.gitignore added:hello.txt")

	f.close()
	f.Dir, f.Name = f.root+"/second", "second"
	f.create()
	f.says(f.person("git rev-list --count HEAD"), "3")
}

func TestInPlaceMasksAndSparesWhatIsThePersons(t *testing.T) {
	f := repo(t, `put a 1; put deploy/prod/key hunter2; put .agent/notes x; git init -q ../lib; git -C ../lib commit -qm lib --allow-empty; git submodule -q add ../lib lib`)
	f.person("git init -q nested; put nested/f x")
	f.InPlace, f.OnBranch, f.Hide = true, true, []string{"key"}
	f.equal(words(f.create().LeftOut), "deploy/prod/key")
	f.reopen()
	f.equal(f.Masks(), []checkpoint.Mask{
		{Path: ".git", Source: f.Dir + "/git"},
		{Path: "deploy", Source: f.Project + "/deploy"}, {Path: "deploy/prod", Source: f.Project + "/deploy/prod"}, {Path: "deploy/prod/key", ReadOnly: true},
		{Path: "lib", Source: f.Project + "/lib"}, {Path: "lib/.git", ReadOnly: true},
		{Path: "nested", Source: f.Project + "/nested"}, {Path: "nested/.git", ReadOnly: true},
	})
	f.says(f.sh(f.Dir+"/git", "git cat-file --batch-all-objects --batch | grep -ac hunter2 || :"), "0")

	f.do("put a 2; put deploy/prod/key changed")
	dir, err := f.Stage(t.Context(), nil)
	f.must(err)
	f.says(f.sh(dir, listFiles+"; git status --short"), ".gitmodules a nested/f M a ?? nested/")
	f.restore("0")
	f.says(f.person("cat a deploy/prod/key; echo; git -C nested rev-parse --git-dir; git log --format=%s --name-only -2; git diff --cached"), "1changed .git "+f.Last().Message+" a step 1 a")
}

func TestInPlaceRefuses(t *testing.T) {
	for want, script := range map[string]string{
		"part of the repository": "cd ..; git init -q; git add project",
		"points elsewhere":       "git init -q --separate-git-dir ../git",
		"merge is unfinished":    "git init -q; touch .git/MERGE_HEAD",
		"agent could make":       "git init -q; git init -q inner; git -C inner commit -qm first --allow-empty; git -C inner config include.path ../local",
		"agent could write":      "git init -q; git config include.path ../.gitconfig",
	} {
		t.Run(want, func(t *testing.T) {
			f := plain(t, "put a 1; "+script)
			f.InPlace, f.OnBranch = true, true
			_, _, err := checkpoint.Create(t.Context(), f.Options, f.label())
			f.contains(fmt.Sprint(err), want)
		})
	}
}

func TestInPlaceUndoRemovesANewRepositoryUnlessThePersonTookIt(t *testing.T) {
	f := plain(t, "put a 1")
	f.InPlace = true
	f.create()
	f.do("git init -q left; git init -q taken")
	f.close()
	f.person("mv taken/.git/HEAD.disarmed taken/.git/HEAD")
	f.reopen()
	f.restore("0")
	f.says(f.person("ls; git -C taken rev-parse --git-dir"), "a taken .git")
}

func TestInPlaceARepositoryThatTakesThePlaceOfThePersonsIsDisarmed(t *testing.T) {
	f := plain(t, "git init -q kept; git init -q nested")
	f.InPlace = true
	f.create()
	f.person("rm -rf nested")
	f.agent("git init -q nested")
	f.close()
	f.says(f.person("ls */.git/HEAD*"), "kept/.git/HEAD nested/.git/HEAD.disarmed")
}

func TestInPlaceAForceAddedFileOutlastsThePersonsCommit(t *testing.T) {
	f := repo(t, "put .gitignore dist/")
	f.InPlace = true
	f.create()
	f.do("put a 1; put dist/x 1; GIT_DIR=" + f.Dir + "/git git add -f dist/x")
	f.handBack(true)
	f.person("put mine own; git add mine; git commit -qm mine")
	f.reopen()
	f.sync()
	f.do("put later x")
	f.handBack(true)
	f.says(f.person("git diff --name-only main sbx/job"), "a dist/x later")
}
