package e2e

import (
	"os"
	"testing"

	"sbx/e2e/rig"
)

// listMarkedWords prints each marked word that is in a file or in any object of the history.
const listMarkedWords = `{ grep -rhs . . .agent "$HOME" --exclude-dir=.git; git cat-file --batch-all-objects --batch; } | grep -ao '[a-z]\+-marked' | sort -u | xargs`

func classifiedWorld(t *testing.T) *rig.World {
	w := rig.NewRepo(t, rig.Files{"data/rows.csv": "old-marked", "team.txt": "team-marked", "src/plan.txt": "plan-marked", "open.txt": "open-marked", "cafe\u0301": "team-marked"})
	w.Write(rig.Files{"data/rows.csv": "rows-marked"})
	w.Git("commit", "-qam", "Change the rows")
	// The file is never approved.
	w.Write(rig.Files{"sbx.toml": "[confidential]\n'*' = 'public'\n'data/**' = 'machine'\n'*.csv' = 'public'\n'team.txt' = 'network'\n'café' = 'network'\n"})
	return w
}

func TestConfidentialPathsAreInsideOnlyWhenNothingGrantedIsTooFar(t *testing.T) {
	t.Parallel()
	const (
		everything = "old-marked open-marked plan-marked rows-marked team-marked\n"
		forNetwork = "open-marked plan-marked team-marked\n"
		forNamed   = "open-marked plan-marked\n"
		forPublic  = "open-marked\n"
		service    = "service.search = { local = 'http://127.0.0.1:9', remote = 'https://search.test' }\n"
	)
	w := classifiedWorld(t)
	for name, c := range map[string]struct{ settings, want string }{
		"machine":  {"network.allow = ['localhost:9']", everything},
		"network":  {"network.allow = ['10.0.0.7:9']", forNetwork},
		"named":    {"network.allow = ['POST vendor.test/v1/**']", forNamed},
		"unnamed":  {"network.allow = ['vendor.test', 'other.test']", forPublic},
		"wildcard": {"network.allow = ['*.vendor.test']", forPublic},
		"preset":   {"network.allow = ['preset:pip']", forPublic},
		"offline":  {"network.allow = ['preset:pip']\nmode = 'offline'", everything},
		"local":    {service, everything},
		"remote":   {service + "mode = 'online'", forPublic},
		"model":    {"budget.usd = 1\nmodel = [{ endpoint = 'https://vendor.test', remote = true, price = { input = 1, output = 1 } }]", forNamed},
	} {
		w.Configure("hide = ['!data']\nconfidential.src = 'named'\nnetwork.named = ['vendor.test']\n" + c.settings)
		result := w.Run("up", "--name", name, "--", "sh", "-c", listMarkedWords).Exits(0).Prints(c.want)
		if c.want != everything {
			result.Says("left out, as confidential: data/** (its class is machine")
		}
	}
}

func TestConfidentialPathsSurviveTheWorkOfARunWithoutThem(t *testing.T) {
	t.Parallel()
	w := classifiedWorld(t)
	model := w.UseModel("[network]\nallow = ['docs.test']\n", rig.Sh(listMarkedWords+"; echo work >new.txt; mkdir data; echo forged >data/rows.csv; git add -A; git commit -qm Work"), rig.Done())
	w.Run("up", "--name", "job", "--check", "! grep -rs 'rows-mark[e]d' . && test ! -e team.txt", "Add a file").Exits(0)
	w.Holds(model.Prompts()[1], "open-marked plan-marked\n")
	w.Lacks(model.Prompts()[1], "rows-marked", "old-marked", "team-marked")
	w.Equal("the branch's changes", w.Git("diff", "--name-status", "main", "sbx/job"), "A\tnew.txt")
	w.Run("apply").Exits(0)
	w.Equal("files", []string{w.Read("data/rows.csv"), w.Read("team.txt"), w.Read("new.txt")}, []string{"rows-marked", "team-marked", "work\n"})

	// A stricter mode resumes the run as it was made, and the person's edits stay out.
	w.Write(rig.Files{"data/more.csv": "more-marked"})
	w.Run("up", "--mode", "offline", "--", "sh", "-c", listMarkedWords).Prints("open-marked plan-marked\n").Says("since this run began: café, data/**, team.txt")
}

