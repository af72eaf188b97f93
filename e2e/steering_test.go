package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"sbx/e2e/rig"
)

// A steeredSite is a.test and b.test. Its /stream sends a line for each value on events, until it is cut.
type steeredSite struct {
	a, b          string // with the port
	events        chan string
	requests, cut atomic.Int32
}

const steeredPins = "hosts = { 'a.test' = '127.0.0.1', 'b.test' = '127.0.0.1' }\n"

func newSteeredSite(t *testing.T) *steeredSite {
	site := &steeredSite{events: make(chan string, 1)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		site.requests.Add(1)
		fmt.Fprintln(w, "served")
		for r.URL.Path == "/stream" {
			_ = http.NewResponseController(w).Flush()
			select {
			case event := <-site.events:
				fmt.Fprintln(w, event)
			case <-r.Context().Done():
				site.cut.Add(1)
				return
			}
		}
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	site.a, site.b = "a.test:"+rig.Port(server.URL), "b.test:"+rig.Port(server.URL)
	return site
}

func steeredPolicy(allow ...string) string {
	list, _ := json.Marshal(append([]string{}, allow...))
	return "[network]\nallow = " + string(list) + "\n" + steeredPins
}

func steeredFetch(host string) string { return "curl -sS http://" + host + "/ 2>&1" }

// steeredRun starts a run that stays up.
func steeredRun(w *rig.World, flags ...string) *rig.Process {
	run := w.Start(append(append([]string{"up"}, flags...), "--", "sh", "-c", "echo ready; sleep 600")...)
	run.AwaitOutput("ready")
	return run
}

func steeredExec(w *rig.World, script string) rig.Result {
	w.T.Helper()
	return w.Run("exec", "--", "sh", "-c", script)
}

// keptAliveClient makes one connection, and asks again on it for each line of input.
const keptAliveClient = `
import http.client, os, sys, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["http_proxy"])
conn = http.client.HTTPConnection(proxy.hostname, proxy.port)
conn.connect()
conn.auto_open = 0
for word in sys.stdin:
    try:
        conn.request("GET", "http://" + sys.argv[1] + "/")
        reply = conn.getresponse()
        reply.read()
        status = "served" if reply.status == 200 else "not served"
    except (OSError, http.client.HTTPException):
        status = "not served"
    print(word.strip(), status, flush=True)
`

// openConnections are a kept-alive connection and an open stream from inside to a.test.
type openConnections struct {
	w              *rig.World
	site           *steeredSite
	client, stream *rig.Process
	input          io.Writer
}

func openSteeredConnections(w *rig.World, site *steeredSite) *openConnections {
	cmd := w.Command("up", "--", "python3", "-c", keptAliveClient, site.a)
	input, err := cmd.StdinPipe()
	w.Must(err)
	c := &openConnections{w: w, site: site, client: w.Launch(cmd), input: input}
	c.ask("first", "served")
	c.stream = w.Start("exec", "--", "curl", "-sSN", "http://"+site.a+"/stream")
	c.stream.AwaitOutput("served")
	return c
}

func (c *openConnections) ask(word, want string) {
	c.w.T.Helper()
	fmt.Fprintln(c.input, word)
	c.client.AwaitOutput(word + " ")
	rig.Await(c.w.T, "its line ends", func() bool {
		_, line, _ := strings.Cut(c.client.Output(), word+" ")
		return strings.Contains(line, "\n")
	})
	c.w.Holds(c.client.Output(), word+" "+want)
}

func (c *openConnections) stillWork(word string) {
	c.w.T.Helper()
	c.ask(word, "served")
	c.site.events <- word
	c.stream.AwaitOutput(word)
}

func TestA6ARemovedHostLosesItsOpenConnections(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*rig.World, *steeredSite){
		"deny":       func(w *rig.World, _ *steeredSite) { w.Run("deny", "a.test").Exits(0).Says("from now on") },
		"saved deny": func(w *rig.World, _ *steeredSite) { w.Run("deny", "--save", "a.test").Exits(0).Says("run shell took") },
		"edit and approve": func(w *rig.World, site *steeredSite) {
			w.Write(rig.Files{"sbx.toml": steeredPolicy(site.b)})
			w.Run("approve", "--yes").Exits(0).Says("run shell took")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, site := rig.New(t, nil), newSteeredSite(t)
			w.Approve(steeredPolicy(site.a, site.b))
			open := openSteeredConnections(w, site)
			remove(w, site)

			site.events <- "too late"
			open.ask("second", "not served")
			if result := open.stream.Wait().Omits("too late"); result.Status == 0 {
				t.Fatal("the cut stream looked complete")
			}
			w.Equal("requests that arrived", site.requests.Load(), 2)
			steeredExec(w, steeredFetch(site.b)).Prints("served\n")
		})
	}
}

