package hostgit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/gitobj"
	"sbx/checkpoint/rules"
	"sbx/internal/paths"
)

// A Repo is what git knows about one of the person's folders. Paths of files are relative to Folder.
type Repo struct {
	Folder string

	// These are empty for a plain folder.
	Top, GitDir, CommonDir string
	Prefix                 string // from Top to Folder; empty, or ends in a slash
	Branch                 string // the full name; empty when detached
	Head                   string // empty before the first commit

	Format   gitobj.Format
	Settings map[string]string // the few of git's settings that sbx heeds
	Filters  []string          // names of the clean filters that are configured
	Includes []string          // files that the settings include
	Hooks    string            // the folder that git takes hooks from
	Programs []string          // each word of a command in the settings, as a path

	// Rules from outside Folder, lowest precedence first.
	Ignores, Attributes []rules.File
	InfoAttributes      rules.File

	Tracked  []string          // sorted
	Gitlinks map[string]string // the commit of each submodule
	Unmerged bool
	Index    string // a digest of all that these three depend on

	Sources []Source // all of the above was read from these

	CRLF      map[string]bool // what FindCRLF returned
	CRLFKnown bool            // most projects never need it
}

// A Source is the status of a file at the time it was read.
type Source struct {
	Path  string
	Inode uint64
	CTime int64
}

func source(path string) Source {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return Source{Path: path, Inode: st.Ino}
	}
	return Source{path, st.Ino, st.Ctim.Nano()}
}

func (r *Repo) watch(paths ...string) {
	for _, path := range paths {
		r.Sources = append(r.Sources, source(path))
	}
}

// Current reports whether r still holds. It starts no process.
func (r *Repo) Current() bool {
	return !slices.ContainsFunc(r.Sources, func(s Source) bool { return source(s.Path) != s })
}

// Exists reports whether the folder is in a repository.
func (r *Repo) Exists() bool { return r.GitDir != "" }

func (r *Repo) objects() string { return filepath.Join(r.CommonDir, "objects") }

// Enabled reports whether a setting is on.
func (r *Repo) Enabled(setting string) bool {
	value, given := r.Settings[setting]
	return given && !slices.Contains([]string{"false", "no", "off", "0", ""}, strings.ToLower(value))
}

// Inspect asks git about folder.
func (g Git) Inspect(ctx context.Context, folder string) (*Repo, error) {
	return g.Reinspect(ctx, folder, nil)
}

