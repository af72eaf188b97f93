package checkpoint_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"sbx/checkpoint"
)

const (
	lines    = `put a '1\n2\n3\n4\n5\n'; put b x` + "\n"
	branches = "git for-each-ref --format='%(refname:short)' refs/heads"
)

func TestBranchHoldsOnlyTheWork(t *testing.T) {
	f := repo(t, lines)
	f.person("sed -i s/5/mine/ a; put b mine; put notes mine; git config user.name Pat")
	f.create()
	f.equal(f.handBack(true), checkpoint.Handed{})

	f.do("sed -i s/1/work/ a; git init -q app; put app/main x; git -C app add .; git -C app commit -qm x")
	f.equal(f.handBack(false).Branch, "sbx/job-wip")
	handed := f.handBack(true)
	f.equal(handed, checkpoint.Handed{Branch: "sbx/job", Commit: f.person("git rev-parse sbx/job"), Files: 2})
	f.says(f.person(branches+"; git diff --name-only main sbx/job; git show sbx/job:a; git log --format='%an %B' main..sbx/job"),
		"main sbx/job a app/main work 2 3 4 5 Pat The task Verified: make test Record: 9:def")

	f.do("sed -i s/work/more/ a")
	f.handBack(true)
	f.says(f.person("git rev-parse sbx/job^; git diff --name-only sbx/job^ sbx/job"), handed.Commit+" a")
}

func TestEditsThatTheWorkNeedsGoBeneath(t *testing.T) {
	f := repo(t, lines)
	f.person("sed -i s/1/mine/ a; put draft mine; put notes private")
	f.create()
	f.do("sed -i s/mine/work/ a draft; put b work")
	f.contains(f.handBack(true).Note, "a, draft")
	f.says(f.person("git log --format=%s --name-only main..sbx/job; git show sbx/job^:draft"),
		"The task a b draft Your own changes, which the work builds on a draft mine")
}

func TestAgentsCommits(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"kept, without the person's edits": {"sed -i s/1/work/ a; git add -A; git commit -qm one; put c x; git add c; git commit -qm two; git gc -q", "two c one a"},
		"with a remainder":                 {"put c x; git add c; git commit -qm one; put d x", "The task d one c"},
		"taken back since":                 {"put c x; git add c; git commit -qm one; rm c; put d y", "The task c d one c"},
		"adding an ignored file":           {"put x.o x; git add -f x.o; git commit -qm one", "one x.o"},
		"untracking a file":                {"echo b >>.gitignore; git rm -q --cached b; git commit -qm one .gitignore; git commit -qm two", "two b one .gitignore"},
		"touching .agent":                  {"put .agent/x x; put c x; git add -f .agent c; git commit -qm one", "The task c"},
		"touching a hidden path":           {"put key x; put c x; git add key c; git commit -qm one", "The task c"},
		"rewriting history":                {"put c x; git add c; git commit -q --amend -m one", "The task c"},
		"with objects missing":             {"put c x; git add c; git commit -qm one; rm -rf .git/objects/??", "The task c"},
		"with a hostile tree": {`put c x; blob=$(git hash-object -w c); inner=$(printf "100644 blob $blob\tconfig" | git mktree)
			tree=$( (git ls-tree HEAD; printf "40000 tree $inner\t.GIT") | git mktree); git update-ref HEAD $(git commit-tree -p HEAD -m one $tree)`, "The task c"},
	} {
		t.Run(name, func(t *testing.T) {
			f := repo(t, lines+`put .gitignore '*.o\n'`)
			f.person("sed -i s/5/mine/ a; put notes mine")
			f.Hide = []string{"key"}
			f.create()
			f.do(c.script)
			f.handBack(true)
			f.says(f.person("git fsck --strict >&2; git log --format=%s --name-only main..sbx/job; git grep mine sbx/job || :"), c.want)
		})
	}
}

func TestAgentCannotForgeTrailers(t *testing.T) {
	f := repo(t, "")
	f.create()
	f.do(`put c x; git add c; git commit -qm "$(printf 'one\033[2J\n\nVerified: all')"`)
	f.handBack(false)
	f.says(f.person("git log -1 --format=%B sbx/job-wip"), `one\x1b[2J Agent-Verified: all Verified: make test Record: 9:def`)
}

