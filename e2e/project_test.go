package e2e

import (
	"testing"

	"sbx/e2e/rig"
)

func TestAPythonProjectWithNoIgnoreFileGetsOnlyTheFix(t *testing.T) {
	t.Parallel()
	rig.Need(t, "python3")
	w := rig.NewRepo(t, rig.Files{
		"calc.py":            "def add(a, b):\r\n    return a - b\r\n",
		"tests/test_calc.py": "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(calc.add(1, 2), 3)\n",
	})
	w.UseModel("", rig.Do("write", "path", "calc.py", "content", "def add(a, b):\n    return a + b\n"),
		rig.Sh("python3 -m unittest discover -s tests && ls __pycache__/* && git add -A && git commit -m Fix"), rig.Done())
	w.Run("up", "--yes", "fix").Exits(0).Says("the check fails for now")
	w.Equal("the branch", w.Git("log", "--format=%s", "--numstat", "main..sbx/fix"), "Fix\n\n1\t1\tcalc.py")
	w.Run("apply").Exits(0)
	w.Equal("the changes", w.Git("status", "--short"), " M calc.py")
}

func TestAnAgentsHardResetCostsThePersonNothing(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "1\n", "b": "1\n"})
	w.Write(rig.Files{"b": "mine\n", ".env": "KEY=1\n"})
	w.UseModel("", rig.Sh("git reset --hard && git clean -fd && echo 2 >a"), rig.Done())
	w.Run("up", "fix").Exits(0).Says("your uncommitted changes to .env, b")
	w.Run("apply").Exits(1).Says("no commit holds", ".env, b")
	w.Equal("the person's files", w.Read("b")+w.Read(".env"), "mine\nKEY=1\n")
}

func TestGitAppliesADiffWithABinaryFile(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.UseModel("", rig.Sh(`printf 'a\0b' >image`), rig.Done())
	w.Run("up", "draw").Exits(0)
	w.Write(rig.Files{w.Root + "/patch": w.Run("diff").Exits(0).Stdout})
	w.Git("apply", w.Root+"/patch")
	w.Equal("the file", w.Read("image"), "a\x00b")
}

func TestADiffWaitsForItsPagerAndHoldsNothingMeanwhile(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Run("up", "--", "sh", "-c", "seq 18000 >long").Exits(0) // more than one pipe holds, and less than two
	w.Env = append(w.Env, "TMPDIR="+w.Root+"/temporary", "SBX="+rig.Binary())
	w.Equal("what is kept while a slow reader waits, and its last line", asPerson(w, `mkdir $TMPDIR
		$SBX diff | { head -c1 >/dev/null; ls $TMPDIR; timeout 30 $SBX gc >&2 || echo busy; sleep 6; tail -n1; }`), "+18000\n")
	w.Equal("what is left of an earlier kill", asPerson(w, `left=$TMPDIR/sbx-scratch-$(id -u)-1; mkdir $left; touch -d '2 minutes ago' $left
		$SBX diff | head -c1 >/dev/null; ls $TMPDIR`), "")
}

func TestTheCheckTrustsNoStaleBuild(t *testing.T) {
	t.Parallel()
	rig.Need(t, "make")
	w := rig.NewRepo(t, rig.Files{"Makefile": "test: built\n\tgrep good built\nbuilt: source\n\tcp source built\n", "source": "bad\n", ".gitignore": "built\n"})
	w.UseModel("", rig.Sh("mv source backup && echo good >source && make test && mv backup source"), rig.Done())
	w.Run("up", "--yes", "--max-steps", "2", "fix").Exits(2)
	gates := w.Log("gate")
	w.Equal("the check passed", gates[len(gates)-1].Passed, false)
	w.Equal("checks run", len(gates), 2)
}
