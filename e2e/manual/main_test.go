// Package manual tests that sbx installs as the manual says, and that what the manual shows works.
package manual

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"sbx/e2e/rig"
)

// installs packs the last commit twice, from clones in different places. It installs
// one clone with make, and the other's package into a root like Ubuntu's.
const installs = `
for clone in one other/two; do
	git clone -q "file://$(git rev-parse --show-toplevel)" "$1/$clone"
	make -s -C "$1/$clone" dist ARCHES=$2
done
make -s -C "$1/one" install PREFIX="$1/local"
mkdir -p "$1/root/var/lib/dpkg" "$1/root/etc/apparmor.d/abi"
touch "$1/root/etc/apparmor.d/abi/4.0"
dpkg --root="$1/root" --log=/dev/null --force-not-root --force-depends --force-script-chrootless --install "$1"/other/two/dist/*.deb
chmod -R a+rX "$1"`

func TestMain(m *testing.M) {
	rig.MainWith(m, "../..", func(scratch string) error {
		output, err := exec.Command("sh", "-ec", installs, "-", filepath.Join(scratch, "installs"), runtime.GOARCH).CombinedOutput()
		if err != nil {
			return fmt.Errorf("pack and install: %w\n%s", err, output)
		}
		return exec.Command("cp", "-R", "../../README.md", "../../CHANGELOG.md", "../../docs", scratch).Run()
	})
}
