package checkpoint_test

import (
	"testing"

	"sbx/checkpoint"
)

func TestSyncMergesThePersonsChanges(t *testing.T) {
	f := repo(t, lines+"put gone x; put shape/x x; put .gitignore node_modules; put node_modules/c 0")
	f.create()
	f.agent("sed -i s/1/work/ a; put built x; put node_modules/c run")
	f.person("sed -i s/5/mine/ a; rm -r gone shape; put shape x; put old x; touch -d 2020-01-01 old; chmod +x b; put node_modules/c mine; put node_modules/d x; git add -A; git commit -qm mine")
	synced := f.sync()
	f.equal([]any{words(synced.Changed), words(synced.Conflicts)}, []any{"a b gone node_modules/d old shape shape/x", ""})
	f.says(f.agent("test -x b; test old -nt built; cat a node_modules/c"), "work 2 3 4 mine run")
	f.equal(f.changes(), "modified:a added:built")
	f.handBack(true)
	f.says(f.person("git log --format=%s sbx/job; git diff --name-only main sbx/job"), "The task mine first a built")

	// Going back past a Sync is not a change to what the person did.
	f.restore("0")
	list, err := checkpoint.List(f.Dir)
	f.must(err)
	f.restore(list[1].ID)
	f.equal(f.changes(), "modified:a added:built")
	f.equal(words(f.apply().Files), "a built")
	f.says(f.person("cat a old"), "work 2 3 4 mine x")
}

func TestConflictLosesNeitherSide(t *testing.T) {
	f := repo(t, lines)
	f.create()
	f.do("sed -i s/1/work/ a; put b work; put d/x work; put free x")
	f.person("sed -i s/1/mine/ a; rm b; put d mine; git add -A; git commit -qm mine")
	f.equal(words(f.sync().Conflicts), "a b d")
	f.says(f.agent("head -1 a; cat b d/x"), "work workwork")
	f.equal(f.applyConflicts(), "a b d/x")

	f.handBack(true)
	f.person("! git merge -q sbx/job; git rm -qrf --ignore-unmatch b 'd*'; git checkout sbx/job -- d; put a resolved; git commit -qam merged")
	f.equal(words(f.sync().Conflicts), "")
	f.says(f.agent("ls; cat a"), "a d free resolved")
}

func TestWorkComesBackWithoutConflictHoweverItWasTaken(t *testing.T) {
	for name, take := range map[string]func(*fixture){
		"applied":            func(f *fixture) { f.apply() },
		"applied, committed": func(f *fixture) { f.apply(); f.person("git add -A; git commit -qm took") },
		"applied, discarded": func(f *fixture) { f.apply(); f.person("git reset -q --hard; git clean -qf") },
		"merged":             func(f *fixture) { f.person("git merge -q --no-ff -m took sbx/job") },
		"squashed": func(f *fixture) {
			f.person("git merge -q --squash sbx/job; git commit -qm took; git branch -qD sbx/job")
		},
		"not taken": func(*fixture) {},
	} {
		for _, resumed := range []string{"before", "after", "never"} {
			t.Run(name+"/"+resumed, func(t *testing.T) {
				f := repo(t, lines)
				f.create()
				f.do("sed -i s/1/one/ a; put c one")
				f.handBack(true)
				take(f)
				f.person("sed -i s/5/mine/ a")
				if resumed == "before" {
					f.equal(f.sync(), checkpoint.Synced{Changed: []string{"a"}})
				}
				f.do("sed -i s/one/two/ a c")
				if resumed == "after" {
					f.equal(f.sync(), checkpoint.Synced{Changed: []string{"a"}})
				}
				f.equal(f.handBack(true).Note, "")
				f.says(f.person("git show sbx/job:a sbx/job:c"), "two 2 3 4 5 two")
				f.equal(words(f.apply().Files), "a c")
				f.says(f.person("cat a c"), "two 2 3 4 mine two")
				f.equal(f.apply(), checkpoint.Applied{})
				f.equal(words(f.sync().Conflicts), "")
				f.equal(f.agent("cat a c"), f.person("cat a c"))
				f.equal(f.changes(), "modified:a added:c")
			})
		}
	}
}

func TestSyncAfterApplyChangesNothing(t *testing.T) {
	f := plain(t, lines+"put d/e x")
	f.create()
	last := f.do("put a work; rm -r b d; put b/c x; put tool x; chmod 4777 tool")
	f.equal(words(f.apply().Files), "a b b/c d/e tool")
	f.says(f.person("ls; stat -c %a tool"), "a b tool 755")
	f.equal([]any{f.sync(), f.Last(), f.apply()}, []any{checkpoint.Synced{}, last, checkpoint.Applied{}})

	f.do("put a more")
	f.apply()
	f.person("put a 'more, edited'")
	f.equal(f.sync(), checkpoint.Synced{Changed: []string{"a"}})
}

func TestApplyOverwritesNothingThatWasLeftOut(t *testing.T) {
	for want, script := range map[string]string{
		".env":     "put .gitignore ''; put .env work",
		"conf":     "rm -r conf; put conf work",
		"dist/x":   "put dist/x work; git add -f dist/x",
		"keys":     "put keys work",
		"out/file": "put .gitignore ''; put out/file work",
		"pipe":     "put pipe work",
	} {
		t.Run(want, func(t *testing.T) {
			f := repo(t, `put .gitignore '.env\nout\ndist'; put dist/x mine; put conf/a x; put .env mine; put conf/.env mine; mkdir ../outside; ln -s ../outside out`)
			f.person("put keys/k mine; mkfifo pipe")
			f.Hide = []string{"keys/"}
			f.create()
			f.do(script)
			f.equal(f.applyConflicts(), want)
		})
	}
}

func TestApplyWritesNeitherThroughLinksNorIntoGit(t *testing.T) {
	f := repo(t, "put docs/a x; put conf/a x; put .gitignore .env; put conf/.env mine; mkdir ../outside")
	f.create()
	f.do("put docs/new x")
	f.person("rm -r docs; ln -s ../outside docs")
	f.equal(f.applyConflicts(), "docs/new")

	f.do(`rm -r docs/new conf; put .GIT/config x; put sub/.Git/hooks/x x; put sub/.git x; put 'git~1/x' x; put .git/hooks/pre-commit x
		put .envrc x; put .github/workflows/ci.yml x; put plain x; ln -s plain near; ln -s /etc far; ln -s . here; ln -s here/.. up; ln -s .git/config in`)
	applied := f.apply()
	f.equal(words(applied.Files), ".envrc .github/workflows/ci.yml conf/a far here in near plain up")
	f.equal(words(applied.Notable), ".envrc .github/workflows/ci.yml far in up")
	f.says(f.person("ls ../outside; test ! -e .git/hooks/pre-commit; cat conf/.env"), "mine")
}
