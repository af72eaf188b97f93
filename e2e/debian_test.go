package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"sbx/e2e/rig"
)

func debianRoot(w *rig.World) []byte {
	w.T.Helper()
	if rig.DebianFixture() == "" {
		rig.Missing(w.T, "a Debian root, which `make test` makes")
	}
	return []byte(w.Read(rig.DebianFixture() + "/root.tar.gz"))
}

// onDebian returns a world with a root from mmdebstrap in a registry, and the settings
// under which its archive can be reached, which is over TLS.
func onDebian(t *testing.T) (w *rig.World, image, network string) {
	t.Helper()
	w = rig.NewRepo(t, nil)
	certificate, ca := w.SelfSigned("archive.test")
	archive := w.Witness("127.0.0.1:0", certificate, http.FileServer(http.Dir(rig.DebianFixture()+"/archive")).ServeHTTP)
	image, _ = startRegistry(w, "").push("debian", rig.Image{Env: []string{"ARCHIVE=https://archive.test:" + archive.Port}, Layers: [][]byte{
		debianRoot(w),
		rig.Layer("etc/apt/sources.list=deb [trusted=yes] https://archive.test:" + archive.Port + "/ ./\n"),
	}})
	return w, image, fmt.Sprintf("\n[network]\nca = %q\nhosts = {'archive.test' = '127.0.0.1'}\n", ca)
}

func TestDebianIsPulledBuiltUponAndTakesPostgreSQLUntilUndo(t *testing.T) {
	t.Parallel()
	w, image, network := onDebian(t)
	w.Write(rig.Files{"Dockerfile": "FROM " + image + "\nRUN apt-get update && apt-get install -y --no-install-recommends curl\nRUN useradd -m -u 1000 dev\nUSER dev"})
	w.Approve("image = 'Dockerfile'" + network + "allow = ['preset:apt']")
	const fetch = "curl -fsS -o /dev/null $ARCHIVE/Packages && curl -fsS -o /dev/null --cacert /etc/ssl/certs/ca-certificates.crt $ARCHIVE/Packages"
	w.Shell(fetch + " && whoami").Exits(0).Prints("dev\n")
	w.Shell("sudo DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ssl-cert postgresql ca-certificates && " + fetch).Exits(0)
	w.Shell(fetch + ` && PATH=$PATH:$(echo /usr/lib/postgresql/*/bin) && initdb --no-sync /tmp/data >&2 &&
		pg_ctl -D /tmp/data -o '-k /tmp' -l /tmp/log start >&2 && psql -h localhost -Atc 'select 6 * 7' postgres`).Exits(0).Prints("42\n")
	w.Run("undo", "2").Exits(0)
	w.Shell("ls /usr/lib/postgresql /etc/ssl/private/ssl-cert-snakeoil.key; dpkg -s postgresql; " + fetch).Exits(0).Prints("")

	// Row H2: a gate has the agent's packages afresh, and not its other changes to the image.
	w.Shell("sudo apt-get install -y hello && for tool in hello false; do sudo cp /usr/bin/true /usr/bin/$tool; done").Exits(0)
	w.Run("up", "--check", "hello | grep world && touch /left", "--", "/usr/bin/false").Exits(0).Says("building: packages hello")
	w.Run("up", "--check", "test -e /left || /usr/bin/false", "--", "true").Exits(5).Omits("building")
	w.Run("up", "--name", "next", "--", "dpkg", "-s", "hello").Exits(0)
}

func TestPackagesInstallsHeadlessChromiumWhichRendersAPage(t *testing.T) {
	t.Parallel()
	w, image, network := onDebian(t)
	w.Write(rig.Files{"page.html": "<body><script>document.write(6 * 7, ' rendered')</script>"})
	w.Approve(fmt.Sprintf("image = %q\npackages = ['chromium-headless-shell']\nsetup = 'cp page.html ready.html'", image) + network)
	w.Shell(`chromium-headless-shell --no-sandbox --disable-gpu --disable-background-networking --dump-dom "file://$PWD/ready.html"`).Exits(0).Says("42 rendered")
	w.Shell("sudo apt-get install -y hello").Exits(100) // the archive was open only for packages
}

// Debian has no apk, so a script stands in for it.
func TestH2AGateThatCannotHaveTheAgentsPackagesDoesNotPass(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	const apk = "#!/bin/sh\nshift 2\nfor name; do [ $name != absent -o -e /source ] || { echo no such package; exit 1; }; echo $name >>/etc/apk/world; touch /has-$name; done\n"
	image, _ := startRegistry(w, "").push("alpine", busybox(w, []string{"sbin/apk=" + apk, "etc/apk/world=base\n"}))
	w.Approve(fmt.Sprintf("image = %q\npackages = ['listed']", image))
	w.Run("up", "--check", "cat /has-listed /has-added", "--", "sh", "-c", "echo 'added>1' >>/etc/apk/world").Exits(0).Says("building: packages added\n")
	w.Run("up", "--check", "true", "--", "sh", "-c", "echo absent >>/etc/apk/world").Exits(5).Says("cannot be installed afresh", "no such package")
	w.Approve(fmt.Sprintf("image = %q\npackages = ['listed']\nsetup = 'sudo touch /source'", image))
	w.Run("up", "--check", "cat /has-absent /has-added", "--", "true").Exits(0)
}
