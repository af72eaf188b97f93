package e2e

import (
	"strings"
	"testing"

	"sbx/e2e/rig"
	"sbx/runner/briefing"
)

func TestInitFromAnswersWritesEachLimitOnceAndEnforcesIt(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"data/takings": "private", "Makefile": "test:\n\ttrue\n"})
	hook := w.Witness("127.0.0.1:0", nil, nil)
	post := "curl -s -d x http://localhost:" + hook.Port + "/notify; "
	model := w.UseModel("", rig.Sh(post+post), rig.Sh("true"))
	w.Write(rig.Files{w.Home + "/answers.toml": "\ufeffgoal = 'a café till'\r\ncheck = ''\nprotect = ['Makefile']\n[questions]\n'Which currency?' = 'euros'\n[budget]\nsteps = 2\n" +
		"[[publish]]\nrequest = 'POST localhost:" + hook.Port + "/notify'\nmax = 1\n"})
	w.Run("init").Exits(1).Says("--answers")
	w.Run("init", "--answers", w.Home+"/answers.toml").Exits(0).Says("wrote sbx.toml and BRIEFING.md")
	page, settings := w.Read("BRIEFING.md"), w.Read("sbx.toml")
	w.Equal("topics left open", len(briefing.Missing(page)), 0)
	w.Lacks(page, hook.Port)

	w.Run("up", "work").Exits(2).Says("the limit of 2 steps").Omits("not approved")
	w.Equal("posts", len(hook.Seen()), 1)
	w.Holds(model.Prompts()[0], "a café till", "**Which currency?** euros", "Standing limit: ")

	w.Run("init", "--answers", w.Home+"/answers.toml").Exits(0).Says("already")
	w.Write(rig.Files{w.Home + "/answers.toml": "success = 'it adds up'\nbudget.steps = 7\n"})
	w.Run("init", "--answers", w.Home+"/answers.toml").Exits(0)
	w.Equal("the settings", w.Read("sbx.toml"), strings.Replace(settings, "steps = 2", "steps = 7", 1))
	w.Holds(w.Read("BRIEFING.md"), "a café till", "euros", "it adds up")
}

func TestInitApprovesNothingButItsOwnEditsAndRefusesBadAnswers(t *testing.T) {
	t.Parallel()
	const cloned = "network.allow = ['b.test']\n"
	w := rig.NewRepo(t, rig.Files{"sbx.toml": cloned, "good": "goal = 'x'", "misspelt": "\ngaol = 'x'", "aimless": "", "keyless": "goal = 'x'\n[[model]]\nendpoint = 'http://127.0.0.1:1'\nsecret = 'K'"})
	w.Run("init", "--answers", "good").Exits(1).Says("sbx approve")
	screen := w.OnTerminal(w.Command("init"))
	screen.AwaitOutput("Approve it")
	screen.Type("\n")
	screen.Wait().Exits(1).Says("b.test")
	w.Run("approve").Exits(6)

	w.Run("approve", "--yes").Exits(0)
	w.Run("init", "--answers", "misspelt").Exits(1).Says("misspelt:2", `did you mean "goal"`)
	w.Run("init", "--answers", "aimless").Exits(1).Says("the goal is missing")
	w.Run("init", "--answers", "keyless").Exits(1).Says("no [[secret]]")
	w.Equal("the settings", w.Read("sbx.toml"), cloned)
	w.Equal("a briefing", w.Exists("BRIEFING.md"), false)
}

func TestInitAsksTheEightTopicsOnATerminalAndLosesNothingOnCtrlC(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"go.mod": "module till\n", "till_test.go": "package till\n", "Dockerfile": "FROM registry.test/base\n", "BRIEFING.md": "My notes.\r\n\r\n- **Budget:** one night\r\n"})
	w.Env = append(w.Env, "ANTHROPIC_API_KEY=made-up-key", "FORGE_TOKEN=made-up-token")
	screen := w.OnTerminal(w.Command("init"))
	answer := func(question, lines string) {
		screen.AwaitOutput(question)
		screen.Type(lines)
	}
	answer("What is the goal?", "\na till\n\n\n\n\n\n\nsometimes\ntask\n\n")
	answer("image made from Dockerfile", "y\n\nsk_pasted_key forge.test\nFORGE_TOKEN forge.test\n\n\ngit forge.test/team/app\ngit forge.test/team/app branches=sbx/* max=3\n")
	answer("say what may be pushed", "\n$2.50\n")
	answer("How long may it run?", "\x03")
	screen.Wait().Exits(3).Says("needs an answer", `"sometimes" is not a choice`, "no variable of that name", "one night", "answers are kept")
	w.Equal("settings before the end", w.Exists("sbx.toml"), false)

	screen = w.OnTerminal(w.Command("init"))
	answer("[a till]", strings.Repeat("\n", 17)+"data/** machine\n\noffline\n\n2h\nenv:HOOK\nWhich currency? euros\n\n\n")
	screen.Wait().Exits(0).Says("8 of 8", "what BRIEFING.md says of budget", "nothing could run offline")
	settings, page := w.Read("sbx.toml"), w.Read("BRIEFING.md")
	w.Holds(settings, "check = 'go test ./...'", "supervision = 'task'", "image = 'Dockerfile'", "'preset:go'", "usd = 2.5", "'data/**' = 'machine'",
		"secret = 'ANTHROPIC_API_KEY'", "from = 'env:FORGE_TOKEN'", "branches = ['sbx/*']\nmax = 3", "every = '2h'", "webhook = 'env:HOOK'")
	w.Lacks(settings+page, "made-up", "sk_pasted", "'mixed'")
	w.Holds(page, "My notes.\r\n\r\n- **Budget:** one night\r\n- **Goal:** a till\r\n")
	w.Equal("topics left open", len(briefing.Missing(strings.ReplaceAll(page, "\r", ""))), 0)
	w.Run("approve").Exits(0).Says("nothing awaits approval")

	screen = w.OnTerminal(w.Command("init"))
	answer("[a till]", strings.Repeat("\n", 21))
	screen.Wait().Exits(0).Says("these answers already")
}

func TestInitLeavesABriefingAsItIsWhenNoAnswerChanges(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"answers": "goal = 'x'"})
	w.Run("init", "--answers", "answers").Exits(0)
	mixed := strings.Replace(w.Read("BRIEFING.md"), "\n", "\r\n", 1)
	w.Write(rig.Files{"BRIEFING.md": mixed})
	w.Run("init", "--answers", "answers").Exits(0)
	w.Equal("the briefing", w.Read("BRIEFING.md"), mixed)
}