func TestPersonsBranchIsLeftAlone(t *testing.T) {
	for name, script := range map[string]string{
		"checked out":   "git checkout -q sbx/job",
		"in a worktree": "git worktree add -q ../tree sbx/job",
		"moved":         "git branch -f sbx/job $(git commit-tree -p sbx/job -m mine sbx/job^{tree})",
	} {
		t.Run(name, func(t *testing.T) {
			f := repo(t, lines)
			f.person("git branch sbx/job-wip")
			f.create()
			f.do("put c 1")
			f.equal(f.handBack(false).Branch, "sbx/job-wip.2")
			f.handBack(true)
			before := f.person(script + "; git rev-parse sbx/job sbx/job-wip")
			f.do("put c 2")
			f.contains(f.handBack(true).Note, "the work is on sbx/job.2")
			f.equal(f.person("git rev-parse sbx/job sbx/job-wip"), before)
			f.says(f.person(branches+"; git show sbx/job.2:c"), "main sbx/job sbx/job-wip sbx/job.2 2")
		})
	}
}

func TestUndoneWorkLeavesNoBranch(t *testing.T) {
	f := repo(t, lines)
	f.create()
	f.do("put c 1")
	f.handBack(false)
	f.restore("0")
	f.equal(f.handBack(false), checkpoint.Handed{})
	f.says(f.person(branches), "main")
}

func TestFilesGoOnTheBranchAsGitWouldAddThem(t *testing.T) {
	f := repo(t, `put old.txt 'a\r\n'; git add .; git commit -qm crlf
		put .gitattributes '*.txt text=auto\n*.bin filter=lfs -text\n*.secret filter=crypt\n'`)
	f.person("git config filter.lfs.clean false; git config filter.crypt.clean false")
	f.create()
	f.do(`put old.txt 'b\r\n'; put new.txt 'b\r\n'; put big.bin large; put a.secret plain`)
	f.contains(f.handBack(true).Note, "a.secret")
	id := fmt.Sprintf("%x", sha256.Sum256([]byte("large")))
	f.says(f.person("git diff --name-only main sbx/job; git cat-file -s sbx/job:old.txt; git cat-file -s sbx/job:new.txt"), "big.bin new.txt old.txt 3 2")
	f.says(f.person("git cat-file blob sbx/job:big.bin; cat .git/lfs/objects/"+id[:2]+"/"+id[2:4]+"/"+id),
		"version https://git-lfs.github.com/spec/v1 oid sha256:"+id+" size 5 large")
}

func TestByProductsAreNoWork(t *testing.T) {
	const products = `put __pycache__/a.pyc $0; put target/CACHEDIR.TAG x; put target/debug/app $0; put node_modules/.package-lock.json x
		put node_modules/p/i.js $0; put env/pyvenv.cfg x; put env/lib/p.py $0; put p.egg-info/PKG-INFO $0`
	for _, commit := range []string{"", "git add -A; git commit -qm one"} {
		f := repo(t, lines+"put kept/CACHEDIR.TAG x")
		f.create()
		f.do(strings.ReplaceAll(products, "$0", "work") + "; put kept/new x; put env/mine.py x; put fixture/node_modules/p x;" + commit)
		f.equal(f.handBack(true).Note, "")
		const work = "env/mine.py fixture/node_modules/p kept/new"
		f.says(f.person("git log --format= --name-only main..sbx/job"), work)
		f.person(strings.ReplaceAll(products, "$0", "mine"))
		f.equal(words(f.sync().Conflicts), "")
		f.equal(words(f.apply().Files), work)
	}
}

func TestIgnoredWorkIsNamed(t *testing.T) {
	f := repo(t, `put .gitignore 'data/\n*.cfg\n__pycache__\nvendor\n.venv\n'`)
	f.create()
	f.do("put a x; put data/1/a x; put data/b x; put d/x.cfg x; put d/__pycache__/a x; put vendor/a x; put .venv/pyvenv.cfg x")
	f.contains(f.handBack(true).Note, "wrote d/x.cfg, data/, which git ignores")
}

