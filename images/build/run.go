package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/sys/user"

	"sbx/images"
	"sbx/images/layer"
	"sbx/internal/render"
	"sbx/sandbox"
	"sbx/sandbox/command"
)

// scriptPath is where a step finds the here-document that it is to run as a program.
const scriptPath = images.OwnFolder + "/script"

// A Step is one command, to be run sealed over an image.
type Step struct {
	Built
	Command command.Command
	Env     []string
	Mounts  []sandbox.Mount
	Offline bool   // it gets no way out at all
	Upper   string // takes what it writes
	Scratch string // an empty folder beside Upper
}

// A mount is the options of one --mount, by their usual names.
type mount map[string]string

func (in instruction) mounts() (all []mount, err error) {
	usual := map[string]string{"dst": "target", "destination": "target", "src": "source", "readonly": "ro", "readwrite": "rw"}
	for _, flag := range in.flags("mount") {
		m := mount{"type": "bind"}
		for option := range strings.SplitSeq(flag, ",") {
			name, value, _ := strings.Cut(option, "=")
			name = strings.ToLower(name)
			m[cmp.Or(usual[name], name)] = value
		}
		options, known := map[string]string{"bind": "from source ro rw", "cache": "id sharing ro rw mode uid gid", "tmpfs": "size"}[m["type"]]
		if !known {
			return nil, fmt.Errorf("RUN --mount=type=%s is not supported: only bind, cache and tmpfs are, "+
				"and a [[secret]] reaches its hosts through the proxy", render.Line(m["type"], 40))
		}
		for _, name := range slices.Sorted(maps.Keys(m)) {
			if !slices.Contains(strings.Fields("type target "+options), name) {
				return nil, fmt.Errorf("the option %s of RUN --mount=type=%s is not supported", render.Line(name, 40), m["type"])
			}
		}
		if m["target"] == "" {
			return nil, errors.New("a mount needs a target")
		}
		all = append(all, m)
	}
	return all, nil
}

func (m mount) isOn(option string) bool {
	value, given := m[option]
	return given && value != "false"
}

// command returns what a RUN starts, and the program that belongs at scriptPath, if any.
func (p *progress) command(in instruction) (args []string, program string) {
	if in.Attributes["json"] {
		return in.words, ""
	}
	text := in.words[0]
	if only, _ := parser.ParseHeredoc(text); only != nil && len(in.Heredocs) == 1 && len(strings.Fields(text)) == 1 {
		if text = content(in.Heredocs[0]); strings.HasPrefix(text, "#!") {
			return []string{scriptPath}, text
		}
	} else {
		for _, document := range in.Heredocs {
			text += "\n" + document.Content + document.Name
		}
	}
	if len(p.Image.Shell) == 0 {
		return []string{"/bin/sh", "-c", text}, ""
	}
	return append(slices.Clone(p.Image.Shell), text), ""
}

func content(document parser.Heredoc) string {
	if document.Chomp {
		return parser.ChompHeredocContent(document.Content)
	}
	return document.Content
}

func (p *progress) run(ctx context.Context, in instruction) error {
	args, program := p.command(in)
	mounts, err := in.mounts()
	if err := errors.Join(err, p.makeWorkingDir(ctx, in)); err != nil {
		return err
	}
	bound, sums := make([]transfer, len(mounts)), make([]string, len(mounts))
	for i, m := range mounts {
		for _, name := range []string{"target", "source", "id"} {
			if m[name], err = p.expand(m[name], p.variables()); err != nil {
				return err
			}
		}
		if m["target"] = p.inside(m["target"]); m["type"] == "bind" {
			if bound[i], sums[i], err = p.bind(ctx, m); err != nil {
				return err
			}
		}
	}
	step := Step{Built: p.Built, Env: p.variables(), Offline: in.flag("network") == "none"}
	step.Command = command.Command{Args: command.NewWords(args...), Dir: p.inside(".")}
	inputs := []any{args, program, mounts, sums, step.Env, step.Offline, step.Command.Dir, p.Image.User}
	return p.addLayer(ctx, &p.Image, in.Original, inputs, func(upper string) error {
		return p.Store.WithScratch(func(dir string) error {
			if program != "" {
				step.Mounts = append(step.Mounts, sandbox.Mount{Source: dir + "/script", Target: scriptPath})
				if err := os.WriteFile(dir+"/script", []byte(program), 0o755); err != nil {
					return err
				}
			}
			for i, m := range mounts {
				if m["type"] == "bind" {
					copied := filepath.Join(dir, fmt.Sprint(i))
					if err := bound[i].into(ctx, copied, sums[i]); err != nil {
						return err
					}
					m["source"] = filepath.Join(copied, bound[i].to)
				}
			}
			return p.runMounted(ctx, step, mounts, upper)
		})
	})
}

// bind plans a copy of what a bind mount shows, so that the step sees nothing that the context lacks.
func (p *progress) bind(ctx context.Context, m mount) (t transfer, sum string, err error) {
	if t.from, err = p.source(ctx, m["from"]); err != nil {
		return t, "", err
	}
	t.names, t.to = []string{cmp.Or(m["source"], "/")}, "/bound"
	sum, err = t.carry(ctx, nil)
	return t, sum, err
}

func (p *progress) runMounted(ctx context.Context, step Step, mounts []mount, upper string) error {
	cacheOf := func(m mount) string { return images.Key(p.Scope, cmp.Or(m["id"], m["target"])) }
	// Two builds take their caches in the same order, so neither waits for ever.
	slices.SortStableFunc(mounts, func(a, b mount) int { return strings.Compare(cacheOf(a), cacheOf(b)) })
	caches := map[string]string{}
	for _, m := range mounts {
		target, err := p.Store.View(p.Image).Find(m["target"])
		if err != nil {
			return err
		}
		shown := sandbox.Mount{Target: "/" + target.Path, Writable: !m.isOn("ro")}
		switch name := cacheOf(m); {
		case m["type"] == "bind":
			shown.Source, shown.Writable = m["source"], m.isOn("rw")
		case m["type"] == "cache" && caches[name] == "":
			var release func()
			if caches[name], release, err = p.Store.Mount(ctx, name); err != nil {
				return err
			}
			defer release()
			fallthrough
		case m["type"] == "cache":
			shown.Source = caches[name]
		}
		step.Mounts = append(step.Mounts, shown)
	}
	return p.runAs(ctx, step, p.Image.User, upper)
}

// runAs runs step as a user of its image, and leaves in upper only what the command wrote.
func (b *Builder) runAs(ctx context.Context, step Step, name, upper string) error {
	view := b.Store.View(step.Image)
	passwd, _ := view.Text("/etc/passwd") // an id needs no entry
	group, _ := view.Text("/etc/group")
	if name == "" || name == "root" {
		name = "0"
	}
	who, err := user.GetExecUser(name, &user.ExecUser{Home: "/"}, strings.NewReader(passwd), strings.NewReader(group))
	if err != nil {
		return fmt.Errorf("USER %s: %w", render.Line(name, 60), err)
	}
	step.Command.Root, step.Command.UID, step.Command.GID = true, who.Uid, who.Gid
	step.Env, step.Upper = append([]string{"HOME=" + who.Home}, step.Env...), upper
	return b.Store.WithScratch(func(scratch string) error {
		step.Scratch = scratch
		if err := b.Run(ctx, step); err != nil {
			return err
		}
		return layer.Adopt(upper)
	})
}
