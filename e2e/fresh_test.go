package e2e

import (
	"testing"

	"sbx/e2e/rig"
)

func TestAReviewerWritesNeitherToAGrantedHostNorToTheGatesCaches(t *testing.T) {
	t.Parallel()
	w, hook := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger}), rig.NewModel(t, rig.Say("noted"))
	host := "a.test:" + rig.Port(hook.URL)
	w.Approve("check = 'test ! -e ~/.cache/left'\n[network]\nallow = ['POST " + host + "']\nhosts = { 'a.test' = '127.0.0.1' }")
	post := rig.Sh("touch ~/.cache/left; curl -s -d '{}' http://" + host + "/note")
	model := w.UseModel("", post, rig.Done(), post, says("ACCEPT"), rig.Done(), says("ACCEPT"))
	w.Run("up", "MS1 and MS2").Exits(0)
	w.Holds(model.Prompts()[3], "a review may change nothing")
	w.Equal("writes", len(hook.Calls()), 1)
	w.Run("audit").Exits(0)
}

func TestStopEndsAQualification(t *testing.T) {
	t.Parallel()
	w, held := rig.NewRepo(t, nil), rig.Hold(t)
	w.UseModel("", held.Then(rig.Done()))
	qualifying := w.Start("qualify")
	held.Await()
	w.Run("stop").Exits(0).Says("stopped run qualify")
	qualifying.Wait().Exits(3).Says("has no score")
}
