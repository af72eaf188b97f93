package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"sbx/egress"
	"sbx/internal/durable"
	"sbx/internal/record"
	"sbx/internal/render"
)

const (
	incidentFile   = "incident.json"
	incidentFormat = 1
)

// An Incident opens the project's limits that hold only during one.
type Incident struct {
	Format   int       `json:"format"`
	Declared bool      `json:"declared"`
	What     string    `json:"what,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until,omitzero"`
}

// Incident returns the one that is declared now.
func (p *Project) Incident() (Incident, error) {
	none := Incident{Format: incidentFormat}
	found, err := durable.ReadKnown[*Incident](p.stateDir(incidentFile), incidentFormat)
	if err == nil && found != nil && found.Format != incidentFormat { // every release has stated it
		err = fmt.Errorf("%s is %w", p.stateDir(incidentFile), durable.ErrDamaged)
	}
	switch {
	case err != nil:
		return none, fmt.Errorf("no incident holds, since %w", durable.OrRemove(err))
	case found == nil:
		return none, nil
	case !found.Until.IsZero() && time.Since(found.Since).Abs() > found.Until.Sub(found.Since): // a clock set far back does not prolong it
		return none, nil
	}
	return *found, nil
}

// DeclareIncident takes effect at once in every run of the project. With a length of zero, it holds until it is ended.
func (p *Project) DeclareIncident(ctx context.Context, what string, length time.Duration) error {
	incident := Incident{Format: incidentFormat, Declared: true, What: render.Line(what, 1000), Since: time.Now().UTC()}
	text := "declared an incident"
	if length > 0 {
		incident.Until = incident.Since.Add(length)
		text += " until " + incident.Until.Format(time.RFC3339)
	}
	if _, err := p.Incident(); err != nil && !errors.Is(err, durable.ErrDamaged) {
		return err
	}
	return p.withClerk(ctx, func(c clerk) error {
		if err := keep(c.record, record.KindGrant, text+": "+incident.What); err != nil {
			return err
		}
		return durable.WriteJSON(p.stateDir(incidentFile), incident)
	})
}

// EndIncident does nothing when none is declared.
func (p *Project) EndIncident(ctx context.Context) error {
	if incident, err := p.Incident(); err == nil && !incident.Declared {
		return nil
	}
	// What takes a grant away comes before its line, so that no failure leaves the grant in force.
	if err := errors.Join(os.Remove(p.stateDir(incidentFile)), durable.SyncDir(p.stateDir())); err != nil {
		return err
	}
	return p.withClerk(ctx, func(c clerk) error { return keep(c.record, record.KindGrant, "ended the incident") })
}

// publishing is what the run's publish limits depend on.
func (r *Run) publishing() egress.Publishing {
	return egress.Publishing{
		Dir:             filepath.Join(r.Project.State, "publishes"),
		MilestonePassed: func(name string) bool { return r.Name != "" && r.milestonePassed(name) },
		Incident: func() bool {
			incident, _ := r.Project.Incident() // one that cannot be read is none
			return incident.Declared
		},
	}
}
