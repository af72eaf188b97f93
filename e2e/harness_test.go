package e2e

import (
	"testing"

	"sbx/e2e/rig"
)

func TestHarnessMeetsAll25ChecksOfTheContract(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Run("prove", "harness").Exits(0).Says("all 25 checks of the contract hold")

	// The contract's own tester names its Python by the whole path.
	model := rig.NewModel(t, rig.Sh(rig.Need(t, "python3")+" -c 'print(111 * 111)'"), rig.Done())
	w.Run("harness", "--task", "Do a sum.", "--endpoint", model.Endpoint()).Exits(0)
	w.Holds(last(model.Prompts()), "12321")
}

func TestHarnessRefusesACapThatItCannotHold(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Run(inPlace(w, "--endpoint", "https://models.example.test/v1", "--allow-remote", "--budget", "1")...).Exits(1).Says("needs a price")
}

func TestHarnessUsageErrorsAreNotTheStepLimit(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"empty.md": "\n"})
	w.Run("harness", "--no-such-flag").Exits(1).Says("sbx harness --help")
	w.Run("harness", "--task", "empty.md").Exits(1).Says("the task is empty")
	w.Run("harness", "--task", "absent.md").Exits(1).Says("absent.md")
}

func TestHarnessTakesACommandTimeoutInSecondsOrWithAUnit(t *testing.T) {
	t.Parallel()
	for timeout, finishes := range map[string]bool{"1m": true, "60": true, "0.05": false} {
		w, model := rig.New(t, nil), rig.NewModel(t, rig.Sh("sleep 0.5; touch finished"), rig.Done())
		w.Run(inPlace(w, "--endpoint", model.Endpoint(), "--command-timeout", timeout)...).Exits(0)
		w.Equal("finished within "+timeout, w.Exists("finished"), finishes)
	}
}
