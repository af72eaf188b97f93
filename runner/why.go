package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"sbx/audit"
	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/record"
)

// An Explanation is what the policy in force says of one request, and what it has said before.
type Explanation struct {
	Run       string   `json:"run,omitempty"`
	Running   bool     `json:"running"`
	Mode      string   `json:"mode"`
	Method    string   `json:"method"`
	Host      string   `json:"host"`
	Port      uint16   `json:"port"`
	Path      string   `json:"path"`
	Verdict   string   `json:"verdict"`
	Rule      string   `json:"rule"`
	Source    string   `json:"source"` // where Rule comes from
	Reason    string   `json:"reason,omitempty"`
	Fix       string   `json:"fix,omitempty"`
	Limits    []string `json:"limits,omitempty"`  // the terms of the [[publish]] tables that Rule names
	Pending   string   `json:"pending,omitempty"` // a settings file that awaits approval
	Approving string   `json:"-"`                 // the arguments that approve it
	audit.Verdicts
}

// Why explains the verdict on question for the run of that name, or for the latest, or else
// for a run that started now. It looks nothing up, reads no secret and asks no supervisor.
func (p *Project) Why(ctx context.Context, name, question string) (Explanation, error) {
	r, err := p.Run(name)
	if errors.Is(err, ErrNoRun) {
		r, err = &Run{Project: p}, nil
	}
	if err != nil {
		return Explanation{}, err
	}
	e := Explanation{Run: r.Name, Verdicts: audit.Verdicts{Past: []audit.Group{}}}
	if r.Name != "" {
		if e.Verdicts, err = audit.ReadVerdicts(p.runRecord(r.Name), question); err != nil {
			return e, err
		}
		if e.Running, err = r.Running(); err != nil {
			return e, err
		}
	}
	policy := e.InForce
	loaded, broken := p.settings(r.Flags)
	if e.Running = e.Running && policy != nil; !e.Running {
		if broken != nil {
			return e, broken
		}
		described, err := egress.Describe(ctx, r.likelyPolicy(withGrants(loaded.Config, r.grants())))
		if err != nil {
			return e, err
		}
		policy = &described
	}
	judge, err := egress.NewJudge(*policy)
	if err != nil {
		return e, err
	}
	request, _, err := judge.Ask(question)
	if err != nil {
		return e, err
	}
	verdict, terms, err := judge.Foresee(request, r.publishing())
	if e.Limits = terms; err != nil {
		return e, err
	}
	e.Mode, e.Method, e.Host, e.Port, e.Path = policy.Mode, request.Method, request.Host, request.Port, request.Path
	e.Verdict, e.Rule, e.Reason, e.Fix = record.Refused, verdict.Rule, verdict.Reason, verdict.Fix
	if verdict.Allowed {
		e.Verdict = record.Allowed
	} else if e.Fix == "" {
		e.Fix = r.takeBack(verdict.Rule)
	}
	if e.Source = r.sourceOf(verdict, *policy); loaded.Pending != nil {
		e.Pending, e.Approving = loaded.Pending.Path, Approving(r.Flags.Config)
	}
	return e, nil
}

// sourceOf says where the rule that decided comes from.
func (r *Run) sourceOf(verdict egress.Verdict, policy record.Policy) string {
	list, rules := config.DenyList, policy.Deny
	if verdict.Allowed {
		list, rules = config.AllowList, policy.Allow
	}
	if slices.ContainsFunc(policy.Publish, func(l record.Limit) bool { return l.Name() == verdict.Rule }) {
		return "[[publish]] in the settings"
	}
	same, own := sameAs(verdict.Rule), r.grants()
	if !slices.ContainsFunc(rules, func(rule record.Rule) bool { return cmp.Or(rule.From, rule.Rule) == verdict.Rule }) {
		return "built into sbx"
	}
	if where := config.Origin(r.Project.Sources(r.Flags.Config), list, same); where != "" {
		return where
	}
	if slices.ContainsFunc(*own.Rules(list), same) {
		return "`sbx " + string(list) + "`, for this run"
	}
	if name, isService := strings.CutPrefix(verdict.Rule, "service:"); isService {
		return "[service." + name + "] in the settings"
	}
	return "the settings that the run was started with"
}
