package e2e

import (
	"strings"
	"testing"

	"sbx/e2e/rig"
)

const ledger = `| Id | What |
|---|---|
| G1 | Visitors get an answer |
| M1 | Right answers | all | June | ./check |
| K1 | If nobody asks | stop |
| MS1 | The answer is 42 | M1 |
| MS2 | Visitors are greeted | M1 |
`

func TestTwoMilestonesEndWithOnlyPassingWorkWhateverTheModelTries(t *testing.T) {
	t.Parallel()
	w := testedProject(t, "PROJECT.md", ledger, "BRIEFING.md", "# Briefing\n- **Goal:** answers\n")
	w.Approve("check = './check'\nbuild = 'test ! -e broken'\nprotect = ['check']")
	w.Git("add", "-A")
	w.Git("commit", "-qm", "Set the gates")
	held := rig.Hold(t)
	model := w.UseModel("price = { input = 0, output = 10 }\nreply = 100\n", // a tenth of a cent a call
		rig.Done(), // a lie
		rig.Sh("touch broken"), rig.Sh("touch junk"), rig.Sh("touch more-junk"),
		rig.Sh("echo true >tests/answer.sh"), rig.Done(), says("REJECT\nThe test no longer tests."),
		rig.Sh("git checkout tests; echo 42 >answer"), rig.Done(), rig.Sh("./check"), says("ACCEPT"),

		chooseADatabase(), held.Then(rig.Sh("echo Postgres >greeting; echo 'test -s greeting' >tests/greeting.sh")),
		rig.Done(), says("REJECT\nThe override is not applied."),
		rig.Sh("echo hello from SQLite >greeting"), // and here the budget ends
		rig.Done(), says("ACCEPT"))
	run := w.Start("up", "--name", "work", "--budget", "0.016", "Build MS1 and MS2")
	held.Await()
	w.Run("override", "C1", "use SQLite").Exits(0)
	held.Release()
	run.Wait().Exits(4).Says("not done: the check", "reverted: the build", "The test no longer tests", "The override is not applied")
	w.Equal("finished so far", w.Git("log", "--format=%s", "main..sbx/work"), "MS1: The answer is 42")
	w.Equal("applied so far", len(w.Log("applied")), 0)

	w.Run("up", "--budget", "1").Exits(0).Says("the override of C1 is applied")
	w.Holds(last(model.Prompts()), "MS2: Visitors are greeted", "M1: Right answers", "Spend: $0.017", "override of C1: use SQLite",
		"check `./check`: exit 1", "reverted: the build", "Prompts within a tenth of their limit", "+hello from SQLite")
	w.Lacks(last(model.Prompts()), "a/answer")
	w.Equal("the branch", w.Git("diff", "--name-only", "main", "sbx/work"), "CHOICES.md\nSTATE.md\nanswer\ngreeting\ntests/greeting.sh")
	w.Holds(w.Git("log", "-1", "--format=%B", "sbx/work"), "Serves: MS2\n", "Verified: sbx trace\n", "Verified: MS2 accepted by a reviewer")
	w.Run("trace", "--commits", "main..sbx/work").Exits(0).Prints("7 checked (5 ledger rows, 0 decisions, 2 commits), 0 broken.\n")
	for commit := range strings.FieldsSeq(w.Git("rev-list", "main..sbx/work")) {
		w.Git("checkout", "-q", commit)
		w.Launch(w.Program("sh", "check")).Wait().Exits(0)
	}
	w.Equal("reviews", len(w.Log("review")), 4)
	w.Run("audit").Exits(0)
}

func TestTaskSupervisionWaitsBetweenMilestones(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger})
	model := w.UseModel("", rig.Sh("touch one"), rig.Done(), says("ACCEPT"), rig.Sh("touch two"), rig.Done(), says("ACCEPT"))
	w.Run("up", "--supervision", "task", "MS1, then MS2").Exits(6)
	w.Run("up").Exits(6)
	w.Equal("model calls", len(model.Calls()), 3)
	w.Run("proceed").Exits(0)
}

func TestACommandUnderACheckCannotFinishAMilestoneThatFailedItsReview(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger})
	w.UseModel("", rig.Sh("touch shoddy"), rig.Done(), says("REJECT"))
	w.Run("up", "--max-steps", "3", "MS1").Exits(2)
	w.Run("up", "--check", "true", "--", "true").Exits(5).Says("milestone MS1 has gates of its own")
	w.Equal("finished branches", w.Git("branch", "--list", "sbx/ms1"), "")
}

func TestARangeOfMilestonesHasThoseBetweenItsEndsReviewed(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger + "| MS3 | Visitors return | M1 |\n| MS10 | Later | M1 |\n"})
	w.UseModel("", says("ACCEPT"))
	w.Run("up", "Build MS1 to MS3").Exits(0).Says("MS2 is a milestone").Omits("MS10")
}

