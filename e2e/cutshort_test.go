package e2e

import (
	"strings"
	"testing"

	"sbx/e2e/rig"
)

func TestACheckThatIsKilledWithoutTheChangeShowsNothingOfTheNewTests(t *testing.T) {
	t.Parallel()
	const check, work = "test -e new || test ! -e tests/new.sh || kill -9 $$", "touch new; echo true >tests/new.sh"
	w := testedProject(t)
	w.UseModel("", rig.Sh(work), rig.Done(), says("ACCEPT"))
	w.Run("up", "--check", check, "work").Exits(0).Says("the check was cut short without the change (exit 137), so it does not show")
	w.Lacks(w.Git("log", "-1", "--format=%B", "sbx/work"), "Verified: the tests fail")

	w.Approve("tests = ['/tests/']")
	w.Run("up", "--name", "untested", "--check", "test -e new || kill -9 $$", "--", "touch", "new").Exits(0).Says("no test was seen to fail")
	w.Lacks(w.Git("log", "-1", "--format=%B", "sbx/untested"), "fails without the change")
}

func TestAMeasureThatTimesOutWithoutTheChangeLetsNoNumberPassUnreviewed(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"size": "10\n", "slow": ""})
	w.Approve("command_timeout = '2s'\n[measure]\ncommand = 'test ! -e slow || sleep 60; cat size'\ndirection = 'down'")
	w.UseModel("", rig.Sh("rm slow; echo 99 >size"), rig.Done(), says("REJECT"), rig.Sh("echo 9 >size"), rig.Done(), says("ACCEPT"))
	w.Run("up", "work").Exits(0).Says("not done: the measure was cut short without the change")
	w.Equal("the size", w.Git("show", "sbx/work:size"), "9")
}

func TestARecountThatIsKilledExcusesNoLostTests(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"count": "2"})
	// The count of 2 is printed once, at the trial: after that, the file in the cache is there.
	const check = `test $(cat count) = 0 || mkdir "$HOME/.cache/counted" || kill -9 $$; printf "Ran $(cat count) tests in 0s"`
	w.UseModel("", rig.Sh("echo 0 >count"), rig.Done(), says("ACCEPT"))
	w.Run("up", "--check", check, "work").Exits(0).Says("fewer tests than before the change (0, down from 2)")
}

func TestAFeaturesCommandThatIsCutShortOrNeverRunProvesNothing(t *testing.T) {
	t.Parallel()
	files := featureProject(1)
	files["feature_list.json"] = strings.Replace(files["feature_list.json"], "test -e f1", "test -e f1 || kill -9 $$", 1)
	w := rig.NewRepo(t, files)
	w.UseModel("", rig.Sh("touch f1"), rig.Done(), says("ACCEPT"))
	w.Run("up", "--plan").Exits(0).Says("the validation was cut short without the change")

	w = rig.NewRepo(t, featureProject(1))
	w.Approve("setup = 'test ! -e tests/new.sh || test -e f1'")
	w.UseModel("", rig.Sh("mkdir tests; touch f1 tests/new.sh"), rig.Done(), says("ACCEPT"))
	w.Run("up", "--plan").Exits(0).Says("so the feature's command was not seen to")
}

func TestARunWithWipInItsNameIsNotCalledUnfinished(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, featureProject(2))
	w.UseModel("", rig.Sh("touch f1"), rig.Done())
	w.Run("up", "--plan", "--name", "disk-wipe", "--supervision", "task").Exits(6).Says("the work is on the branch sbx/disk-wipe")
}
