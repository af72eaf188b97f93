package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// inOwnNamespaces has sbx start in namespaces of the test's own, once script has changed them.
func inOwnNamespaces(t *testing.T, script string) []string {
	return []string{
		rig.Need(t, "unshare"), "--map-current-user", "--keep-caps", "--mount", "--cgroup",
		"sh", "-ec", script + `; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`, "-",
	}
}

// withKernelSetting is a script for inOwnNamespaces that makes up one file in /proc/sys/kernel.
func withKernelSetting(name, value string) string {
	return `cd /proc/sys/kernel; boot=$(cat random/boot_id); mount -t tmpfs stub "$PWD"; cd "$PWD"
		mkdir random; echo $boot >random/boot_id; echo ` + value + ` >` + name + `; cd "$HOME/project"`
}

// withInjected has strace change the result of one system call.
func withInjected(t *testing.T, call, change string) []string {
	return []string{rig.Need(t, "strace"), "-f", "--seccomp-bpf", "-o", os.DevNull, "-e", "trace=" + call, "-e", "inject=" + call + ":" + change}
}

// requireNoStart requires every command that needs a container to fail and say texts,
// with nothing run and nothing left. It returns what each printed.
func requireNoStart(t *testing.T, w *rig.World, texts ...string) []rig.Result {
	t.Helper()
	model := rig.NewModel(t, rig.Done())
	results := []rig.Result{
		startLoop(w, model).Wait().Exits(1),
		startLoop(w, model, "-d").Wait().Exits(1),
		w.Shell("echo ran").Exits(125).Prints(""),
		w.Run("exec", "--", "echo", "ran").Exits(125).Prints(""),
		w.Run("harness", "--task", "do some work", "--endpoint", model.Endpoint(), "--model", "scripted").Exits(1),
		w.Run("doctor").Exits(1),
	}
	for _, result := range results {
		result.Says(texts...).Omits("no such file")
	}
	w.Run("ls", "--all", "--json").Exits(0).Prints("[]\n")
	left := w.Git("status", "--porcelain") + w.Git("log", "--all", "--format=%s") + w.Git("branch", "--format=%(refname:short)")
	if calls := len(model.Calls()); calls > 0 || left != "Startmain" {
		t.Errorf("the model was called %d times, and the repository shows %q", calls, left)
	}
	return results
}

func TestDoctorStartsARealContainer(t *testing.T) {
	t.Parallel()
	var findings []struct{ Name, Result string }
	rig.New(t, nil).Run("doctor", "--json").Exits(0).Says("ran a command").Decode(&findings)
	for _, finding := range findings {
		if finding.Result != "ok" && !slices.Contains([]string{"limits", "model", "docker", "containerd", "gvisor"}, finding.Name) {
			t.Errorf("%+v", finding)
		}
	}
}

func TestG1WithoutGitNothingStarts(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Wrapper = []string{"env", "PATH=/nowhere"}
	requireNoStart(t, w, "not on PATH", "sudo apt install git")
}

func TestG1EachDenialGetsItsNarrowestFix(t *testing.T) {
	t.Parallel()
	denied := withInjected(t, "sethostname", "error=EPERM")
	for fix, wrapper := range map[string][]string{
		"sudo sysctl -w user.max_user_namespaces=":          inOwnNamespaces(t, "echo 0 >/proc/sys/user/max_user_namespaces"),
		"sudo sysctl -w user.max_net_namespaces=":           inOwnNamespaces(t, "echo 0 >/proc/sys/user/max_net_namespaces"),
		"sudo sysctl -w kernel.unprivileged_userns_clone=1": append(inOwnNamespaces(t, withKernelSetting("unprivileged_userns_clone", "0")), denied...),
		"systempaths=unconfined":                            inOwnNamespaces(t, "mount --bind /dev/null /proc/uptime"),
		"Use Linux 5.14 or later":                           withInjected(t, "mount_setattr", "error=ENOSYS"),
		"built with user namespaces and seccomp":            withInjected(t, "seccomp", "error=EINVAL"),
	} {
		t.Run(fix, func(t *testing.T) {
			t.Parallel()
			w := rig.NewRepo(t, nil)
			w.Wrapper = wrapper
			requireNoStart(t, w, "the container cannot start", fix)
		})
	}
}

