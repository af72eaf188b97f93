package checkpoint_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"sbx/checkpoint"
)

const listFiles = `find . -name .git -prune -o ! -type d -print | cut -c3- | LC_ALL=C sort`

func TestImportBringsDependenciesAndNamesWhatItLeaves(t *testing.T) {
	f := repo(t, `put .gitignore '.env\ndist\nnode_modules\n*.egg-info\n/tools\n/data/\n*.log\n.tox\n'; put a.txt one; put kept.log x; git add -f kept.log`)
	f.person(`put a.txt edited; put new.txt x; put .env secret; put dist/out.js x; put keys/id x; put .agent/STOP ''
		put node_modules/x/dist/i.js x; put pkg/a/node_modules/y/i.js x; ln -s ../pkg/a node_modules/a
		put tools/pyvenv.cfg x; put tools/src/dist/m.py x; put .tox/py/pyvenv.cfg x; put .tox/log/1 x
		put odd/pyvenv.cfg x; put odd/.gitignore '*'; put odd/lib/m.py x; put p.egg-info/PKG-INFO x
		put api/pyvenv.cfg x; put api/.env secret
		put data/big/f x; put data/other/f x; put notes.txt x; put global.txt x; mkfifo pipe
		echo notes.txt >>.git/info/exclude; put ~/.config/git/ignore global.txt; touch -d 2020-01-01 a.txt`)
	f.Include, f.Hide = []string{"data/big"}, []string{"keys"}
	imported := f.create()

	want := ".gitignore .tox/py/pyvenv.cfg a.txt api/pyvenv.cfg data/big/f kept.log new.txt node_modules/a node_modules/x/dist/i.js " +
		"odd/.gitignore odd/lib/m.py odd/pyvenv.cfg p.egg-info/PKG-INFO pkg/a/node_modules/y/i.js tools/pyvenv.cfg tools/src/dist/m.py"
	f.says(f.agent(listFiles), want)
	f.equal(imported.Files, len(strings.Fields(want)))
	f.equal(words(imported.LeftOut), ".env .tox/log/ api/.env data/other/ dist/ global.txt keys/ notes.txt pipe")
	f.equal(f.agent("stat -c %y a.txt"), f.person("stat -c %y a.txt"))
	f.says(f.agent("git status --short"), "M a.txt ?? api/ ?? new.txt")
	f.says(f.steps("git ls-tree -r --name-only job"), ".gitignore a.txt api/pyvenv.cfg kept.log new.txt")
	f.equal(f.changes(), "")
}

func TestAgentsGitHasOnlyReachableHistory(t *testing.T) {
	f := repo(t, "put a one")
	f.person(`git tag -am v1 v1; git remote add origin https://me:hunter2@forge.test/x; put .git/hooks/pre-commit hunter2
		git checkout -qb private; put p hunter2; git add p; git commit -qm private; git tag v2; git checkout -q main
		put a hunter2; git stash -q; git gc -q`)
	f.create()
	f.says(f.agent("git for-each-ref --format='%(refname)'; git describe"), "refs/heads/main refs/tags/v1 v1")
	f.equal(f.agent("git rev-parse HEAD"), f.person("git rev-parse HEAD"))
	f.equal(f.agent(`git fsck; git cat-file --batch-all-objects --batch | grep -a hunter2 || grep -rl hunter2 .git || :
		find .git -type f -links +1 -o -name alternates`), "")
}

func TestHiddenFileIsInNoHistoryAndNoDeletion(t *testing.T) {
	f := repo(t, `put old.txt hunter2; put .env.example sample; put "we ird/ü" x; put gone/.env hunter2b`)
	f.person(`git mv old.txt .env; git rm -qr gone; git commit -qm second`)
	f.Hide = []string{".env"}
	f.create()
	f.says(f.agent("git fsck; git status --short; git log --format=%s; git cat-file --batch-all-objects --batch | grep -ac hunter2 || :"), "second first 0")
	f.do("put .env mine; put b x; git add b; git commit -qm b; put b y; git stash -q; git stash pop -q")
	f.equal(f.changes(), "added:b")
	f.handBack(true)
	f.says(f.person("git diff --name-status main sbx/job"), "A b")
	f.apply()
	f.says(f.person("cat .env")+f.steps("git cat-file --batch-all-objects --batch | grep -ac -e hunter2 -e mine || :"), "hunter20")

	f.Hide = append(f.Hide, "b")
	if _, err := checkpoint.Open(f.Options); !errors.Is(err, checkpoint.ErrHideChanged) {
		t.Fatalf("Open with more to hide: %v", err)
	}
}

