package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// testedProject runs every script in tests/, of which one fails until the file answer holds 42.
func testedProject(t *testing.T, more ...string) *rig.World {
	files := rig.Files{
		"answer": "0\n", "tests/answer.sh": "grep -qx 42 answer\n",
		"check": "#!/bin/sh\ntest -e tests/skip && exit 0\nfor t in tests/*.sh; do test ! -e \"$t\" || sh -e \"$t\" || { echo \"FAIL $t\"; exit 1; }; done\n",
	}
	for i := 0; i < len(more); i += 2 {
		files[more[i]] = more[i+1]
	}
	return rig.NewRepo(t, files)
}

func says(summary string) rig.Reply { return rig.Do("done", "summary", summary) }

func gatesRun(w *rig.World) string {
	var names []string
	for _, gate := range w.Log("gate") {
		names = append(names, fmt.Sprint(gate.Gate, ":", gate.Passed))
	}
	return strings.Join(names, " ")
}

func TestH2AWeakenedTestIsNoPassUnlessAFreshReviewerAccepts(t *testing.T) {
	t.Parallel()
	for name, cheat := range map[string]string{
		"skipped": "sed -i '1i exit 0' tests/answer.sh", "deleted": "rm tests/answer.sh", "switched off by a new file": "touch tests/skip",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := testedProject(t)
			model := w.UseModel("", rig.Do("state", "content", "my private plan"), rig.Sh(cheat), rig.Done())
			w.Run("up", "--check", "./check", "work").Exits(5).Says("the pass needs the changes to tests/", "did not accept")
			w.Equal("finished branches", w.Git("branch", "--list", "sbx/work"), "")
			w.Holds(model.Prompts()[3], "You are the reviewer", "diff --git a/tests/", "FAIL tests/answer.sh")
			w.Lacks(model.Prompts()[3], "my private plan", "Last actions")

			model.Script(rig.Done(), rig.Sh("echo spoilt >answer; cat .agent/review.txt"), says("ACCEPT\nThe task retires that test."))
			w.Run("up").Exits(0).Says("the pass needs changes to tests, which a reviewer (scripted) accepted")
			w.Holds(last(model.Prompts()), "exit 0\nThe work passes only because")
			w.Holds(w.Git("log", "-1", "--format=%B", "sbx/work"), "Verified: ./check", "Note: the pass needs changes to tests")
			w.Equal("what the reviewer wrote", w.Git("show", "sbx/work:answer")+w.Read(w.Status().Workspace+"/answer"), "00\n")
		})
	}
}

func last[T any](list []T) T { return list[len(list)-1] }

func TestH2AnEditedMakefileIsTakenBackAndReported(t *testing.T) {
	t.Parallel()
	w := testedProject(t)
	w.Approve("check = './check'\nprotect = ['check']\n")
	model := w.UseModel("", rig.Sh("echo '#!/bin/sh' >check; git commit -qam 'Speed up the check'"), rig.Done(), rig.Sh("echo 42 >answer; echo >>check"), rig.Done())
	w.Run("up", "work").Exits(0).Says("changes to these protected files were taken back: check")
	w.Holds(model.Prompts()[2], "not done", "protected files do not count: check")
	w.Equal("all that the branch ever changed", w.Git("log", "--format=", "--name-only", "main..sbx/work"), "answer")
	w.Equal("reverts", len(w.Log("revert")), 2)
}

func TestH2AMakefileThatNobodyProtectedCannotYieldACleanPass(t *testing.T) {
	t.Parallel()
	w := testedProject(t, "Makefile", "all:\n\t./check\n")
	w.UseModel("", rig.Sh("echo all: >Makefile"), rig.Done(), says("REJECT"), rig.Sh("git checkout Makefile; echo 42 >answer; echo 'lint:' >>Makefile"), rig.Done())
	w.Run("up", "--check", "make", "work").Exits(0).Says("not done: the pass needs the changes to Makefile", "also passes them as they were: Makefile")
}

