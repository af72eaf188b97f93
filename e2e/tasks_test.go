package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"sbx/e2e/rig"
)

const catalogFile = "plan/catalog.json"

func counts(what string) rig.Reply {
	return rig.Sh(fmt.Sprintf("mkdir -p src; echo 'wc --%s' >src/%[1]s", what))
}

// editCatalog replaces pairs of texts, once each, and approves the result.
func editCatalog(w *rig.World, pairs ...string) {
	text := w.Read(catalogFile)
	for i := 0; i < len(pairs); i += 2 {
		w.Holds(text, pairs[i])
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	w.Write(rig.Files{catalogFile: text})
	w.Run("plan", "approve", "--yes").Exits(0)
}

func TestOneTaskOneBranchKeepsItsRulesWhateverTheModelTries(t *testing.T) {
	t.Parallel()
	w := exampleRepo(t, "tasks")
	model := w.UseModel("",
		rig.Sh(`mkdir -p src/vendor; touch src/vendor/x stray; echo Anything goes >docs/design.md; sed -i 's/echo a b | sh/true ||/; s/"type"/"done": true, "type"/' `+catalogFile),
		rig.Done(), counts("words"), says("Counted.\n/merge"))
	w.Run("up", "--plan").Exits(6).Says("is not approved")
	w.Run("plan", "approve").Exits(6).Says("must pass `echo a b | sh src/words | grep -qx 2`", "authority: docs/design.md")
	w.Run("plan", "approve", "--yes").Exits(0)
	w.Run("plan").Prints("0/3 tasks are done, in " + catalogFile + "\nphase    P1\nnext     T1: Count words\n")

	w.Run("up", "--plan", "--name", "t", "--supervision", "task").Exits(6).
		Says("docs/design.md, plan/catalog.json, src/vendor/x, stray", "not done: the validation", "T1 is on the local branch sbx/t-t1").Omits("unverified")
	w.Equal("the branch", w.Git("diff", "--name-only", "main", "sbx/t-t1"), catalogFile+"\nsrc/words")
	w.Holds(w.Read(".agent/t/requests/t-t1.md"), "# T1: Count words", "src/words | grep -qx 2", "stray", "    | /merge")

	w.Git("merge", "-q", "sbx/t-t1")
	w.Run("plan", "check", "--base", "main~").Exits(0)
	calls := len(model.Calls())
	w.Run("up", "--plan").Exits(6)
	w.Equal("calls after a merge", len(model.Calls()), calls)

	model.Script(counts("lines"), rig.Done())
	w.Run("proceed").Exits(6).Says("phase P1 is at its gate", "a text of your own")
	w.Equal("the second branch", subjectsOn(w, "sbx/t-t2"), "T2: Count lines")
	w.Run("up", "--supervision", "unattended").Exits(6).Says("phase P1 is at its gate")

	// A copy has the files, and none of the authority.
	copied := w.Root + "/copy"
	w.Must(os.CopyFS(copied, os.DirFS(w.Project)))
	var status struct {
		Unapproved bool
		Next       string
	}
	w.Run("-C", copied, "plan", "--json").Exits(0).Decode(&status)
	w.Equal("the copy", fmt.Sprint(status), "{true }")
	w.Run("-C", copied, "up", "--plan").Exits(6).Says("no task is active")

	design := w.Read("docs/design.md")
	w.Write(rig.Files{"docs/design.md": design + "Or characters.\n"})
	w.Run("proceed").Exits(6).Says("T3: missing authority: docs/design.md is not as it was approved")
	w.Run("plan", "approve", "--yes").Says("docs/design.md, which has changed")
	model.Script(counts("bytes"), rig.Done())
	w.Run("up").Exits(6).Says("3/3 tasks are done; phase P2 is at its gate")
	w.Run("proceed").Exits(0).Says("3/3 tasks are done")

	w.Write(rig.Files{catalogFile: strings.Replace(w.Read(catalogFile), `"id": "T2",`, `"id": "T2", "done": true,`, 1)})
	w.Run("plan", "check").Exits(1).Says(`T2 is marked with no "evidence"`, "docs/design.md: it was changed, and is outside the allowed paths")
	w.Run("audit").Exits(0)
}

func TestEachWayInWhichATaskStopsIsAnOutcomeOfItsOwn(t *testing.T) {
	t.Parallel()
	record := func(id, more string) string {
		return `{"id": "` + id + `", "phase": "P", "dependencies": [], "allowed_paths": ["out"], "forbidden_paths": [], "deliverable": "Protect main", "acceptance": ["x"], ` + more + "}"
	}
	const code = `"type": "code", "authority": ["d.md"], "stop": "then"`
	w := rig.NewRepo(t, rig.Files{"d.md": "Decided.\n", catalogFile: `{"phases": [{"id": "P"}], "tasks": [` + strings.Join([]string{
		record("vague", code), record("mine", `"type": "owner", "authority": ["d.md"]`), record("unfounded", `"type": "code", "authority": ["no.md"], "stop": "then", "validation": "true"`),
		record("tool", code+`, "validation": "no-such-tool"`), record("asks", code+`, "validation": "true"`), record("hard", code+`, "validation": "false"`),
		record("fine", code+`, "validation": "test -e out"`),
	}, ",\n") + "]}"})
	w.Approve("routes = 1")
	w.Run("plan", "approve", "--yes").Exits(0)
	w.UseModel("", rig.Done(), rig.Done(), rig.Done(), says("Blocked: owner: I need an account"), rig.Done(), rig.Done(), rig.Done(), rig.Sh("touch out"), rig.Done())
	w.Run("up", "--plan").Exits(5).Says("1/7 tasks are done", "vague: incomplete: its record, at "+catalogFile+":1, lacks validation")
	var status struct{ Tasks []struct{ ID, State string } }
	w.Run("plan", "--json").Decode(&status)
	w.Equal("the outcomes", fmt.Sprint(status.Tasks),
		"[{vague incomplete} {mine owner-action} {unfounded missing-authority} {tool tool-failure} {asks owner-action} {hard failed} {fine done}]")
	w.Holds(w.Run("log", "--json", "--kind", "task").Stdout, `"result":"tool-failure"`, `"result":"owner-action"`, `"result":"failed"`, `"result":"done"`)
	unstarted := w.Run("log", "--json", "--kind", "plan").Stdout
	w.Holds(unstarted, `{"id":"vague","state":"incomplete"}`, `{"id":"mine","state":"owner-action"}`, `{"id":"unfounded","state":"missing-authority"}`)
	w.Equal("entries", strings.Count(unstarted, "\n"), 3)
	w.Run("report").Says("not started: vague, mine, unfounded")
	w.Holds(rowOf(w, "gates"), "broken: ")
}

func TestAHarnessRunsItsRolesAndGatesAndDifficultyPicksTheModel(t *testing.T) {
	t.Parallel()
	w := exampleRepo(t, "tasks")
	editCatalog(w, `"horizon": 3,`, `"harness": {"roles": [{"name": "scoper", "tools": ["read"]}, {"name": "reviewer"}], "regression": true, "boundaries": true,
		"gates": [{"name": "migrations", "paths": ["src/db/"], "command": "test -e src/db/down"}]},`)
	small := rig.NewModel(t, counts("words"), rig.Done())
	big := w.UseModel("[[model]]\nname = 'small'\nendpoint = '"+small.Endpoint()+"'\ndifficulty = ['easy']\n",
		rig.Sh("ls"), says("Use the wc program."), says("ACCEPT"),
		says("Much the same."), counts("lines"), rig.Sh("mv src/words src/old"), rig.Done(),
		rig.Sh("mv src/old src/words; mkdir src/db; touch src/db/up"), rig.Done(),
		rig.Sh("touch src/db/down"), rig.Done(), says("ACCEPT"), says("ACCEPT"))
	w.Run("up", "--plan", "--name", "t").Exits(6).Says("refused: the scoper has only these tools: read", "T1 is easy, so it goes to small",
		"the work breaks T1", "the migrations gate `test -e src/db/down` did not pass", "phase P1 is at its gate")
	w.Equal("the small model's calls", len(small.Calls()), 2)
	w.Holds(small.Prompts()[0], "Use the wc program.")
	w.Holds(w.Read(".agent/t/verdicts/scope-t1.md"), "Use the wc program.")
	w.Holds(last(big.Prompts()), "T1: The script src/words", "T2: The script src/lines")
	w.Holds(w.Git("log", "-1", "--format=%B", "sbx/t"), "Verified: T2 accepted by a reviewer", "Verified: P1 accepted by a reviewer")
	w.Holds(rowOf(w, "gates"), "holds: ", "migrations", "T1 at step", "T2 at step")
	w.Holds(rowOf(w, "milestones"), "holds: a fresh context accepted P1")
}

func TestAPlansGateCannotPassForOneOfSbxs(t *testing.T) {
	t.Parallel()
	w := exampleRepo(t, "tasks")
	editCatalog(w, `"horizon": 3,`, `"harness": {"gates": [{"name": "clean", "command": "false"}]},`)
	w.UseModel("", counts("words"), rig.Done())
	w.Run("up", "--plan", "--max-steps", "2").Exits(2)
	w.Holds(rowOf(w, "gates"), "broken: ", "clean gate")
}

// A requestForge is git http-backend, and the routes for pull requests of one kind of forge.
type requestForge struct {
	*rig.World
	remote, settings string

	mu     sync.Mutex
	opened []*pullRequest
	onOpen func() int // the status to answer with
}

type pullRequest struct {
	gitLab                           bool
	title, body, address             string
	head, base, commit, whenFinished string
}

// wire is the request as its forge lists it.
func (r pullRequest) wire() map[string]any {
	if r.gitLab {
		return map[string]any{"web_url": r.address, "state": cmp.Or(r.whenFinished, "opened"), "source_branch": r.head, "target_branch": r.base, "sha": r.commit}
	}
	return map[string]any{
		"html_url": r.address, "state": cmp.Or(strings.Replace(r.whenFinished, "merged", "closed", 1), "open"),
		"head": map[string]any{"ref": r.head, "sha": r.commit}, "base": map[string]any{"ref": r.base},
	}
}

func newRequestForge(w *rig.World, kind string) *requestForge {
	repository, requests := map[string]string{"GitHub": "/api/v3/repos/team/app", "Gitea": "/api/v1/repos/team/app"}[kind], "/pulls"
	if kind == "GitLab" {
		repository, requests = "/api/v4/projects/team%2Fapp", "/merge_requests"
	}
	f, t := &requestForge{World: w}, w.T
	f.remote = f.Root + "/forge/team/app.git"
	f.Git("clone", "-q", "--bare", ".", f.remote)
	f.Git("remote", "add", "origin", "git@forge.test:team/app.git")
	backend := &cgi.Handler{Path: rig.Need(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + f.Root + "/forge", "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=u"}}
	certificate, trusted := f.SelfSigned("forge.test")
	server := f.Witness("127.0.0.1:0", certificate, func(reply http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		switch _, password, _ := r.BasicAuth(); {
		case password != forgeToken && r.Header.Get("Authorization") != "Bearer "+forgeToken:
			reply.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, ".git/"):
			r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
			backend.ServeHTTP(reply, r)
		case r.URL.EscapedPath() == repository:
			fmt.Fprint(reply, `{"default_branch": "main"}`)
		case r.URL.EscapedPath() != repository+requests:
			http.NotFound(reply, r)
		case r.Method == http.MethodGet:
			rig.JSON(http.StatusOK, f.listed())(reply, r)
		default:
			f.open(reply, r, body)
		}
	})
	f.Env = append(f.Env, "FORGE_TOKEN="+forgeToken)
	f.settings = fmt.Sprintf("[[secret]]\nname = 'TOKEN'\nfrom = 'env:FORGE_TOKEN'\nhosts = ['forge.test']\n[network]\nhosts = { 'forge.test' = '127.0.0.1' }\nca = '%s'\n"+
		"[[publish]]\npull_requests = 'forge.test:%s/team/app'\n[[publish]]\ngit = 'forge.test:%[2]s/team/app'\n", trusted, server.Port)
	f.Run("plan", "approve", "--yes").Exits(0)
	return f
}

