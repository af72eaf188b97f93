package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sbx/checkpoint/tree"
	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/record"
	"sbx/runner/proof"
	"sbx/runner/report"
)

// Prove makes the trials, and keeps each result in the project's record before it passes that to show.
// Unless flags say otherwise, the settings are those of the run of that name, or of the latest if there is one.
func (p *Project) Prove(ctx context.Context, name string, flags Flags, trials []record.Trial, console Console, show func(record.Proof)) (err error) {
	if r, err := p.Run(name); err == nil {
		flags = r.withItsImage(flags.over(r.Flags))
	} else if !errors.Is(err, ErrNoRun) {
		return err
	}
	settings, err := p.triedSettings(flags)
	if err != nil {
		return err
	}
	setup, err := setupOf(settings)
	if err := errors.Join(err, p.checkMachine(ctx, settings, true)); err != nil {
		return err
	}
	bench := proof.Bench{Home: p.Home, Settings: settings, Modes: permittedModes(settings, flags)}
	if bench.Profiles = filepath.Join(p.Config, "agents"); flags.Agent != "" {
		if bench.Agent, err = p.profile(flags.Agent); err != nil {
			return err
		}
	}
	bench.UseImage = func(project, state, run string) error {
		trial := p.Folders
		trial.State = state
		return p.lendImage(settings, &Run{Project: trial.project(project), manifest: manifest{Name: run}})
	}
	if bench.Program, err = os.Executable(); err != nil {
		return err
	}
	if bench.Dir, err = os.MkdirTemp(p.State, "proof-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.clearBench(bench.Dir)) }()
	for _, trial := range trials {
		console.Say("trying: " + string(trial))
		result := bench.Try(ctx, trial)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if now, err := os.Executable(); err != nil || !isRunning(now) {
			return errors.New("sbx was replaced during the trial, so its result is not kept: run `sbx prove` again")
		}
		if result.Setup = setup; trial == record.HarnessTrial {
			result.Trial = report.HarnessTrial(flags.Agent)
		}
		if err := p.withClerk(ctx, func(c clerk) error { return c.keepProof(result) }); err != nil {
			return err
		}
		show(result)
	}
	return nil
}

// isRunning reports whether the file at path is this very program.
func isRunning(path string) bool {
	named, err := os.Stat(path)
	running, unknown := os.Stat("/proc/self/exe")
	return errors.Join(err, unknown) == nil && os.SameFile(named, running)
}

func (c clerk) keepProof(p record.Proof) error {
	text := fmt.Sprintf("%s %s: %s", p.Trial, p.Result, p.Evidence)
	if _, err := c.record.Append(record.Entry{Kind: record.KindProof, Text: text, Proof: &p}); err != nil {
		return err
	}
	return c.record.Sync()
}

// permittedModes returns the mode in force, after those stricter ones in which some listed model may work.
func permittedModes(c config.Config, f Flags) []config.Mode {
	modes := []config.Mode{config.Offline, config.Mixed, config.Online}
	return slices.DeleteFunc(modes[:slices.Index(modes, c.Mode)+1], func(mode config.Mode) bool {
		usable := func(m config.Model) bool { return egress.Permitted(mode, f.Permit(mode, m)) == nil }
		return mode != c.Mode && len(c.Models) > 0 && !slices.ContainsFunc(c.Models, usable)
	})
}

// clearBench removes the trials' projects and state, and the caches that those projects were given.
func (p *Project) clearBench(dir string) error {
	sites, err := subfolders(dir)
	for _, site := range sites {
		err = errors.Join(err, tree.RemoveAll(filepath.Join(p.Cache, "projects", p.project(filepath.Join(site, "project")).key)))
	}
	return errors.Join(err, tree.RemoveAll(dir))
}
