package runner

import (
	"cmp"
	"time"

	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/runner/gates"
	"sbx/runner/models"
)

// Flags are settings from the command line. They beat every file, and a task keeps
// them, so that a bare `up` resumes as it began. Paths are absolute.
type Flags struct {
	Config         string        `json:"config,omitempty"`
	Image          string        `json:"image,omitempty"`
	Mode           config.Mode   `json:"mode,omitempty"`
	Engine         config.Engine `json:"engine,omitempty"`
	Check          *string       `json:"check,omitempty"` // empty for no check at all
	Skill          string        `json:"skill,omitempty"`
	ShortSkill     string        `json:"skill_short,omitempty"`
	Budget         *money.Micros `json:"budget,omitempty"`
	MaxSteps       int           `json:"max_steps,omitempty"`
	MaxTokens      int           `json:"max_tokens,omitempty"`
	MaxTime        time.Duration `json:"max_time,omitempty"`
	CommandTimeout time.Duration `json:"command_timeout,omitempty"`
	WaiveLimits    bool          `json:"waive_limits,omitempty"`
	Ports          Ports         `json:"ports,omitempty"`
	InPlace        bool          `json:"-"`               // the manifest keeps it
	Agent          string        `json:"agent,omitempty"` // works in place of the loop

	NewPlan     *NewPlan           `json:"new_plan,omitempty"`
	Plan        bool               `json:"plan,omitempty"` // the work comes from the project's plan
	Role        gates.Role         `json:"role,omitempty"`
	Supervision config.Supervision `json:"-"` // the run keeps it apart, since it can change meanwhile
	Stages      string             `json:"-"` // its progress keeps them
	models.Wish
}

// over returns f, with kept filling in what f leaves out.
func (f Flags) over(kept Flags) Flags {
	if f.Skill == "" {
		f.Skill, f.ShortSkill = kept.Skill, cmp.Or(f.ShortSkill, kept.ShortSkill)
	}
	return Flags{
		Config:         cmp.Or(f.Config, kept.Config),
		Image:          cmp.Or(f.Image, kept.Image),
		Mode:           cmp.Or(f.Mode, kept.Mode),
		Engine:         cmp.Or(f.Engine, kept.Engine),
		Check:          cmp.Or(f.Check, kept.Check),
		Skill:          f.Skill,
		ShortSkill:     f.ShortSkill,
		Budget:         cmp.Or(f.Budget, kept.Budget),
		MaxSteps:       cmp.Or(f.MaxSteps, kept.MaxSteps),
		MaxTokens:      cmp.Or(f.MaxTokens, kept.MaxTokens),
		MaxTime:        cmp.Or(f.MaxTime, kept.MaxTime),
		CommandTimeout: cmp.Or(f.CommandTimeout, kept.CommandTimeout),
		WaiveLimits:    f.WaiveLimits || kept.WaiveLimits,
		Ports:          cmp.Or(f.Ports, kept.Ports),
		InPlace:        f.InPlace,
		Agent:          cmp.Or(f.Agent, kept.Agent),
		NewPlan:        cmp.Or(f.NewPlan, kept.NewPlan),
		Plan:           f.Plan || kept.Plan,
		Role:           cmp.Or(f.Role, kept.Role),
		Wish:           f.Over(kept.Wish),
	}
}

// settings reads the files and puts flags over them.
func (p *Project) settings(f Flags) (config.Loaded, error) {
	loaded, err := config.Load(p.Sources(f.Config))
	c := &loaded.Config
	c.Hide = append(c.Hide, p.hiding(c.SecretFiles)...) // last, where no ! undoes them
	c.Mode = cmp.Or(f.Mode, c.Mode)
	c.Network.Allow = append(c.Network.Allow, p.profileIfAny(f.Agent).Hosts...)
	c.Engine = cmp.Or(f.Engine, c.Engine)
	if f.Check != nil {
		c.Check = *f.Check
	}
	if f.Skill != "" {
		c.Skill, c.ShortSkill = f.Skill, ""
	}
	c.ShortSkill = cmp.Or(f.ShortSkill, c.ShortSkill)
	c.Budget.USD = cmp.Or(f.Budget, c.Budget.USD)
	c.Budget.Steps = cmp.Or(f.MaxSteps, c.Budget.Steps)
	c.Budget.Tokens = cmp.Or(f.MaxTokens, c.Budget.Tokens)
	c.Budget.Time = cmp.Or(f.MaxTime, c.Budget.Time)
	c.CommandTimeout = cmp.Or(f.CommandTimeout, c.CommandTimeout)
	return loaded, err
}
