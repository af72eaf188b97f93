package runner

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/images"
	"sbx/images/layer"
	"sbx/internal/paths"
	"sbx/internal/render"
	"sbx/runner/agents"
	"sbx/runner/machine"
	"sbx/sandbox"
	"sbx/sandbox/command"
)

const (
	// installer is the role of the container in which an agent's package is unpacked. It has no project.
	installer role = "installer"
	// agentFolder is where the package appears, read-only, in the other containers.
	agentFolder = "/opt/sbx-agent"

	musl = "musl"

	installTimeout = 20 * time.Minute
	maxSettings    = 16 << 20
)

// locate finds the agent's program in the container, or else provides its package.
func (w *agentWorker) locate() error {
	name := w.profile.Form(w.terminal != nil)[0]
	if _, exit, err := w.shell(agent, nil, `command -v "$1"`, name); err != nil || exit.Status == 0 {
		return err
	}
	if w.profile.Package == "" {
		return fmt.Errorf("%s is not found in the container: put it on PATH or in the image, or name its npm package in its profile", name)
	}
	// The next container has the package, and nothing of this one's may use the grant to download it.
	if err := w.endContainer(agent); err != nil {
		return err
	}
	libc := w.libc()
	folder := filepath.Join(w.Project.Cache, "agents", fmt.Sprintf("%s-%s-%.8x", w.profile.Name, libc, sha256.Sum256([]byte(w.profile.Package))))
	if !paths.Exists(folder) {
		w.note("%s is not installed here, so sbx installs %s, once for all your projects", name, w.profile.Package)
		if err := w.install(folder, libc); err != nil {
			return fmt.Errorf("install %s: %w\nInstall it yourself, on PATH or in the image, and sbx will use that copy", w.profile.Package, err)
		}
	}
	w.sealMu.Lock()
	w.other.mounts = []sandbox.Mount{{Source: folder, Target: agentFolder}}
	w.sealMu.Unlock()
	w.program = path.Join(agentFolder, cmp.Or(w.profile.Executable(folder, libc == musl), "bin/"+name))
	return nil
}

// libc names the C library of the run's image, as npm does.
func (s *supervisor) libc() string {
	files := layer.View{Layers: []string{"/"}}
	if p := s.image.pin; p != nil {
		files = s.Project.Images().View(p.Image)
	}
	// A system of glibc's may have musl beside it.
	if loaders, _ := files.Glob("/lib/ld-musl-*"); len(loaders) > 0 && !files.Has("/etc/ld.so.conf") {
		return musl
	}
	return "glibc"
}

// install has npm fill folder, through the proxy. Its registry is granted for that time alone.
func (w *agentWorker) install(folder, libc string) (err error) {
	if err := os.MkdirAll(filepath.Dir(folder), 0o700); err != nil {
		return err
	}
	abandoned, _ := fs.Glob(os.DirFS(filepath.Dir(folder)), "unfinished-*")
	for _, name := range abandoned {
		dir := filepath.Join(filepath.Dir(folder), name)
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > 2*installTimeout {
			_ = os.RemoveAll(dir) // it only takes room
		}
	}
	if w.other.installHome, err = os.MkdirTemp(filepath.Dir(folder), "unfinished-"); err != nil {
		return err
	}
	defer os.RemoveAll(w.other.installHome)
	defer w.meterTools(w.other.installHome).Close()
	w.steering.mu.Lock()
	defer w.steering.mu.Unlock()
	usual := withGrants(w.steering.approved, w.grants())
	wider := usual
	wider.Network.Allow = append(slices.Clone(usual.Network.Allow), "preset:npm")
	if err := w.proxy.Update(w.ctx, w.policyOf(wider)); err != nil {
		return err
	}
	output := w.window.Output("install")
	exit, err := w.runIn(w.ctx, installer, command.Command{JoinErr: true, Timeout: installTimeout, Args: command.NewWords(
		"npm", "install", "--global", "--prefix", sandbox.AgentHome+"/agent", "--ignore-scripts", "--libc="+libc,
		"--no-audit", "--no-fund", "--no-update-notifier", "--fetch-retries=1", w.profile.Package,
	)}, command.Streams{Out: output})
	if err := errors.Join(err, output.Close(), w.endContainer(installer), w.proxy.Update(w.ctx, w.policyOf(usual))); err != nil {
		return cmp.Or(w.interrupted(), err)
	}
	if exit.Status != 0 {
		return fmt.Errorf("npm ended with %s\n%s", exit, render.Cut(strings.TrimSpace(output.Excerpt()), 1500))
	}
	// npm passes over a platform's own package that it could not fetch.
	staged := filepath.Join(w.other.installHome, "agent")
	if len(w.profile.Executables) > 0 && w.profile.Executable(staged, libc == musl) == "" {
		return errors.New("npm did not fetch the program for this platform")
	}
	if err := os.Rename(staged, folder); err != nil && !paths.Exists(folder) { // another run may have been first
		return err
	}
	return nil
}

// installerPlan uses the host's programs, whatever the project's image is, since every project runs what it makes.
func (s *supervisor) installerPlan() (sandbox.Plan, error) {
	plan := sandbox.Plan{Dir: sandbox.AgentHome, Limits: machine.Limits(s.settings.Resources), Mounts: []sandbox.Mount{
		{Source: s.other.installHome, Target: sandbox.AgentHome, Writable: true},
	}}
	err := s.Project.machine().AddImage(&plan, s.Project.Path, s.path("root", string(installer)), s.proxy.Files(images.CAPath))
	plan.Env = append(plan.Env, s.proxy.Environment(proxyURL(), images.CAPath)...)
	return plan, err
}

// furnish puts the profile's settings and the person's instructions in a container's home. It works
// from inside, where a link that the agent left leads to nothing of the person's.
func (w *agentWorker) furnish(in role, launch agents.Launch, prompt string) error {
	files := maps.Clone(w.instructions)
	if name := w.profile.PromptFile; name != "" {
		files[name] = prompt
	}
	for name := range w.profile.Settings {
		present, _, err := w.shell(in, nil, `[ -f "$HOME/$1" ] && cat "$HOME/$1"`, name)
		if err != nil {
			return err
		}
		content, err := launch.SettingsFile(name, present)
		if err != nil {
			return fmt.Errorf("make ~/%s for %s: %w", name, w.profile.Name, err)
		}
		files[name] = string(content)
	}
	for name, content := range files {
		_, exit, err := w.shell(in, strings.NewReader(content), `to=$HOME/$1 && mkdir -p "${to%/*}" && rm -rf "$to" && cat >"$to"`, name)
		if err != nil {
			return err
		} else if exit.Status != 0 {
			return fmt.Errorf("~/%s cannot be written in the container (%s): look at its folder with `sbx exec`", name, exit)
		}
	}
	return nil
}

// shell runs a short script, and returns the start of what it printed.
func (w *agentWorker) shell(in role, input io.Reader, script, arg string) ([]byte, command.Exit, error) {
	var printed boundedBuffer
	cmd := command.Command{Args: command.NewWords("/bin/sh", "-c", script, "sh", arg), Timeout: time.Minute}
	exit, err := w.runIn(w.ctx, in, cmd, command.Streams{In: input, Out: &printed})
	if err != nil {
		return nil, exit, err
	}
	return printed.Bytes(), exit, nil
}

type boundedBuffer struct{ bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.Len() > maxSettings {
		return 0, io.ErrShortWrite
	}
	return b.Buffer.Write(data)
}
