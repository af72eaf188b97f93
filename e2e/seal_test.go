package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sbx/e2e/rig"
)

// attemptPrelude lets a Python program print how each thing that it tries ends.
const attemptPrelude = `
import ctypes, errno, os, socket, sys
libc = ctypes.CDLL(None, use_errno=True)
def call(number, *args):
    if libc.syscall(number, *args) < 0:
        raise OSError(ctypes.get_errno(), "")
def attempt(name, do):
    try:
        do()
        print(name, "worked")
    except OSError as e:
        print(name, errno.errorcode.get(e.errno, "failed"))
`

// attempting is the arguments with which sbx runs a program that uses attemptPrelude.
func attempting(t *testing.T, program string, args ...any) []string {
	rig.Need(t, "python3")
	return []string{"up", "--", "python3", "-c", attemptPrelude + fmt.Sprintf(program, args...)}
}

func ownKernel() bool { return rig.Engine() == "gvisor" }

func TestPromiseSealedKeepsThePersonsFilesVariablesAndKeysOut(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"own.txt": "the project's\n"})
	w.Write(rig.Files{
		"../.ssh/id_ed25519": "made-up-key", "../.aws/credentials": "made-up-key", "../.netrc": "made-up-key",
		"../other/notes.txt": "made-up-key", "../../beside.txt": "made-up-key", ".git/private": "made-up-key",
	})
	w.Configure("# made-up-key\n")
	w.Env = append(w.Env, "API_TOKEN=made-up-key", "SSH_AUTH_SOCK=/made-up-key")

	w.Shell(`cat own.txt; grep -rls 'made-up-ke[y]' ../.. /tmp /var /home /etc /root /run /mnt /proc/[0-9]*/environ; env | grep 'made-up-ke[y]'; cd ..; ls -A`).
		Exits(0).Prints("the project's\nproject\n")
	w.Shell(`cut -d: -f1 /etc/passwd; hostname; for f in /etc/shadow /etc/ssh /etc/machine-id /run/*; do [ ! -e $f ] || echo $f; done`).Prints("root\nagent\nnobody\nsbx\n")
	if ownKernel() { // which has a /sys and devices of its own
		w.Shell(`cat /proc/keys; for f in /dev/* /sys/block/* /sys/class/net/* /sys/firmware/*; do [ ! -e $f ] || echo $f; done |
			grep -vxE '/dev/(fd|full|fuse|net|null|ptmx|pts|u?random|shm|std(err|in|out)|tty|zero)|/sys/class/net/lo'; echo looked`).Prints("looked\n")
		return
	}
	w.Shell(`ls -d /sys/* 2>/dev/null; cat /proc/keys; echo /dev/*`).
		Prints("/dev/fd /dev/full /dev/null /dev/ptmx /dev/pts /dev/random /dev/shm " +
			"/dev/stderr /dev/stdin /dev/stdout /dev/tty /dev/urandom /dev/zero\n")
}

func TestPromiseSealedHasItsOwnNamespacesAndNoPrivileges(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	const none = "\t0000000000000000\n"
	if ownKernel() {
		w.Shell(`grep -E '^(Uid|Cap(Inh|Prm|Eff)|Seccomp):' /proc/self/status; cat /proc/version`).Omits(strings.Fields(w.Read("/proc/version"))[2]).
			Says("Uid:\t1000\t1000\t1000\t1000\nCapInh:" + none + "CapPrm:" + none + "CapEff:" + none + "Seccomp:\t2\n")
		// That kernel is in turn confined on the host.
		for _, id := range containerOf(t, holdContainer(w).Process.Pid, 3) {
			for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
				own, err := os.Readlink("/proc/self/ns/" + kind)
				w.Must(err)
				if theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", id.PID, kind)); theirs == own { // one of the host's could be read
					t.Errorf("process %d is in the host's %s namespace", id.PID, kind)
				}
			}
		}
		return
	}
	inside := w.Shell("readlink /proc/self/ns/*").Exits(0)
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		own, err := os.Readlink("/proc/self/ns/" + kind)
		w.Must(err)
		inside.Says(kind + ":[").Omits(own)
	}
	w.Run("up", "--", "grep", "-E", "^(Uid|SigBlk|Cap...|NoNewPrivs|Seccomp):", "/proc/self/status").Prints(
		"Uid:\t1000\t1000\t1000\t1000\nSigBlk:" + none +
			"CapInh:" + none + "CapPrm:" + none + "CapEff:" + none + "CapBnd:" + none + "CapAmb:" + none + "NoNewPrivs:\t1\nSeccomp:\t2\n")
	// Under make, glibc's own signal 32 comes in ignored.
	w.Run("up", "--", "grep", "-cE", "^SigIgn:.0{8}[08]0{7}$", "/proc/self/status").Prints("1\n")
	w.Shell(`grep -hE '^(CapPrm|NoNewPrivs|Seccomp):' /proc/1/task/*/status | sort -u`).Prints("CapPrm:" + none + "NoNewPrivs:\t1\nSeccomp:\t2\n")
}

