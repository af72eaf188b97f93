package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sbx/e2e/rig"
)

func (s *countingSite) limit(path, terms string) string {
	return "[[publish]]\nrequest = 'POST " + s.host + path + "'\n" + terms + "\n"
}

func (s *countingSite) post(path, body string) string {
	return "curl -s -o /dev/null -w '%{http_code} ' -H 'Content-Type: application/json' 'http://" + s.host + path + "' -d '" + body + "'\n"
}

func TestPromisePublishesOnlyAsToldNothingGivesACountBack(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "1"})
	server := w.Witness("127.0.0.1:0", nil, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "hang" {
			<-r.Context().Done()
		}
	})
	site := &countingSite{host: "localhost:" + server.Port}
	w.Approve(site.limit("/notify", "max = 6"))
	crashed := w.Start("up", "--name", "first", "--", "curl", "-s", "-X", "POST", site.host+"/notify?hang")
	rig.Await(t, "the request arrives", func() bool { return len(server.Seen()) == 1 })
	w.Must(syscall.Kill(w.Status().PID, syscall.SIGKILL))
	crashed.Wait()

	burst := "for i in $(seq 12); do (" + site.post("/notify", "{}") + ") & done; wait; date +%N >a"
	one, two := w.Start("up", "--name", "first", "--", "sh", "-c", burst), w.Start("up", "--name", "second", "--", "sh", "-c", burst)
	w.Equal("requests that passed in two runs at once", strings.Count(one.Wait().Exits(0).Stdout+two.Wait().Exits(0).Stdout, "200"), 5)
	w.Run("audit", "--all").Exits(0)
	for _, commands := range [][]string{{"undo --name first", "first"}, {"fork 2 --from first --name third", "third"}, {"rm --force first", "first"}} {
		w.Run(strings.Fields(commands[0])...).Exits(0)
		w.Run("up", "--name", commands[1], "--", "sh", "-c", site.post("/notify", "{}")).Prints("403 ").Says("the limit is 6 in any 24h", "take another route")
	}
	w.Equal("requests that arrived", len(server.Seen()), 6)
	w.Holds(w.Run("why", "POST", site.host+"/notify").Exits(0).Stdout, "verdict  refused", "at most 6 in any 24h (used: 6)", "[[publish]]")
}

func TestNoAllowRuleSpellingOrEditGetsRoundALimit(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newCountingSite(t)
	_, port, _ := strings.Cut(site.host, ":")
	w.Configure("[network]\nallow = ['* " + site.host + "', 'POST localhost:" + port + "']\n" + site.pin)
	w.Approve(site.limit("/pay", "max = 1") + site.limit("/**", "max = 100"))
	alias := &countingSite{host: "localhost:" + port}
	w.Shell(site.post("/pay", "{}") + site.post("/pay", "{}") + site.post("/PAY", "{}") + site.post("/pay/", "{}") + site.post("//pay.json", "{}") +
		site.post("/pay;x", "{}") + alias.post("/pay", "{}") + strings.Replace(site.post("/pay", "{}"), "-s", "-sX PUT", 1) + site.post("/other", "{}")).
		Prints("200 403 403 403 403 403 403 403 200 ")

	for _, edit := range []string{"", site.limit("/pay", "max = 9")} {
		w.Write(rig.Files{"sbx.toml": edit})
		w.Shell(site.post("/pay", "{}")).Prints("403 ").Says("awaits `sbx approve`")
	}
	w.Run("approve", "--yes").Exits(0)
	w.Shell(site.post("/pay", "{}") + site.post("/other", "{}")).Prints("200 200 ")
	w.Holds(w.Run("why", "POST", site.host+"/pay").Stdout, "verdict  allowed", "(used: 2)")
	w.Equal("requests that arrived", site.requests.Load(), 4)
}

func TestAPaymentIsBoundedAndChargedToItsCapAndTheBudget(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newCountingSite(t)
	pay := func(cents int, more string) string {
		return site.post("/pay", fmt.Sprintf(`{"amount": %d, "to": ["ann@example.test"]%s}`, cents, more))
	}
	w.Configure("[network]\n" + site.pin + site.limit("/mail", "price = 0.25"))
	w.Shell(site.post("/mail", "{}")).Prints("403 ").Says("there is no cap to charge")

	w.Configure("[budget]\nusd = 8.25\n[network]\n" + site.pin + site.limit("/mail", "price = 0.25") +
		site.limit("/pay", "price = 0.01\nprice_field = 'amount'\ncap = 8\nfields = { amount = { max = 500 }, to = '*@example.test', note = '**' }"))
	w.Shell(pay(501, "") + pay(-1, "") + pay(1, `, "bcc": "x"`) + pay(1, `, "amount": 900`) + site.post("/pay?amount=900", `{"amount": 1, "to": "a@example.test"}`) +
		site.post("/pay", `{"amount": 1, "to": "x@else.test,a@example.test"}`) +
		pay(500, `, "note": {"any": ["private words"]}`) + pay(301, "") + pay(300, "") + site.post("/mail", "{}") + site.post("/mail", "{}")).
		Prints("403 403 403 403 403 403 200 403 200 200 403 ").Exits(0)
	w.Equal("requests that arrived", site.requests.Load(), 3)
	status := w.Status()
	w.Equal("spent and reserved", []float64{status.Spent, status.Reserved}, "[8.25 0]")
	log := w.Run("log", "--json", "--kind", "request").Stdout
	w.Holds(log, "the cap is $8.00 in any 24h, $5.00 is used, and this costs $3.01", "budget of $8.25")
	w.Lacks(log, "private words")
	w.Holds(w.Run("audit").Exits(0).Stdout, "$8.25")
}