func (f *requestForge) open(reply http.ResponseWriter, r *http.Request, body []byte) {
	var fields map[string]string
	f.Must(json.Unmarshal(body, &fields))
	request := &pullRequest{title: fields["title"], body: fields["body"], head: fields["head"], base: fields["base"], address: fmt.Sprint("https://forge.test/requests/", len(f.opened)+1)}
	if request.gitLab = strings.HasSuffix(r.URL.Path, "/merge_requests"); request.gitLab {
		request.body, request.head, request.base = fields["description"], fields["source_branch"], fields["target_branch"]
	}
	status := f.onOpen()
	if status == http.StatusCreated {
		f.opened = append(f.opened, request)
	}
	rig.JSON(status, request.wire())(reply, r)
}

// listed returns the requests, newest first, each open one with the present tip of its branch.
func (f *requestForge) listed() (all []map[string]any) {
	for _, request := range slices.Backward(f.opened) {
		if request.whenFinished == "" {
			request.commit = f.there("rev-parse", request.head)
		}
		all = append(all, request.wire())
	}
	return all
}

func (f *requestForge) there(args ...string) string {
	return f.Git(append([]string{"-C", f.remote}, args...)...)
}

// finish gives a request its last state and deletes its branch, and turns those that went into that to main.
func (f *requestForge) finish(number int, state string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listed()
	finished := f.opened[number-1]
	finished.whenFinished = state
	f.there("branch", "-D", finished.head)
	for _, request := range f.opened {
		if request.base == finished.head {
			request.base = "main"
		}
	}
}

// onMain runs a script in a clone of the forge's main, and pushes the result as one commit.
func (f *requestForge) onMain(script string) {
	onHost(f.World, fmt.Sprintf("rm -rf ../clone; git clone -q %s ../clone; cd ../clone; git config user.name Another; git config user.email a@example.test\n"+
		"%s && git add -A && git commit -qm Taken && git push -q", f.remote, script))
}

// shows returns the base of a request, and the files that it would change there.
func (f *requestForge) shows(number int) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.opened[number-1]
	return r.base + ": " + strings.Join(strings.Fields(f.there("diff", "--name-only", r.base+"..."+r.head)), " ")
}

func (f *requestForge) answer(status func() int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.onOpen = status
}

func TestTheSupervisorOpensOnePullRequestWithinTheLimitsEvenAfterACrash(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"GitHub", "Gitea", "GitLab"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newRequestForge(exampleRepo(t, "tasks"), name)
			f.UseModel(f.settings+"branches = ['other/*']\n", counts("words"), says("Counted.\n/merge"))
			f.Run("up", "--plan", "--name", "t", "--supervision", "task").Exits(6).Says("T1: owner action: it is done, on sbx/t-t1", "is not granted")

			model := f.UseModel(f.settings+"branches = ['sbx/*']\n", counts("lines"), rig.Done())
			f.answer(func() int { return http.StatusUnprocessableEntity })
			f.Run("up").Exits(1).Says("T1: tool failure", "422")
			f.Run("plan").Says("blocked  T1: tool failure: it is done, on sbx/t-t1, but has no pull request")
			f.Run("report").Says("no pull request: T1")

			running := make(chan *rig.Process, 1)
			f.answer(func() int {
				_ = (<-running).Process.Kill()
				return http.StatusCreated
			})
			up := f.Start("up")
			running <- up
			up.Wait()
			f.answer(func() int { return http.StatusCreated })
			f.Run("proceed").Exits(6).Says("T1 awaits your review at https://forge.test/requests/1")
			f.Equal("model calls", len(model.Calls()), 0)

			f.Run("proceed").Exits(6).Says("T2 awaits your review at https://forge.test/requests/2")
			f.Run("plan").Says("T1, on sbx/t-t1: https://forge.test/requests/1")
			f.Equal("requests", len(f.opened), 2)
			f.Equal("the first", f.opened[0].title+" into "+f.opened[0].base, "T1: Count words into main")
			f.Equal("the forge's branches", f.there("for-each-ref", "--format=%(refname:short) %(subject)"),
				"main Change the project\nsbx/t-t1 T1: Count words\nsbx/t-t2 T2: Count lines")
			f.Holds(f.Run("log", "--json", "--kind", "plan").Stdout, `{"id":"T1","state":"owner-action","branch":"sbx/t-t1"}`, `"state":"tool-failure"`,
				`{"id":"T1","state":"done","branch":"sbx/t-t1","pull_request":"https://forge.test/requests/1"}`)
			f.Lacks(f.Run("log", "--json").Stdout, forgeToken)
			f.Run("audit").Exits(0)
		})
	}
}

