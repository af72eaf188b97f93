package inside

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// tagBase keeps tags far above any value at which a program would heed the limit that holds them.
const tagBase = 1 << 60

// A family is all the processes in the container.
type family struct {
	processLimit uint64
	tagLimit     int
	identity     syscall.SysProcAttr
	births       chan func() // run on the sealed thread

	mu      sync.Mutex
	lastTag uint64
	running map[int]*child // first processes of commands, by PID
}

// A child is the first process of a command.
type child struct {
	pid    int
	tag    uint64
	exited chan unix.WaitStatus
}

func newFamily(link Link) *family {
	return &family{
		processLimit: link.ProcessLimit,
		tagLimit:     link.TagLimit,
		lastTag:      tagBase,
		identity:     link.Identity,
		births:       make(chan func()),
		running:      map[int]*child{},
	}
}

// tend starts and reaps processes until done. One goroutine does both, so that no
// child is reaped before it is known.
func (f *family) tend(done <-chan struct{}) {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	// The kernel spares init from SIGKILL, but Go would exit on these. Catching them,
	// unlike ignoring them, also gives commands the default for each.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGILL, unix.SIGTRAP,
		unix.SIGABRT, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGTERM, unix.SIGSTKFLT, unix.SIGSYS,
		unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	for {
		select {
		case birth := <-f.births:
			birth()
		case <-exits:
			f.reap()
		case <-done:
			return
		}
	}
}

func (f *family) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if err != nil || pid == 0 {
			return
		}
		// A command that made init its tracer is reported when it stops.
		if status.Stopped() {
			_ = unix.Kill(pid, unix.SIGKILL)
			continue
		}
		f.mu.Lock()
		if c := f.running[pid]; c != nil {
			delete(f.running, pid)
			c.exited <- status
		}
		f.mu.Unlock()
	}
}

func (f *family) start(program string, args []string, attr *syscall.ProcAttr) (c *child, err error) {
	born := make(chan struct{})
	f.births <- func() {
		defer close(born)
		c, err = f.fork(program, args, attr)
	}
	<-born
	return c, err
}

func (f *family) fork(program string, args []string, attr *syscall.ProcAttr) (*child, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastTag++
	c := &child{tag: f.lastTag, exited: make(chan unix.WaitStatus, 1)}
	if err := unix.Setrlimit(f.tagLimit, &unix.Rlimit{Cur: c.tag, Max: unix.RLIM_INFINITY}); err != nil {
		return nil, err
	}
	// Init keeps a higher limit than commands, because Go exits when it cannot make a
	// thread. It takes on theirs only for the moment in which they inherit it.
	var own unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &own); err != nil {
		return nil, err
	}
	limit := own.Cur
	if f.processLimit > 0 {
		limit = min(limit, f.processLimit+threads(1))
	}
	err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: own.Max})
	if err == nil {
		c.pid, err = syscall.ForkExec(program, args, attr)
	}
	if err := errors.Join(err, unix.Setrlimit(unix.RLIMIT_NPROC, &own)); err != nil {
		return nil, err
	}
	f.running[c.pid] = c
	// These fail only when the child has already exited.
	_ = unix.Prlimit(c.pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, nil)
	_ = os.WriteFile(procPath(c.pid, "oom_score_adj"), []byte("1000"), 0) // out of memory, spare init
	return c, nil
}

// kill ends c and all that it started.
func (f *family) kill(c *child) {
	_ = unix.Kill(-c.pid, unix.SIGKILL)
	f.killAll(func(tag uint64) bool { return tag == c.tag })
}

// sweep ends what finished commands left behind.
func (f *family) sweep() {
	f.killAll(func(tag uint64) bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, c := range f.running {
			if c.tag == tag {
				return false
			}
		}
		return true
	})
}

// killAll goes round until no process with a doomed tag is left, since they may be
// forking meanwhile. It stops them first, so that none can use a place that a kill frees.
func (f *family) killAll(doomed func(tag uint64) bool) {
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		var victims []int
		for _, pid := range others() {
			var tag unix.Rlimit
			if unix.Prlimit(pid, f.tagLimit, nil, &tag) == nil && doomed(tag.Cur) {
				_ = unix.Kill(pid, unix.SIGSTOP)
				victims = append(victims, pid)
			}
		}
		if len(victims) == 0 {
			return
		}
		for _, pid := range victims {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

// limitReached returns the limit if there is, or just was, no room for another process,
// and else zero. The kernel does not count refused forks, so this counts processes.
func (f *family) limitReached() uint64 {
	const margin = 3 // the one that failed may have exited, and init may have gained a thread
	var tasks uint64
	for _, pid := range others() {
		tasks += threads(pid)
	}
	if tasks > 1 && tasks+margin >= f.processLimit {
		return f.processLimit
	}
	return 0
}

// others lists every process but init.
func others() []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

func threads(pid int) uint64 {
	var stat unix.Stat_t
	if unix.Stat(procPath(pid, "task"), &stat) != nil {
		return 0
	}
	return uint64(stat.Nlink) - 2 //nolint:unconvert // 32 bits on arm64
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }
