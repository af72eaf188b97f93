package config

import (
	"cmp"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"sbx/internal/money"
)

// grant puts a trusted file over c.
func (c *Config) grant(f *file) error {
	if err := f.checkPaths(); err != nil {
		return err
	}
	// An empty command is a setting too: it takes back the one beneath.
	if slices.Contains(f.keys, "setup") {
		c.Setup = f.Setup
	}
	if slices.Contains(f.keys, "check") {
		c.Check = f.Check
	}
	if slices.Contains(f.keys, "skill") { // one skill's short form must not stand in for another
		c.Skill, c.ShortSkill = f.Skill, ""
	}
	if slices.Contains(f.keys, "model") {
		c.Models = f.Models
	}
	c.Image, c.Packages = cmp.Or(f.Image, c.Image), union(c.Packages, f.Packages)
	c.Mode = cmp.Or(f.Mode, c.Mode)
	c.Engine = cmp.Or(f.Engine, c.Engine)
	c.ShortSkill = cmp.Or(f.ShortSkill, c.ShortSkill)
	c.CommandTimeout = cmp.Or(f.CommandTimeout, c.CommandTimeout)
	c.Protect = append(c.Protect, f.Protect...)
	c.Include = append(c.Include, f.Include...)
	c.Hide = append(c.Hide, f.Hide...)
	c.Env = overlay(c.Env, f.Env)
	c.Services = overlay(c.Services, f.Services)
	c.classify(f, true)
	c.Gates.grant(f)
	c.Notify.grant(f)
	if slices.Contains(f.keys, "network.keep_sent") {
		c.Network.KeepSent = f.Network.KeepSent
	}
	c.Network = Network{
		KeepSent: c.Network.KeepSent,
		Project:  c.Network.Project,
		Named:    union(c.Network.Named, f.Network.Named),
		Allow:    union(c.Network.Allow, f.Network.Allow),
		Deny:     union(c.Network.Deny, f.Network.Deny),
		Publish:  slices.Concat(c.Network.Publish, f.Network.Publish),
		Hosts:    overlay(c.Network.Hosts, f.Network.Hosts),
		CA:       cmp.Or(f.Network.CA, c.Network.CA),
	}
	c.Secrets = slices.DeleteFunc(c.Secrets, func(s Secret) bool { return hasSecret(f.Secrets, s.Name) })
	c.Secrets = append(c.Secrets, f.Secrets...)
	c.addSecretFiles(f)
	c.Budget = Budget{
		USD:      cmp.Or(f.Budget.USD, c.Budget.USD),
		DailyUSD: cmp.Or(f.Budget.DailyUSD, c.Budget.DailyUSD),
		Tokens:   cmp.Or(f.Budget.Tokens, c.Budget.Tokens),
		Time:     cmp.Or(f.Budget.Time, c.Budget.Time),
		Steps:    cmp.Or(f.Budget.Steps, c.Budget.Steps),
	}
	c.Resources = Resources{
		Memory:    cmp.Or(f.Resources.Memory, c.Resources.Memory),
		CPUs:      cmp.Or(f.Resources.CPUs, c.Resources.CPUs),
		Processes: cmp.Or(f.Resources.Processes, c.Resources.Processes),
		Disk:      cmp.Or(f.Resources.Disk, c.Resources.Disk),
		Store:     cmp.Or(f.Resources.Store, c.Resources.Store),
	}
	return nil
}

// narrow applies one key of f as far as it takes something away. It reports
// whether c changed, and whether all that the key asks for now holds.
func (c *Config) narrow(f *file, key string, onceApproved bool) (changed, whole bool) {
	// A first cap is what lets a paid model start, so a stranger cannot set it.
	mayCap := onceApproved || c.Budget.USD != nil
	switch key {
	case "network.deny":
		return add(&c.Network.Deny, f.Network.Deny), true
	case "network.keep_sent": // a shorter time deletes copies and a longer one keeps them, so the approved time holds
		changed = onceApproved && c.Network.KeepSent != f.Network.KeepSent
		if changed {
			c.Network.KeepSent = f.Network.KeepSent
		}
		return changed, c.Network.KeepSent == f.Network.KeepSent
	case "publish":
		return c.Network.shut(f.Network.Publish), false
	case "confidential":
		return c.classify(f, onceApproved), true
	case "hide":
		return addPatterns(&c.Hide, f.Hide, nil)
	case "secret":
		return c.addSecretFiles(f), false
	case "protect":
		return addPatterns(&c.Protect, f.Protect, nil)
	case "mode":
		order := []Mode{Offline, Mixed, Online}
		rank := slices.Index(order, c.Mode)
		changed, whole = lower(&rank, slices.Index(order, f.Mode))
		c.Mode = order[rank]
		return changed, whole
	case "budget.steps":
		return lower(&c.Budget.Steps, f.Budget.Steps)
	case "budget.time":
		return lower(&c.Budget.Time, f.Budget.Time)
	case "budget.tokens":
		if c.Budget.Tokens == 0 && onceApproved {
			c.Budget.Tokens = f.Budget.Tokens
			return true, true
		}
		return lower(&c.Budget.Tokens, f.Budget.Tokens)
	case "budget.usd":
		return lowerCap(&c.Budget.USD, *f.Budget.USD, mayCap)
	case "budget.daily_usd":
		return lowerCap(&c.Budget.DailyUSD, *f.Budget.DailyUSD, mayCap)
	case "supervision":
		return c.Gates.tighten(f.Gates.Supervision)
	case "engine":
		return c.useEngine(f.Engine, onceApproved)
	case "image", "packages":
		return c.narrowImage(f, key, onceApproved)
	}
	return false, false
}

