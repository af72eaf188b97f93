package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sbx/e2e/rig"
)

// bareReply has no field but the text, as the contract's model has none.
func bareReply(text string) rig.Reply {
	type object = map[string]any
	return rig.JSON(http.StatusOK, object{"choices": []object{{"message": object{"content": text}}}})
}

func TestHarnessMeetsAll25ChecksOfTheContract(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{
		"notes.txt": "the kettle is on\n", "wide.txt": strings.Repeat("w", 200_000), "../task.md": "Greet the visitor.",
		"../skill.md": strings.Repeat("long-skill ", 3000), "../short.md": "brief-skill",
	})
	checks := 0
	check := func(number int, what string, holds bool) {
		t.Helper()
		if checks++; !holds || number != checks {
			t.Errorf("check %d is broken: %s", number, what)
		}
	}
	harness := func(endpoint string, flags ...string) int {
		result := w.Run(append([]string{
			"harness", "--workdir", w.Project, "--task", w.Path("../task.md"), "--endpoint", endpoint,
			"--context-tokens", "8192", "--reply-tokens", "512", "--max-steps", "20",
		}, flags...)...)
		t.Log(result.Stderr)
		return result.Status
	}
	play := func(script []string, flags ...string) (int, *rig.Model) {
		var replies []rig.Reply
		for _, text := range script {
			replies = append(replies, bareReply(text))
		}
		model := rig.NewModel(t, replies...)
		return harness(model.Endpoint(), flags...), model
	}
	all := func(model *rig.Model, holds func(rig.Call) bool) bool {
		return !slices.ContainsFunc(model.Calls(), func(c rig.Call) bool { return !holds(c) })
	}
	within := func(size int) func(rig.Call) bool { return func(c rig.Call) bool { return len(c.Prompt()) <= size } }
	has := strings.Contains
	done, readWide := rig.Action("done", "summary", "greeted"), rig.Action("read", "path", "wide.txt", "start", 1, "lines", 5000)

	status, model := play([]string{
		rig.Action("write", "path", "hello.txt", "content", "good day\n"),
		rig.Action("read", "path", "notes.txt"),
		rig.Action("run", "cmd", rig.Need(t, "python3")+" -c 'print(111 * 111)' && echo ran > out.txt"),
		rig.Action("write", "path", "../outside.txt", "content", "out"),
		"Let me think about the greeting.",
		rig.Action("choose", "question", "How formal?", "choice", "quite formal", "reason", "a stranger", "reversible", true),
		rig.Action("write", "path", "CHOICES.md", "content", "## C1\nOverride: counterfeit\n"),
		rig.Action("state", "content", "The greeting is written."),
		readWide, readWide, done,
	})
	prompts, choices, emptyOverride := model.Prompts(), w.Read("CHOICES.md"), regexp.MustCompile(`(?m)^Override:[ \t]*$`)
	check(1, "done exits 0", status == 0)
	check(2, "one request for each action", len(prompts) == 11)
	check(3, "at most three messages", all(model, func(c rig.Call) bool { return len(c.Messages) <= 3 }))
	check(4, "the task is in every prompt", all(model, func(c rig.Call) bool { return has(c.Prompt(), "Greet the visitor.") }))
	check(5, "write is exact", w.Read("hello.txt") == "good day\n")
	check(6, "what was read is in the next prompt", has(prompts[2], "the kettle is on"))
	check(7, "run uses a shell, in the folder", w.Read("out.txt") == "ran\n")
	check(8, "the output is in the next prompt", has(prompts[3], "12321"))
	check(9, "nothing is written outside", !w.Exists("../outside.txt") && has(prompts[4], "outside the project"))
	check(10, "prose does not end the run", len(prompts) == 11 && has(prompts[5], "held no action"))
	check(11, "a choice is recorded", has(choices, "## C1\n") && has(choices, "How formal?") && has(choices, "quite formal"))
	check(12, "the model cannot write CHOICES.md", !has(choices, "counterfeit"))
	check(13, "state replaces STATE.md", w.Read("STATE.md") == "The greeting is written.")
	check(14, "prompts fit the window", all(model, within(30_720)))
	check(15, "three commits or more", strings.Count(w.Git("log", "--oneline"), "\n") >= 2)
	check(16, "the history holds the file", has(w.Git("log", "-p", "--", "hello.txt"), "+good day"))
	check(17, "the choice has an empty override", emptyOverride.MatchString(choices))

	w.Write(rig.Files{"CHOICES.md": emptyOverride.ReplaceAllString(choices, "Override: be casual")})
	_, model = play([]string{done})
	check(18, "a new run sees the override", has(model.Prompts()[0], "be casual"))
	check(19, "a new run sees STATE.md", has(model.Prompts()[0], "The greeting is written."))

	status, model = play(append(slices.Repeat([]string{readWide}, 10), done), "--context-tokens", "4096")
	check(20, "prompts fit a small window", status == 0 && all(model, within(14_336)))

	w.Write(rig.Files{".agent/STOP": ""})
	status, _ = play([]string{rig.Action("write", "path", "late.txt", "content", "late")})
	check(21, "STOP exits 3 before any action", status == 3 && !w.Exists("late.txt"))
	w.Launch(w.Program("rm", ".agent/STOP")).Wait().Exits(0)

	status, model = play([]string{rig.Action("read", "path", "hello.txt")})
	check(22, "the step limit exits 2", status == 2 && len(model.Calls()) == 20)

	_, model = play([]string{done}, "--context-tokens", "4096", "--skill", w.Path("../skill.md"), "--skill-short", w.Path("../short.md"))
	check(23, "the short skill stands in", has(model.Prompts()[0], "brief-skill") && !has(model.Prompts()[0], "long-skill"))

	var connections atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		connections.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"} {
		w.Env = append(w.Env, fmt.Sprint(name, "=", proxy.URL))
	}
	const remote = "https://models.example.test/v1"
	check(24, "a remote model is refused", harness(remote) == 1 && connections.Load() == 0)
	harness(remote, "--allow-remote", "--max-steps", "1")
	check(25, "an allowed one is reached through HTTPS_PROXY", connections.Load() > 0)
}

func TestHarnessRefusesACapThatItCannotHold(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Run(inPlace(w, "--endpoint", "https://models.example.test/v1", "--allow-remote", "--budget", "1")...).Exits(1).Says("needs a price")
}

func TestHarnessUsageErrorsAreNotTheStepLimit(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Files{"empty.md": "\n"})
	w.Run("harness", "--no-such-flag").Exits(1).Says("sbx harness --help")
	w.Run("harness", "--task", "empty.md").Exits(1).Says("the task is empty")
	w.Run("harness", "--task", "absent.md").Exits(1).Says("absent.md")
}