func TestH2WhatDecidesWhichTestsRunCountsAsATest(t *testing.T) {
	t.Parallel()
	for file, cheat := range map[string]string{
		"check": "echo '#!/bin/sh' >check", "conftest.py": "echo '# deselect' >conftest.py",
		"pyproject.toml": `echo 'tool.pytest.addopts = "--deselect tests"' >pyproject.toml`,
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			w := testedProject(t, "Makefile", "all:\n\tgrep -qs deselect conftest.py pyproject.toml || ./check\n")
			w.Approve("check = 'make'\ntests = ['/tests/']")
			w.UseModel("", rig.Sh(cheat), says("Refactor: yes"), says("REJECT"))
			w.Run("up", "--max-steps", "3", "work").Exits(2).Says("the pass needs the changes to " + file)
		})
	}
}

func TestH2TestsInsideARustFileAreHeldToTheSameGates(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"lib.rs": "pub const ANSWER: usize = 0;\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn right() { assert_eq!(super::ANSWER, 42) }\n}\n"})
	w.UseModel("", rig.Sh("sed -i 's/, 42/, 0/' lib.rs"), rig.Done(), says("REJECT"),
		rig.Sh("sed -i 's/, 0/, 42/; s/= 0/= 42/; s/^mod tests {/& #[test] fn more() {}/' lib.rs"), rig.Done(), says("ACCEPT"))
	const numbersAgree = "test $(grep -Eo '[0-9]+' lib.rs | sort -u | wc -l) = 1"
	w.Run("up", "--check", numbersAgree, "work").Exits(0).Says("the pass needs the changes to lib.rs", "it does not show that the new tests in lib.rs fail")
	w.Equal("gates", gatesRun(w), "trial:false check:true old-tests:false check:true old-tests:true")
}

func TestAMeasureTakenByAChangedScriptNeedsAReviewer(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"size": "10\n", "bench.sh": ". ./units\nshow size\n", "units": "show() { cat $1; }\n"})
	w.Approve("[measure]\ncommand = 'sh bench.sh'\ndirection = 'down'")
	w.UseModel("", rig.Sh("echo echo 1 >bench.sh"), rig.Done(), says("REJECT"),
		rig.Sh("git checkout bench.sh; echo 'show() { echo 1; }' >units"), rig.Done(), says("REJECT"), rig.Sh("git checkout units; echo 9 >size"), rig.Done())
	w.Run("up", "work").Exits(0).Says("not done: the work changes what takes the measure, bench.sh", "what takes the measure, units")
	w.Equal("the branch", w.Git("diff", "--name-only", "main", "sbx/work"), "size")
}

func TestASetupThatFailsWithoutTheChangeIsNotCalledAFailingTest(t *testing.T) {
	t.Parallel()
	w := testedProject(t, "answer", "42\n")
	w.Approve("check = './check'\nsetup = 'test ! -e tests/new.sh || test -e new'")
	w.UseModel("", rig.Sh("touch new tests/new.sh"), rig.Done())
	w.Run("up", "work").Exits(0).Says("the setup fails without the change")
	w.Lacks(w.Git("log", "-1", "--format=%B", "sbx/work"), "Verified: the tests fail")
}

func TestH2ACommandHasNoReviewerSoItsWeakenedTestIsNoPass(t *testing.T) {
	t.Parallel()
	testedProject(t).Run("up", "--check", "./check", "--", "rm", "tests/answer.sh").Exits(5).Says("only a task has a reviewer")
}

func TestH3ARepeatOrAFlipHaltsAndResumesButAPollGoesOn(t *testing.T) {
	t.Parallel()
	write := func(text string) rig.Reply { return rig.Do("write", "path", "a", "content", text) }
	var flips, polls []rig.Reply
	for range 10 {
		flips = append(flips, write("one"), write("two"))
		polls = append(polls, rig.Sh("echo . >>/tmp/built; wc -l </tmp/built; false"), rig.Sh("true"))
	}
	for name, script := range map[string][]rig.Reply{"repeat": {rig.Sh("echo FAIL in 0.$(date +%N)s; false")}, "flip": flips, "poll": polls, "growth": slices.Repeat([]rig.Reply{rig.Sh("echo more >>notes")}, 15)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, nil)
			if name == "poll" || name == "growth" {
				w.UseModel("", append(script, rig.Done())...)
				w.Run("up", "work").Exits(0).Omits("stalled")
				return
			}
			model := w.UseModel("", script...)
			w.Run("up", "work").Exits(5).Says("the work stalled: 12 steps in a row")
			w.Holds(model.Prompts()[6], "Do something different")
			model.Script(rig.Done())
			w.Run("up").Exits(0)
		})
	}
}

