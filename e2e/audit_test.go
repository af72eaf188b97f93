package e2e

import (
	"crypto/sha256"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/e2e/rig"
	"sbx/internal/record"
)

// An auditReport is what `sbx audit --json` prints.
type auditReport struct {
	Records []struct {
		Project, Run, Head string
		Lines, Vouched     int
	}
	Findings []struct {
		Run, Kind, Text string
		Line            int
	}
	Total struct {
		Requests, Refused, Findings int
		Received                    int `json:"bytes_received"`
	}
	Destinations []struct {
		Host, Place string
		Requests    int
		Sent        int `json:"bytes_sent"`
		Received    int `json:"bytes_received"`
		USD         float64
	}
	Refusals []struct {
		Host  string
		Count int
	}
	Publishes []struct {
		Method, Path string
		Status       int
	}
	Decisions []struct{ Kind, Run string }
}

func auditOf(w *rig.World, status int, args ...string) (report auditReport) {
	w.T.Helper()
	w.Run(append([]string{"audit", "--json"}, args...)...).Exits(status).Decode(&report)
	return report
}

// requireFinding requires one finding, and no other.
func requireFinding(w *rig.World, kind string, line int, says string) {
	w.T.Helper()
	findings := auditOf(w, 1).Findings
	if len(findings) != 1 || findings[0].Kind != kind || findings[0].Line != line || !strings.Contains(findings[0].Text, says) {
		w.T.Fatalf("want %s at line %d, saying %q: got %+v", kind, line, says, findings)
	}
}

// auditedRun is a run named job of three steps: two reads, a publish with refusals, and an edit.
func auditedRun(t *testing.T) (w *rig.World, path string) {
	w, site := rig.NewRepo(t, nil), newCountingSite(t)
	w.Approve("[network]\nallow = ['" + site.host + "', 'POST " + site.host + "/notify']\n" + site.pin)
	for _, script := range []string{
		site.fetch() + "one; " + site.fetch() + "two",
		site.fetch() + "notify -d hello; " + site.fetch() + "other -d x; curl -s b.test/1 b.test/2",
		"echo 1 >a",
	} {
		w.Run("up", "--name", "job", "--", "sh", "-c", script).Exits(0)
	}
	return w, w.Status().Record
}

func recordLines(w *rig.World, path string) []string {
	return slices.Collect(strings.Lines(w.Read(path)))
}

func lineHolding(w *rig.World, lines []string, text string) int {
	w.T.Helper()
	w.Holds(strings.Join(lines, ""), text)
	return 1 + slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, text) })
}

// rechained gives each line the hash of the one before, as a forger would.
func rechained(text string) (forged string) {
	prev := ""
	for line := range strings.Lines(text) {
		line = regexp.MustCompile(`"prev":"\w*"`).ReplaceAllString(line, `"prev":"`+prev+`"`)
		forged, prev = forged+line, fmt.Sprintf("%x", sha256.Sum256([]byte(strings.TrimSuffix(line, "\n"))))
	}
	return forged
}

func TestAuditSumsAndListsWhatLeft(t *testing.T) {
	t.Parallel()
	w, _ := auditedRun(t)
	report := auditOf(w, 0)
	w.Equal("destinations", report.Destinations, "[{a.test local 3 5 18 0}]")
	w.Equal("refusals", report.Refusals, "[{b.test 2} {a.test 1}]")
	w.Equal("publishes", report.Publishes, "[{POST /notify 200}]")
	w.Equal("decisions", report.Decisions, "[{approval }]")
	w.Equal("lines vouched for", report.Records[1].Vouched, report.Records[1].Lines)
	w.Run("audit").Exits(0).Says("No findings", "local", "GET b.test:80/1", "/notify", "approved", report.Records[1].Head)
	rows, err := csv.NewReader(strings.NewReader(w.Run("audit", "--csv").Exits(0).Stdout)).ReadAll()
	w.Must(err)
	var sections []string
	for _, row := range rows {
		sections = append(sections, row[0])
	}
	w.Equal("rows", sections, "[section record record destination total refusal refusal publish decision]")

	w.Run("allow", "c.test").Exits(0)
	w.Shell("curl -s 'b.test/[1-600]' >/dev/null").Exits(0)
	report = auditOf(w, 0)
	w.Equal("decisions", report.Decisions, "[{approval } {grant job}]")
	w.Equal("refusals, with those too fast to list", report.Total.Refused, 603)
}

