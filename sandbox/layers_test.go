package sandbox_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/frame"
	"sbx/sandbox"
	"sbx/sandbox/command"
	"sbx/sandbox/inside"
	"sbx/sandbox/native"
	"sbx/sandbox/sudo"
)

// The test binary is the programs inside, as sbx is.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case sandbox.InitName:
		link, err := native.Enter()
		if err == nil {
			err = inside.Serve(link, func(command.Runner) frame.Services { return nil })
		}
		fmt.Fprint(os.Stderr, err)
	case sudo.Name:
		os.Exit(sudo.Main(os.Args[1:]))
	case sudo.RootName:
		os.Exit(sudo.RootMain(os.Args[1:]))
	case "sbx":
		request, _ := os.ReadFile("/dev/stdin")
		fmt.Println(inside.Call(request))
	default:
		os.Exit(m.Run())
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func layer(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(dir+name), 0o755))
		must(t, os.WriteFile(dir+name, []byte(content), 0o644))
	}
	return dir
}

// layered is a plan with a small base layer, and this machine's programs.
func layered(t *testing.T) sandbox.Plan {
	state := filepath.Join(t.TempDir(), "odd, name: here")
	plan := sandbox.Plan{
		Layers: []string{layer(t, map[string]string{
			"/etc/passwd": "root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/:/bin/sh\ndb:x:70:70::/srv:/bin/sh\n", "/srv/base": "base\n", "/root/.profile": "",
		})},
		Upper: state + "/upper", Work: state + "/work", Dir: "/", Env: []string{"PATH=/usr/bin:/bin", "USER=agent", "HOME=/home/agent"},
	}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if _, err := os.Stat(dir); err == nil {
			plan.Mounts = append(plan.Mounts, sandbox.Mount{Source: dir, Target: dir})
		}
	}
	return plan
}

type box struct {
	*sandbox.Container
	t *testing.T
}

func start(t *testing.T, plan sandbox.Plan) box {
	t.Helper()
	c, err := sandbox.Start(t.Context(), native.Engine{}, plan)
	must(t, err)
	t.Cleanup(func() { must(t, c.Kill()) })
	return box{c, t}
}

func (b box) prints(cmd command.Command, want string) {
	b.t.Helper()
	var output strings.Builder
	exit, err := b.Run(b.t.Context(), cmd, command.Streams{Out: &output})
	if err != nil || output.String() != want {
		b.t.Errorf("%s\nprinted %q, want %q (%v, %v)", cmd.Args.Strings(), output.String(), want, exit, err)
	}
}

func script(text string) command.Command { return command.Script(text, time.Minute) }

func asRoot(text string) command.Command {
	cmd := script(text)
	cmd.Root = true
	return cmd
}

func filesIn(t *testing.T, dir string) (names []string) {
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		names = append(names, strings.TrimPrefix(path, dir))
		return err
	}))
	return names[1:]
}

func TestLayersStackAndOnlyWhatCommandsWritePersists(t *testing.T) {
	plan := layered(t)
	for i := range 300 {
		plan.Layers = append(plan.Layers, layer(t, map[string]string{"/top": fmt.Sprintln(i)}))
	}
	plan.Layers = append(plan.Layers, plan.Layers[7])
	plan.Mounts = append(plan.Mounts, sandbox.Mount{Source: t.TempDir(), Target: "/deep/project", Writable: true}, sandbox.Mount{Target: "/deep/project/x"})
	first := start(t, plan)
	first.prints(script("cat /top /srv/base; rm /srv/base; echo new >/new"), "6\nbase\n")
	must(t, first.Kill())
	if got := fmt.Sprint(filesIn(t, plan.Upper)); got != "[/new /srv /srv/base]" {
		t.Errorf("the upper layer holds %s", got)
	}
	start(t, plan).prints(script("cat /new; ls /srv"), "new\n")
}

func TestALinkInTheUpperLayerLeadsNoMountOutside(t *testing.T) {
	plan, outside := layered(t), t.TempDir()
	must(t, errors.Join(os.MkdirAll(plan.Upper, 0o755), os.Symlink(outside, plan.Upper+"/deep")))
	plan.Mounts = append(plan.Mounts, sandbox.Mount{Source: t.TempDir(), Target: "/deep/project"})
	_, err := sandbox.Start(t.Context(), native.Engine{}, plan)
	if err == nil || !strings.Contains(err.Error(), "/deep is a link") || len(filesIn(t, outside)) > 0 {
		t.Errorf("the start gave %v, and left %v outside", err, filesIn(t, outside))
	}
}

