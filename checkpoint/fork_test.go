package checkpoint_test

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/checkpoint"
)

// sibling returns a fixture for another run of the same project.
func (f *fixture) sibling(name string) *fixture {
	g := &fixture{t: f.t, root: f.root, Options: f.Options}
	g.Dir, g.Name = f.root+"/"+name, name
	f.t.Cleanup(g.close)
	return g
}

func TestForkStartsFromAnySnapshot(t *testing.T) {
	f := repo(t, "put a 1")
	f.create()
	one := f.do("put a 2; put " + f.Home() + "/tool 1; put " + f.Upper() + "/bin/x 1")
	want := f.listing(f.work()) + f.listing(f.Home()) + f.listing(f.Upper())
	f.handBack(true)
	f.do("put b 1; rm -r " + f.Upper() + "/bin")

	g := f.sibling("second")
	var err error
	g.Workspace, err = checkpoint.Fork(t.Context(), g.Options, f.Options, one.ID, g.label())
	f.must(err)
	g.reopen()
	f.equal(g.listing(g.work())+g.listing(g.Home())+g.listing(g.Upper()), want)
	g.do("put c 1")
	f.equal(g.handBack(true).Branch, "sbx/second")
	f.says(f.person("git diff --name-only main sbx/second"), "a c")
	f.equal(f.changes(), "modified:a added:b")
}

func TestOverlayAttributesAreBounded(t *testing.T) {
	if !inNamespaces(t) {
		return
	}
	f := plain(t, "put a 1")
	f.create()
	upper := f.Upper()
	f.must(unix.Mount("tmpfs", upper, "tmpfs", 0, "")) // ext4 has room for only a block of them
	defer func() { f.close(); f.must(unix.Unmount(upper, 0)) }()
	f.sh(f.Upper(), "put marked x")
	for name, refused := range []bool{false, true} {
		f.must(unix.Setxattr(f.Upper()+"/marked", fmt.Sprint("user.overlay.", name), make([]byte, 40<<10), 0))
		if _, _, err := f.Snapshot(t.Context(), f.label()); refused {
			f.contains(fmt.Sprint(err), "over 64 KiB")
		} else {
			f.must(err)
		}
	}
}

func TestUpperLayerKeepsWhiteoutsAndOverlayAttributes(t *testing.T) {
	f := plain(t, "put a 1")
	f.create()
	describe := func(g *fixture) string {
		text := g.listing(g.Upper())
		for _, path := range []string{"/opaque", "/copied", "/plain"} {
			value := make([]byte, 100)
			size, err := unix.Getxattr(g.Upper()+path, "user.overlay.opaque", value)
			text += fmt.Sprintf(" %q %v", value[:max(size, 0)], err)
		}
		return text
	}
	mark := func(path string) { f.must(unix.Setxattr(f.Upper()+path, "user.overlay.opaque", []byte("y\x00"), 0)) }
	f.sh(f.Upper(), "mkdir opaque plain; put copied x; put shadow x; chmod 0 shadow; mknod -m 0 gone c 0 0")
	mark("/opaque")
	mark("/copied")
	saved, want := f.do("chmod 500 "+f.Upper()+"/opaque"), describe(f)

	f.sh(f.Upper(), "rm -rf opaque copied shadow gone; mkdir opaque; put copied x")
	mark("/plain")
	f.restore(saved.ID)
	f.equal(describe(f), want)

	for _, same := range []bool{true, false} {
		g := f.sibling(fmt.Sprint(same))
		g.HomeFrom, g.SameImage = f.Dir, same
		g.create()
		f.equal([]bool{describe(g) == want, g.sh(g.Upper(), "ls") != ""}, []bool{same, same})
	}
}

func TestForkOfARunInPlaceIsACopyWithoutItsLaterSteps(t *testing.T) {
	f := repo(t, "put a 1; put mine 1; put .gitignore db; put db 1")
	f.InPlace = true
	f.create()
	one := f.do("put a 2; put db 2; put sub/.git/x 1")
	f.do("put a 3; put later 1")
	f.person("put mine 2")
	f.sync()
	f.person("put newer 1")

	g := f.sibling("second")
	g.InPlace = false
	var err error
	g.Workspace, err = checkpoint.Fork(t.Context(), g.Options, f.Options, one.ID, g.label())
	f.must(err)
	g.reopen()
	f.equal(g.sync(), checkpoint.Synced{Changed: []string{"mine", "newer"}})
	f.says(g.agent("grep -r . *; git status --short"), "a:2 db:2 mine:2 newer:1 sub/.git/x:1 M a M mine ?? newer")
	g.do("put c 1")
	g.handBack(true)
	f.says(f.person("git diff --name-only main sbx/second; git show sbx/second:a; cat a"), "a c 23")
}
