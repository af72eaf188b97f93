package sandbox_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/sandbox"
	"sbx/sandbox/native"
)

// children lists this process's, less those that have ended.
func children() (pids []string) {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		pids = append(pids, strings.Fields(string(text))...)
	}
	return slices.DeleteFunc(pids, func(pid string) bool {
		_, err := os.Readlink("/proc/" + pid + "/cwd")
		return os.IsNotExist(err)
	})
}

func TestAnAnticipatedInitIsTakenOrEnded(t *testing.T) {
	native.Anticipate()()
	if left := children(); len(left) > 0 {
		t.Fatalf("cancelling left %v", left)
	}

	defer native.Anticipate()()
	for deadline := time.Now().Add(time.Minute); len(children()) > 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("an init that no one takes waits for ever")
		}
	}

	plan, began := layered(t), time.Now()
	cancel := native.Anticipate()
	early := children()
	b := start(t, plan)
	if pid := strconv.Itoa(b.Handle().PID); !slices.Contains(early, pid) && time.Since(began) < time.Second {
		t.Errorf("init is %s, but %v was waiting", pid, early)
	}
	cancel()
	b.prints(script("cat /srv/base"), "base\n")
}

// oneNamespaceLess is the native engine, with a spec that differs from every plan's in how init is started.
type oneNamespaceLess struct{ native.Engine }

func (e oneNamespaceLess) Start(ctx context.Context, spec *specs.Spec) (sandbox.Init, error) {
	spec.Linux.Namespaces = slices.DeleteFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.CgroupNamespace })
	return e.Engine.Start(ctx, spec)
}

func TestAnAnticipatedInitServesOnlyTheSpecThatItWasStartedFor(t *testing.T) {
	plan := layered(t)
	defer native.Anticipate()()
	defer native.Anticipate()()
	early := children()
	if len(early) > 1 {
		t.Errorf("%v are waiting", early)
	}
	c, err := sandbox.Start(t.Context(), oneNamespaceLess{}, plan)
	must(t, err)
	if must(t, c.Kill()); slices.Contains(early, strconv.Itoa(c.Handle().PID)) {
		t.Error("the init that was waiting was taken")
	}
}