func TestA6NoReloadWidensAccess(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newSteeredSite(t)
	w.Approve(steeredPolicy(site.a))
	open := openSteeredConnections(w, site)

	unrelated := "check = 'true'\nbuild = 'true'\nsupervision = 'action'\n" + steeredPolicy(site.a)
	w.Write(rig.Files{"sbx.toml": unrelated})
	w.Run("approve", "--yes").Exits(0).Says("run shell took", "wait for the next start of run shell: build, check, supervision\n")
	open.stillWork("unrelated")

	w.Write(rig.Files{"sbx.toml": steeredPolicy("*", site.b) + "alow = 1\n"})
	w.Run("approve", "--yes").Exits(1).Says("sbx.toml:4", "alow").Omits("took")
	w.Run("deny", "c.test").Exits(0)
	w.Run("why", site.b).Exits(0).Says("refused")
	open.stillWork("broken")

	// Valid as a file, and refused only by the proxy.
	w.Write(rig.Files{"sbx.toml": steeredPolicy(site.b) + "ca = 'sbx.toml'\n"})
	w.Run("approve", "--yes").Exits(1).Says("the policy of run shell is unchanged").Omits("took")
	open.stillWork("unusable")

	// A grant does not bring in the file's edits.
	w.Write(rig.Files{"sbx.toml": steeredPolicy(site.a, site.b)})
	w.Run("allow", "d.test").Exits(0)
	open.stillWork("unapproved")
	steeredExec(w, steeredFetch(site.b)).Says("refused").Omits("served")
	w.Run("approve", "--yes").Exits(0)
	steeredExec(w, steeredFetch(site.b)).Prints("served\n")
}

func TestA6AReloadKeepsFlagsAndOldSecretsInTheirPlace(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newSteeredSite(t)
	w.Env = append(w.Env, "TOKEN=made-up-token-0123456789")
	w.Approve(steeredPolicy(site.a) + "[[secret]]\nname = 'TOKEN'\nfrom = 'env:TOKEN'\nhosts = ['b.test']\n")
	steeredRun(w, "--mode", "offline")

	w.Write(rig.Files{"sbx.toml": steeredPolicy(site.a, site.b)})
	w.Run("approve", "--yes").Exits(1).Says("unchanged", "changes to secret", "sbx stop")
	steeredExec(w, steeredFetch(site.b)).Omits("served")

	w.Write(rig.Files{"sbx.toml": "mode = 'online'\n" + steeredPolicy()})
	w.Run("approve", "--yes").Exits(0).Says("took", "next start of run shell: secret")
	w.Run("why", site.a).Says("refused", "in mode offline")
	w.Run("allow", "203.0.113.7").Exits(0).Says("still refused", "offline")
}

func TestA6ARunDoesNotStartOnSettingsThatWereJustNarrowed(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	model := w.UseModel(steeredPolicy("a.test"), rig.Done())
	// The model's server is asked about itself after the settings are read, and before the run can be found.
	slow := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		w.Configure(steeredPolicy())
		model.ServeHTTP(reply, r)
	}))
	defer slow.Close()
	w.Run("up", "--endpoint", slow.URL+"/v1", "work").Exits(1).Says("changed while the run was starting")
}

func TestAllowChangesARunningSandboxAndLastsForTheRun(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newSteeredSite(t)
	w.Configure(steeredPolicy() + "deny = ['b.test']\n")
	run, post := steeredRun(w), "curl -sS -d x http://"+site.a+"/notes"
	steeredExec(w, post).Omits("served")

	// The person pastes the command that they are told.
	run.AwaitOutput("sbx allow")
	_, command, _ := strings.Cut(run.Output(), "sbx allow")
	command, _, _ = strings.Cut(strings.ReplaceAll(command, "`", "\n"), "\n")
	w.Launch(w.Program("sh", "-c", rig.Binary()+" allow"+command)).Wait().Exits(0).Says("from now on").Omits("still")
	steeredExec(w, post).Prints("served\n")
	steeredExec(w, steeredFetch(site.a)).Omits("served")

	local := "localhost:" + rig.Port(site.a)
	w.Run("allow", local).Exits(0)
	steeredExec(w, "curl -sS --noproxy '*' http://"+local).Prints("served\n")
	w.Run("allow", "get", site.b).Exits(0).Says("still refused", "rule: b.test")
	w.Run("allow", "http://a.test").Exits(1).Says("leave out the scheme")
	w.Run("allow").Exits(1).Says("needs a rule")

	w.Run("stop").Exits(0)
	run.Wait()
	w.Shell(post).Prints("served\n")
	w.Run("up", "--name", "other", "--", "sh", "-c", post).Omits("served")
	w.Equal("the project has an sbx.toml", w.Exists("sbx.toml"), false)
	w.Run("log", "--name", "shell").Says("allowed POST " + site.a + "/notes for this run")
}

