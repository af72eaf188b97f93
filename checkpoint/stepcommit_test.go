package checkpoint_test

import "testing"

// commitsAsGitWould checks the last step commit against what the agent's own git makes of the workspace.
func (f *fixture) commitsAsGitWould(settings string) {
	f.t.Helper()
	want := f.agent(`cp -a . $ROOT/copy; cd $ROOT/copy; ` + settings + `
		git add -A 2>/dev/null; git ls-tree -r $(git write-tree); rm -rf $ROOT/copy`)
	f.equal(f.steps("git ls-tree -r "+f.Last().Commit), want)
}

func TestStepCommitHasSubmodulesAsGitWould(t *testing.T) {
	f := repo(t, "git init -q ../lib; put ../lib/a 1; git -C ../lib add a; git -C ../lib commit -qm a; git submodule -q add $ROOT/lib theirs")
	f.create()
	for _, script := range []string{
		"git submodule -q add $ROOT/lib deps/lib; git clone -q $ROOT/lib plain",
		"git -C deps/lib commit -q --allow-empty -m moved",
		"put deps/lib/a dirty; git -C theirs commit -q --allow-empty -m moved; git -C plain checkout -q --detach; git -C plain commit -q --allow-empty -m moved",
	} {
		f.do(script)
		f.commitsAsGitWould("")
	}
}

func TestStepCommitHasLFSPointersAsGitWould(t *testing.T) {
	const install = "git lfs install --local >/dev/null"
	f := repo(t, install+"; git lfs track '*.bin' >/dev/null; put old.bin content")
	f.create()
	f.do("head -c 2M /dev/urandom >large.bin; put d/small.bin 'a\r\n'; put empty.bin ''; git show HEAD:old.bin >pointer.bin; put other text")
	f.commitsAsGitWould(install)
	f.contains(f.committed("large.bin"), "size 2097152")
}

func TestFirstCommitIsAsGitWouldMakeItAndWastesNoObject(t *testing.T) {
	const install = "git lfs install --local >/dev/null"
	f := repo(t, install+`; put .gitattributes '*.txt text=auto\n*.bin filter=lfs\n'; put .gitignore 'node_modules\n'; git add -A; git commit -qm rules
		put lf.txt 'a\n'; put crlf.txt 'b\r\n'; put crlf 'c\r\n'; put binary.bin 'd\0'; seq 400000 >large; ln -s lf.txt link
		put node_modules/dependency e; git init -q nested; put nested/d/file f; git -C nested add -A; git -C nested commit -qm f`)
	f.create()
	f.commitsAsGitWould(install)
	f.says(f.steps("git fsck --strict --unreachable 2>/dev/null && echo sound"), "sound")

	f = repo(t, install+"; put .gitattributes '*.bin filter=lfs\n'; put text.bin 'a\n'")
	f.create()
	f.commitsAsGitWould(install)
}

func TestALargeCommitIsSoundInSeveralPacks(t *testing.T) {
	f := plain(t, "head -c 30M /dev/urandom | base64 | split -b 900k; cp xaa twin")
	f.create()
	f.says(f.steps("git fsck --strict 2>/dev/null && ls objects/pack/*.idx | wc -l"), "3")
	f.equal(f.steps("git cat-file blob "+f.Last().Commit+":xbt | cksum"), f.person("cksum <xbt"))
}

func TestAutomaticConversionSparesWhatIsCommittedWithCRLF(t *testing.T) {
	const (
		history = `git init -q -b main; put d/kept 'a\r\n'; put d/edited 'a\r\n'; put d/lock 'a\r\n'; put d/unix 'a\n'; put d/data 'a\r\n\0'; git add -A; git commit -qm crlf` + "\n"
		auto    = `put .gitattributes '* text=auto\nlock -diff\n'` + "\n"
		edits   = `for name in edited unix data new; do put $name 'b\r\n'; done` + "\n"
		partial = "mkdir ../up; cd ../up\n" + history + "git config uploadpack.allowFilter 1; rmdir ../project; git clone -q --filter=blob:none file://$PWD ../project; cd ../project\n"
	)
	for name, c := range map[string]struct{ person, folder, agent string }{
		"the agent's rule":       {person: history, agent: "cd d;" + auto + edits},
		"the person's rule":      {person: history + auto, agent: "cd d;" + edits},
		"a rule that is widened": {person: history + "put .gitattributes 'unix text=auto'", agent: auto + "cd d;" + edits},
		"a sub-folder":           {person: history, folder: "/d", agent: auto + edits},
		"a partial clone":        {person: partial + auto, agent: "cd d;" + edits},
	} {
		t.Run(name, func(t *testing.T) {
			f := plain(t, c.person)
			f.Project += c.folder
			f.create()
			for _, script := range []string{c.agent, "put later 'c\r\n'"} {
				f.do(script)
				f.commitsAsGitWould("git read-tree HEAD")
				f.reopen()
			}
		})
	}
}

func TestANewRuleConvertsNoCommittedFileOnThePersonsBranch(t *testing.T) {
	f := repo(t, `put kept 'a\r\n'; put edited 'a\r\n'`)
	f.InPlace, f.OnBranch = true, true
	f.create()
	f.do(`put .gitattributes '* text=auto'; put edited 'b\r\n'; put new 'b\r\n'`)
	f.says(f.person("git ls-files --eol edited kept new | cut -d' ' -f1"), "i/crlf i/crlf i/lf")
}