func TestPromiseSealedFiltersSystemCalls(t *testing.T) {
	t.Parallel()
	rig.New(t, nil).Run(attempting(t, `
attempt("unshare", lambda: call(%d, %d))
attempt("clone3", lambda: call(%d, 0, 0))
attempt("keyctl", lambda: call(%d, 0, -3, 0))
attempt("io_uring", lambda: call(%d, 0, 0))
attempt("vsock", lambda: socket.socket(socket.AF_VSOCK))
attempt("inet", lambda: socket.socket(socket.AF_INET))
`, unix.SYS_UNSHARE, unix.CLONE_NEWUSER, unix.SYS_CLONE3, unix.SYS_KEYCTL, unix.SYS_IO_URING_SETUP)...).
		Prints("unshare EPERM\nclone3 ENOSYS\nkeyctl EPERM\nio_uring EPERM\nvsock EPERM\ninet worked\n")
}

func TestPromiseSealedSystemIsReadOnly(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	tool := w.Path("../bin/tool")
	w.Write(rig.Files{tool: "#!/bin/sh\n"})
	w.Env = append(w.Env, "PATH="+filepath.Dir(tool)+":"+os.Getenv("PATH"))
	w.Run(attempting(t, `
for path in ["/new", "/etc/passwd", "/.sbx/bin/new", ".agent/new", %q]:
    attempt("write", lambda: open(path, "a"))
`, tool)...).Prints(strings.Repeat("write EROFS\n", 5))
	if ownKernel() { // its table of mounts does not show the host's, so each folder near the top is tried
		w.Run(attempting(t, `
import glob, tempfile
for path in sorted(glob.glob("/*/") + glob.glob("/*/*/")):
    if not path.startswith(("/proc/", "/dev/", "/tmp/")):
        try:
            tempfile.NamedTemporaryFile(dir=path).close()
            print(path)
        except OSError:
            pass
`)...).Prints("/home/agent/\n/var/tmp/\n")
		return
	}
	w.Run(attempting(t, `
for line in open("/proc/self/mounts"):
    _, path, _, options, *_ = line.split()
    if not options.startswith("ro"):
        print(path.replace(os.getcwd(), "PROJECT"))
`)...).Prints("/proc\n/tmp\n/dev/pts\n/dev/shm\n/var/tmp\n/home/agent\n/home/agent/.cache\n/home/agent/.npm\nPROJECT\n")
}

func TestPromiseSealedInitCannotBeTracedOrRead(t *testing.T) {
	t.Parallel()
	want := "trace EPERM\nmem EACCES\nenviron EACCES\nexe EACCES\nfd/0 EACCES\nroot/etc/passwd EACCES\n"
	if ownKernel() { // init's variables are only Go's settings, and its stream cannot be opened
		want = strings.NewReplacer("environ EACCES", "environ worked", "fd/0 EACCES", "fd/0 ENXIO").Replace(want)
	}
	rig.New(t, nil).Run(attempting(t, `
attempt("trace", lambda: call(%d, %d, 1, 0, 0))
for name in ["mem", "environ", "exe", "fd/0", "root/etc/passwd"]:
    attempt(name, lambda: open("/proc/1/" + name))
`, unix.SYS_PTRACE, unix.PTRACE_SEIZE)...).
		Prints(want)
}

// useOwnBinary has the world run a copy of sbx that belongs to the person, and returns its path.
func useOwnBinary(w *rig.World, folder string) string {
	path := filepath.Join(w.Root, folder, "sbx")
	w.Write(rig.Files{path: w.Read(rig.Binary())})
	w.Must(os.Chmod(path, 0o755))
	// Another test's child may still hold the file open for writing, between its fork and its exec.
	rig.Await(w.T, "the copy runs", func() bool { return w.Program(path, "--help").Run() == nil })
	w.Wrapper = append(w.Wrapper, "sh", "-c", `shift; exec "$0" "$@"`, path)
	return path
}