func TestAllowAndDenyActOnAStoppedRunOrMakeOne(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newSteeredSite(t)
	w.Configure(steeredPolicy())
	w.Run("allow", site.a).Exits(0).Says("run shell, which is new")
	w.Equal("state", w.Status().State, "idle")
	w.Shell(steeredFetch(site.a)).Prints("served\n")

	w.Run("deny", "--name", "shel", site.a).Exits(1).Says("no run named")
	w.Run("deny", site.a).Exits(0).Says("from its next start")
	takeBack := "sbx allow " + site.a + " --name shell"
	w.Holds(w.Shell(steeredFetch(site.a)).Omits("served").Stdout, "`sbx deny` forbade it", takeBack)
	w.Run("why", site.a).Says("`sbx deny`, for this run", takeBack)
	w.Run("allow", " "+strings.ToUpper(site.a)).Exits(0).Omits("still")
	w.Shell(steeredFetch(site.a)).Prints("served\n")
	w.Equal("grants in the record", len(w.Log("grant")), 3)

	model := w.UseModel(steeredPolicy(), rig.Sh("true"), rig.Done())
	w.Run("up", "--max-steps", "1", "work").Exits(2)
	w.Run("allow", site.b).Exits(0)
	w.Equal("state", w.Status().State, "limit")
	w.Run("up", "--max-steps", "2").Exits(0)
	w.Holds(model.Prompts()[1], "allowed "+site.b)
}

func TestAllowTellsTheLoop(t *testing.T) {
	t.Parallel()
	w, held := rig.New(t, nil), rig.Hold(t)
	model := w.UseModel("", held.Then(rig.Sh("true")), rig.Done())
	run := w.Start("up", "work")
	held.Await()
	w.Run("allow", "a.test").Exits(0)
	held.Release()
	run.Wait().Exits(0)
	w.Holds(model.Prompts()[1], "allowed a.test")
}

func TestAllowKeepsWhatACrashLeft(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	run := w.Start("up", "--", "sh", "-c", "echo unsaved >left; echo ready; sleep 600")
	run.AwaitOutput("ready")
	w.Must(run.Process.Kill())
	run.Wait()
	w.Run("allow", "a.test").Exits(0)
	w.Equal("state", w.Status().State, "crashed")
	w.Run("diff").Says("+unsaved")
}

func TestAllowLeavesAFolderThatWasWorkedInPlaceAlone(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"../task.txt": "work"})
	model := rig.NewModel(t, rig.Done())
	w.Run("harness", "--workdir", ".", "--task", "../task.txt", "--endpoint", model.Endpoint(), "--context-tokens", "32000").Exits(0)
	w.Write(rig.Files{"mine": "not the run's"})
	head := w.Git("rev-parse", "HEAD")
	w.Run("allow", "a.test").Exits(0)
	w.Equal("the last commit", w.Git("rev-parse", "HEAD"), head)
}

func TestAllowRespectsConfidentialPaths(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"data/rows": "private"})
	const classes = "[confidential]\n'data/**' = 'machine'\n"
	w.Approve(classes)
	run := steeredRun(w)
	w.Run("allow", "far.test").Exits(1).Says("unchanged", "data/**")
	w.Run("allow", "--save", "far.test").Exits(1).Says("unchanged", "data/**")
	w.Run("why", "far.test").Says("refused")
	w.Run("stop").Exits(0)
	run.Wait()
	w.Approve(classes)
	w.Run("allow", "far.test").Exits(1).Says("data/**")
	w.Equal("grants in the record", len(w.Log("grant")), 0)

	w.Run("allow", "--name", "without", "far.test").Exits(0)
	w.Shell("cat data/rows").Omits("private")
}

