package checkpoint_test

import (
	"crypto/sha256"
	"fmt"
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