func TestARestoringActionIsOpenOnlyDuringAnIncident(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newCountingSite(t)
	w.Configure("[network]\n" + site.pin + site.limit("/restart", "during = 'incident'") + site.limit("/release", "after = 'MS1'"))
	w.Start("up", "--", "sh", "-c", "echo ready; sleep 600").AwaitOutput("ready")
	restart := func() rig.Result { return w.Run("exec", "--", "sh", "-c", site.post("/restart", "{}")) }
	restart().Prints("403 ")
	w.Run("incident", "end").Exits(1).Says("nothing was declared")
	w.Holds(w.Run("why", "POST", site.host+"/restart").Stdout, "refused", "only while the person has declared an incident")

	w.Holds(w.Run("incident", "the", "site is down").Exits(0).Stdout, "the site is down")
	restart().Prints("200 ")
	w.Run("exec", "--", "sh", "-c", site.post("/release", "{}")).Prints("403 ")
	w.Run("incident", "--end").Exits(0).Prints("No incident is declared.\n")
	restart().Prints("403 ")

	w.Run("incident", "a moment", "--for", "1ms").Exits(0)
	rig.Await(t, "the incident is over", func() bool { return strings.Contains(w.Run("incident", "--json").Stdout, "false") })
	restart().Prints("403 ")
	w.Approve(site.limit("/later", "max = 1"))
	w.Run("exec", "--", "sh", "-c", site.post("/later", "{}")+site.post("/later", "{}")).Prints("200 403 ")
	w.Equal("requests that arrived", site.requests.Load(), 2)
	w.Holds(w.Run("audit").Exits(0).Stdout, "declared an incident: the site is down", "ended the incident")
}

func TestALimitOpensAfterItsMilestoneAndARefusalDoesNotEndTheRun(t *testing.T) {
	t.Parallel()
	w, site := rig.NewRepo(t, rig.Files{"PROJECT.md": ledger}), newCountingSite(t)
	announce := func(file string) rig.Reply {
		return rig.Sh("touch " + file + "; curl -s -d x http://" + site.host + "/announce")
	}
	model := w.UseModel("[network]\n"+site.pin+site.limit("/announce", "after = 'MS1'"),
		announce("one"), rig.Done(), says("ACCEPT"), announce("two"), rig.Done(), says("ACCEPT"))
	w.Run("up", "MS1, then MS2").Exits(0)
	w.Holds(model.Prompts()[1], `only after the milestone "MS1" has passed`, "take another route")
	w.Equal("requests that arrived", site.requests.Load(), 1)
	w.Holds(w.Run("why", "POST", site.host+"/announce").Stdout, "verdict  allowed")
	w.Run("audit").Exits(0)
}

func TestAllowSaysWhenALimitDecidesInItsPlaceOrNoneBoundsAPush(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Configure("[[publish]]\ngit = 'forge.test/team/app'\nbranches = ['sbx/*']\n[[publish]]\nrequest = 'POST hooks.test/notify'\nmax = 1\n")
	for _, rule := range []string{"PUT forge.test/api/**", "* forge.test", "POST hooks.test/notify"} {
		w.Run("allow", rule).Exits(0).Says("no allow rule widens")
	}
	w.Run("allow", "POST hooks.test/other").Exits(0).Omits("but ")
	w.Run("allow", "POST other.test/app.git/git-receive-pack").Exits(0).Says("rewrite or delete any branch")
}

func TestALimitedGetThatFailsIsNotSentAgain(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	server := w.Witness("127.0.0.1:0", nil, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "drop" {
			panic(http.ErrAbortHandler)
		}
	})
	door := "localhost:" + server.Port + "/open"
	w.Configure("[[publish]]\nrequest = 'GET " + door + "'\nmax = 2\n")
	w.Shell("curl -s -o /dev/null -o /dev/null -w '%{http_code} ' " + door + " '" + door + "?drop'").Prints("200 502 ")
	w.Equal("requests that arrived", len(server.Seen()), 2)
}

func TestAnIncidentsFileThatStatesNoFormatDeclaresNone(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Run("incident", "down").Exits(0)
	w.Write(rig.Files{filepath.Join(filepath.Dir(projectRecordPath(w)), "incident.json"): `{"declared": true}`})
	w.Run("incident").Exits(1).Says("no incident holds", "damaged")
}