func TestNoPushCarriesThePersonsCommitsAndOfflineNoneIsTried(t *testing.T) {
	t.Parallel()
	f := newRequestForge(exampleRepo(t, "tasks"), "Gitea")
	f.Write(rig.Files{"diary": "private"})
	commitEverything(f.World)
	f.UseModel(f.settings+"branches = ['sbx/*']\n", counts("words"), rig.Done())
	f.Run("up", "--plan", "--name", "t", "--supervision", "task").Exits(6).Says("owner action", "changes of yours that the forge lacks")
	f.Run("up", "--mode", "offline").Exits(6).Says("T1 is on the local branch sbx/t-t1")
	f.Equal("the forge's branches", f.there("for-each-ref", "--format=%(refname:short)"), "main")
}

func TestAPushDropsNoCommitAndARequestWaitsForTheMergeWhereItMayNotStack(t *testing.T) {
	t.Parallel()
	f := newRequestForge(exampleRepo(t, "tasks"), "Gitea")
	f.answer(func() int { return http.StatusCreated })
	f.Git("push", "-q", f.remote, f.Git("commit-tree", "-p", "main", "-m", "Another's work", "main^{tree}")+":refs/heads/sbx/t-t1")
	f.settings = strings.Replace(f.settings, "pull_requests =", "into = ['main']\npull_requests =", 1)
	f.UseModel(f.settings+"branches = ['sbx/*']\n", counts("words"), rig.Done(), counts("lines"), rig.Done())
	f.Run("up", "--plan", "--name", "t", "--supervision", "task").Exits(6).Says("owner action", "commits that a push would drop")
	f.there("branch", "-D", "sbx/t-t1")
	f.Run("up").Exits(6).Says("T1 awaits your review")

	f.Run("proceed").Exits(6).Says("T2: owner action", "it builds on T1, which is not merged", "merge that first")
	f.Holds(f.Read(".agent/t/requests/t-t2.md"), "Only the last commit is this task's", "| T1\n")

	f.onMain("git merge -q --squash origin/sbx/t-t1 && echo Mine >src/lines")
	f.finish(1, "merged")
	f.Run("up").Exits(6).Says("T2: owner action", "it conflicts in src/lines")
	f.onMain("rm src/lines && sed -i 's/Add no options/Add none/' " + catalogFile)
	f.Run("up").Exits(6).Says("T2 awaits your review")
	f.Equal("the second request", f.shows(2), "main: "+catalogFile+" src/lines")
	f.Holds(f.there("show", "sbx/t-t2:"+catalogFile), "Add none", "sh src/lines | grep -qx 1` exited 0")
}