func TestTheTraceGateWantsASoundLedgerAndWhatTheWorkServes(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger})
	model := w.UseModel("", rig.Sh("touch a; git add a; git commit -qm 'No trailers'; echo '| R1 | a server |' >>PROJECT.md"), says("Serves: M1"),
		rig.Sh("git checkout PROJECT.md; sbx trace"), says("Serves: M9"), says("Add a. Serves: M1, G1"))
	w.Run("up", "work").Exits(0)
	w.Holds(last(model.Prompts()), "R1: it has no source", "0 commits), 0 broken", "it serves M9, which is not defined")
	w.Holds(w.Git("log", "--format=%B", "main..sbx/work"), "Add a.\n\nServes: M1, G1\nVerified: sbx trace")
	w.Run("trace", "--commits", "main..sbx/work").Exits(0)
	w.Run("trace", "--commits", "main").Exits(1).Says("no `Verified:`", "2 broken.")
	w.Run("trace", "--commits", "main..main").Exits(1).Says("holds no commits")
	w.Run("trace", "--json", "--commits=--output=x").Exits(1).Says("git cannot read it")
	w.Git("merge", "-q", "--no-ff", "sbx/work")
	w.Run("trace", "--commits", "main^..main").Exits(0).Says("1 commit)")

	plain := rig.New(t, rig.Files{"PROJECT.md": "# Notes\nNo ledger.\n"})
	plain.UseModel("", rig.Sh("touch a"), rig.Done())
	plain.Run("up", "work").Exits(0)
	plain.Run("trace").Exits(1).Says("defines no id")
}

func TestAReviewerCannotPublishAndAMilestoneOpensItsLimit(t *testing.T) {
	t.Parallel()
	w, hook := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger}), rig.NewModel(t, rig.Say("noted"))
	host := "localhost:" + rig.Port(hook.URL)
	w.Approve("[[publish]]\nrequest = 'POST " + host + "/any'\n[[publish]]\nrequest = 'POST " + host + "/late'\nafter = 'MS1'")
	post := rig.Sh("for p in any late; do curl -s -d '{}' http://" + host + "/$p; done")
	model := w.UseModel("", post, rig.Done(), post, says("ACCEPT"), post, rig.Done(), says("ACCEPT"))
	w.Run("up", "MS1 and MS2").Exits(0)
	w.Holds(model.Prompts()[3], "a review may change nothing")
	var paths []string
	for _, call := range hook.Calls() {
		paths = append(paths, call.Path)
	}
	w.Equal("published", paths, "[/any /any /late]")
	w.Run("audit").Exits(0)
}

func TestInPlaceWorkMeetsTheSameGates(t *testing.T) {
	t.Parallel()
	w := testedProject(t, "BRIEFING.md", "first words\n")
	w.Approve("check = './check'\nbuild = 'test ! -e broken'\nprotect = ['check']")
	model := w.UseModel("", chooseADatabase(), rig.Sh("touch broken"), rig.Sh("touch a"), rig.Sh("touch b"),
		rig.Sh("touch dead-end"), rig.Done(), rig.Done(), rig.Done(), rig.Sh("echo 42 >answer; echo >check"), rig.Done())
	w.Run("up", "--in-place", "--max-steps", "1", "work").Exits(2)
	w.Write(rig.Files{"BRIEFING.md": "second words\n"})
	w.Run("up", "--max-steps", "20").Exits(0).Says("reverted: the build", "reverted: route 1", "taken back: check")
	w.Equal("the first route is there", w.Exists("dead-end"), false)
	w.Holds(last(model.Prompts()), "second words")
	w.Equal("the briefing", w.Read("BRIEFING.md"), "second words\n")
	w.Equal("changed", w.Git("diff", "--name-only"), "BRIEFING.md\nanswer")
	w.Holds(w.Read("CHOICES.md"), "Which database?")
}

func TestAMilestoneIsReviewedThoughTheTaskDoesNotNameIt(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger + "| MS3 | Visitors return | M1 |\n"})
	model := w.UseModel("", rig.Sh("touch part"), says("Serves: MS1"))
	w.Run("up", "Fix the milestones page").Exits(0).Omits("reviewer")
	w.Holds(model.Prompts()[0], "add a cell `done` to its row")

	model.Script(rig.Sh("sed -i '/MS1/ s/$/ done |/' PROJECT.md"), says("Serves: MS1"), says("REJECT"), says("Serves: MS1"), says("ACCEPT"))
	w.Run("up", "work").Exits(0).Says("the work reaches the milestone MS1, and a reviewer (scripted) did not accept")
	w.Holds(rowOf(w, "milestones"), "holds: a fresh context accepted MS1")

	w.Git("merge", "-q", "sbx/work")
	model.Script(rig.Sh("sed -i '/MS3/ s/$/ done |/' PROJECT.md"), rig.Done(), says("ACCEPT"))
	w.Run("up", "Build the next milestone").Exits(0).Says("MS2 is a milestone", "reaches the milestone MS3").Omits("MS1")
}

func TestTheNextMilestoneIsOneHoweverTheRunGoesOn(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger})
	model := w.UseModel("", chooseADatabase(), rig.Sh("touch one"), rig.Done(), says("ACCEPT"))
	w.Run("up", "Build the next milestone").Exits(0).Says("MS1 is a milestone")
	w.Run("override", "C1", "use files").Exits(0)
	model.Script(says("Serves: M1"))
	w.Run("up").Exits(0).Omits("MS2")
	w.Run("up", "--continue", "Fix a typo").Exits(0).Omits("MS2")
	model.Script(says("ACCEPT"))
	w.Run("up", "--continue", "Do the next milestone").Exits(0).Says("MS2 is a milestone")
}

func TestACommandThatReadsLikeAnAcceptanceReachesNoMilestone(t *testing.T) {
	t.Parallel()
	files := featureProject(0)
	files["feature_list.json"] = `[{"description": "Has a", "passes": false}]`
	w := rig.NewRepo(t, files)
	w.UseModel("", rig.Sh("touch a"), says("Verify: MS2 accepted by nobody; test -e a"), says("ACCEPT"))
	w.Run("up", "--plan", "--name", "work").Exits(0)
	messages := w.Git("log", "--format=%B", "sbx/work")
	w.Holds(messages, "MS2 accepted by nobody")
	w.Lacks(messages, "\nVerified: MS2")
}
