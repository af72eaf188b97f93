package runner

import (
	"context"
	"errors"

	"sbx/internal/config"
	"sbx/runner/machine"
	"sbx/runner/models"
)

// Examine tries all that a run needs, with a real container.
func (p *Project) Examine(ctx context.Context, flags Flags) []machine.Finding {
	git, missing := machine.FindGit()
	loaded, err := p.settings(flags)
	findings := []machine.Finding{machine.Judge("git", git, missing), machine.Judge("settings", "valid", err)}
	if err == nil && loaded.Pending != nil {
		findings = append(findings, machine.Finding{Name: "approval", Result: machine.Lacking, Detail: loaded.Pending.Path + " is not approved: run `sbx approve`"})
	}
	err = p.prepare()
	if findings = append(findings, machine.Judge("state", p.State, err)); err == nil {
		findings = append(findings, p.machine().Examine(ctx, loaded.Config)...)
	}
	return append(findings, findModel(ctx, loaded.Config))
}

// findModel says which model a task would use.
func findModel(ctx context.Context, c config.Config) machine.Finding {
	if len(c.Models) > 0 {
		return machine.Judge("model", models.Describe(c.Models[0], models.Wish{}), nil)
	}
	found, err := models.Find(ctx, c.Mode, models.Wish{})
	if err != nil {
		return machine.Finding{Name: "model", Result: machine.Lacking, Detail: err.Error()}
	}
	return machine.Judge("model", found[0].Describe(c.Budget), nil)
}

// checkMachine fails if a run could not start here. It leaves the project alone.
func (p *Project) checkMachine(ctx context.Context, settings config.Config, waiveLimits bool) error {
	_, err := machine.FindGit()
	if err := errors.Join(err, p.prepare()); err != nil {
		return err
	}
	return p.machine().Check(ctx, settings, waiveLimits)
}
