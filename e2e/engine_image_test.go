package e2e

import (
	"os"
	"runtime"
	"testing"

	"sbx/e2e/rig"
)

// withBusybox makes a project whose Dockerfile builds a small image with one step that runs.
func withBusybox(t *testing.T) *rig.World {
	program, err := os.ReadFile(rig.Need(t, "busybox"))
	w := rig.NewRepo(t, rig.Files{"Dockerfile": `FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "sh", "-c", "busybox --install -s /bin; mkdir -p /opt/old; id -u >/opt/old/built-by; chown 7 /opt"]
`})
	w.Must(err)
	w.Must(os.WriteFile(w.Path("busybox"), program, 0o755))
	return w
}

func TestEnginePromiseUndoableWhatRootInstalledMovesToAnotherEngineAndIsUndone(t *testing.T) {
	t.Parallel()
	w := withBusybox(t)
	w.Approve("image = 'Dockerfile'\n")
	w.Shell("cat /opt/old/built-by").Exits(0).Prints("0\n")
	w.Shell(`sudo sh -ec 'id -u; rm -r /opt/old; mkdir -m 555 /opt/new; echo tool >/opt/new/tool; chown 7:7 /opt/new/tool'`).Exits(0).Prints("0\n")
	const look = "cat /opt/*/*"
	w.Run("up", "--engine", otherEngine(t), "--", "sh", "-c", look).Prints("tool\n")
	w.Run("restore", "1").Exits(0)
	w.Shell(look).Prints("0\n")
	w.Launch(w.Program("sh", "-c", `find "$HOME" ! -uid $(id -u)`)).Wait().Prints("")
}

func TestEnginePromiseSealedRootHasNoPowerOverTheSeal(t *testing.T) {
	t.Parallel()
	w := withBusybox(t)
	w.Approve("image = 'Dockerfile'\n")
	tries := `'ls /proc/1/root/' 'umount .agent' 'touch .agent/new' 'mount -t tmpfs x /opt' 'unshare -m true' 'unshare -n true' 'hostname x' 'chmod 777 /.sbx/bin/sbx'`
	if !ownKernel() { // which lets root change its loopback, and has no other interface
		tries += ` 'ip address add 10.9.0.1/32 dev lo'`
	}
	w.Run("up", "--", "sudo", "sh", "-c", `id -u
		for try in `+tries+`; do
			$try >/dev/null 2>&1; status=$?; case $status in 0|127) echo "$try: $status";; esac
		done`).Exits(0).Prints("0\n")
}

func TestEngineAnImageInItsStoreRunsOnAnother(t *testing.T) {
	t.Parallel()
	w := withBusybox(t)
	image, load := "docker-daemon:localhost/kept:1", "docker import root.tar localhost/kept:1"
	if rig.Engine() == "containerd" {
		image = "containerd:localhost/kept:1"
		load = `printf '{"os": "linux", "architecture": "%s", "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' ` + runtime.GOARCH + ` $(sha256sum root.tar | cut -c-64) >config.json
			echo '[{"Config": "config.json", "RepoTags": ["localhost/kept:1"], "Layers": ["root.tar"]}]' >manifest.json
			tar -c manifest.json config.json root.tar | ctr images import --no-unpack -`
	}
	run := func(image string) rig.Result {
		return w.Run("up", "--engine", "native", "--image", image, "--", "/busybox", "echo", "ran")
	}
	if !onDaemon() {
		run(image).Exits(125).Says("docker engine does not answer")
		return
	}
	run(image).Exits(125).Says("no image of that name")
	w.Launch(w.Program("sh", "-ec", "tar -cf root.tar busybox; "+load)).Wait().Exits(0)
	run(image).Exits(0).Prints("ran\n")
}