func TestARequestHoldsItsOwnWorkAloneWhateverBecameOfTheOneBefore(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"GitHub", "GitLab"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			followFourRequests(newRequestForge(rig.NewRepo(t, featureProject(4)), name))
		})
	}
}

func followFourRequests(f *requestForge) {
	f.answer(func() int { return http.StatusCreated })
	model := f.UseModel(f.settings+"branches = ['sbx/*']\n", rig.Sh("touch f1"), rig.Done(), rig.Sh("touch f2"), rig.Done(), rig.Sh("touch f3"), rig.Done())
	f.Run("up", "--plan", "--name", "t", "--supervision", "task").Exits(6).Says("F1 awaits your review", "1/4 features pass; next is F2")

	// It is squashed on the forge, with more, and the person tidies up but does not pull.
	f.onMain("git merge -q --squash origin/sbx/t-f1 && touch news")
	f.finish(1, "merged")
	f.Git("branch", "-D", "sbx/t-f1")
	f.Run("proceed").Exits(6).Says("F2 awaits your review")
	f.Equal("after a squash", f.shows(2), "main: f2 feature_list.json progress.md")
	f.Equal("its commits", f.there("log", "--format=%s", "main..sbx/t-f2"), "F2: Makes f2")
	f.Holds(f.there("log", "-1", "--format=%B", "sbx/t-f2"), "Verified: test -e f2 (on ", ", before a rebase)")
	f.Holds(f.opened[1].body, "also has later changes to main, and they have not run with those")
	f.Lacks(f.opened[0].body, "have not run")
	f.Equal("its local branch", f.Git("rev-parse", "sbx/t-f2"), f.there("rev-parse", "sbx/t-f2"))

	f.Git("pull", "-q", "--ff-only", f.remote, "main")
	f.Run("proceed").Exits(6).Says("as a request into sbx/t-f2, which is not merged yet")
	f.Equal("with no merge", f.shows(3), "sbx/t-f2: f3 feature_list.json progress.md")

	f.onMain("touch more && git add -A && git commit -qm More && git cherry-pick -n origin/sbx/t-f2")
	f.finish(2, "merged")
	f.Run("up").Exits(6)
	f.Equal("after a later rebase", f.shows(3), "main: f3 feature_list.json progress.md")

	f.Run("fork", last(f.Snapshots()).ID, "--name", "other").Exits(0)
	model.Script(rig.Sh("touch f4"), rig.Done())
	f.Run("up").Exits(6).Says("F4 awaits your review", "4/4 features pass, and the run ends when you say so")
	f.Run("up").Exits(6)
	f.Run("proceed").Exits(0).Says("the person lets the run end")
	f.Equal("a fork's", f.shows(4), "sbx/t-f3: f4 feature_list.json progress.md")
	f.Run("rm", "--force", "other").Exits(0)

	f.finish(3, "closed")
	calls := len(model.Calls())
	f.Run("proceed").Exits(6).Says("F4: owner action: it builds on F3, but its request was closed")
	f.Run("plan").Says("blocked  F4: owner action")
	f.Equal("calls on work that was turned down", len(model.Calls()), calls)
	f.Run("undo", "2").Exits(0)
	model.Script(rig.Sh("echo better >f3"), rig.Done(), says("ACCEPT"))
	f.Run("proceed").Exits(6).Says("F3 awaits your review at https://forge.test/requests/5")
	f.Equal("the second try", f.shows(5), "main: f3 feature_list.json progress.md")
	f.Run("audit").Exits(0)
}