func TestConfidentialPathsThatAreInsideKeepThePolicyFromWidening(t *testing.T) {
	t.Parallel()
	w := classifiedWorld(t)
	w.Configure("service.search = { local = 'http://127.0.0.1:9', remote = 'https://search.test' }")
	w.Shell(`cp data/rows.csv "$HOME/copy"`).Exits(0)
	w.Run("up", "--mode", "online", "--", "true").Exits(125).Says("too far", "data/** (its class is machine", "service:search", "start a new run")
	w.Run("allow", "docs.test").Exits(1).Says("too far", "data/** (its class is machine", "docs.test")
	running := w.Start("up", "--", "sh", "-c", "echo up; sleep 600")
	running.AwaitOutput("up\n")
	w.Run("allow", "10.0.0.7:80").Exits(1).Says("too far", "data/** (its class is machine")
	w.Run("allow", "localhost:9000").Exits(0)
	w.Run("stop").Exits(0)
	running.Wait()
	w.Configure("service.search.remote = 'https://search.test'")
	w.Run("restore", "0").Exits(0)
	w.Run("restore", "1").Exits(0)

	w.Run("up", "--name", "far", "--mode", "online", "--", "sh", "-c", listMarkedWords+`; echo kept >"$HOME/note"`).
		Prints("open-marked plan-marked\n").Says("the home of run shell does not carry over")
	w.Run("up", "--name", "next", "--mode", "online", "--", "sh", "-c", `cat "$HOME/note"`).Prints("kept\n")
}

func TestConfidentialPathsAreCoveredInPlaceAndNeverASkill(t *testing.T) {
	t.Parallel()
	w := classifiedWorld(t)
	w.Write(rig.Files{"../task.md": "Look around."})
	w.Configure("network.allow = ['docs.test']")
	held := rig.Hold(t)
	model := rig.NewModel(t, held.Then(rig.Sh(listMarkedWords)), rig.Done())
	args := []string{"harness", "--workdir", w.Project, "--task", w.Path("../task.md"), "--endpoint", model.Endpoint(), "--max-steps", "3"}
	w.Run(append(args, "--skill", w.Path("team.txt"))...).Exits(1).Says("goes into every prompt, but it is confidential")
	running := w.Start(args...)
	held.Await()
	w.Write(rig.Files{"data/late.csv": "late-marked"})
	held.Release()
	running.Wait().Exits(0)
	w.Holds(model.Prompts()[1], "open-marked plan-marked\n")
	w.Lacks(model.Prompts()[1], "rows-marked", "old-marked", "team-marked", "late-marked")
	w.Equal("the rows in the last commit", w.Git("show", "HEAD:data/rows.csv"), "rows-marked")
}

func TestConfidentialPathsDoNotReturnThroughCachesOrAnotherRunsOutputs(t *testing.T) {
	t.Parallel()
	w := classifiedWorld(t)
	const spread = `tee "$HOME/.cache/copy" "$HOME/.npm/copy" <data/rows.csv; seq 20000`
	model := w.UseModel("[service.search]\nlocal = 'http://127.0.0.1:9'\nremote = 'https://search.test'\n", rig.Sh(spread), rig.Done())
	w.Run("up", "--name", "near", "--check", spread, "Read the rows").Exits(0)
	w.Shell(`grep -rq 'rows-mark[e]d' .agent/near && grep -q 'rows-mark[e]d' "$HOME/.cache/copy"`).Exits(0)

	model.Script(rig.Sh(listMarkedWords+"; ls .agent/*/STATE.md"), rig.Done())
	w.Run("up", "--name", "far", "--mode", "online", "--check", `! grep -rs 'rows-mark[e]d' "$HOME"`, "Look around").Exits(0)
	prompt := model.Prompts()[3]
	w.Holds(prompt, "open-marked plan-marked\n", ".agent/far/STATE.md")
	w.Lacks(prompt, "rows-marked")
}

