package checkpoint_test

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

var (
	names    = []string{"a", "b", "a.txt", "a-b", "b.o", "B.txt", "x y ", "ü\xff", "new\nline", "-rf", `q"\`, "[a]", "#c", "!d"}
	contents = []string{"", "text\n", "dos\r\nlines\r\n", "lone\rcr\r\n", "nul\x00\r\n", "\x01\r\n", "eof\r\n\x1a", "last\r", strings.Repeat("long line\r\n", 150_000)}
	globs    = []string{
		"a", "/a", "b/", "*.o", "*.txt", "*", "**", "a/**", "**/b", "a/**/b.o", "a/*", "*/a", "?", "[a-b]*", "[!a]", "[[:upper:]]*", `\[a]`, "[a",
		`\#c`, `\!d`, `x\ y\ `, "a*b", "a/b", "/*", "*/", "a**",
	}
	attributes = []string{"text", "-text", "text=auto", "eol=crlf", "eol=lf", "binary", "!text", "crlf", "text=auto eol=lf", "dos"}
)

func drawPath(t *rapid.T, root string) string {
	return filepath.Join(root, filepath.Join(rapid.SliceOfN(rapid.SampledFrom(names), 1, 3).Draw(t, "path")...))
}

// mutate tries one change in the folder root. Many of them fail, which is as good as none.
func mutate(t *rapid.T, root string, withAttributes bool) {
	path := drawPath(t, root)
	existing := []string{path}
	_ = filepath.WalkDir(root, func(path string, e fs.DirEntry, _ error) error {
		if e.Name() == ".git" || e.Name() == ".ballast" {
			return filepath.SkipDir
		}
		if path != root && e.Type()&fs.ModeSymlink == 0 {
			existing = append(existing, path)
		}
		return nil
	})
	old := rapid.SampledFrom(existing).Draw(t, "existing")
	write := func(path, text string) {
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NONBLOCK, 0o644); err == nil {
			_, _ = file.WriteString(text)
			_ = file.Close()
		}
	}
	rules := func(line func(glob string) string) (text string) {
		for _, glob := range rapid.SliceOfN(rapid.SampledFrom(globs), 1, 3).Draw(t, "globs") {
			text += line(glob) + rapid.SampledFrom([]string{"\n", "\r\n", "  \n"}).Draw(t, "end")
		}
		return text
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	switch rapid.IntRange(0, 16).Draw(t, "operation") {
	case 0:
		_ = os.RemoveAll(old)
	case 1:
		_ = os.Rename(old, path)
	case 2:
		_ = os.Link(old, path)
	case 3:
		_ = os.Symlink("nowhere/at all", path)
	case 4:
		_ = os.Chmod(old, rapid.SampledFrom([]fs.FileMode{0, 0o500, 0o755, 0o700 | fs.ModeSetgid}).Draw(t, "mode"))
	case 5:
		_ = os.Mkdir(path, 0o750)
	case 6, 7:
		write(filepath.Dir(old)+"/.gitignore", rules(func(glob string) string { return rapid.SampledFrom([]string{"", "", "!"}).Draw(t, "not") + glob }))
	case 8:
		if withAttributes {
			write(filepath.Dir(old)+"/.gitattributes", rules(func(glob string) string { return glob + " " + rapid.SampledFrom(attributes).Draw(t, "attribute") }))
		}
	case 9:
		write(old, rapid.SampledFrom(contents).Draw(t, "content"))
	case 10:
		if data := mapFile(t, old); data != nil {
			data[0]++
		}
	case 11: // a write through a name that is soon gone
		if os.Link(old, path) == nil {
			write(path, "linked\n")
			_ = os.Remove(path)
		}
	case 12:
		if rapid.IntRange(0, 3).Draw(t, "overflow") == 3 {
			overflow(t, root)
		}
	default:
		write(path, rapid.SampledFrom(contents).Draw(t, "content"))
	}
}

func (f *fixture) mayShed(t *rapid.T) {
	if rapid.IntRange(0, 2).Draw(t, "shed") == 0 {
		f.Shed(0)
	}
}

// checkProperty runs a property from a fixed seed, unless flags ask for another or for more runs.
func checkProperty(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true"}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	isolate(t)
	rapid.Check(t, property)
}

func TestRestoreGivesExactlyTheSavedTree(outer *testing.T) {
	checkProperty(outer, func(t *rapid.T) {
		f := fixtureIn(t, outer.TempDir(), ballast)
		f.create()
		f.watch()
		ids, want := []string{f.Last().ID}, []string{f.listing(f.work())}
		for range 8 {
			for range rapid.IntRange(1, 8).Draw(t, "changes") {
				mutate(t, f.work(), true)
			}
			f.mayShed(t)
			ids, want = append(ids, f.do(":").ID), append(want, f.listing(f.work()))
			f.mayShed(t)
			if rapid.Bool().Draw(t, "reopen") {
				f.reopen()
				f.watch()
			}
			back := rapid.IntRange(0, 2*len(ids)).Draw(t, "back")
			if back < len(ids) {
				f.restore(ids[back])
				f.equal(f.listing(f.work()), want[back])
			}
		}
		for i, id := range ids {
			f.restore(id)
			f.equal(f.listing(f.work()), want[i])
		}
	})
}

func TestWatchedSnapshotEqualsAFullWalk(outer *testing.T) {
	checkProperty(outer, func(t *rapid.T) {
		f := fixtureIn(t, outer.TempDir(), ballast+"mkdir -p a/a a/b b/a b/b")
		f.create()
		f.watch()
		for range 12 {
			for range rapid.IntRange(1, 4).Draw(t, "changes") {
				mutate(t, f.work(), true)
			}
			f.mayShed(t)
			f.do(":")
			if f.mayShed(t); rapid.Bool().Draw(t, "walk") {
				f.missedNothing()
				f.mayShed(t)
			}
		}
		f.missedNothing()
	})
}

func TestStepCommitHasGitsOwnTree(outer *testing.T) {
	checkProperty(outer, func(t *rapid.T) {
		f := fixtureIn(t, outer.TempDir(), ballast+"git init -q")
		for range 8 {
			mutate(t, f.Project, false)
		}
		f.person(`chmod -R u+rwX .; git add -Af; git commit -qm first --allow-empty; echo b.o >.git/info/exclude
			put .git/info/attributes '[attr]dos text eol=crlf'; git config core.autocrlf ` + rapid.SampledFrom([]string{"input", "true", "false"}).Draw(t, "autocrlf"))
		f.create()
		f.agent("git update-index --index-version " + rapid.SampledFrom([]string{"2", "4"}).Draw(t, "index"))
		f.watch()
		for range 4 {
			for range rapid.IntRange(1, 12).Draw(t, "changes") {
				mutate(t, f.work(), true)
			}
			f.mayShed(t)
			s := f.do(`find . ! -type l \( ! -perm -600 -o -type d ! -perm -100 \) -exec chmod u+rwX {} \;`)
			// Without the status of files in the index, git reads each one again.
			want := f.agent(`export GIT_DIR=$ROOT/project/.git GIT_WORK_TREE=. GIT_INDEX_FILE=$ROOT/index; rm -f $ROOT/index
				git read-tree HEAD; git add -A; git ls-tree -r $(git write-tree); git write-tree`)
			f.equal(f.steps("git ls-tree -r "+s.Commit+"; git rev-parse "+s.Commit+"^{tree}"), want)
		}
		f.steps("git fsck --strict")
	})
}