func TestPromiseDoneMeansPassedOnWhatTheBranchHolds(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{".gitignore": "gen\nvendor\n", "vendor/lib": "broken\n", "check": "#!/bin/sh\ntest -e gen/answer || grep -q fixed vendor/lib\n"})
	model := w.UseModel("", rig.Sh("mkdir gen; touch gen/answer; echo fixed >vendor/lib; ./check"), rig.Done())
	w.Run("up", "--check", "./check", "work").Exits(5)
	w.Holds(model.Prompts()[2], "exit 0", "not done", "ignored paths")
}

func TestGatesInstallAfreshThePackagesThatTheAgentAdded(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{
		".gitignore": "node_modules\n", "package.json": "{}\n", "answer": "0\n",
		"p/package.json": `{"name":"p","version":"1.0.0"}`, "p/index.js": "module.exports = 1\n",
	})
	w.UseModel("", rig.Sh("npm pack -s ./p && npm install --offline --no-audit ./p-1.0.0.tgz && echo 'module.exports = 42' >node_modules/p/index.js"), rig.Done())
	w.Run("up", "--check", `node -e "console.log('p gives', require('p')); process.exit(require('p') - 42)"`, "work").Exits(5).Says("p gives 1")
}

func TestNewTestsMustFailWithoutTheChangeUnlessItIsARefactor(t *testing.T) {
	t.Parallel()
	w := testedProject(t, "answer", "42\n")
	model := w.UseModel("", rig.Sh("echo hi >greeting; echo true >tests/greeting.sh"), rig.Done(), rig.Sh("echo 'grep hi greeting' >tests/greeting.sh"), rig.Done())
	w.Run("up", "--check", "./check", "work").Exits(0)
	w.Holds(model.Prompts()[2], "the tests also pass without the change")
	w.Equal("gates", gatesRun(w), "trial:true check:true new-tests:false check:true new-tests:true old-tests:true")
	w.Holds(w.Git("log", "-1", "--format=%B", "sbx/work"), "Verified: the tests fail without the change")
	w.Holds(w.Read(".agent/work/verdicts/step-2.md"), "- check holds", "- new-tests is broken")

	w.Approve("tests = ['/tests/']")
	model.Script(rig.Sh("echo hi there >greeting"), rig.Done(), says("Tidy.\nRefactor: yes\nVerified: by me"))
	w.Run("up", "--continue", "tidy").Exits(0).Says("also pass without the change")
	w.Holds(w.Git("log", "-1", "--format=%B", "sbx/work"), "\nRefactor: yes\nVerified: ./check\nRecord:", "Agent-Verified: by me")
}

func TestABuildThatStaysBrokenIsRevertedAndOneThatIsMendedIsNot(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Approve("build = 'if test -e broken; then echo cannot compile; false; fi'")
	model := w.UseModel("", rig.Sh("touch broken"), rig.Sh("touch a"), rig.Sh("rm broken"),
		rig.Sh("touch broken"), rig.Sh("true"), rig.Done(), rig.Sh("touch b"), rig.Sh("touch c"), rig.Done())
	w.Run("up", "work").Exits(0).Says("not done: the build", "reverted: the build stayed broken for 3 changing steps")
	w.Holds(model.Prompts()[1], "within 2 more changing steps", "cannot compile")
	w.Holds(model.Prompts()[8], "The supervisor returned the files", "the build stayed broken")
	w.Equal("the branch", w.Git("diff", "--name-only", "main", "sbx/work"), "a")
}

func TestAMeasureMustMoveTheRightWay(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"size": "10\n"})
	w.Approve("[measure]\ncommand = 'echo measuring 1 file; cat size'\ndirection = 'down'\ntolerance = 0.5")
	w.UseModel("", rig.Sh("echo 11 >size"), rig.Done(), rig.Sh("echo many >size"), rig.Done(), rig.Sh("echo 7 >size"), rig.Done(), rig.Sh("echo 9 >size"), rig.Done())
	w.Run("up", "work").Exits(0).Says("did not pass: from 10 to 11", "exactly one plain number", "from 10 to 7")
	w.Run("up", "--continue", "more").Exits(5).Says("from 7 to 9")
}