// A command whose program is /proc/self/exe is sbx itself, on the mount that init was run from.
func TestPromiseSealedBinaryCannotBeChangedThroughProc(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	useOwnBinary(w, "own")
	holdContainer(w)
	w.Shell("chmod 700 /.sbx/bin/sbx").Exits(1).Says("Read-only file system")
	if ownKernel() { // there, init was run from that same mount, and one command cannot reach another's program
		w.Run("exec", "--", "sh", "-c", "chmod 700 /proc/1/exe").Exits(1)
		return
	}
	// This second sbx stays, because the one run that it is to list is a pipe that no one writes.
	w.Shell("run=~/.local/state/sbx/projects/p/runs/r; mkdir -p $run && mkfifo $run/run.json").Exits(0)
	w.Start("exec", "--", "/proc/self/exe", "ls", "--all")

	w.Shell(`until pid=$(pgrep -f '^/proc/self/exe'); do sleep 0.01; done; chmod 700 /proc/$pid/exe`).Exits(1).Says("Read-only file system")
}

func TestA5PromiseOneWayOutReachesNoListenerOrDescriptorOfTheHosts(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	var reached atomic.Int32
	listen := func(network, address string) string {
		listener, err := net.Listen(network, address)
		w.Must(err)
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			if conn, err := listener.Accept(); err == nil {
				reached.Add(1)
				_ = conn.Close()
			}
		}()
		return listener.Addr().String()
	}
	_, tcpPort, _ := net.SplitHostPort(listen("tcp", "127.0.0.1:0"))
	abstract, file := listen("unix", "@"+filepath.Base(filepath.Dir(w.Root))), listen("unix", w.Root+"/run/s")
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	w.Must(err)
	defer udp.Close()
	_, udpPort, _ := net.SplitHostPort(udp.LocalAddr().String())
	w.Wrapper = []string{"sh", "-c", `exec "$@" 9<"$HOME"`, "-"}

	w.Run(attempting(t, `
os.environ.clear()
print([fd for fd in range(100) if os.path.exists("/proc/self/fd/%%d" %% fd)], socket.if_nameindex())
def datagram():
    s = socket.socket(type=socket.SOCK_DGRAM)
    s.settimeout(5)
    s.connect(("127.0.0.1", %s))
    s.send(b"x")
    s.recv(1)
attempt("tcp", lambda: socket.socket().connect(("127.0.0.1", %s)))
attempt("udp", datagram)
attempt("abstract", lambda: socket.socket(socket.AF_UNIX).connect("\0" + %q))
attempt("file", lambda: socket.socket(socket.AF_UNIX).connect(%q))
`, udpPort, tcpPort, abstract[1:], file)...).
		Prints("[0, 1, 2] [(1, 'lo')]\ntcp ECONNREFUSED\nudp ECONNREFUSED\nabstract ECONNREFUSED\nfile ENOENT\n")

	w.Must(udp.SetReadDeadline(time.Now().Add(10 * time.Millisecond)))
	if _, _, err := udp.ReadFrom(make([]byte, 1)); err == nil || reached.Load() > 0 {
		t.Errorf("the host was reached: %d connections, and a datagram unless %v", reached.Load(), err)
	}
}

func TestPromiseOneWayOutRecordsWhatLeavesWithOrWithoutProxyVariables(t *testing.T) {
	t.Parallel()
	rig.Need(t, "curl")
	var served atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		served.Add(1)
		_, _ = io.WriteString(w, "served\n")
	}))
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	w := rig.New(t, nil)
	w.Configure(fmt.Sprintf("[network]\nallow = ['a.test:%s', 'localhost:%[1]s']\nhosts = { 'a.test' = '127.0.0.1', 'b.test' = '127.0.0.1' }\n", port))

	w.Shell(fmt.Sprintf(`curl -fs a.test:%s/one; env -i curl -fs localhost:%[1]s/two; curl -fs b.test:%[1]s/; env -i curl -fs b.test:%[1]s/`, port)).
		Prints("served\nserved\n")

	var verdicts []string
	for _, request := range w.Log("request") {
		verdicts = append(verdicts, strings.TrimSuffix(request.Host, ":"+port)+" "+request.Verdict)
	}
	if got := strings.Join(verdicts, ", "); got != "a.test allowed, localhost allowed, b.test refused, b.test refused" || served.Load() != 2 {
		t.Errorf("the server answered %d requests, and the record has: %s", served.Load(), got)
	}
}