func TestEveryKindOfProjectGoesRound(t *testing.T) {
	const history = "git init -q -b main $FORMAT; put a 0; put b x; git add -A; git commit -qm zero; put a 1; git commit -qam one\n"
	const elsewhere = "mkdir ../up; cd ../up\n" + history + "rmdir ../project\n"
	for name, c := range map[string]struct{ script, folder, log, branch string }{
		"plain folder":    {script: "put a 1"},
		"no commit":       {script: "git init -q; put a 1", branch: "A a"},
		"sha256":          {script: "FORMAT=--object-format=sha256\n" + history, log: "one zero", branch: "M a"},
		"detached":        {script: history + "git checkout -q --detach", log: "one zero", branch: "M a"},
		"linked worktree": {script: elsewhere + "git worktree add -q ../project", log: "one zero", branch: "M a"},
		"shallow clone":   {script: elsewhere + "git clone -q --depth 1 file://$PWD ../project", log: "one", branch: "M a"},
		"partial clone":   {script: elsewhere + "git config uploadpack.allowFilter 1; git clone -q --filter=blob:none file://$PWD ../project", log: "one", branch: "M a"},
		"borrowing clone": {script: elsewhere + "git clone -q --shared . ../project", log: "one zero", branch: "M a"},
		"sub-folder": {
			script: history + `put .gitignore '/web/x.tmp'; put web/a 1; git add -A; git commit -qm web; put b y; git commit -qam b; put web/x.tmp x`,
			folder: "/web", log: "web", branch: "M web/a",
		},
		"new sub-folder":     {script: history + "put web/a 1", folder: "/web", branch: "A web/a"},
		"ignored sub-folder": {script: history + "put .gitignore '*'; put web/a 1", folder: "/web"},
	} {
		t.Run(name, func(t *testing.T) {
			f := plain(t, c.script)
			f.Project += c.folder
			f.create()
			f.says(f.agent("git fsck >&2; test ! -e x.tmp; git log --format=%s 2>/dev/null || :"), c.log)
			f.do("put a 2; git add -A; git commit -qm mine")
			f.steps("git fsck --strict")
			handed := f.handBack(true)
			if f.equal(handed.Files, 1); c.branch == "" {
				f.equal(handed.Branch, "")
			} else {
				f.says(f.person(`git fsck --strict >&2; git log -1 --format=%s sbx/job
					git diff --name-status $(git rev-parse -q --verify HEAD || git mktree </dev/null) sbx/job`), "mine "+c.branch)
			}
			f.equal(words(f.apply().Files)+f.person("cat a"), "a2")
		})
	}
}

func TestSubmodule(t *testing.T) {
	f := repo(t, `put a 1; (mkdir ../lib; cd ../lib; git init -q; put l 1; put .gitignore '*.o'; put kept.o x; git add -f .; git commit -qm lib); git submodule -q add ../lib lib`)
	f.person("put lib/x.o x; git -C lib config some.password hunter2")
	f.equal(words(f.create().LeftOut), "lib/x.o")
	f.says(f.agent("git status --short; git -C lib status --short; git -C lib log --format=%s; grep -r hunter2 . || :"), "lib")
	f.equal(f.steps("git rev-parse job^{tree}"), f.person("git rev-parse HEAD^{tree}"))

	f.do(`put a 2; put lib/l 2; git -C lib commit -qam inner; git commit -qam outer; rm -rf lib/.git; echo "gitdir: $ROOT/lib/.git" >lib/.git`)
	f.contains(f.handBack(true).Note, "lib/l")
	f.says(f.person("git log -1 --format=%s sbx/job; git diff --name-only main sbx/job"), "outer a")
	f.equal(words(f.apply().Files), "a lib/l")
}

func TestNestedPointerToAnotherRepositoryIsNotFollowed(t *testing.T) {
	f := repo(t, "(mkdir ../private; cd ../private; git init -q; put s x; git add s; git commit -qm s)")
	f.person(`put sub/f x; put sub/.git "gitdir: $ROOT/private/.git"; put junk/.git nonsense; put junk/f x`)
	f.create()
	f.says(f.agent("ls -A junk sub"), "junk: f sub: f")
}

