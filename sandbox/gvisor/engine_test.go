package gvisor

import (
	"strings"
	"testing"

	"sbx/sandbox"
)

type memoryAlone struct{ sandbox.Init }

func (memoryAlone) Limits() (sandbox.Limits, string) { return sandbox.Limits{Memory: 1}, "Delegate." }

func TestTheCgroupAdviceIsGivenForEachLimitThatNeedsIt(t *testing.T) {
	for wanted, advised := range map[sandbox.Limits]bool{{Memory: 1, CPUs: 2}: true, {Memory: 1, Processes: 9}: false} {
		if _, fix := (relayed{memoryAlone{}, wanted}).Limits(); strings.Contains(fix, "Delegate.") != advised {
			t.Errorf("for %v: %s", wanted, fix)
		}
	}
}