func TestLogFiltersTheRecord(t *testing.T) {
	t.Parallel()
	w, path := auditedRun(t)
	w.Env = append(w.Env, "TZ=UTC")
	lines := recordLines(w, path)
	var second struct{ Time time.Time }
	w.Must(json.Unmarshal([]byte(lines[lineHolding(w, lines, `"path":"/two"`)-1]), &second))
	moment := second.Time.In(time.FixedZone("", 2*60*60)).Format(time.RFC3339Nano)
	for query, want := range map[string]string{
		"--kind request":                    "/one /two /notify /other /1 /2",
		"--kind step,approval":              "approval step step step",
		"--verdict Refused":                 "/other /1 /2",
		"--host B.test.":                    "/1 /2",
		"--host a.test --verdict allowed":   "/one /two /notify",
		"--host a.test/two --host b.test/2": "/two /2",
		"--kind request --step 1":           "/one /two",
		"--kind step --step 2-3":            "step step",
		"--kind step --since 2h":            "step step step",
		"--until 2h":                        "",
		"--host a.test --since " + moment:   "/two /notify /other",
		"--host a.test --until " + moment:   "/one /two",
	} {
		var got []string
		for line := range strings.Lines(w.Run(strings.Fields("log --json " + query)...).Exits(0).Stdout) {
			var e rig.Entry
			w.Must(json.Unmarshal([]byte(line), &e))
			got = append(got, strings.TrimPrefix(e.Kind+e.Path, "request"))
		}
		w.Equal(query, strings.Join(got, " "), want)
	}
	for query, advice := range map[string]string{
		"--kind requests": "request, step", "--verdict denied": "allowed or refused", "--step 3-1": "3-7", "--host a..test": "--host",
		"--since 01/02/2027": "ambiguous", "--since 1h --until 2h": "swap", "--json --csv": "drop one", "--all --name job": "drop one", "--sent 3": "no copy",
	} {
		w.Run(strings.Fields("log " + query)...).Exits(1).Says(advice).Prints("")
	}
}

func TestPromiseOnTheRecordAuditNamesTheFirstBadLine(t *testing.T) {
	t.Parallel()
	w, path := auditedRun(t)
	lines := recordLines(w, path)
	at, last := lineHolding(w, lines, `"path":"/other"`), len(lines)
	change := func(line int, from, to string) {
		changed := slices.Clone(lines)
		changed[line-1] = strings.Replace(changed[line-1], from, to, 1)
		w.Write(rig.Files{path: strings.Join(changed, "")})
	}
	for _, edit := range [][2]string{{"/other", "/harmless"}, {`"prev":"`, `"prev":"0`}, {"{", "["}, {"\n", "\r\n"}, {"/other", strings.Repeat("x", record.MaxLine)}} {
		change(at, edit[0], edit[1])
		requireFinding(w, "changed", at, fmt.Sprint("line ", at, " was changed"))
	}
	for line := 1; line <= last; line++ {
		change(line, `"time":"2`, `"time":"1`)
		requireFinding(w, "changed", line, fmt.Sprint("line ", line, " was changed"))
	}
	w.Run("audit").Exits(1).Says("run job of "+w.Project, fmt.Sprint("line ", last, " was changed")).Omits("No findings")
	w.Shell("true").Exits(0) // a later end does not make the change good
	requireFinding(w, "changed", last, "record.heads")

	change(at, lines[at-1], "")
	requireFinding(w, "changed", at, "removed")
	change(1, `"format":2`, `"format":99`)
	requireFinding(w, "unreadable", 0, "upgrade sbx")
}

