package checkpoint_test

import "testing"

const (
	installLFS = "git lfs install --local >/dev/null; "
	trackLFS   = installLFS + "git lfs track '*.bin' >/dev/null"
	// Each version of a.bin on the branch, oldest first. With an object missing, git-lfs fails.
	lfsVersions = "for commit in $(git rev-list --reverse main..sbx/job -- a.bin); do git show $commit:a.bin | git lfs smudge; echo; done"
)

func TestEveryLFSPointerOnTheBranchHasItsObject(t *testing.T) {
	const (
		one = "put a.bin v1; git add -A; git commit -qm one; "
		two = "put a.bin v2; git add -A; git commit -qm two; "
	)
	for name, script := range map[string]string{
		"an edit after a commit":                one + "put a.bin v2",
		"two commits":                           one + two,
		"an edit after a commit with git-lfs":   installLFS + one + "put a.bin v2",
		"two commits with git-lfs":              installLFS + one + two,
		"a commit with git-lfs, then untracked": installLFS + one + "put .gitattributes ''; " + two,
	} {
		t.Run(name, func(t *testing.T) {
			f := repo(t, trackLFS)
			f.create()
			f.do(script)
			f.handBack(true)
			f.says(f.person(lfsVersions), "v1 v2")
		})
	}

	t.Run("a later task on a new branch", func(t *testing.T) {
		f := repo(t, trackLFS)
		f.create()
		f.do("put a.bin v1")
		f.handBack(true)
		f.person("git branch -qD sbx/job; git commit -q --allow-empty -m mine")
		f.sync()
		f.do("put a.bin v2")
		f.handBack(true)
		f.says(f.person(lfsVersions), "v2")
	})
}

func TestACommitWhoseLFSObjectIsLostIsNotKept(t *testing.T) {
	for _, harm := range []string{"rm $object", "rm $object; put $object forged"} {
		f := repo(t, trackLFS)
		f.create()
		f.do(installLFS + "put a.bin v1; git add -A; git commit -qm one; for object in .git/lfs/objects/*/*/*; do " + harm + "; done; put a.bin v2")
		f.handBack(true)
		f.says(f.person(lfsVersions+"; grep -rl forged .git/lfs || :"), "v2")
	}
}
