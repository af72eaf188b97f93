package runner

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"sbx/checkpoint/rules"
	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/render"
)

// barred returns the confidential patterns that may not be inside under c, each with the reason.
func (s *supervisor) barred(c config.Config) (map[string]string, error) {
	if len(c.Confidential) == 0 {
		return nil, nil
	}
	policy := s.Project.policyOf(c, nil)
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

// checkConfidential refuses a policy under which what is already inside could travel too far.
// The agent may have copied a path anywhere, so only a run that never had it is free of it.
func (s *supervisor) checkConfidential(next config.Config) error {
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
	return s.checkSkills(reasons)
}

// withhold settles what a new run is made without.
func (s *supervisor) withhold() error {
	reasons, err := s.barred(s.settings)
	if err != nil {
		return err
	}
	if err := s.checkSkills(reasons); err != nil {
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
	if err := s.checkConfidential(s.settings); err != nil {
		return err
	}
	if len(s.Withheld) > 0 {
		s.say("left out, as confidential, since this run began: %s", render.Some(s.Withheld))
	}
	return nil
}

// checkSkills refuses a barred skill, which the supervisor itself would put in every prompt.
func (s *supervisor) checkSkills(reasons map[string]string) error {
	for pattern, reason := range reasons {
		for _, skill := range []string{s.settings.Skill, s.settings.ShortSkill} {
			if skill == "" || !s.looping {
				continue
			}
			if name, inside := strings.CutPrefix(withoutLinks(skill), s.Project.Path+"/"); inside && rules.NewPatterns(asHidden(pattern)...).Covers(name, false) {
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
