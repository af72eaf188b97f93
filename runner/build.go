package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/rules"
	"sbx/images"
	"sbx/images/build"
	"sbx/images/layer"
	"sbx/internal/config"
	"sbx/internal/paths"
	"sbx/internal/record"
	"sbx/runner/imaging"
	"sbx/runner/machine"
	"sbx/runner/recipe"
	"sbx/sandbox"
	"sbx/sandbox/command"
)

const buildStepTimeout = 2 * time.Hour

// makeImage makes next from r, and pins the run to it.
func (s *supervisor) makeImage(r *recipe.Recipe, old, next *imaging.Pin) error {
	release, err := s.Project.Images().Hold(s.ctx)
	if err != nil {
		return err
	}
	defer release()
	defer s.meterTools(string(s.Project.Images())).Close()
	maker := imaging.Maker{
		Builder: s.builder(), Settings: s.settings, Home: s.Project.Home, Project: s.Project.Path,
		Approvals: s.Project.approvedBases(), Approving: Approving(s.flags.Config), Named: s.flags.Image != "",
		Context: s.buildContext, Transport: s.proxy.Transport, Say: s.say, Note: s.note, Progress: s.console.Progress,
		Enforce: func(c config.Config) error {
			s.image.settings = c.Network.Image
			return s.proxy.Update(s.ctx, s.policyOf(c))
		},
	}
	if err := maker.Make(s.ctx, r, old, next); err != nil {
		return err
	}
	if old == nil || old.Image.Top() != next.Image.Top() {
		s.SetUp = ""
	}
	s.image.pin = next
	s.say("image %s is %.19s", next.Setting, next.Image.Digest)
	return next.Save(s.path())
}

// buildContext refuses one that holds the person's own folders.
func (s *supervisor) buildContext(r *recipe.Recipe) (layer.View, error) {
	p := s.Project
	for _, own := range []string{p.Home, p.State, p.Cache} {
		if paths.Within(own, r.Context) {
			return layer.View{}, fmt.Errorf("%s holds %s, so it cannot be a build's context: give the Dockerfile a folder of its own", r.Context, own)
		}
	}
	git, err := hostgit.Find(p.Path)
	if err != nil {
		return layer.View{}, err
	}
	repo, err := git.Inspect(s.ctx, p.Path)
	if err != nil {
		return layer.View{}, err
	}
	s.image.inspected = repo
	project := recipe.Project{Path: p.Path, KeptOut: keptOut(s.settings)}
	return project.Context(r, repo, rules.NewPatterns(s.settings.Include...), p.Config+"/config.toml")
}

func (s *supervisor) builder() *build.Builder {
	return &build.Builder{
		Store: s.Project.Images(), Scope: s.Project.key, Run: s.runStep, Fetch: s.proxy.Transport(),
		Say: func(message string) {
			s.console.Progress.Show("")
			s.tell(record.KindNote, "%s", message)
		},
	}
}

// runStep runs one step of a build in a container of its own, which has none of the workspace.
func (s *supervisor) runStep(ctx context.Context, step build.Step) error {
	view := s.Project.Images().View(step.Image)
	cover := images.NewCover(view, s.proxy.Files(images.OwnCAPath))
	plan := sandbox.Plan{
		Upper: step.Upper, Work: step.Scratch + "/work", KeepTmp: true, Dir: "/", Mounts: step.Mounts, Limits: machine.Limits(s.settings.Resources),
		Env: slices.Concat(step.Env, cover.Env, s.proxy.Environment(proxyURL(), images.OwnCAPath)),
	}
	if err := stack(&plan, view, cover, step.Scratch+"/cover"); err != nil {
		return err
	}
	s.sealMu.Lock()
	container, err := s.start(builder, plan, !step.Offline)
	s.sealMu.Unlock()
	if err != nil {
		return err
	}
	output := &stepOutput{show: s.console.Progress.Show}
	step.Command.JoinErr, step.Command.Timeout = true, buildStepTimeout
	exit, err := container.Run(ctx, step.Command, command.Streams{Out: output})
	s.console.Progress.Show("")
	if err := errors.Join(err, s.endContainer(builder)); err != nil {
		return err
	}
	switch tail := lastLines(string(output.tail), 20, "\n"); {
	case exit.Timeout > 0:
		return fmt.Errorf("it took over %g hours, the most that a step may: split it into several\n%s", buildStepTimeout.Hours(), tail)
	case exit.Status != 0:
		return fmt.Errorf("%s\n%s", exit, tail)
	}
	return nil
}

// stepOutput keeps the end of what a step prints, and shows its last line.
type stepOutput struct {
	tail []byte
	show func(line string)
}

func (o *stepOutput) Write(data []byte) (int, error) {
	const kept = 4096
	o.tail = append(o.tail, data...)
	o.tail = o.tail[max(0, len(o.tail)-kept):]
	o.show(lastLines(string(o.tail), 1, ""))
	return len(data), nil
}