func TestAllowReportsNothingThatAFrozenSupervisorDidNotDo(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newSteeredSite(t)
	w.Approve(steeredPolicy())
	run := steeredRun(w)
	w.Must(run.Process.Signal(syscall.SIGSTOP))
	rig.Await(t, "it is frozen", func() bool { return strings.Contains(w.Status().Reason, "frozen") })
	w.Run("allow", site.a).Exits(1).Says("unchanged", "sbx stop").Omits("allowed")
	w.Write(rig.Files{"sbx.toml": steeredPolicy(site.b)})
	w.Run("approve", "--yes").Exits(1).Says("unchanged").Omits("took")

	w.Must(run.Process.Signal(syscall.SIGCONT))
	steeredExec(w, steeredFetch(site.a)+";"+steeredFetch(site.b)).Omits("served")
	w.Run("approve").Exits(0).Says("run shell took")
	steeredExec(w, steeredFetch(site.b)).Prints("served\n")
}

func projectRecordPath(w *rig.World) string {
	found, _ := filepath.Glob(w.Home + "/.local/state/sbx/projects/*/record.jsonl")
	w.Equal("records of projects", len(found), 1)
	return found[0]
}

func TestAllowSaveApprovesItsOwnEditAlone(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newSteeredSite(t)
	w.Configure(steeredPolicy())
	cloned := "\ufeff# Ours\r\n[network]\r\nallow = [\r\n  '" + site.b + "', # docs\r\n]\r\n"
	w.Write(rig.Files{"sbx.toml": cloned})
	w.Run("allow", "--save", site.a).Exits(1).Says("not approved", "sbx approve")
	w.Equal("the file", w.Read("sbx.toml"), cloned)
	w.Run("why", site.b).Says("refused", "is not approved")

	w.Run("approve", "--yes").Exits(0)
	steeredRun(w)
	w.Run("deny", site.a).Exits(0)
	w.Run("allow", "--save", site.a).Exits(0).Says("added", "run shell took")
	w.Run("allow", "--save", site.a).Exits(0).Says("already has")
	w.Equal("the file", w.Read("sbx.toml"), strings.Replace(cloned, "docs\r\n", "docs\r\n  \""+site.a+"\",\r\n", 1))
	steeredExec(w, steeredFetch(site.a)).Prints("served\n")
	w.Run("up", "--name", "other", "--", "sh", "-c", steeredFetch(site.a)).Prints("served\n").Omits("not approved")

	// What was saved goes with its line.
	w.Approve(steeredPolicy())
	w.Run("why", "--name", "shell", site.a).Says("refused")
	w.Holds(w.Read(projectRecordPath(w)), `"kind":"grant"`, "allowed "+site.a, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(steeredPolicy()))))
}

func TestSavingARuleNeverLiftsItMeanwhile(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newSteeredSite(t)
	w.Configure(steeredPolicy())
	run := w.Start("up", "--", "sh", "-c", "echo ready; until curl -fsN http://"+site.a+"/stream; do sleep 0.1; done")
	run.AwaitOutput("ready")
	w.Run("allow", site.a).Exits(0)
	run.AwaitOutput("served")
	w.Run("allow", "--save", site.a).Exits(0)
	site.events <- "still open"
	run.AwaitOutput("still open")
	w.Equal("requests", site.requests.Load(), int32(1))
}

func TestSavingARuleLeavesThatOfARunWithAnotherFile(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, rig.Files{"other.toml": "# none"}), newSteeredSite(t)
	w.UseModel(steeredPolicy(site.a), rig.Done())
	w.Run("up", "--config", "other.toml", "work").Exits(0)
	w.Run("deny", site.a).Exits(0)
	w.Run("deny", "--save", site.a).Exits(0)
	w.Run("why", site.a).Says("refused")
	run := steeredRun(w, "--name", "command", "--config", "other.toml")
	w.Run("deny", site.a).Exits(0)
	w.Run("deny", "--save", site.a).Exits(0).Says("is unchanged")
	steeredExec(w, steeredFetch(site.a)).Says("refused")
	w.Run("stop").Exits(0)
	run.Wait()
}

func TestApprovalsKeepOneChainAndWaitForNobodyForEver(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.UseModel("", rig.Done())
	w.Write(rig.Files{"requirements.txt": ""})
	w.Run("up", "--yes", "--check", "", "work").Exits(0)
	w.Run("why", "pypi.org").Says("preset:pip", "your saved answer")
	w.Holds(w.Read(projectRecordPath(w)), `"kind":"approval"`, "first question", "preset:pip")

	var saving []*rig.Process
	for i := range 8 {
		saving = append(saving, w.Start("allow", "--save", fmt.Sprintf("h%d.test", i)))
	}
	for _, p := range saving {
		p.Wait().Exits(0)
	}
	w.Equal("saved rules", strings.Count(w.Read("sbx.toml"), ".test"), 8)
	w.Run("approve").Exits(0).Says("nothing awaits")
	previous, lines := "", 0
	for line := range strings.Lines(w.Read(projectRecordPath(w))) {
		w.Holds(line, `"prev":"`+previous+`"`)
		previous, lines = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.TrimSuffix(line, "\n")))), lines+1
	}
	w.Equal("lines", lines, 1+2*8)

	lock, err := os.OpenFile(filepath.Join(filepath.Dir(projectRecordPath(w)), "lock"), os.O_RDWR, 0)
	w.Must(err)
	defer lock.Close()
	w.Must(syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))
	w.Run("allow", "--save", "late.test").Exits(1).Says("nothing was changed")
	w.Lacks(w.Read("sbx.toml"), "late.test")
}