// Ubuntu lets an unknown program make the namespaces, and denies it every capability in them.
func TestG1AppArmorDenialPrintsOneSudoLineThatInstallsTheProfile(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Wrapper = append(inOwnNamespaces(t, withKernelSetting("apparmor_restrict_unprivileged_userns", "1")), withInjected(t, "sethostname", "error=EPERM")...)
	binary := useOwnBinary(w, "it's my $bin")

	var line string
	for _, result := range requireNoStart(t, w, "AppArmor denies user namespaces") {
		text := result.Stdout + result.Stderr
		_, rest, _ := strings.Cut(text, "sudo ")
		rest, _, _ = strings.Cut(rest, "\n")
		if strings.Count(text, "sudo") != 1 || line != "" && line != "sudo "+rest {
			t.Fatalf("want the one line %q in:\n%s", line, text)
		}
		line = "sudo " + rest
	}

	w.Write(rig.Files{
		"../stubs/sudo":            "#!/bin/bash\nexec \"${@/#\\/etc\\/apparmor.d/$HOME/profiles}\"\n",
		"../stubs/apparmor_parser": "#!/bin/sh\n[ \"$1\" = -r ] && cat \"$2\"\n",
		"../profiles/.keep":        "",
	})
	w.Launch(w.Program("sh", "-c", `PATH=$HOME/stubs:$PATH; `+line)).Wait().Exits(0).
		Says("abi <abi/4.0>, profile sbx-", ` "`+binary+`" flags=(unconfined) { userns, }`)
	if written, _ := filepath.Glob(w.Home + "/profiles/sbx-*"); len(written) != 1 {
		t.Errorf("the line wrote %v", written)
	}
}

func TestG2WorksWithNoSubordinateIDs(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Wrapper = inOwnNamespaces(t, `for f in /etc/subuid /etc/subgid; do [ ! -e $f ] || mount --bind /dev/null $f; done`)
	w.Run("doctor").Exits(0).Says("no subordinate ids")
	w.Shell("id -un; awk '{print $1, $3}' /proc/self/uid_map").Exits(0).Prints("agent\n1000 1\n")
}

func TestG2StateOnNFSIsRefusedWithTheSettingToChange(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Wrapper = withInjected(t, "statfs", "poke_exit=@arg2=6969000000000000")
	requireNoStart(t, w, "is on NFS", "XDG_STATE_HOME")
}

func TestG3ALimitThatCannotBeEnforcedStopsTheStartUnlessWaived(t *testing.T) {
	t.Parallel()
	const unified = "mount -t tmpfs stub /run; mount -t tmpfs stub /sys/fs; mkdir /sys/fs/cgroup; mount -t cgroup2 -o ro none /sys/fs/cgroup"
	for fix, machine := range map[string]string{
		"cgroup v1":   "mount -t tmpfs -o ro stub /sys/fs/cgroup",
		"after su":    unified + "; mkdir -p /run/systemd/system",
		"On WSL, set": unified,
	} {
		t.Run(fix, func(t *testing.T) {
			t.Parallel()
			w := rig.NewRepo(t, nil)
			w.Wrapper = inOwnNamespaces(t, machine)
			w.Run("doctor").Exits(0).Says("memory not limited", fix)
			w.Configure("[resources]\nmemory = '1GiB'\ncpus = 1\n")
			requireNoStart(t, w, "resources.memory and resources.cpus cannot be enforced", fix, "--waive-limits")

			p := w.Start("up", "--waive-limits", "--", "sh", "-c", "echo ready; sleep 600")
			p.AwaitOutput("ready\n")
			inside := containerOf(t, p.Process.Pid, 2)
			w.Wrapper = nil
			w.Run("status").Says("memory not limited, cpus not limited, processes 4096")
			w.Run("stop").Exits(0)
			requireEnded(t, inside)
		})
	}
}

func TestABinaryLinkedWithLibcIsSealedToo(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Launch(w.Program(rig.LinkedBinary(), "up", "--", "sh", "-c", "grep -h CapPrm /proc/*/task/*/status | sort -u")).Wait().
		Exits(0).Prints("CapPrm:\t0000000000000000\n")
}
