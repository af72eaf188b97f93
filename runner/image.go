package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"sbx/checkpoint/hostgit"
	"sbx/checkpoint/tree"
	"sbx/egress"
	"sbx/images"
	"sbx/images/build"
	"sbx/images/layer"
	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/internal/render"
	"sbx/runner/imaging"
	"sbx/runner/machine"
	"sbx/runner/recipe"
	"sbx/sandbox"
)

// imageState is what a supervisor knows of its run's image. It is zero in the host image.
type imageState struct {
	pin       *imaging.Pin
	settings  config.ImageSettings // for the presets
	inspected *hostgit.Repo        // for a build's context, so that the import need not ask git again
	lacking   []string             // the agent's packages, if the gate's image could not be made with them
}

// openImage opens the proxy, and through it makes the run's image unless it has one that still holds.
func (s *supervisor) openImage(models []egress.Model) error {
	old, err := s.pinned()
	if err != nil {
		return err
	}
	next := &imaging.Pin{Setting: cmp.Or(s.flags.Image, s.settings.Image), FromFlag: s.flags.Image != "", Packages: s.settings.Packages}
	if old != nil && old.FromFlag && !next.FromFlag {
		next.Setting, next.FromFlag = old.Setting, true
	}
	if cmp.Or(next.Setting, config.HostImage) == config.HostImage {
		return errors.Join(s.leaveImage(old), s.openProxy(models))
	}
	r, err := s.recipeFor(old, next)
	if err != nil {
		return err
	}
	if r == nil {
		s.image = imageState{pin: old, settings: imaging.SettingsOf(s.Project.Images(), old.Base)}
		err = s.openProxy(models)
	} else {
		s.image.settings = imaging.SettingsOf(s.Project.Images(), images.Stack{})
		if err = s.openProxy(models); err == nil {
			err = s.keepIfFailed(s.makeImage(r, old, next))
		}
	}
	if err != nil {
		return err
	}
	return s.useImage()
}

func (s *supervisor) leaveImage(old *imaging.Pin) error {
	if len(s.settings.Packages) > 0 && s.flags.Image == "" {
		return errors.New(`packages needs an image other than this machine's own programs: set one, such as image = "debian:12"`)
	}
	if old == nil {
		return nil
	}
	s.SetUp = ""
	s.note("run %s leaves the image %s for this machine's own programs", s.Name, old.Setting)
	return os.Remove(s.path(imaging.PinFile))
}

// recipeFor returns what next must be made from, or nil if old still holds.
func (s *supervisor) recipeFor(old, next *imaging.Pin) (*recipe.Recipe, error) {
	if old == nil || old.Setting != next.Setting {
		return s.Project.readRecipe(next.Setting, s.settings)
	}
	usable := s.Project.Images().Has(old.Image.Layers...) && slices.Equal(old.Packages, next.Packages)
	if usable && old.Stamp == images.Stamp(old.Files...) && !s.approvedSince(old) {
		return nil, nil
	}
	r, err := s.Project.readRecipe(next.Setting, s.settings)
	switch changed := err != nil || r.Content != old.Content; {
	case !changed && usable && !s.approvedSince(old):
		return nil, nil
	case !changed:
		next.Pulled = old.Pulled // its tags may have moved
	case s.Task == "" && !s.inPlace():
	// A task's gates run in the image, and what it was made from may by now be the agent's work.
	case usable:
		s.say("%s has changed, and run %s keeps the image that it began with", render.Some(old.Files), s.Name)
		return nil, nil
	default:
		return nil, fmt.Errorf("the image of run %s must be made again, but %s has changed since: put it back, or start a new run", s.Name, render.Some(old.Files))
	}
	return r, err
}

// approvedSince reports whether the person has approved a base that old was made without.
func (s *supervisor) approvedSince(old *imaging.Pin) bool {
	if len(old.Unapproved) == 0 {
		return false
	}
	approved, _ := s.Project.approvedBases().Names() // what cannot be read approves nothing
	return slices.ContainsFunc(old.Unapproved, func(name string) bool { return slices.Contains(approved, name) })
}

// keepIfFailed keeps a new run whose image could not be made, since its record has the requests that left.
func (s *supervisor) keepIfFailed(failure error) error {
	if failure != nil && s.fresh && !s.inPlace() {
		_ = s.openWorkspace() // an import that is cut short, as by a stop, is left to the next start
		s.fresh = !s.has(manifestFile)
	}
	return failure
}