// Reinspect is Inspect, and quicker where git has only refreshed its index since earlier, which may be nil.
func (g Git) Reinspect(ctx context.Context, folder string, earlier *Repo) (*Repo, error) {
	r := &Repo{Folder: folder, Format: gitobj.SHA1}
	r.watch(filepath.Join(folder, ".git"))
	g.dir = folder
	out, err := g.Output(ctx, "rev-parse", "--path-format=absolute", "--show-object-format", "--show-toplevel", "--git-dir", "--git-common-dir")
	if err != nil && (r.Sources[0].Inode == 0 || isEmpty(r.Sources[0].Path)) && strings.Contains(err.Error(), "not a git repository (or any") {
		return g.InspectPlain(ctx, folder)
	}
	if err != nil {
		return nil, fmt.Errorf("git cannot use the repository of %s; make `git status` work there first: %w", folder, err)
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 4 || !paths.Within(folder, lines[1]) {
		return nil, fmt.Errorf("cannot tell where the repository of %s is: use git 2.31 or later, and a folder in its work tree with no line break in its path", folder)
	}
	r.Format, r.Top, r.GitDir, r.CommonDir = gitobj.Format(lines[0]), lines[1], lines[2], lines[3]
	r.Prefix = strings.TrimPrefix(strings.TrimPrefix(folder+"/", r.Top), "/")
	r.watch(r.GitDir+"/HEAD", r.GitDir+"/index", r.GitDir+"/reftable/tables.list", r.CommonDir+"/packed-refs", r.CommonDir+"/reftable/tables.list")

	g = g.In(r)
	if r.Branch, _, err = g.answer(ctx, "symbolic-ref", "-q", "HEAD"); err != nil {
		return nil, err
	}
	r.watch(filepath.Join(r.CommonDir, r.Branch))
	if r.Head, err = g.Resolve(ctx, "HEAD"); err != nil {
		return nil, err
	}
	if earlier != nil && earlier.Head == r.Head && earlier.Prefix == r.Prefix {
		r.CRLF, r.CRLFKnown = earlier.CRLF, earlier.CRLFKnown
	}
	if err := g.readSettings(ctx, r); err != nil {
		return nil, err
	}
	if err := g.readIndex(ctx, r, earlier); err != nil {
		return nil, err
	}
	if len(r.Tracked) == 0 && r.ignoresFolder() {
		return g.InspectPlain(ctx, folder)
	}
	return r, nil
}

// isEmpty reports whether path is an empty folder, such as the mount point that work in place needs.
func isEmpty(path string) bool {
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0
}

// InspectPlain takes folder to be in no repository.
func (g Git) InspectPlain(ctx context.Context, folder string) (*Repo, error) {
	r := &Repo{Folder: folder, Format: gitobj.SHA1}
	r.watch(filepath.Join(folder, ".git"))
	return r, g.with("GIT_DIR=/dev/null").readSettings(ctx, r)
}

// ignoresFolder reports whether Folder only happens to lie in the repository, as in a home that keeps dotfiles.
func (r *Repo) ignoresFolder() bool {
	var patterns rules.Patterns
	for dir := ""; dir != r.Prefix; {
		lead := r.Prefix[len(dir):]
		for _, file := range r.Ignores {
			if file.Lead == lead {
				patterns = patterns.With(rules.File{Text: file.Text, Dir: dir})
			}
		}
		name, _, _ := strings.Cut(lead, "/")
		if patterns.Match(dir, name, true) {
			return true
		}
		dir += name + "/"
	}
	return false
}

func (g Git) readSettings(ctx context.Context, r *Repo) error {
	home := os.Getenv("HOME")
	personal := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config"), "git")
	resolve := func(path, from string) string {
		if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
			return filepath.Join(home, rest)
		} else if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(from, path)
	}
	r.watch(home+"/.gitconfig", personal+"/config")
	out, err := g.Output(ctx, "config", "--list", "--show-origin", "-z")
	if err != nil {
		return err
	}
	r.Settings = map[string]string{"core.excludesfile": personal + "/ignore", "core.attributesfile": personal + "/attributes", "core.filemode": "true"}
	r.Hooks = filepath.Join(r.CommonDir, "hooks")
	lastFile := ""
	for pair := range slices.Chunk(fields(out), 2) {
		file, isFile := strings.CutPrefix(pair[0], "file:")
		if file = resolve(file, r.Top); isFile && file != lastFile {
			lastFile = file
			r.watch(file)
		}
		key, value, hasValue := strings.Cut(pair[1], "\n")
		if !hasValue {
			value = "true"
		}
		section, rest, _ := strings.Cut(key, ".")
		variable := key[strings.LastIndexByte(key, '.')+1:]
		if holdsCommand(section, variable) {
			for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(" \t\n!\"';&|<>()", r) }) {
				r.Programs = append(r.Programs, resolve(word, r.Top))
			}
		}
		switch {
		case key == "core.hookspath" && isFile: // not the one that sbx passes
			r.Hooks = resolve(value, r.Top)
		case section == "filter" && (variable == "clean" || variable == "process"):
			r.Filters = append(r.Filters, strings.TrimSuffix(rest, "."+variable))
		case strings.HasPrefix(section, "include") && variable == "path":
			r.Includes = append(r.Includes, resolve(value, filepath.Dir(file)))
		case section == "remote" && variable == "promisor" || key == "extensions.partialclone":
			r.Settings["partial"] = value
		case section == "user" && (rest == "name" || rest == "email"),
			section == "core" && slices.Contains([]string{"excludesfile", "attributesfile", "autocrlf", "filemode", "sparsecheckout", "splitindex"}, rest):
			r.Settings[key] = value
		}
	}

	read := func(path, lead string) rules.File {
		r.watch(path)
		text, failed := os.ReadFile(path)
		// Git, too, passes over a rules file that is out of reach.
		if !errors.Is(failed, fs.ErrNotExist) && !errors.Is(failed, fs.ErrPermission) && !errors.Is(failed, unix.ENOTDIR) && !errors.Is(failed, unix.EISDIR) {
			err = errors.Join(err, failed)
		}
		return rules.File{Text: string(text), Lead: lead}
	}
	top := cmp.Or(r.Top, r.Folder)
	r.Ignores = []rules.File{read(resolve(r.Settings["core.excludesfile"], top), r.Prefix)}
	r.Attributes = []rules.File{read(resolve(r.Settings["core.attributesfile"], top), r.Prefix)}
	if r.Exists() {
		r.Ignores = append(r.Ignores, read(r.CommonDir+"/info/exclude", r.Prefix))
		r.InfoAttributes = read(r.CommonDir+"/info/attributes", r.Prefix)
	}
	for lead := r.Prefix; lead != ""; _, lead, _ = strings.Cut(lead, "/") {
		above := filepath.Join(r.Top, strings.TrimSuffix(r.Prefix, lead))
		r.Ignores = append(r.Ignores, read(above+"/.gitignore", lead))
		r.Attributes = append(r.Attributes, read(above+"/.gitattributes", lead))
	}
	return err
}

func holdsCommand(section, variable string) bool {
	return section == "alias" || section == "pager" || strings.HasSuffix(variable, "command") || slices.Contains([]string{
		"fsmonitor", "external", "textconv", "clean", "smudge", "process", "driver", "cmd", "program", "helper", "editor", "pager", "askpass", "difffilter",
	}, variable)
}

// InitFolder makes folder a repository, with the given lines in its own exclude file.
func (g Git) InitFolder(ctx context.Context, folder, exclude string) error {
	if err := g.Run(ctx, nil, nil, "init", "-q", "--template=", folder); err != nil {
		return err
	}
	info := filepath.Join(folder, ".git", "info")
	return errors.Join(os.MkdirAll(info, 0o755), writeFile(filepath.Join(info, "exclude"), []byte(exclude)))
}