func TestPromiseOnTheRecordEachKindOfHeadShowsARecordCutRewrittenOrGone(t *testing.T) {
	t.Parallel()
	w, path := auditedRun(t)
	run, lines := filepath.Dir(path), recordLines(w, path)
	intact := w.Read(path)
	for _, keeper := range []struct{ name, gone string }{
		{"record.heads", ""}, {"your repository's commit", run + "/record.heads"}, {"your repository's commit", run + "/checkpoint"}, {"step commit", w.Path(".git")},
	} {
		w.Must(os.RemoveAll(keeper.gone))
		w.Write(rig.Files{path: intact})
		auditOf(w, 0)
		w.Write(rig.Files{path: strings.Join(lines[:3], "")})
		requireFinding(w, "cut-short", 4, keeper.name)
		w.Write(rig.Files{path: rechained(strings.Replace(intact, "b.test/1 ", "b.test/0 ", 1))})
		w.Equal("a rewritten record", auditOf(w, 1).Findings[0].Kind, "rewritten")
		w.Write(rig.Files{path: ""})
		requireFinding(w, "missing", 1, keeper.name)
		w.Must(os.Remove(path))
		requireFinding(w, "missing", 1, keeper.name)
	}
	w.Run("log").Exits(1).Says("was deleted")
	w.Must(os.RemoveAll(run))
	w.Run("audit", "--all").Exits(1).Says("run job of "+w.Project, "emptied or deleted", "step commit")
}

func TestAuditTakesNoOtherRunsHeadsForItsOwn(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, nil)
	w.Run("up", "--name", "job", "--", "touch", "a").Exits(0)
	w.Git("merge", "-q", "sbx/job-wip")
	w.Must(os.RemoveAll(w.Home + "/.local/state/sbx"))
	w.Git("commit", "-q", "--allow-empty", "-m", "Later")
	w.Run("up", "--name", "job", "--", "sh", "-c", "touch b").Exits(0)
	auditOf(w, 0)
}

func TestAuditJudgesAForgedRecordWithAValidChain(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newCountingSite(t)
	w.Configure(site.grant())
	w.Shell(site.fetch() + "page").Prints("served")
	w.Shell("true")
	path := w.Status().Record
	intact, lines := w.Read(path), recordLines(w, path)
	w.Must(os.Remove(filepath.Dir(path) + "/record.heads"))
	request, policy := lineHolding(w, lines, `"path":"/page"`), lines[lineHolding(w, lines, `"kind":"policy"`)-1]
	for _, forgery := range []struct{ from, to, says string }{
		{`"host":"a.test"`, `"host":"b.test"`, "GET b.test"},
		{`"method":"GET"`, `"method":"PUT"`, "refuses it"},
		{`"address":"127.0.0.1`, `"address":"10.1.2.3`, "10.1.2.3"},
		{`"rule":"` + site.host, `"rule":"c.test`, "refuses it"}, // a later policy allows it
		{policy, regexp.MustCompile(`"kind":.*`).ReplaceAllString(policy, `"kind":"note"}`), "no policy"},
	} {
		w.Write(rig.Files{path: rechained(strings.Replace(intact, forgery.from, forgery.to, 1))})
		requireFinding(w, "policy", request, forgery.says)
	}
}

func TestAuditFindsNothingInARunThatIsGoingOrCrashed(t *testing.T) {
	t.Parallel()
	w, held := rig.NewRepo(t, nil), rig.Hold(t)
	w.UseModel(centsACall, rig.Sh("touch a"), held.Then(rig.Done()), rig.Done())
	run := w.Start("up", "--budget", "1", "work")
	held.Await()
	w.Equal("requests", auditOf(w, 0).Total.Requests, 2+len(w.Log("probe")))
	follower := w.Start("log", "--all", "-f", "--kind", "request", "--csv")
	follower.AwaitOutput("/v1/chat/completions")
	w.Must(run.Process.Kill())
	run.Wait()
	follower.Wait().Exits(0).Says("no answer yet")
	path := w.Status().Record
	w.Write(rig.Files{path: w.Read(path) + `{"seq":`})
	w.Run("audit").Exits(0).Says("$0.20 ($0.10 estimated)")
	w.Run("up").Exits(0)
	w.Equal("cost", auditOf(w, 0).Destinations[0].USD, w.Status().Spent)
}

