package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"sbx/internal/durable"
	"sbx/internal/render"
	"sbx/runner/plan"
)

const (
	planApprovalFile = "plan-approval.json" // in the project's state
	planStateFile    = "plan.json"          // in a run's
)

func (r *Run) loadPlanState() (plan.Progress, error) {
	return durable.ReadOrZero[plan.Progress](r.path(planStateFile))
}

// Plan returns the progress of the run's plan, or nil if it follows none. It takes no lock.
func (r *Run) Plan() (*plan.Status, error) {
	s, err := r.loadPlanState()
	if err != nil || s.Status.File == "" {
		return nil, err
	}
	return &s.Status, nil
}

func (p *Project) planApproval() (plan.Approval, error) {
	return durable.ReadKnown[plan.Approval](p.stateDir(planApprovalFile), 1)
}

func (p *Project) planFacts(loaded *plan.Plan, from plan.Source) (f plan.Facts, err error) {
	if f.Approval, err = p.planApproval(); err == nil {
		f.Documents, err = loaded.DocumentSums(from)
	}
	return f, err
}

// A PlanOffer is the plan in the person's folder, as it was read.
type PlanOffer struct {
	*plan.Plan
	plan.Facts
	project *Project
}

// ReadPlan reads the plan in the person's folder.
func (p *Project) ReadPlan() (PlanOffer, error) {
	loaded, err := plan.Load(plan.Folder(p.Path))
	if err != nil {
		return PlanOffer{}, err
	}
	facts, err := p.planFacts(loaded, plan.Folder(p.Path))
	return PlanOffer{loaded, facts, p}, err
}

// Approved reports whether the catalogue and its documents are as the person last approved them.
func (o PlanOffer) Approved() bool { return o.Covers(o.Plan) }

// Approve records the person's yes to exactly what was read.
func (o PlanOffer) Approve(ctx context.Context) error {
	o.Approval.Sum, o.Approval.Documents = o.Sum(), o.Documents
	content, err := json.Marshal(o.Approval)
	if err != nil {
		return err
	}
	return o.project.withClerk(ctx, func(c clerk) error {
		if err := c.keepApproval(fmt.Sprintf("%s, with %s", o.File, render.Count(len(o.Tasks), "task")), content); err != nil {
			return err
		}
		return durable.WriteJSON(o.project.stateDir(planApprovalFile), o.Approval)
	})
}

// PlanStatus returns the progress of the named run's plan. With no name it is the latest run's, unless
// that follows none, or the person's own file or approval is newer and has come as far.
func (p *Project) PlanStatus(name string) (plan.Status, error) {
	var ofRun *plan.Status
	r, err := p.Run(name)
	if err == nil {
		ofRun, err = r.Plan()
	}
	switch {
	case err != nil && !errors.Is(err, ErrNoRun):
		return plan.Status{}, err
	case name != "" && ofRun == nil:
		return plan.Status{}, fmt.Errorf("run %s follows no plan: leave out --name to see the project's", name)
	case name != "":
		return *ofRun, nil
	}
	own, err := p.ReadPlan()
	if errors.Is(err, plan.ErrNone) && ofRun != nil {
		return *ofRun, nil
	} else if err != nil {
		return plan.Status{}, err
	}
	status := own.Status(own.Facts)
	if ofRun == nil {
		return status, nil
	}
	saved := modified(r.path(planStateFile))
	newer := modified(filepath.Join(p.Path, own.File)).After(saved) || modified(p.stateDir(planApprovalFile)).After(saved)
	if newer && !r.inPlace() && status.Done >= ofRun.Done {
		return status, nil
	}
	return *ofRun, nil
}

// modified is zero for a file that is not there.
func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