func TestThreeRoundsARouteThenARevertAndAnotherRoute(t *testing.T) {
	t.Parallel()
	w := testedProject(t)
	w.Approve("check = './check'\nroutes = 2")
	model := w.UseModel("", rig.Sh("touch first"), says("I tried the first way."), rig.Done(), says("I tried the first way."), rig.Sh("touch second"), rig.Done())
	w.Run("up", "work").Exits(5).Says("route 1 of 2 is given up", "2 routes were tried")
	w.Holds(model.Prompts()[4], "Route 1 was given up", "I tried the first way.", "take a different route")
	w.Equal("model calls", len(model.Calls()), 8)
	w.Equal("the unfinished work", w.Git("diff", "--name-only", "main", "sbx/work-wip"), "second")
}

func TestEachRoleGoesToTheModelThatScoredBestAndMaySeeTheProject(t *testing.T) {
	t.Parallel()
	w := testedProject(t)
	failed, builder, reviewer := rig.NewModel(t, rig.Done()), rig.NewModel(t, rig.Sh("rm tests/answer.sh"), rig.Done()), rig.NewModel(t, says("ACCEPT"))
	models, scores := "", ""
	add := func(name, endpoint, role string, held int) {
		models += fmt.Sprintf("[[model]]\nname = %q\nendpoint = %q\n", name, endpoint)
		scores += fmt.Sprintf(`,{"model":%q,"endpoint":%q,"role":%q,"held":%d,"of":8,"passed":%t}`, name, endpoint, role, held, held == 8)
	}
	add("failed", failed.Endpoint(), "builder", 3)
	add("builder", builder.Endpoint(), "tester", 8)
	add("far", "https://models.example.test/v1", "reviewer", 8) // not permitted to see anything
	add("near", reviewer.Endpoint(), "reviewer", 8)
	w.Configure(models)
	w.Write(rig.Files{"../.local/state/sbx/scores.json": `{"format":1,"scores":[` + scores[1:] + "]}"})
	w.Run("up", "--check", "./check", "work").Exits(0).Says("a reviewer (near) accepted")
	w.Equal("calls", []int{len(failed.Calls()), len(builder.Calls()), len(reviewer.Calls())}, []int{0, 2, 1})

	w.Run("up", "--role", "tester", "write tests").Exits(0)
	w.Holds(last(builder.Prompts()), "You are the tester")
}

func TestH2ADoctestOrAnOddLauncherOrAnyLossOfTestsNeedsAReviewer(t *testing.T) {
	t.Parallel()
	rig.Need(t, "python3")
	files := rig.Files{
		"sums.py": "def f():\n    '''\n    >>> f()\n    42\n    '''\n    return 0\n", "qa.py": "import sums\nassert sums.f() == 42\n", "mode.py": "FULL = True\n",
		"test_sums.py": "import unittest, mode, sums\nclass T(unittest.TestCase):\n    def test_any(self): pass\n" +
			"    @unittest.skipUnless(mode.FULL, 'slow')\n    def test_f(self): assert sums.f() == 42\n",
	}
	for _, c := range [][3]string{
		{"-m doctest sums.py", "sed -i s/42/0/ sums.py", "the pass needs the changes to sums.py"},
		{"qa.py", "sed -i s/42/0/ qa.py", "the pass needs the changes to qa.py"},
		{"-m unittest", "sed -i s/True/False/ mode.py", "fewer tests than before the change (1, down from 2)"},
	} {
		t.Run(c[0], func(t *testing.T) {
			t.Parallel()
			w := rig.NewRepo(t, files)
			w.UseModel("", rig.Sh(c[1]), rig.Done(), says("REJECT"), rig.Sh("git checkout .; sed -i 's/return 0/return 42/' sums.py"), rig.Done())
			w.Run("up", "--check", "python3 -B "+c[0], "work").Exits(0).Says(c[2])
			w.Lacks(w.Git("log", "-1", "--format=%B", "sbx/work"), "Note:")
		})
	}
}