func TestAuditAndLogCoverProjectsThatAreGone(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"../other/a": ""})
	w.Run("audit", "--all").Exits(0).Says("no record yet")
	other := w.Home + "/other"
	w.Run("-C", other, "up", "--name", "old", "--", "curl", "-s", "old.test")
	run := filepath.Dir(w.Status("-C", other).Record)
	w.Run("up", "--name", "new", "--", "curl", "-s", "new.test")
	for _, gone := range []string{other, run + "/run.json", run + "/checkpoint", run + "/../../store"} {
		w.Must(os.RemoveAll(gone))
	}
	report := auditOf(w, 0, "--all")
	w.Equal("refusals", report.Refusals, "[{new.test 1} {old.test 1}]")
	w.Equal("whose", []string{report.Records[0].Project, report.Records[0].Run}, []string{other, "old"})
	w.Run("log", "--all").Exits(0).Says("run old of "+other, "run new of "+w.Project, "old.test")
	w.Run("log", "--all", "--json", "--host", "old.test").Exits(0).Says(`"project":"` + other + `","run":"old"`).Omits("new.test")

	w.Write(rig.Files{run + "/record.jsonl": "damaged\n"})
	w.Run("log", "--all").Exits(1).Says("run old", "new.test")
	w.Run("audit", "--all").Exits(1).Says("run old", "new.test")
}

func TestARemoteModelCallIsReadBackButNotExported(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"notes": "the plum tree"})
	model, ca := rig.NewHostedModel(t, rig.Do("read", "path", "notes"), rig.Done())
	w.Write(rig.Files{w.Root + "/ca.pem": ca})
	w.Env = append(w.Env, "MODEL_KEY=made-up-key-77aa")
	w.Configure(fmt.Sprintf("[network]\nca = '%s/ca.pem'\nhosts = { 'example.com' = '127.0.0.1' }\n"+
		"[[secret]]\nname = 'MODEL_KEY'\nfrom = 'env:MODEL_KEY'\nhosts = ['example.com:%s']\n"+
		"[[model]]\nname = 'big'\nendpoint = 'https://example.com:%[2]s/v1'\nremote = true\nsecret = 'MODEL_KEY'\n%s", w.Root, rig.Port(model.URL), centsACall))
	w.Run("up", "--allow-remote", "--budget", "1", "work").Exits(0)
	offers := regexp.MustCompile(`--sent (\d+)`).FindAllStringSubmatch(w.Run("log").Stdout, -1)
	w.Equal("calls that can be read back", len(offers), 2)
	w.Run("log", "--sent", offers[1][1]).Exits(0).Prints(model.Calls()[1].Body).Says("plum tree")

	sums := auditOf(w, 0, "--export", "../b.tar.gz").Destinations[0]
	w.Equal("the model", []any{sums.Host, sums.Place, sums.Requests, sums.USD}, "[example.com remote 2 0.2]")
	w.Launch(w.Program("tar", "-xOzf", "../b.tar.gz")).Wait().Exits(0).Says("example.com").Omits("plum tree", "made-up-key")
}

