package machine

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
	"sbx/sandbox"
	"sbx/sandbox/command"
)

// FindGit returns the path of the git that sbx runs.
func FindGit() (string, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		err = errors.New("git is not on PATH, and sbx needs it for workspaces and branches: install it, as with `sudo apt install git`")
	}
	return git, err
}

// Check fails if a container cannot start here under c. The state folder must exist.
func (m Machine) Check(ctx context.Context, c config.Config, waiveLimits bool) error {
	tried, err := m.tryContainer(ctx, c.Engine, c.Resources)
	if err != nil || waiveLimits {
		return err
	}
	return CheckLimits(c.Resources, tried.inForce, tried.fix)
}

// Examine is Check for a person to read. It tries the other engines too.
func (m Machine) Examine(ctx context.Context, c config.Config) []Finding {
	chosen, began := cmp.Or(c.Engine, config.Native), time.Now()
	tried, err := m.tryContainer(ctx, chosen, c.Resources)
	findings := []Finding{Judge("container", fmt.Sprintf("on the %s engine: started, ran a command and ended in %s, under your own id: no subordinate ids are used",
		chosen, time.Since(began).Round(time.Millisecond)), err)}
	if err == nil {
		limits := Judge("limits", tried.inForce.String(), CheckLimits(c.Resources, tried.inForce, tried.fix))
		if limits.Result == Fine && tried.inForce.Memory == 0 {
			limits.Result, limits.Detail = Lacking, limits.Detail+"\n"+tried.fix
		}
		findings = append(findings, limits)
	}
	if why := tried.unredirected; why != nil {
		findings = append(findings, Finding{"capture", Lacking, "only tools that obey the proxy variables get out (" + why.Error() + ")\n" +
			"For the rest, use a kernel with nftables and NAT, and try `sudo modprobe -a nft_chain_nat nft_redir`."})
	}
	if tried.flaw != "" {
		findings = append(findings, Finding{"kernel", Lacking, tried.flaw})
	}
	return append(findings, m.tryOtherEngines(ctx, chosen)...)
}

func (m Machine) tryOtherEngines(ctx context.Context, chosen config.Engine) []Finding {
	others := slices.DeleteFunc(config.Engines(), func(engine config.Engine) bool { return engine == chosen })
	findings := make([]Finding, len(others))
	var trying sync.WaitGroup
	for i, engine := range others {
		trying.Go(func() {
			ctx, cancel := context.WithTimeoutCause(ctx, 20*time.Second, errors.New("it did not start a container in 20s"))
			defer cancel()
			findings[i] = Finding{string(engine), Fine, "works too: choose it with --engine " + string(engine)}
			if tried, err := m.tryContainer(ctx, engine, config.Resources{}); err != nil {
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

// A trial is what a real container showed of this machine.
type trial struct {
	inForce      sandbox.Limits
	fix          string // for the limits that are not
	unredirected error
	flaw         string
}

func (m Machine) tryContainer(ctx context.Context, engine config.Engine, set config.Resources) (tried trial, err error) {
	dir, err := os.MkdirTemp(m.State, "doctor-")
	if err != nil {
		return tried, err
	}
	defer os.RemoveAll(dir)
	plan := sandbox.Plan{Dir: "/", Limits: Limits(set)}
	if err := m.AddImage(&plan, dir, dir, nil); err != nil {
		return tried, err
	}
	container, err := Start(ctx, engine, plan)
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