func (c *Config) addSecretFiles(f *file) (changed bool) {
	var files []string
	for _, secret := range f.Secrets {
		if path, isFile := strings.CutPrefix(secret.From, "file:"); isFile && InProject(f.sources.Project, path) {
			files = append(files, path)
		}
	}
	return add(&c.SecretFiles, files)
}

// repeats reports whether f says all that former said for key.
func (f *file) repeats(former *file, key string) bool {
	now, before := f.lookUp(key), former.lookUp(key)
	list, isList := now.([]any)
	if listed, wasList := before.([]any); isList && wasList {
		return !slices.ContainsFunc(listed, func(item any) bool {
			return !slices.ContainsFunc(list, func(other any) bool { return reflect.DeepEqual(item, other) })
		})
	}
	if key == "confidential" {
		return !slices.ContainsFunc(former.Confidential, func(class Class) bool { return !slices.ContainsFunc(f.Confidential, class.equal) }) &&
			slices.Equal(f.Network.Named, former.Network.Named)
	}
	return reflect.DeepEqual(now, before)
}

func lower[T cmp.Ordered](limit *T, to T) (changed, whole bool) {
	changed, whole = to < *limit, to <= *limit
	*limit = min(*limit, to)
	return changed, whole
}

func lowerCap(limit **money.Micros, to money.Micros, maySet bool) (changed, whole bool) {
	if *limit != nil {
		return lower(*limit, to)
	}
	if !maySet && to > 0 {
		return false, false
	}
	*limit = &to
	return true, true
}

// addPatterns leaves out the patterns that start with "!", which undo earlier ones. One that is listed
// already is added again if a "!" that may undo it follows it there, and not in both approved and patterns.
func addPatterns(list *[]string, patterns, approved []string) (changed, whole bool) {
	for _, pattern := range slices.DeleteFunc(slices.Clone(patterns), isException) {
		own := slices.DeleteFunc(exceptionsAfter(pattern, approved), func(p string) bool { return !slices.Contains(exceptionsAfter(pattern, patterns), p) })
		if !slices.Contains(*list, pattern) || slices.ContainsFunc(exceptionsAfter(pattern, *list), func(p string) bool { return !slices.Contains(own, p) }) {
			*list, changed = append(*list, pattern), true
		}
	}
	return changed, !slices.ContainsFunc(patterns, isException)
}

func isException(pattern string) bool { return strings.HasPrefix(pattern, "!") }

func exceptionsAfter(pattern string, list []string) (exceptions []string) {
	for _, p := range slices.Backward(list) {
		if p == pattern {
			return exceptions
		} else if isException(p) && mayOverlap(pattern, p[1:]) {
			exceptions = append(exceptions, p)
		}
	}
	return nil
}

// mayOverlap is false only where exception ends in a plain name that pattern cannot select.
func mayOverlap(pattern, exception string) bool {
	glob, name := path.Base(pattern), path.Base(exception)
	selects, _ := path.Match(glob, name) // it reads only stars as git does
	return selects || strings.Contains(name, "*") || strings.ContainsAny(glob+name, "?[\\ \r")
}

func add(list *[]string, more []string) (changed bool) {
	before := len(*list)
	*list = union(*list, more)
	return len(*list) > before
}

func union(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func overlay[V any](under, over map[string]V) map[string]V {
	if under == nil {
		return over
	}
	maps.Copy(under, over)
	return under
}

func hasSecret(secrets []Secret, name string) bool {
	return slices.ContainsFunc(secrets, func(s Secret) bool { return s.Name == name })
}