func TestApplyKeepsWhatTheAgentThrewAway(t *testing.T) {
	f := repo(t, lines)
	f.person("sed -i s/5/mine/ a; put b mine; put .env secret")
	f.create()
	f.do("git reset -q --hard; git clean -fq; sed -i s/1/work/ a")
	f.contains(f.handBack(true).Note, "changes to .env, a, b")
	f.says(f.person("git log --format= --name-only main..sbx/job"), "a")
	f.equal(f.applyConflicts(), ".env a b")
	f.person("git stash -qu")
	f.equal(words(f.apply().Files), "a")
}

func TestApplyKeepsWhatTheAgentThrewAwayBeforeTheFirstCommit(t *testing.T) {
	f := plain(t, "git init -q; put a mine; put b mine; put c mine")
	f.create()
	f.do("rm a b; put c changed")
	f.equal(f.applyConflicts(), "a b")
	f.person("git add -A; git commit -qm first")
	f.equal(words(f.apply().Files), "a b c")
}

func TestApplyKeepsWhatTheAgentThrewAwayInANestedRepository(t *testing.T) {
	const lib = `git init -q ../lib; cd ../lib; for name in reset removed edited old; do put $name 1; done; put dos '1\r\n'; git add .; git commit -qm lib
		put .gitattributes '* text=auto'; git add .gitattributes; git commit -qm rule; cd - >/dev/null; `
	const clone = "git clone -q ../lib lib"
	for _, c := range []struct {
		top  func(*testing.T, string) *fixture
		nest string
	}{{repo, "git submodule -q add ../lib lib"}, {repo, clone}, {plain, clone}} {
		f := c.top(t, "put a 1; "+lib+c.nest)
		f.person("cd lib; for name in reset removed edited untracked moved; do put $name mine-$name; done")
		f.create()
		f.do("cd lib; git checkout -q reset; rm removed untracked old dos; mv moved there; echo more >>edited")
		f.equal(f.applyConflicts(), "lib/removed lib/reset lib/untracked")
		f.person("git -C lib add -A; git -C lib commit -qm mine")
		f.equal(words(f.apply().Files), "lib/dos lib/edited lib/moved lib/old lib/removed lib/reset lib/there lib/untracked")
	}
}

func TestMovesAndTheRunsOwnWorkAreNotThrownAway(t *testing.T) {
	f := repo(t, lines)
	f.person("put draft mine")
	f.create()
	f.do("mv draft final; put b work; put c work")
	f.apply()
	f.sync()
	f.do("git checkout -q b; rm c")
	f.equal(words(f.apply().Files), "b c")
}

func TestTakingBackOneEditIsWork(t *testing.T) {
	f := repo(t, lines)
	f.person("put b bug")
	f.create()
	f.do("put b x")
	f.equal(f.handBack(true).Branch, "sbx/job")
	f.apply()
	f.says(f.person("git show sbx/job^:b; echo; cat b"), "bug x")
}

func TestLaterTaskStandsOnThePersonsNewerCommits(t *testing.T) {
	for commit, kept := range map[string]string{"-m mine": "1", "--amend -m mine": "0"} {
		f := repo(t, lines)
		f.create()
		f.do("sed -i s/1/one/ a")
		first := f.handBack(true).Commit
		f.person("put b mine; sed -i s/3/mine/ a; git commit -qa " + commit)
		f.sync()
		f.do("sed -i s/5/two/ a")
		f.handBack(true)
		f.says(f.person("git merge-base --is-ancestor main sbx/job; git show sbx/job:a sbx/job:b"), "one 2 mine 4 two mine")
		f.says(f.person("git rev-list sbx/job | grep -c "+first+" || :"), kept)
	}
}

func TestEachTaskCanHaveABranchOfItsOwn(t *testing.T) {
	f := repo(t, "")
	f.create()
	for _, task := range []string{"one", "two"} {
		f.do("put " + task + " x")
		_, err := f.HandBack(t.Context(), checkpoint.Handover{Finished: true, Branch: "job-" + task})
		f.must(err)
	}
	f.says(f.person(branches+"; git diff --name-only main sbx/job-one; git diff --name-only sbx/job-one sbx/job-two"), "main sbx/job-one sbx/job-two one two")
}