func TestTrackedAgentFolderStaysAsItIs(t *testing.T) {
	f := repo(t, "put .agent/notes theirs; put a 1")
	f.create()
	f.equal(f.agent("git status --short; ls -A"), ".git\na")
	first := f.Last()
	f.do("put .agent/notes forged; put .agent/new x; put a 2; git add -A; git commit -qm mine")
	f.says(f.steps("git fsck >&2; git ls-tree -r --name-only job; git show job:.agent/notes"), ".agent/notes a theirs")
	f.handBack(true)
	f.says(f.person("git diff --name-only main sbx/job"), "a")
	f.equal(words(f.apply().Files), "a")
	f.restore(first.ID)
	f.says(f.agent("ls .agent"), "new notes")
}

func TestHomeCarriesOverWithoutCaches(t *testing.T) {
	f := plain(t, "put a 1")
	f.create()
	f.do("cd " + f.Home() + "; put .local/bin/tool x; put .cache/c x; put .npm/c x; chmod 555 .local/bin")
	f.close()
	f.HomeFrom, f.Dir, f.Name = f.Dir, f.root+"/second", "second"
	f.create()
	f.says(f.sh(f.Home(), listFiles), ".local/bin/tool")
}

func TestCreateRefuses(t *testing.T) {
	for want, prepare := range map[string]func(*testing.T, *fixture){
		"git is required": func(t *testing.T, f *fixture) {
			f.person("mkdir bin; ln -s $(command -v git) bin/git")
			t.Setenv("PATH", f.Project+"/bin")
		},
		"whole home":         func(t *testing.T, f *fixture) { t.Setenv("HOME", f.Project) },
		"inside the project": func(_ *testing.T, f *fixture) { f.Store = f.Project + "/state" },
		"branch's name":      func(_ *testing.T, f *fixture) { f.Name = "a b" },
		"git cannot use":     func(_ *testing.T, f *fixture) { f.person("echo 'gitdir: gone' >.git") },
		"newer than this":    func(_ *testing.T, f *fixture) { f.person("put ../store/format 3") },
		"copy the history": func(_ *testing.T, f *fixture) {
			f.person("git init -q; git add a; git commit -qm x; rm .git/objects/$(git rev-parse HEAD^{tree} | sed 's,..,&/,')")
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := plain(t, "put a 1")
			prepare(t, f)
			_, _, err := checkpoint.Create(t.Context(), f.Options, f.label())
			f.contains(fmt.Sprint(err), want)
			if _, err := checkpoint.Open(f.Options); !errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("Open after a failed Create: %v", err)
			}
		})
	}
}

func TestCreateAgainAfterACrashButNotOverARun(t *testing.T) {
	f := repo(t, "put a 1")
	f.create()
	f.agent("put junk x")
	_, _, err := checkpoint.Create(t.Context(), f.Options, f.label())
	f.contains(fmt.Sprint(err), "exists already")
	f.close()
	f.must(os.Truncate(f.Dir+"/journal", 20))
	f.create()
	f.says(f.agent("git status --short; ls"), "a")
}

func TestARunOutlivesAPatternThatIsNowRefused(t *testing.T) {
	f := repo(t, "put a one")
	f.Hide = []string{`deploy\keys`, "*.key", "!*.{a,b}", `id\.pem`, `!dev\.key`}
	f.create()
	one := f.do("put a two")
	for list, opens := range map[string]bool{
		"*.key !dev.key":             true,
		"*.key id.pem !dev.key":      true,
		"*.key id.pem":               false,
		"id.pem !dev.key":            false,
		"deploy/keys *.key !dev.key": false,
	} {
		o := f.Options
		o.Hide = strings.Fields(list)
		w, err := checkpoint.Open(o)
		if err == nil {
			err = w.Close()
		}
		if (err == nil) != opens || !opens && !errors.Is(err, checkpoint.ErrHideChanged) {
			t.Errorf("Open with %s: %v", list, err)
		}
	}

	g := f.sibling("second")
	g.Hide = []string{"*.key", "!dev.key"}
	var err error
	g.Workspace, err = checkpoint.Fork(t.Context(), g.Options, f.Options, one.ID, g.label())
	f.must(err)
	g.reopen()
}
