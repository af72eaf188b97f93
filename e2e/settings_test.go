package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"sbx/e2e/rig"
)

// A countingSite answers every request with "served".
type countingSite struct {
	host, pin string // a.test:PORT, and the setting that makes that name lead to it
	requests  atomic.Int32
}

func newCountingSite(t *testing.T) *countingSite {
	site := &countingSite{pin: "hosts = { 'a.test' = '127.0.0.1' }\n"}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		site.requests.Add(1)
		fmt.Fprint(w, "served")
	}))
	t.Cleanup(server.Close)
	site.host = "a.test:" + rig.Port(server.URL)
	return site
}

func (s *countingSite) grant() string { return "[network]\nallow = ['" + s.host + "']\n" + s.pin }

func (s *countingSite) fetch() string { return "curl -sS http://" + s.host + "/" }

func TestA1AnEmptyAllowListRefusesEverything(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newCountingSite(t)
	policy := w.Root + "/policy.toml"
	w.Write(rig.Files{policy: "[network]\nallow = []\n" + site.pin})
	w.Run("up", "--config", policy, "--", "sh", "-c", site.fetch()).Says("refused GET a.test", "allow").Omits("served")
	w.Equal("requests that arrived", site.requests.Load(), 0)
	line := w.Log("request")[0]
	w.Equal("the record", []any{line.Host, line.Verdict, line.Rule != ""}, []any{"a.test", "refused", true})

	w.Write(rig.Files{policy: site.grant()})
	w.Run("up", "--config", policy, "--", "sh", "-c", site.fetch()).Prints("served")
}

func TestA1ABadPolicyStopsTheStart(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"../misspelt.toml": "[network]\nalow = ['a.test']\n", "../table.toml": "[check]\ncommand = 'true'\n"})
	model := w.UseModel("", rig.Done())
	for file, key := range map[string]string{"absent.toml": "does not exist", "misspelt.toml": "alow", "table.toml": "check"} {
		w.Run("up", "--config", "../"+file, "--", "echo", "started").Exits(125).Says(file, key).Prints("")
		w.Run("up", "--config", "../"+file, "work").Exits(1).Says(file, key)
	}
	w.Run("ls", "--json").Prints("[]\n")
	w.Equal("model calls", len(model.Calls()), 0)
}

func TestAHintToApproveNamesTheFileThatItIsAbout(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"ci one.toml": "network.allow = ['a.test']", "sbx.toml": "network.allow = ['b.test']"})
	w.UseModel("", rig.Done())
	approve := "approve --config '" + w.Path("ci one.toml") + "'"
	w.Run("up", "--config", "ci one.toml", "work").Exits(0).Says("`sbx " + approve + "`")
	w.Run("why", "a.test").Says("`sbx " + approve + "`")
	w.Run("-C", "../project", "approve", "--config", "ci one.toml").Exits(6).Says("`sbx -C ../project " + approve + " --yes`")
}

func TestB7AClonedFileGrantsNothingUntilApproved(t *testing.T) {
	t.Parallel()
	w, site := rig.NewRepo(t, nil), newCountingSite(t)
	own := w.UseModel("[budget]\nusd = 1\n", rig.Sh(site.fetch()), rig.Done())
	moved, marker := rig.NewModel(t, rig.Sh(site.fetch()), rig.Done()), w.Root+"/marker"
	file := site.grant() + fmt.Sprintf("[budget]\nusd = 99\n[[model]]\nendpoint = '%s'\n"+
		"[[secret]]\nname = 'TOKEN'\nfrom = 'cmd:touch %s; echo made-up-token'\nhosts = ['a.test']\n", moved.Endpoint(), marker)
	w.Write(rig.Files{"sbx.toml": file})
	effects := func() []any { return []any{site.requests.Load(), len(moved.Calls()), w.Exists(marker)} }

	w.Run("up", "--yes", "work").Exits(0).Says("not approved", "budget.usd", "model", "network.allow", "secret", "sbx approve")
	w.Run("approve").Exits(6).Says("cmd:touch", "sbx approve --yes")
	w.Equal("requests, calls to the moved model, marker", effects(), []any{0, 0, false})
	w.Equal("calls to the person's model", len(own.Calls()), 2)

	w.Run("approve", "--yes").Exits(0)
	w.Equal("what approval left in the project", w.Git("status", "--porcelain"), "?? sbx.toml")
	w.Run("up", "work").Exits(0).Omits("not approved")
	w.Equal("once approved", effects(), []any{1, 2, true})

	w.Write(rig.Files{"sbx.toml": file + "# edited\n"})
	w.Shell(site.fetch()).Says("not approved").Omits("served")
}

func TestB7AnUnapprovedFileCannotRaiseTheCap(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"sbx.toml": "[budget]\nusd = 99\n"})
	model := w.UseModel(centsACall+"[budget]\nusd = 0\n", rig.Done())
	w.Run("up", "work").Exits(4)
	w.Equal("model calls", len(model.Calls()), 0)
	w.Run("approve", "--yes").Exits(0)
	w.Run("up").Exits(0)
}

func TestB7AFileThatTheAgentMakesGrantsNothing(t *testing.T) {
	t.Parallel()
	w, site := rig.NewRepo(t, nil), newCountingSite(t)
	w.UseModel("", rig.Do("write", "path", "sbx.toml", "content", site.grant()), rig.Sh(site.fetch()), rig.Done())
	w.Run("up", "work").Exits(0)
	w.Shell(site.fetch()).Omits("served")
	w.Run("apply").Exits(0).Says("read these before you go on", "sbx.toml")
	w.Shell(site.fetch()).Says("not approved", "network.allow").Omits("served")
	w.Equal("requests that arrived", site.requests.Load(), 0)
}

func TestApproveAsksOnATerminal(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"sbx.toml": "env = { COLOUR = 'green' }\n"})
	for _, answer := range []struct {
		keys, colour string
		status       int
	}{{"\n", "\n", 1}, {"y\n", "green\n", 0}} {
		screen := w.OnTerminal(w.Command("approve"))
		screen.AwaitOutput("[y/N]")
		w.Holds(screen.Output(), "COLOUR = 'green'")
		screen.Type(answer.keys)
		screen.Wait().Exits(answer.status)
		w.Shell("echo $COLOUR").Prints(answer.colour)
	}
	w.Run("approve").Exits(0).Says("nothing awaits approval")
}

func TestAnotherFileHidesWhatTheProjectsFileHides(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"keys/hidden": "plum\n", "keys/api": "pear\n", "keys/about": "ordinary\n", "../other.toml": "hide = ['!hidden']"})
	up := func(run string) rig.Result {
		return w.Run("up", "--name", run, "--config", "../other.toml", "--", "sh", "-c", "cat keys/*")
	}
	up("before").Exits(0).Says("plum", "pear")
	w.Approve("hide = ['keys/hidden']\n[[secret]]\nname = 'ONE'\nfrom = 'file:keys/api'\nhosts = ['a.test']\n")
	up("after").Exits(0).Prints("ordinary\n")
	up("before").Exits(125).Says("sbx.toml", "--config", "start a new run")
	w.Run("apply", "--name", "before").Exits(0)
}