func TestRootIsToldThatChangesOfOwnerAndIDWorked(t *testing.T) {
	b := start(t, layered(t))
	b.prints(asRoot(`id -u; touch /f; chmod 0 /f; echo x >/f; chown 70:70 /f && stat -c %u /f
		mknod /null c 1 3 && mkfifo /pipe && ls -d /pipe; setpriv --reuid 70 --regid 70 --clear-groups echo set`), "0\n0\n/pipe\nset\n")
	b.prints(script("chown 70 /f 2>/dev/null || echo refused"), "refused\n")
	other := asRoot("id -u; id -g; pwd; chown 0 /f && echo $X")
	other.UID, other.GID, other.Dir, other.Env = 1234, 5, "/srv", command.NewWords("X=set")
	b.prints(other, "1234\n5\n/srv\nset\n")
}

func TestPromiseSealedRootHasNoPowerOverInitTheMountsOrTheNetwork(t *testing.T) {
	b := start(t, layered(t))
	_, err := b.Listen(t.Context(), sandbox.ProxyPort)
	must(t, err)
	b.prints(asRoot(`PATH=$PATH:/usr/sbin; exec 2>/dev/null
		for try in 'cat /proc/1/environ' 'ls /proc/1/root/' 'readlink /proc/1/fd/0' 'umount /usr' 'mount -o remount,rw /usr' 'mount -t tmpfs x /srv' \
			'unshare -m true' 'unshare -n true' 'nft flush ruleset' 'ip link set lo down' 'hostname x' 'chmod 777 /.sbx/bin/sbx'; do
			$try >/dev/null; status=$?; case $status in 0|127) echo "$try: $status";; esac
		done
		kill -KILL 1; kill -STOP 1; echo tried`), "tried\n")
	b.prints(script(fmt.Sprintf(`perl -e 'print syscall(%d, %d, 0, 0, 0, 0)'`, unix.SYS_CLONE, unix.CLONE_NEWUSER|unix.CLONE_NEWNET|int(unix.SIGCHLD))), "-1")
}

func TestSudoTakesItsUsualFlagsAndPassesInputSignalsAndStatus(t *testing.T) {
	b := start(t, layered(t))
	for text, want := range map[string]string{
		`sudo -n -H sh -c 'echo $(id -u) $HOME $USER $SUDO_USER $SUDO_UID'`:                  "0 /root root agent 1000\n",
		`sudo -E A='b c' sh -c 'echo $HOME $A'`:                                              "/home/agent b c\n",
		`sudo -u db id -u; sudo sudo -u '#71' id -u; sudo -iu db pwd`:                        "70\n71\n/srv\n",
		`sudo -s echo '$USER' 'a;b'; sudo -D /srv -- pwd`:                                    "root a;b\n/srv\n",
		`printf 'a\nb\n' | { sudo true; sudo -S cat; }`:                                      "a\nb\n",
		`sudo sh -c 'exit 7'; echo $?; sudo -v && sudo -k && echo ok`:                        "7\nok\n",
		`sudo absent; echo $?; sudo -u none id 2>&-; echo $?`:                                "sudo: absent: not found in the container\n127\n1\n",
		`sudo sh -c 'trap "exit 9" TERM; kill $PPID; while :; do sleep 0.01; done'; echo $?`: "9\n",
	} {
		b.prints(script(text), want)
	}
	onTerminal := script(`sudo sh -c 'tty >/dev/tty'`)
	onTerminal.Terminal = &command.Size{Rows: 24, Columns: 80}
	b.prints(onTerminal, "/dev/pts/0\r\n")
	events := make(chan command.Event, 1)
	events <- command.Event{Signal: syscall.SIGTERM}
	if exit, err := b.Run(t.Context(), asRoot("exec sleep 60"), command.Streams{Events: events}); exit.Status != 143 {
		t.Errorf("after SIGTERM: %v, %v", exit, err)
	}
}

func TestCallsReachTheHandlerWithinTheirBound(t *testing.T) {
	b := start(t, layered(t))
	b.prints(script("printf x | sbx"), " the supervisor takes no calls from this container\n")
	b.OnCall(func(request []byte) (string, error) { return fmt.Sprint(len(request)), nil })
	b.prints(script("for i in 1 2 3; do head -c 65536 /dev/zero | sudo sbx & done; wait"), strings.Repeat("65536 <nil>\n", 3))
	b.prints(script(`perl -MIO::Socket::UNIX -e '$SIG{PIPE} = "IGNORE"; $s = IO::Socket::UNIX->new("\0sbx") or die; print $s "x" x 70000; $s->shutdown(1); print <$s>'; printf x | sbx`), "1 <nil>\n")
}

func TestOwnProgramsAreOnThePathThoughTheImageHidesTheirLinks(t *testing.T) {
	plan := layered(t) // whose /usr is this machine's
	plan.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
	start(t, plan).prints(script("command -v sbx; sudo id -u"), "/.sbx/bin/sbx\n0\n")
}
