package sandbox_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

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