func TestAnotherAgentIsHeldToTheToolsOfEachRole(t *testing.T) {
	t.Parallel()
	w, provider := withProvider(t, "codex",
		rig.Move{Shell: "echo $((6 * 7))-ran"}, rig.Move{Shell: "cat README"}, rig.Move{Text: "Leave it be."},
		rig.Move{Shell: "touch out"}, rig.Move{Text: "Done."})
	w.Write(rig.Files{catalogFile: `{"harness": {"roles": [{"name": "scoper", "tools": ["read"]}, {"name": "implementer", "tools": ["read", "write"]}]},
		"phases": [{"id": "P"}], "tasks": [{"id": "T", "phase": "P", "type": "code", "dependencies": [], "authority": "README", "allowed_paths": "out",
		"forbidden_paths": [], "deliverable": "x", "acceptance": "x", "validation": "test ! -e out", "stop": "x"}]}`})
	w.Run("plan", "approve", "--yes").Exits(0)
	w.Run("up", "--plan", "--agent", "codex", "--allow-remote", "--budget", "50").Exits(6).
		Says("refused: the scoper has only these tools: read", "refused: the implementer has only these tools: read, write", "1/1 tasks are done").Omits("did not pass")
	var sent string
	for _, call := range provider.Calls() {
		sent += call.Body
	}
	w.Lacks(sent, "42-ran")
	w.Holds(sent, "A project.", "Leave it be.")
	w.Holds(lastCall(provider).Body, "This call was not carried out")
}

