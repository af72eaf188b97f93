package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/internal/config"
	"sbx/runner/models"
	"sbx/sandbox"
	"sbx/sandbox/command"
)

// A Finding is the result of one of Examine's trials.
type Finding struct {
	Name   string `json:"name"`
	Result string `json:"result"` // Fine, Lacking or Broken
	Detail string `json:"detail"`
}

// What a trial can find.
const (
	Fine    = "ok"
	Lacking = "note" // runs can start without it
	Broken  = "broken"
)

// Examine tries all that a run needs, with a real container.
func (p *Project) Examine(ctx context.Context, flags Flags) (findings []Finding) {
	try := func(name, detail string, err error) bool {
		finding := Finding{Name: name, Result: Fine, Detail: detail}
		if err != nil {
			finding.Result, finding.Detail = Broken, err.Error()
		}
		findings = append(findings, finding)
		return err == nil
	}
	git, err := findGit()
	try("git", git, err)
	loaded, err := p.settings(flags)
	if try("settings", "valid", err) && loaded.Pending != nil {
		findings = append(findings, Finding{"approval", Lacking, loaded.Pending.Path + " is not approved: run `sbx approve`"})
	}
	if try("state", p.State, p.prepare()) {
		chosen := cmp.Or(loaded.Config.Engine, config.Native)
		began := time.Now()
		tried, err := p.tryContainer(ctx, chosen, loaded.Config.Resources)
		inForce, fix := tried.inForce, tried.fix
		if try("container", fmt.Sprintf("on the %s engine: started, ran a command and ended in %s, under your own id: no subordinate ids are used", chosen, time.Since(began).Round(time.Millisecond)), err) &&
			try("limits", inForce.String(), checkLimits(loaded.Config.Resources, inForce, fix)) && inForce.Memory == 0 {
			findings[len(findings)-1] = Finding{"limits", Lacking, inForce.String() + "\n" + fix}
		}
		if why := tried.unredirected; why != nil {
			findings = append(findings, Finding{"capture", Lacking, "only tools that obey the proxy variables get out (" + why.Error() + ")\n" +
				"For the rest, use a kernel with nftables and NAT, and try `sudo modprobe -a nft_chain_nat nft_redir`."})
		}
		if tried.flaw != "" {
			findings = append(findings, Finding{"kernel", Lacking, tried.flaw})
		}
		findings = append(findings, p.tryOtherEngines(ctx, chosen)...)
	}
	return append(findings, findModel(ctx, loaded.Config))
}

func (p *Project) tryOtherEngines(ctx context.Context, chosen config.Engine) []Finding {
	others := slices.DeleteFunc(config.Engines(), func(engine config.Engine) bool { return engine == chosen })
	findings := make([]Finding, len(others))
	var trying sync.WaitGroup
	for i, engine := range others {
		trying.Go(func() {
			ctx, cancel := context.WithTimeoutCause(ctx, 20*time.Second, errors.New("it did not start a container in 20s"))
			defer cancel()
			findings[i] = Finding{string(engine), Fine, "works too: choose it with --engine " + string(engine)}
			if tried, err := p.tryContainer(ctx, engine, config.Resources{}); err != nil {
				cause, _, _ := strings.Cut(err.Error(), "\n")
				findings[i].Result, findings[i].Detail = Lacking, cause
			} else if tried.flaw != "" {
				findings[i].Result, findings[i].Detail = Lacking, findings[i].Detail+"\nBut "+tried.flaw
			}
		})
	}
	trying.Wait()
	return findings
}

func findGit() (string, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		err = errors.New("git is not on PATH, and sbx needs it for workspaces and branches: install it, as with `sudo apt install git`")
	}
	return git, err
}

// checkMachine fails if a run could not start here. It leaves the project alone.
func (p *Project) checkMachine(ctx context.Context, settings config.Config, waiveLimits bool) error {
	_, err := findGit()
	if err := errors.Join(err, p.prepare()); err != nil {
		return err
	}
	tried, err := p.tryContainer(ctx, settings.Engine, settings.Resources)
	if err != nil || waiveLimits {
		return err
	}
	return checkLimits(settings.Resources, tried.inForce, tried.fix)
}

// A trial is what a real container showed of this machine.
type trial struct {
	inForce      sandbox.Limits
	fix          string // for the limits that are not
	unredirected error
	flaw         string
}

func (p *Project) tryContainer(ctx context.Context, engine config.Engine, set config.Resources) (tried trial, err error) {
	dir, err := os.MkdirTemp(p.State, "doctor-")
	if err != nil {
		return tried, err
	}
	defer os.RemoveAll(dir)
	plan := sandbox.Plan{Dir: "/", Limits: withDefaults(set)}
	if err := p.addImage(&plan, dir, dir, nil); err != nil {
		return tried, err
	}
	container, err := startOn(ctx, engine, plan)
	if err != nil {
		return tried, err
	}
	tried.inForce, tried.fix = container.Limits()
	tried.unredirected, tried.flaw = container.Redirects(), container.Flaw()
	var output strings.Builder
	exit, err := container.Run(ctx, command.Script("exit 0", 10*time.Second), command.Streams{Out: &output})
	if err == nil && exit.Status != 0 {
		err = fmt.Errorf("/bin/sh does not run in the host image: %s %s", exit, output.String())
	}
	if err == nil {
		_, err = container.Listen(ctx, sandbox.ProxyPort)
	}
	return tried, errors.Join(err, container.Kill())
}

// findModel tells the doctor which model a task would use.
func findModel(ctx context.Context, c config.Config) Finding {
	if len(c.Models) > 0 {
		return Finding{"model", Fine, models.Describe(c.Models[0], models.Wish{})}
	}
	found, err := models.Find(ctx, c.Mode, models.Wish{})
	if err != nil {
		return Finding{"model", Lacking, err.Error()}
	}
	return Finding{"model", Fine, found[0].Describe(c.Budget)}
}
