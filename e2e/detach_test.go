package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"sbx/e2e/rig"
)

func TestDetachedRunOutlivesItsTerminal(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := rig.NewModel(t, rig.Sh("until [ -e go ]; do sleep 0.02; done"), rig.Done())
	screen := w.OnTerminal(w.Program("sh", append([]string{"-c", `"$@"; echo returned $?; sleep 600`, "-", rig.Binary()}, loopLine(model, "-d", "--yes")...)...))
	screen.AwaitOutput("returned 0")
	screen.AwaitOutput("run work goes on in the background")

	w.Must(screen.Master.Close())
	w.Must(syscall.Kill(-screen.Cmd.Process.Pid, syscall.SIGHUP)) // as a shell does to its jobs
	screen.Wait()
	requireRunState(w, "running", "")
	w.Shell("touch go").Exits(0)
	w.Run("log", "-f").Exits(0)
	requireRunState(w, "done", "")
}

func TestDetachedCommandFreesItsCallersPipesAndKeepsItsOutput(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Wrapper = []string{"sh", "-c", `exec "$@" 7>&1`, "-"}
	w.Run("up", "-d", "--", "sh", "-c", "echo serving; sleep 600").Exits(0).Prints("").Says("run shell goes on in the background")
	output := filepath.Join(filepath.Dir(w.Status().Record), "output.txt")
	rig.Await(t, "the output is kept", func() bool { return w.Read(output) == "serving\n" })
	w.Run("up", "-d", "--", "true").Exits(125).Says("run shell is running")
	w.Run("stop").Exits(0).Says("stopped run shell")
}

func TestDetachReportsWhyTheRunDidNotStart(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	model := rig.NewModel(t, rig.Done())
	startLoop(w, model, "-d", "--check", "no-such-program").Wait().Exits(1).Says("the check cannot start").Omits("background")
	w.Write(rig.Files{".agent/STOP": ""})
	startLoop(w, model, "-d").Wait().Exits(3).Says(".agent/STOP").Omits("background")
	if calls := len(model.Calls()); calls > 0 {
		t.Errorf("the model was called %d times", calls)
	}
}

// A scriptedSystemd answers for logind and the person's service manager, on a bus of the test's own.
type scriptedSystemd struct {
	refused []string // calls that fail
	locks   chan [2]*os.File
	mu      sync.Mutex
	calls   []string
}

func startScriptedSystemd(w *rig.World, refused ...string) *scriptedSystemd {
	bus := startBus(w, "org.freedesktop.login1", "org.freedesktop.systemd1")
	s := &scriptedSystemd{refused: refused, locks: make(chan [2]*os.File, 2)}
	type property struct {
		Name  string
		Value dbus.Variant
	}
	type unit struct {
		Name       string
		Properties []property
	}
	w.Must(bus.ExportMethodTable(map[string]any{
		"Inhibit":       s.inhibit,
		"GetUser":       func(uint32) (dbus.ObjectPath, *dbus.Error) { return "/user", nil },
		"SetUserLinger": func(uid uint32, on, _ bool) *dbus.Error { return s.answer(fmt.Sprint("linger ", uid, on)) },
	}, "/org/freedesktop/login1", "org.freedesktop.login1.Manager"))
	w.Must(bus.ExportMethodTable(map[string]any{
		"Get": func(_, _ string) (dbus.Variant, *dbus.Error) { return dbus.MakeVariant(false), nil },
	}, "/user", "org.freedesktop.DBus.Properties"))
	w.Must(bus.ExportMethodTable(map[string]any{
		"StartTransientUnit": func(name, _ string, properties []property, _ []unit) (dbus.ObjectPath, *dbus.Error) {
			pids := properties[slices.IndexFunc(properties, func(p property) bool { return p.Name == "PIDs" })]
			return "/job", s.answer(fmt.Sprint(filepath.Ext(name), " ", pids.Value.Value()))
		},
	}, "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"))
	return s
}

func (s *scriptedSystemd) answer(call string) *dbus.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call)
	if slices.Contains(s.refused, call) {
		return dbus.NewError("org.freedesktop.DBus.Error.AccessDenied", []any{"access denied"})
	}
	return nil
}