// useImage puts the pin on the record and in force.
func (s *supervisor) useImage() error {
	p := s.image.pin
	if _, err := s.record.Append(record.Entry{Kind: record.KindNote, Text: render.Cut(fmt.Sprintf("the image is %s, %s", p.Setting, p.Image.Digest), 2000)}); err != nil {
		return err
	}
	if p.Setup == "" {
		return nil
	}
	s.settings.Setup = strings.TrimSuffix(p.Setup+" && /bin/sh -c "+render.Shell(s.settings.Setup), " && /bin/sh -c ''")
	if s.window == nil { // its output is kept there
		return s.claimWindow()
	}
	return nil
}

// fitUpper makes the agent's writable layer one that belongs over the run's image. No container may be using it.
func (s *supervisor) fitUpper(dir string) error {
	if s.image.pin == nil {
		return nil
	}
	emptied, err := images.Fit(dir, s.image.pin.Image)
	if emptied {
		s.note("what was installed over another image does not carry over to this one")
	}
	return err
}

// addLayers gives plan the run's image, with the role's writable layer, and the agent's variables.
func (s *supervisor) addLayers(plan *sandbox.Plan, r role, image images.Stack) (err error) {
	view := s.Project.Images().View(image)
	cover := images.NewCover(view, s.proxy.Files(images.OwnCAPath))
	cover.AddAgent()
	if r == agent {
		plan.Upper, plan.Work, plan.Masked = s.workspace.Upper(), s.workspace.UpperWork(), append(plan.Masked, images.MarkPath)
		err = errors.Join(s.fitUpper(plan.Upper), cover.Uncover(plan.Upper))
	} else {
		plan.Upper, plan.Work = s.path("layers", string(r), "upper"), s.path("layers", string(r), "work")
		err = tree.RemoveAll(plan.Upper) // so that nothing an earlier check left there bears on this one
	}
	if err != nil {
		return err
	}
	plan.Env = slices.Concat(machine.AgentVariables(), image.Variables(), s.image.pin.Env, cover.Env, []string{"HOME=" + sandbox.AgentHome})
	return stack(plan, view, cover, s.path("root", string(r)))
}

// stack makes plan's root of an image and its cover, which it lays out in dir.
func stack(plan *sandbox.Plan, image layer.View, cover *images.Cover, dir string) error {
	top, err := cover.Lay(dir)
	plan.Layers = slices.Concat(image.Layers, []string{top})
	return err
}

// imageFor returns the image of the role's container. A gate's has the system packages that the agent
// installed, fetched afresh by name, so that nothing else that the agent did to its own can fake a pass.
func (s *supervisor) imageFor(r role) (images.Stack, error) {
	p, store := s.image.pin, s.Project.Images()
	if p == nil {
		return images.Stack{}, nil
	} else if r != gate {
		return p.Image, nil
	}
	before := store.View(p.Image)
	names, err := build.Added(before, layer.View{Layers: append(slices.Clone(before.Layers), s.workspace.Upper())})
	if s.image.lacking = nil; err != nil {
		return p.Image, fmt.Errorf("read which system packages were added: %w", err)
	} else if len(names) == 0 {
		return p.Image, nil
	}
	release, err := store.Hold(s.ctx)
	if err != nil {
		return p.Image, err
	}
	defer release()
	defer s.meterTools(string(store)).Close()
	built, err := s.builder().Install(s.ctx, p.Built, names)
	if err != nil {
		s.image.lacking = names
		return p.Image, s.interrupted()
	}
	p.Gate = built.Image.Layers
	return built.Image, p.Save(s.path())
}

// installLacking tries again, after a setup that may have added their sources, to give the gate the
// agent's packages. Without them a check could pass by skipping the tests that need them.
func (s *supervisor) installLacking(name string) (verdict, error) {
	if s.image.pin == nil {
		return held, nil
	}
	if _, err := s.container(gate); err != nil || s.image.lacking == nil {
		return held, err
	}
	args, err := build.InstallCommand(s.Project.Images().View(s.image.pin.Image), s.image.lacking)
	if err != nil {
		return verdict{}, err
	}
	v, err := s.script(gate, "install", "sudo -E "+commandLine(args), name+"-packages")
	if !v.passed {
		v.problem = "the system packages that were added (" + render.Some(s.image.lacking) + ") cannot be installed afresh for the gates: " +
			"remove those that the image's sources lack, or have `setup` install them"
	}
	return v, err
}
