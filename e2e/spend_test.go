package e2e

import (
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// centsACall prices a scripted reply at $0.10, which is also its worst case.
const centsACall = "reply = 100\nprice = { input = 0, output = 1000 }\n"

func TestPromiseCappedReservesPausesAndResumes(t *testing.T) {
	t.Parallel()
	w, held := rig.New(t, nil), rig.Hold(t)
	model := w.UseModel(centsACall, held.Then(rig.Sh("echo 1 >a")), rig.Sh("echo 2 >a"), rig.Done())
	run := w.Start("up", "--budget", "0.2", "work")
	held.Await()
	status := w.Status()
	w.Equal("spent and reserved during the call", []float64{status.Spent, status.Reserved}, []float64{0, 0.1})
	held.Release()
	run.Wait().Exits(4).Says("step 1  $0.10", "step 2  $0.20", "paused", "sbx up --budget USD")
	status = w.Status()
	w.Equal("status", []any{status.State, status.Step, status.Spent, status.Reserved}, []any{"paused", 2, 0.2, 0})

	w.Run("up").Exits(4)
	w.Equal("model calls", len(model.Calls()), 2)
	w.Run("up", "--budget", "0.3").Exits(0).Says("$0.30 spent")
}

func TestPromiseCappedAcrossSIGKILLWithACallInFlight(t *testing.T) {
	t.Parallel()
	w, held := rig.New(t, nil), rig.Hold(t)
	model := w.UseModel(centsACall, rig.Sh("true"), held.Then(rig.Done()), rig.Done())
	run := w.Start("up", "--budget", "0.2", "work")
	held.Await()
	w.Must(run.Process.Kill())
	run.Wait()
	w.Run("up").Exits(4)
	w.Equal("model calls", len(model.Calls()), 2)
	w.Equal("spent", w.Status().Spent, 0.2)
	lost := w.Log("request")[1]
	w.Equal("the lost call's cost, and that it is an estimate", []any{lost.USD, lost.Estimate}, []any{0.1, true})
}

func TestPromiseCappedUnderConcurrentCalls(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	model := w.UseModel(centsACall+"[budget]\nusd = 0.3\n", rig.Done())
	call := `curl -s -o /dev/null -w '%{http_code}\n' -H 'Content-Type: application/json' -d '{"model":"scripted","messages":[]}' ` + model.Endpoint() + "/chat/completions"
	answers := w.Shell("for i in $(seq 12); do " + call + " & done; wait").Stdout
	w.Equal("served, refused, arrived", []int{strings.Count(answers, "200"), strings.Count(answers, "402"), len(model.Calls())}, []int{3, 9, 3})
	w.Equal("spent", w.Status().Spent, 0.3)
}

func TestARunAndItsForksShareTheirStepsAndTheirTime(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	model := w.UseModel("", rig.Sh("echo 1 >a"), rig.Sh("sleep 2; echo 2 >a"), rig.Sh("echo 3 >a"), rig.Done())
	w.Run("up", "--max-steps", "2", "work").Exits(2).Omits("forks")
	w.Run("fork", "1", "--name", "other").Exits(0)
	w.Run("up", "--max-steps", "3").Exits(2).Says("3 steps, which a run shares with its forks")
	w.Run("up", "--name", "work", "--max-steps", "3").Exits(2)
	w.Run("fork", "0", "--from", "other", "--name", "third").Exits(0)
	w.Run("rm", "--force", "work").Exits(0)
	w.Run("up", "--name", "third").Exits(2)
	w.Run("up", "--name", "third", "--max-steps", "9", "--max-time", "2s").Exits(2).Says("the time limit of 2s, which a run shares")
	w.Equal("model calls", len(model.Calls()), 3)
	w.Run("up", "--name", "third", "--max-time", "1h").Exits(0)
}