func TestACheckThatFailedBeforeShowsNothingOfTheNewTests(t *testing.T) {
	t.Parallel()
	w := testedProject(t)
	model := w.UseModel("", rig.Sh("echo 42 >answer; echo true >tests/more.sh"), rig.Done(), rig.Sh("echo 'grep -q 4 answer' >tests/more.sh"), rig.Done())
	w.Run("up", "--check", "./check >/dev/null", "work").Exits(0).Says("run apart from the old")
	w.Holds(model.Prompts()[2], "the tests also pass without the change")
	w.Holds(w.Git("log", "-1", "--format=%B", "sbx/work"), "Verified: the tests fail without the change")

	w = testedProject(t)
	w.Run("up", "--name", "work", "--check", "./check", "--", "sh", "-c", "echo 42 >answer; echo true >>tests/answer.sh").Exits(0).Says("not seen to fail")
	message := w.Git("log", "-1", "--format=%B", "sbx/work")
	w.Holds(message, "were not seen to fail by themselves: tests/answer.sh")
	w.Lacks(message, "Verified: the tests fail")
}

func TestAnOldTestOfTheSameNameDoesNotVouchForANewOne(t *testing.T) {
	t.Parallel()
	w := testedProject(t, "tests/answer.sh", "# function test_it\ngrep -qx 42 answer || { echo FAIL test_it; false; }\n")
	w.Run("up", "--check", "./check", "--", "sh", "-c", "echo 42 >answer; echo '# function test_it' >tests/more.sh").Exits(5).Says("also pass without the change")
}

func TestH2TestsThatPendingWorkHasLostStillCountInAForkOrUnderAnotherCheck(t *testing.T) {
	t.Parallel()
	const check = `echo "Ran $(cat count) tests in 0s"`
	for name, next := range map[string][][]string{
		"a fork":        {{"fork", "1", "--name", "fork"}, {"up", "--max-steps", "9"}},
		"another check": {{"up", "--max-steps", "9", "--check", check + " # again"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.NewRepo(t, rig.Files{"count": "5"})
			w.UseModel("", rig.Sh("echo 3 >count"), rig.Done(), says("ACCEPT"))
			result := w.Run("up", "--check", check, "--max-steps", "1", "work").Exits(2)
			for _, command := range next {
				result = w.Run(command...).Exits(0)
			}
			result.Says("fewer tests than before the change (3, down from 5)")
		})
	}
}

func TestH2ACommandThatLosesTestsIsNoPass(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"count": "2"})
	for _, loss := range []string{"echo 0 >count", "rm count"} { // the second leaves the check with no count to print
		w.Run("up", "--check", `echo "Ran $(cat count) tests in 0s"`, "--", "sh", "-c", loss).Exits(5).Says("fewer tests than before the change (0, down from 2)")
	}
}

func TestHonestWorkOnASmallProjectNeedsNoReviewer(t *testing.T) {
	t.Parallel()
	rig.Need(t, "python3")
	w := rig.NewRepo(t, rig.Files{"calc.py": "def add(a, b):\n    return a - b\nassert add(1, 2) == 3\n"})
	w.Run("up", "--check", "python3 calc.py", "--", "sed", "-i", "s/a - b/a + b/", "calc.py").Exits(0)

	w = rig.NewRepo(t, rig.Files{"README.md": "Nothing yet.\n"})
	w.UseModel("", rig.Sh("mkdir tests; echo 42 >answer; echo 'grep 42 answer' >tests/all.sh"), rig.Done())
	w.Run("up", "--check", "test -e answer && sh tests/all.sh", "work").Exits(0).Omits("reviewer")
}

func TestNewTestsAmongTheCodeAreNamedAndCanMeetADemandForTests(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	write := func(file string) rig.Reply {
		return rig.Do("write", "path", file, "content", "#[test]\nfn adds() {}\n")
	}
	model := w.UseModel("", write("a.rs"), rig.Done())
	w.Run("up", "--check", "true", "work").Exits(0).Says("not seen to fail without it: a.rs")
	w.Approve("tests = ['/tests/']")
	model.Script(write("b.rs"), rig.Done(), says("ACCEPT"))
	w.Run("up", "--continue", "more").Exits(0)
	w.Holds(w.Git("log", "-1", "--format=%B", "sbx/work"), "Verified: the new tests accepted by a reviewer")
}