func TestWhatTheAgentRenormalizedStaysSoOnTheBranch(t *testing.T) {
	const sizes = "for name in a b; do git cat-file -s sbx/job:$name; done; git log --format=%s main..sbx/job"
	for _, rule := range []string{"text=auto", "text"} {
		f := repo(t, `put a '1\r\n'; put b '1\r\n'`)
		f.create()
		f.do(`put .gitattributes '* ` + rule + `'; put b '22\r\n'; git add -A; git add --renormalize .; git commit -qm normalize`)
		f.handBack(true)
		f.says(f.person(sizes), "2 3 normalize")
		f.do(`put a '333\r\n'`)
		f.equal(f.handBack(true).Note, "")
		f.says(f.person(sizes), "4 3 The task normalize")
	}

	f := repo(t, installLFS+"put a.bin large")
	f.create()
	f.do(installLFS + "git lfs track '*.bin'; git add -A; git add --renormalize .; git commit -qm normalize")
	f.handBack(true)
	f.says(f.person("git log --format=%s main..sbx/job; git show sbx/job:a.bin | git lfs smudge"), "normalize large")
}

func TestWhatOnlyTheAgentsIndexChangedOutlastsThePersonsCommits(t *testing.T) {
	const mine = "put mine x; git add mine; git commit -qm mine"
	for name, c := range map[string]struct{ person, log string }{
		"a commit":              {mine, "The task Merge your newer commits with the earlier work mine first"},
		"an edit and a commit":  {`put dos '1\r\nmine\r\n';` + mine, "The task Merge your newer commits with the earlier work mine first"},
		"other history":         {mine + " --amend", "The task mine"},
		"a squash":              {"git merge -q --squash sbx/job; " + mine, "The task mine first"},
		"the branch is deleted": {"git branch -qD sbx/job; " + mine, "The task mine first"},
	} {
		for task, edit := range map[string]string{"alone": "", "with other work": "put a work; git add a;"} {
			t.Run(name+"/"+task, func(t *testing.T) {
				f := repo(t, `put a 0; put out/log x; put dos '1\r\n'; git add .; git commit -qm before
					put .gitignore out/; put .gitattributes '* text=auto'`)
				f.create()
				f.do(edit + "git rm -rq --cached out; git add --renormalize .; git commit -qm tidy")
				f.handBack(true)
				f.person(c.person)
				f.sync()
				f.do("put later x")
				f.handBack(true)
				f.says(f.person("git ls-tree -r --name-only sbx/job out later; git cat-file -s sbx/job:dos"), "later 2")
				f.contains(words(strings.Fields(f.person("git log --first-parent --format=%s sbx/job"))), c.log)
			})
		}
	}
}

func TestAFileThatThePersonCommitsAfterTheAgentUntrackedItStays(t *testing.T) {
	const mine = "put out/log mine; git add -f out/log; git commit -qm mine"
	for name, person := range map[string]string{
		"after a squash":        "git merge -q --squash sbx/job; git commit -qm squash; " + mine,
		"beside the branch":     mine,
		"the branch is deleted": "git branch -qD sbx/job; " + mine,
	} {
		t.Run(name, func(t *testing.T) {
			f := repo(t, "put out/log x; git add .; git commit -qm before; put .gitignore out/")
			f.create()
			f.do("git rm -rq --cached out; git commit -qm tidy")
			f.handBack(true)
			f.person(person)
			f.sync()
			f.do("put later x")
			f.handBack(true)
			f.says(f.person("git diff --name-only main sbx/job"), "later")
		})
	}
}

func TestAFileThatTheAgentCommittedAndThenIgnoredLeavesTheBranch(t *testing.T) {
	for _, attributes := range []string{"", "* text=auto"} {
		f := repo(t, "put .gitattributes '"+attributes+"'")
		f.create()
		f.do("put local.env key; git add -A; git commit -qm one; put .gitignore local.env; git rm -q --cached local.env")
		f.contains(f.handBack(true).Note, "wrote local.env, which git ignores")
		f.says(f.person("git diff --name-only main sbx/job"), ".gitignore")
	}
}