func TestConfidentialClassesBindARunThatIsAlreadyUp(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"team.txt": "team-marked"})
	w.Configure("network.allow = ['10.0.0.7:9']")
	running := w.Start("up", "--", "sh", "-c", "echo up; sleep 600")
	running.AwaitOutput("up\n")
	w.Write(rig.Files{"sbx.toml": "confidential.'team.txt' = 'network'"})
	w.Run("exec", "--", "cat", "team.txt").Exits(0)
	w.Run("allow", "docs.test").Exits(1).Says("too far", "team.txt")

	w.Write(rig.Files{"sbx.toml": "confidential.data = 'machine'", "data/rows.csv": "rows-marked"})
	w.Run("exec", "--", "true").Exits(125).Says("too far", "data (its class is machine")
	w.Equal("the rows came in", w.Exists(w.Status().Workspace+"/data"), false)
	w.Run("stop").Exits(0)
	running.Wait()
}

func TestConfidentialPatternsThatMissTheirFilesStopTheStart(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"store/rows.csv": "rows-marked", "open.txt": "open-marked"})
	w.Must(os.Symlink("store", w.Path("data")))
	const far = "network.allow = ['docs.test']\n[confidential]\n"
	for _, pattern := range []string{"data/**", "data", "data/*.csv", "data/rows.csv", "Store/**"} {
		w.Configure(far + "'" + pattern + "' = 'machine'")
		w.Shell("true").Exits(125).Says("would leave store", "give that path a class too")
	}
	w.Configure(far + "'data/*.csv' = 'machine'\n'store/*.csv' = 'machine'\n'absent/**' = 'machine'")
	w.Shell("grep -rh marked .").Prints("open-marked\n")
}

func TestConfidentialPathsStayOutWhenAModuleProxyMayRedirect(t *testing.T) {
	t.Parallel()
	rig.Need(t, "go")
	w := rig.New(t, rig.Files{"data.txt": "rows"})
	w.Env = append(w.Env, "GOPROXY=http://127.0.0.1:9", "GOSUMDB=off")
	w.Configure("network.allow = ['preset:go']\nconfidential.'data.txt' = 'network'")
	w.Shell("ls").Says("preset:go reaches further").Prints("")
	w.Run("up", "--name", "offline", "--mode", "offline", "--", "ls").Prints("data.txt\n")
}

func TestConfidentialContentIsNotInTheHistoryUnderAnEarlierName(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"old/rows": "first-marked", "data/keep": "", "open": "open-marked"})
	w.Git("mv", "old/rows", "data/rows")
	w.Git("commit", "-qm", "Move")
	w.Write(rig.Files{"data/rows": "second-marked"})
	w.Git("commit", "-qam", "Edit")
	w.Configure("network.allow = ['docs.test']\nconfidential.'data/**' = 'machine'")
	w.Shell("git cat-file --batch-all-objects --batch | grep -ao '[a-z]*-marked'").Prints("open-marked\n")
}

func TestClassesInTheProjectsFileHoldUnderAnotherConfig(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"data.txt": "rows", "sbx.toml": "confidential.'data.txt' = 'machine'", "../other.toml": "network.allow = ['docs.test']"})
	list := func(name string) rig.Result {
		return w.Run("up", "--name", name, "--config", "../other.toml", "--", "ls")
	}
	list("unapproved").Prints("sbx.toml\n")
	w.Run("approve", "--yes").Exits(0)
	w.Write(rig.Files{"sbx.toml": ""})
	list("emptied").Prints("sbx.toml\n")
}