func (s *scriptedSystemd) heard(call string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.calls, call)
}

// inhibit hands out one end of a pipe, as logind does. The lock lasts while that is open.
func (s *scriptedSystemd) inhibit(what, _, _, mode string) (dbus.UnixFD, *dbus.Error) {
	if refusal := s.answer(mode + " " + what); refusal != nil {
		return 0, refusal
	}
	watched, lock, err := os.Pipe()
	if err != nil {
		return 0, dbus.MakeFailedError(err)
	}
	s.locks <- [2]*os.File{watched, lock}
	return dbus.UnixFD(lock.Fd()), nil
}

func TestRunKeepsTheMachineAwakeUntilItEnds(t *testing.T) {
	t.Parallel()
	for granted, refused := range map[string][]string{"block idle:sleep": nil, "block idle": {"block idle:sleep"}} {
		w := rig.New(t, nil)
		systemd := startScriptedSystemd(w, refused...)
		task := startLoop(w, rig.NewModel(t, rig.Hang()))
		rig.Await(t, "sleep is inhibited", func() bool { return systemd.heard(granted) })
		pipe := <-systemd.locks
		name, err := os.Readlink(fmt.Sprint("/proc/self/fd/", pipe[1].Fd()))
		w.Must(err)
		rig.Await(t, "the supervisor holds the lock", func() bool {
			return strings.Contains(onHost(w, fmt.Sprintf("readlink /proc/%d/fd/* || true", task.Process.Pid)), name)
		})
		w.Must(pipe[1].Close())
		w.Shell("true").Exits(0)
		w.Must(pipe[0].SetReadDeadline(time.Now().Add(10 * time.Millisecond)))
		if _, err := io.ReadAll(pipe[0]); err == nil {
			t.Fatal("the lock was let go during the run")
		}

		w.Run("stop").Exits(0)
		task.Wait().Omits("sleep")
		w.Must(pipe[0].SetReadDeadline(time.Now().Add(rig.Patience)))
		_, err = io.ReadAll(pipe[0])
		w.Must(err)
	}
}

func TestRunSaysWhenItCannotKeepTheMachineAwake(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	startScriptedSystemd(w, "block idle:sleep", "block idle")
	startLoop(w, rig.NewModel(t, rig.Hang())).AwaitOutput("may go to sleep during the run: access denied")
}

func TestDetachedRunLeavesTheLoginSessionAndLingers(t *testing.T) {
	t.Parallel()
	linger := fmt.Sprint("linger ", os.Getuid(), true)
	for said, refused := range map[string][]string{"your account now lingers": nil, "sudo loginctl enable-linger": {linger}} {
		w := rig.New(t, nil)
		systemd := startScriptedSystemd(w, refused...)
		startLoop(w, rig.NewModel(t, rig.Hang()), "-d").Wait().Exits(0).Says(said)
		if scope := fmt.Sprintf(".scope [%d]", w.Status().PID); !systemd.heard(linger) || !systemd.heard(scope) {
			t.Errorf("systemd was not asked for both %q and %q", linger, scope)
		}
		w.Run("stop").Exits(0)
	}
}

// startBus starts the message bus that sbx will find, and takes the names on it.
func startBus(w *rig.World, names ...string) *dbus.Conn {
	address := fmt.Sprintf("unix:abstract=sbx-test-%p", w)
	w.Write(rig.Files{"../bus.conf": `<busconfig><listen>` + address + `</listen><policy context="default">
		<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`})
	w.Launch(w.Program(rig.Need(w.T, "dbus-daemon"), "--config-file=../bus.conf", "--print-address")).AwaitOutput("guid=")
	w.Env = append(w.Env, "DBUS_SYSTEM_BUS_ADDRESS="+address, "DBUS_SESSION_BUS_ADDRESS="+address)
	bus, err := dbus.Connect(address)
	w.Must(err)
	w.T.Cleanup(func() { _ = bus.Close() })
	for _, name := range names {
		_, err := bus.RequestName(name, 0)
		w.Must(err)
	}
	return bus
}
