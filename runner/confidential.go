package runner

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"sbx/checkpoint/rules"
	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/paths"
	"sbx/internal/render"
)

// barred returns the confidential patterns that may not be inside under c, each with the reason.
func (s *supervisor) barred(c config.Config) (map[string]string, error) {
	if len(c.Confidential) == 0 {
		return nil, nil
	}
	policy := s.Project.policyOf(c, nil)
	policy.Network.Image = s.image.settings
	for _, model := range s.settings.Models {
		policy.Models = append(policy.Models, egress.Model{Model: model})
	}
	destinations, err := egress.Destinations(s.ctx, policy)
	if err != nil {
		return nil, err
	}
	reasons := map[string]string{}
	for _, class := range c.Confidential {
		if i := slices.IndexFunc(destinations, func(d egress.Destination) bool { return !d.Admits(class) }); i >= 0 {
			reasons[class.Pattern] = fmt.Sprintf("its class is %s, and %s reaches further", class.Reach, destinations[i].Grant)
		}
	}
	return reasons, nil
}

// checkConfidential is checkClasses with the classes that were written since the run started too, which need no approval.
func (s *supervisor) checkConfidential(next config.Config) error {
	loaded, err := s.Project.settings(s.flags)
	if err != nil {
		return err
	}
	// A file that awaits approval names no hosts, which makes no new class of one that it had.
	added := slices.DeleteFunc(loaded.Config.Confidential, func(class config.Class) bool {
		return slices.ContainsFunc(next.Confidential, func(had config.Class) bool { return had.Pattern == class.Pattern && had.Reach == class.Reach })
	})
	next.Confidential = slices.Concat(next.Confidential, added)
	return s.checkClasses(next)
}

// checkNewClasses keeps the person's files from coming into a running container under a class that it started without.
func (s *supervisor) checkNewClasses() error {
	s.steering.mu.Lock()
	defer s.steering.mu.Unlock()
	if !s.steering.open { // the start has just checked
		return nil
	}
	return s.checkConfidential(withGrants(s.steering.approved, s.grants()))
}

// checkClasses refuses a policy under which what is already inside could travel too far.
// The agent may have copied a path anywhere, so only a run that never had it is free of it.
func (s *supervisor) checkClasses(next config.Config) error {
	reasons, err := s.barred(next)
	if err != nil {
		return err
	}
	var inside []string
	for _, pattern := range slices.Sorted(maps.Keys(reasons)) {
		if !slices.Contains(s.Withheld, pattern) {
			inside = append(inside, fmt.Sprintf("%s (%s)", pattern, reasons[pattern]))
		}
	}
	if len(inside) > 0 {
		return fmt.Errorf("run %s was made with paths inside that could then travel too far: %s. "+
			"Do without that, or start a new run, which leaves them out: `sbx up \"TASK\"` or `sbx up --name NEW -- COMMAND`",
			s.Name, render.Some(inside))
	}
	return s.checkBarred(reasons)
}

// withhold settles what a new run is made without.
func (s *supervisor) withhold() error {
	reasons, err := s.barred(s.settings)
	if err != nil {
		return err
	}
	if err := s.checkBarred(reasons); err != nil {
		return err
	}
	s.Withheld = slices.Sorted(maps.Keys(reasons))
	for _, pattern := range s.Withheld {
		s.note("left out, as confidential: %s (%s)", pattern, reasons[pattern])
	}
	return nil
}

// resumeWithheld checks a run that exists against today's settings.
func (s *supervisor) resumeWithheld() error {
	if s.proxy == nil { // nothing can leave, as during a restore
		return nil
	}
	if err := s.checkClasses(s.settings); err != nil {
		return err
	}
	if len(s.Withheld) > 0 {
		s.say("left out, as confidential, since this run began: %s", render.Some(s.Withheld))
	}
	return nil
}

// checkBarred refuses what leaving the patterns out would not keep in.
func (s *supervisor) checkBarred(reasons map[string]string) error {
	patterns := slices.Sorted(maps.Keys(reasons))
	hidden := rules.NewPatterns(asHidden(patterns...)...)
	for _, pattern := range patterns {
		typed, found := s.Project.meantBy(pattern)
		name, inside := strings.CutPrefix(found, s.Project.Path+"/")
		if info, err := os.Stat(found); err == nil && inside && name != typed && !hidden.Covers(name, info.IsDir()) &&
			!hidden.Covers(name+strings.TrimPrefix(strings.TrimPrefix(pattern, "/"), typed), false) {
			return fmt.Errorf("the confidential pattern %s would leave %s inside, which differs from %s only by a link or by case: "+
				"give that path a class too", pattern, name, typed)
		}
	}
	return s.checkSkills(reasons)
}

// meantBy returns the names that pattern begins with, up to a wildcard, and the real path that a person would take them for.
func (p *Project) meantBy(pattern string) (typed, found string) {
	found = p.Path
	for name := range strings.SplitSeq(strings.Trim(pattern, "/"), "/") {
		if strings.ContainsAny(name, `*?[\`) {
			break
		}
		if typed = path.Join(typed, name); !paths.Exists(filepath.Join(found, name)) {
			entries, _ := os.ReadDir(found) // what cannot be listed cannot be brought in
			if i := slices.IndexFunc(entries, func(e os.DirEntry) bool { return strings.EqualFold(e.Name(), name) }); i >= 0 {
				name = entries[i].Name()
			}
		}
		found = filepath.Join(found, name)
	}
	return typed, paths.WithoutLinks(found)
}

// checkSkills refuses a barred skill, which the supervisor itself would put in every prompt.
func (s *supervisor) checkSkills(reasons map[string]string) error {
	for pattern, reason := range reasons {
		for _, skill := range []string{s.settings.Skill, s.settings.ShortSkill} {
			if skill == "" || !s.looping {
				continue
			}
			if name, inside := strings.CutPrefix(paths.WithoutLinks(skill), s.Project.Path+"/"); inside && rules.NewPatterns(asHidden(pattern)...).Covers(name, false) {
				return fmt.Errorf("the skill %s goes into every prompt, but it is confidential: %s. Use another skill, or do without that", name, reason)
			}
		}
	}
	return nil
}

// asHidden returns confidential patterns as patterns to hide. All that is in a folder is hidden as
// the folder, which in place also covers the files that the person adds to it later.
func asHidden(confidential ...string) (patterns []string) {
	for _, typed := range confidential {
		// An accent looks the same in each, and the file's name may have either.
		for _, pattern := range slices.Compact([]string{typed, norm.NFC.String(typed), norm.NFD.String(typed)}) {
			if folder, whole := strings.CutSuffix(pattern, "/**"); whole && folder != "" {
				patterns = append(patterns, "/"+strings.TrimPrefix(folder, "/")+"/")
			}
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// mayInherit reports whether earlier never had what r is made without.
func (r *Run) mayInherit(earlier *Run) bool {
	return !slices.ContainsFunc(r.Withheld, func(pattern string) bool { return !slices.Contains(earlier.Withheld, pattern) })
}

// cacheDir holds the role's caches. Only runs that are made without the same paths share them.
func (r *Run) cacheDir(of role) string {
	name := string(of)
	if len(r.Withheld) > 0 {
		name += fmt.Sprintf("-%.12x", sha256.Sum256([]byte(strings.Join(r.Withheld, "\n"))))
	}
	return filepath.Join(r.Project.Cache, "projects", r.Project.key, name)
}