type whyAnswer struct {
	Verdict, Rule, Source, Fix string
	Past                       []struct {
		Verdict, Method string
		Count           int
	}
}

func askWhy(w *rig.World, question ...string) (answer whyAnswer) {
	w.T.Helper()
	w.Run(append([]string{"why", "--json"}, question...)...).Exits(0).Decode(&answer)
	return answer
}

func TestWhyExplainsAVerdictWithNoRun(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Configure("[network]\ndeny = ['docs.test/private']\n")
	w.Approve("[network]\nallow = [\n  'preset:pip',\n  'Docs.test',\n]\n[service.search]\nremote = 'https://search.test'\n" +
		"[[secret]]\nname = 'TOKEN'\nfrom = 'cmd:touch " + w.Root + "/marker; echo made-up-token'\nhosts = ['docs.test']\n")
	for question, want := range map[string][2]string{
		"docs.test":                       {"allowed", "sbx.toml:4"},
		"https://DOCS.test/private/x?q=1": {"refused", "config.toml:2"},
		"pypi.org/simple/x/":              {"allowed", "sbx.toml:3"},
		"search.test":                     {"allowed", "[service.search]"},
		"POST docs.test/form":             {"refused", "built into sbx"},
	} {
		answer := askWhy(w, strings.Fields(question)...)
		w.Holds(question+": "+answer.Verdict+" by "+answer.Source, ": "+want[0], want[1])
	}
	w.Run("why", "POST", "docs.test/form").Exits(0).Says("refused", "sbx allow", "POST docs.test/form")
	w.Run("why", "a\x1b[2J.test").Omits("\x1b")
	w.Run("why", "--name", "absent", "docs.test").Exits(1).Says("no run named")
	w.Equal("the secret was read", w.Exists(w.Root+"/marker"), false)
	w.Run("ls", "--json").Prints("[]\n")
}

func TestWhyGroupsARunsPastVerdicts(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newSteeredSite(t)
	w.Configure(steeredPolicy())
	w.Shell(strings.Repeat(steeredFetch(site.a)+";", 3) + steeredFetch(site.b))
	w.Holds(askWhy(w, site.a).Fix, "sbx allow", site.a)
	w.Run("allow", site.a).Exits(0)
	w.Shell(steeredFetch(site.a))
	answer := askWhy(w, site.a)
	w.Equal("now", []string{answer.Verdict, answer.Rule, answer.Source, answer.Fix}, []string{"allowed", site.a, "`sbx allow`, for this run", ""})
	w.Equal("before", answer.Past, "[{refused GET 3} {allowed GET 1}]")
	w.Run("why", "a.test").Says("TIMES", "GET "+site.a)
}

func TestOldCopiesOfWhatWasSentArePruned(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Run("up", "--name", "earlier", "--", "true").Exits(0)
	sent := filepath.Join(filepath.Dir(w.Status().Record), "sent")
	old, older, recent := filepath.Join(sent, "old"), filepath.Join(sent, "older"), filepath.Join(sent, "recent")
	for path, days := range map[string]time.Duration{old: 8, older: 40, recent: 1} {
		w.Write(rig.Files{path: "a prompt"})
		then := time.Now().Add(-days * 24 * time.Hour)
		w.Must(os.Chtimes(path, then, then))
	}
	w.Write(rig.Files{"sbx.toml": "[network]\nkeep_sent = '30d'\n"})
	w.Run("up", "--name", "later", "--", "sleep", "0.3").Exits(0)
	w.Equal("kept while 30d awaits approval", w.Exists(old), true)

	w.Run("approve", "--yes").Exits(0)
	run := steeredRun(w)
	rig.Await(t, "the oldest is gone", func() bool { return !w.Exists(older) })
	w.Run("stop").Exits(0)
	run.Wait()
	w.Equal("kept for 30d", []bool{w.Exists(old), w.Exists(recent)}, []bool{true, true})
}
