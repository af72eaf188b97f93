package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"sbx/internal/config"
	"sbx/internal/paths"
	"sbx/internal/render"
)

// settingsFile returns the real path of the file that --config names, or else of sbx.toml.
func (p *Project) settingsFile(flag string) string {
	return paths.WithoutLinks(cmp.Or(flag, filepath.Join(p.Path, "sbx.toml")))
}

// follows reports whether, with those flags, the run takes its settings from file.
func (r *Run) follows(flags Flags, file string) bool {
	return r.Project.settingsFile(flags.Config) == r.Project.settingsFile(file)
}

// Reload brings the approved mode, network settings and services into the running runs that follow
// file, or sbx.toml when that is empty. The error names each run that did not take them.
func (p *Project) Reload(ctx context.Context, file string) (took []Steered, err error) {
	starting := p.unlisted() // first, so that a run that is listed meanwhile is not missed
	runs, unread := p.Runs()
	runs = append(runs, slices.DeleteFunc(starting, func(r *Run) bool {
		return slices.ContainsFunc(runs, func(listed *Run) bool { return listed.Name == r.Name })
	})...)
	took, failures := make([]Steered, len(runs)), make([]error, len(runs))
	var asking sync.WaitGroup
	for i, r := range runs {
		asking.Go(func() { took[i], failures[i] = r.steer(ctx, order{File: p.settingsFile(file)}, Console{}) })
	}
	asking.Wait()
	return slices.DeleteFunc(took, func(done Steered) bool { return !done.Running }), errors.Join(append(failures, unread)...)
}

// Approving returns the arguments that approve the project's file, or the one that --config named.
func Approving(file string) string {
	if file == "" {
		return "approve"
	}
	return "approve --config " + render.Shell(file)
}

// reload takes nothing from whoever asks: it reads the files as a start would. The caller holds the steering's lock.
func (s *supervisor) reload(file string) (done Steered, err error) {
	if !s.follows(s.flags, file) {
		return Steered{OtherFile: s.Project.settingsFile(s.flags.Config)}, nil
	}
	loaded, err := s.Project.settings(s.flags)
	if err != nil {
		return done, err
	}
	if loaded.Pending != nil {
		return done, fmt.Errorf("%s has changed again: run `sbx %s`", loaded.Pending.Path, Approving(s.flags.Config))
	}
	next := loaded.Config
	done.Waiting = waiting(s.steering.started, next)
	wider := widens(s.steering.approved, next)
	// The new hosts were approved beside the new limits, and not beside the old ones.
	if looser := looserThan(s.steering.started, next); wider && len(looser) > 0 {
		return done, fmt.Errorf("the new settings allow more, together with changes to %s that a running container cannot take: "+
			"`sbx stop --name %s`, and start it again", strings.Join(looser, " and "), s.Name)
	}
	granted := withGrants(next, s.grants())
	if err := s.checkConfidential(granted); err != nil && wider {
		return done, err
	} else if err != nil { // which is no reason to go on allowing what the person took away
		done.Caveats = append(done.Caveats, err.Error())
	}
	if err := s.enforce(granted, &done); err != nil {
		return done, err
	}
	s.steering.approved, s.steering.keepDisputed = next, false
	return done, nil
}

// widens reports whether next may let out anything that now does not.
func widens(now, next config.Config) bool {
	return now.Mode != next.Mode && next.Mode != config.Offline ||
		!within(next.Network.Allow, now.Network.Allow) || !within(now.Network.Deny, next.Network.Deny) ||
		!reflect.DeepEqual(next.Network.Publish, now.Network.Publish) ||
		!entriesWithin(next.Network.Hosts, now.Network.Hosts) || !entriesWithin(next.Services, now.Services) ||
		next.Network.CA != "" && next.Network.CA != now.Network.CA
}

// looserThan names the settings by which a run that started with started holds more than next would give it.
func looserThan(started, next config.Config) (keys []string) {
	if !within(next.Hide, started.Hide) {
		keys = append(keys, "hide")
	}
	if !within(started.Secrets, next.Secrets) {
		keys = append(keys, "secret")
	}
	return keys
}

func within[T any](some, all []T) bool {
	return !slices.ContainsFunc(some, func(one T) bool {
		return !slices.ContainsFunc(all, func(other T) bool { return reflect.DeepEqual(one, other) })
	})
}

func entriesWithin[V any](some, all map[string]V) bool {
	for key, value := range some {
		if other, found := all[key]; !found || !reflect.DeepEqual(other, value) {
			return false
		}
	}
	return true
}

// waiting names the settings of next that differ from those that a run started with, and that it cannot take.
func waiting(started, next config.Config) (keys []string) {
	fixed := func(c config.Config) map[string]any {
		return map[string]any{
			"engine": c.Engine, "image": c.Image, "packages": c.Packages,
			"setup": c.Setup, "check": c.Check, "protect": c.Protect, "include": c.Include, "hide": c.Hide, "env": c.Env,
			"skill": c.Skill, "skill_short": c.ShortSkill, "command_timeout": c.CommandTimeout, "model": c.Models,
			"secret": c.Secrets, "confidential": c.Confidential, "budget": c.Budget, "resources": c.Resources, "notify": c.Notify,
			"build": c.Gates.Build, "build_steps": c.Gates.BuildSteps, "tests": c.Gates.Tests, "measure": c.Gates.Measure,
			"routes": c.Gates.Routes, "skills": c.Gates.Skills, "supervision": c.Gates.Supervision,
		}
	}
	before, after := fixed(started), fixed(next)
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if !reflect.DeepEqual(before[key], after[key]) {
			keys = append(keys, key)
		}
	}
	if started.Mode != next.Mode && len(next.Models) > 0 {
		keys = append(keys, "the choice of model by mode")
	}
	return keys
}

// checkCurrent refuses settings that were replaced before the run's lock was held, when Reload could not find it.
func (s *supervisor) checkCurrent() error {
	loaded, err := s.Project.settings(s.flags)
	if s.steering.started = loaded.Config; err == nil && widens(loaded.Config, s.steering.approved) {
		return errors.New("the network settings changed while the run was starting: start it again")
	}
	return err
}
