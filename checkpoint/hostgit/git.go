// Package hostgit runs git on the host: in the person's repository, for plumbing that
// runs none of their programs, and in repositories whose settings sbx wrote.
package hostgit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/checkpoint/gitobj"
	"sbx/internal/paths"
	"sbx/internal/render"
)

// ErrMissing says that git is not installed.
var ErrMissing = errors.New("git is required, but it is not on PATH: install it with your package manager, such as `sudo apt install git`")

// A Git runs commands in one setting. Its methods that return a Git leave it as it is.
type Git struct {
	program string
	dir     string
	env     []string
	wary    bool
}

// Find looks for git on PATH, but not in the project, where an agent may have put one.
// The result reads the person's own settings, and none of git's variables that choose a repository.
func Find(project string) (Git, error) {
	g := Git{dir: "/"}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if dir, err := filepath.EvalSymlinks(dir); err == nil && filepath.IsAbs(dir) && !paths.Within(dir, cmp.Or(project, "/")) { // an unknown project could be anywhere
			if g.program, err = exec.LookPath(filepath.Join(dir, "git")); err == nil {
				break
			}
		}
	}
	if g.program == "" {
		return g, ErrMissing
	}
	g.env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "GIT_") && !slices.Contains([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"}, name)
	})
	return g.with("LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1", "GIT_OPTIONAL_LOCKS=0"), nil
}

func (g Git) with(variables ...string) Git {
	g.env = slices.Concat(g.env, variables)
	return g
}

// In returns a Git for the person's repository.
func (g Git) In(r *Repo) Git {
	g.dir = r.Folder
	return g.with("GIT_DIR="+r.GitDir, "GIT_WORK_TREE="+r.Top)
}

// Own returns a Git for a bare repository of sbx's, which reads no other settings.
func (g Git) Own(gitDir string) Git {
	g.dir = gitDir
	return g.with("GIT_DIR="+gitDir, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "HOME=/dev/null", "XDG_CONFIG_HOME=/dev/null")
}

// Init makes an empty bare repository and returns Own of it.
func (g Git) Init(gitDir string, format gitobj.Format) (Git, error) {
	return g.Own(gitDir), format.Init(gitDir, writeFile)
}

// TreatAsBinary makes a repository of sbx's own compare those paths as binary files.
func TreatAsBinary(gitDir string, paths []string) error {
	var attributes strings.Builder
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
	for _, path := range paths {
		attributes.WriteString(quote("/"+literal.Replace(path)) + " -diff\n")
	}
	info := filepath.Join(gitDir, "info")
	return errors.Join(os.MkdirAll(info, 0o755), writeFile(filepath.Join(info, "attributes"), []byte(attributes.String())))
}

func writeFile(path string, data []byte) error { return os.WriteFile(path, data, 0o644) }

// WritingTo returns a Git that keeps its objects in the person's repository.
func (g Git) WritingTo(r *Repo) Git { return g.with("GIT_OBJECT_DIRECTORY=" + r.objects()) }

// Borrowing returns a Git that can also read the objects of the person's repository.
func (g Git) Borrowing(r *Repo) Git {
	return g.with("GIT_ALTERNATE_OBJECT_DIRECTORIES=" + quote(r.objects()))
}

func (g Git) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, g.program, slices.Concat([]string{
		"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=", "-c", "core.fsync=objects,derived-metadata,reference",
		"-c", "core.packedGitLimit=48m", "-c", "core.packedGitWindowSize=4m", "-c", "core.deltaBaseCacheLimit=32m", // they bound its memory
	}, args)...)
	cmd.Dir, cmd.Env = g.dir, g.env
	// Ctrl-C is for sbx to act on, and git removes its lock files on SIGTERM.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Wary returns a Git for the agent's objects, of which a few bytes can unfold to any size.
func (g Git) Wary() Git {
	g.wary = true
	return g
}

func (g Git) start(cmd *exec.Cmd) error {
	const memory = 512 << 20
	err := cmd.Start()
	if err == nil && g.wary {
		_ = unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: memory, Max: memory}, nil) // it fails if the limit is lower already
	}
	return err
}

// Run runs git with the given input and output, of which either may be nil.
func (g Git) Run(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	cmd := g.command(ctx, args...)
	var complaint bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &complaint
	err := g.start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	for args[0] == "-c" {
		args = args[2:]
	}
	err = fmt.Errorf("git %s: %w: %s", args[0], err, render.Line(complaint.String(), 600))
	if g.dir != "/" && isNearlyFull(g.dir) { // git does not always say so, as when it cannot write a ref
		return fmt.Errorf("the disk of %s has next to no space left, so free some: %w", g.dir, err)
	}
	return err
}

// isNearlyFull allows for the files that git removes when it fails.
func isNearlyFull(dir string) bool {
	space, ok := paths.DiskSpace(dir)
	return ok && space.Size > 0 && space.Free < 256<<10
}

// boundedBuffer keeps a hostile repository from filling memory.
type boundedBuffer struct {
	text  strings.Builder
	limit int
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.text.Len() > b.limit {
		return 0, errors.New("too much output")
	}
	return b.text.Write(data)
}

// Output returns what git prints, without the last newline.
func (g Git) Output(ctx context.Context, args ...string) (string, error) {
	out := boundedBuffer{limit: 256 << 20}
	if g.wary {
		out.limit = 32 << 20
	}
	err := g.Run(ctx, nil, &out, args...)
	return strings.TrimSuffix(out.text.String(), "\n"), err
}

// answer is Output for commands that say no by exit status 1.
func (g Git) answer(ctx context.Context, args ...string) (out string, yes bool, err error) {
	out, err = g.Output(ctx, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return "", false, nil
	}
	return out, err == nil, err
}

// feed runs git on what write produces.
func (g Git) feed(ctx context.Context, write func(io.Writer) error, out io.Writer, args ...string) error {
	in, pipe := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(pipe)
		written <- errors.Join(err, pipe.Close())
	}()
	err := errors.Join(g.Run(ctx, in, out, args...), in.Close())
	if failed := <-written; failed != nil && (err == nil || !errors.Is(failed, io.ErrClosedPipe)) {
		return failed
	}
	return err
}

// fields splits output in which a NUL ends each field.
func fields(out string) []string {
	all := strings.Split(out, "\x00")
	return all[:len(all)-1]
}

// quote writes a path as a C string, which git reads wherever a path may hold any byte.
func quote(path string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(path) {
		if b < ' ' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(quoted) + `"`
}