func TestABundleIsVerifiedWithNoStateAndWithOrdinaryTools(t *testing.T) {
	t.Parallel()
	w, _ := auditedRun(t)
	stranger := rig.New(t, nil)
	bundle := stranger.Path("b.tar.gz")
	head := auditOf(w, 0, "--export", bundle).Records[1].Head
	w.Run("audit", "--export", bundle).Exits(1).Says("exists already")
	stranger.Run("audit", "--verify", bundle).Exits(0).Says(head, "No findings", "/notify", "compare")
	stranger.Equal("state was made", stranger.Exists(stranger.Home+"/.local"), false)

	shell := func(script string) rig.Result { return stranger.Launch(stranger.Program("sh", "-c", script)).Wait() }
	const byHand = "sed -n '/^    for/,/^    done/p' README.txt | sh"
	shell("tar -xzf b.tar.gz && " + byHand).Exits(0).Says(head).Omits("BAD")
	for edit, says := range map[string]string{
		"sed -i s,/other,/fine, records/2.jsonl":                           "was changed",
		"sed -i '$d' records/2.jsonl":                                      "cut short",
		"sed -i '$d' records/2.jsonl; : >heads/2.txt":                      "summary does not match",
		`sed -i 's/"requests":3/"requests":2/' summary.json`:               "summary does not match",
		`sed -i 's/"format":2/"format":3/' summary.json`:                   "upgrade sbx",
		"rm records/2.jsonl":                                               "has no records/2.jsonl",
		"cp records/2.jsonl records/3.jsonl":                               "does not account for",
		"truncate -s 17M heads/2.txt":                                      "past the limits",
		"rm heads/2.txt; ln -s ../summary.json heads/2.txt; : >README.txt": "no plain file",
	} {
		shell("rm -r records heads; tar -xzf b.tar.gz && " + edit + " && tar -czf c.tar.gz README.txt summary.json heads/* records/*").Exits(0)
		stranger.Run("audit", "--verify", "c.tar.gz").Exits(1).Says(says).Omits("No findings")
	}
	shell("rm -r heads; tar -xzf b.tar.gz; sed -i 's,/other,/fine,;$d' records/2.jsonl; "+byHand).Says("BAD: line", "lacks the head")
	whole := stranger.Read(bundle)
	for _, content := range []string{"", "text", whole[:len(whole)-4]} {
		stranger.Write(rig.Files{"c.tar.gz": content})
		stranger.Run("audit", "--verify", "c.tar.gz").Exits(1).Says("cannot be verified")
	}
}

func TestE5TheAgentsTextStaysTextInAnAuditAndASpreadsheet(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Shell(`curl -s -X +SUM b.test; curl -s -X -2 c.test; printf '\033[2J'`)
	texts := []string{"=1+1", " \t=1+1", "\t1", "\u200b@A1", "\n-1", `a","=1`, "a;=1\nb", "\x1b[2J\r\u009b\u202e"}
	writer, err := record.Open(w.Status().Record)
	w.Must(err)
	for _, text := range texts {
		_, err := writer.Append(record.Entry{Kind: record.KindOverride, Text: text})
		w.Must(err)
	}
	w.Must(writer.Close())
	for _, command := range []string{"log", "audit"} {
		for _, form := range []string{"--json=false", "--json", "--csv"} {
			w.Run(command, form).Exits(0).Says("[2J", "+SUM").Omits("\x1b", "\r", "\u009b", "\u202e")
		}
		rows, err := csv.NewReader(strings.NewReader(w.Run(command, "--csv").Says(`"'+SUM"`, `"'-2"`).Stdout)).ReadAll()
		w.Must(err)
		var got []string
		for _, row := range rows[len(rows)-len(texts):] {
			got = append(got, row[len(row)-1])
		}
		w.Equal(command, got, []string{"'=1+1", "' \t=1+1", "'\t1", "'\u200b@A1", "'\n-1", `a","=1`, "a;=1\nb", `\x1b[2J\r\u009b\u202e`})
	}
}

func TestAuditReadsALongRun(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Shell("true")
	path := w.Status().Record
	before := len(recordLines(w, path))
	w.Must(rig.WriteRun(path, 50_010))
	report := auditOf(w, 0)
	w.Equal("lines, requests, refusals", []int{report.Records[0].Lines - before, report.Total.Requests, report.Total.Refused}, []int{50_010, 500 * 49, 500})
}