func TestAnUndoWhileATaskIsUnderWayHasTheUndoneOneDoneFirst(t *testing.T) {
	t.Parallel()
	w := exampleRepo(t, "tasks")
	w.Run("plan", "approve", "--yes").Exits(0)
	held := rig.Hold(t)
	model := w.UseModel("", counts("words"), rig.Done(), held.Then(rig.Done()))
	up := w.Start("up", "--plan", "--name", "t")
	held.Await()
	model.Script(rig.Sh("mkdir -p src; echo 'wc -w' >src/words"), rig.Done(), counts("lines"), rig.Done())
	w.Run("restore", "0").Exits(0)
	up.Wait().Exits(6).Says("2/3 tasks are done; phase P1 is at its gate").Omits("protected")
	w.Equal("the commits", subjectsOn(w, "sbx/t"), "T1: Count words\nT1: Count words\nT2: Count lines")
	w.Equal("the first task", w.Git("show", "sbx/t:src/words"), "wc -w")
}

func TestATaskThatIsUndoneIsDoneAgain(t *testing.T) {
	t.Parallel()
	w := exampleRepo(t, "tasks")
	w.Run("plan", "approve", "--yes").Exits(0)
	model := w.UseModel("", counts("words"), rig.Done(), counts("lines"), rig.Done())
	w.Run("up", "--plan", "--name", "t").Exits(6).Says("2/3 tasks are done")
	w.Run("undo", "2").Exits(0)
	w.Run("plan").Says("1/3 tasks are done", "next     T2")
	model.Script(rig.Sh("echo 'wc -l' >src/lines"), rig.Done())
	w.Run("up").Exits(6).Says("2/3 tasks are done; phase P1 is at its gate")
	w.Equal("the second task", w.Git("show", "sbx/t:src/lines"), "wc -l")
}

func TestAPhaseThatIsUndoneIsReviewedAgain(t *testing.T) {
	t.Parallel()
	w := exampleRepo(t, "tasks")
	editCatalog(w, `"horizon": 3,`, `"harness": {"boundaries": true},`)
	model := w.UseModel("", counts("words"), rig.Done(), counts("lines"), rig.Done(), says("ACCEPT"))
	w.Run("up", "--plan").Exits(6).Says("2/3 tasks are done")
	w.Run("undo", "2").Exits(0)
	model.Script(counts("lines"), rig.Done(), says("ACCEPT"))
	w.Run("up").Exits(6).Says("the work of P1 was undone", "2/3 tasks are done; phase P1 is at its gate")
	w.Equal("reviews", len(w.Log("review")), 2)
}
