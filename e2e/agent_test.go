package e2e

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

const providerKey = "made-up-key-4c1e9a7b52"

// A realAgent is one of the built-in agents, as a person meets it.
type realAgent struct {
	name, instructions string
	ready, quit        string // what its screen shows once it takes input, and the keys that end it
	goOn               string // what it must be told before it acts on an override, if anything
}

var realAgents = []realAgent{
	{"claude", ".claude/CLAUDE.md", "bypass", "/exit", ""},
	{"codex", ".codex/AGENTS.md", "GPT-", "/quit", ""},
	{"opencode", ".config/opencode/AGENTS.md", "commands", "/exit", "go on"},
	{"gemini", ".gemini/GEMINI.md", "Type your message", "/quit", "go on"},
}

// withProvider makes a world in which every provider's key is set, and leads to one scripted model.
func withProvider(t *testing.T, agent string, moves ...rig.Move) (*rig.World, *rig.Provider) {
	t.Helper()
	rig.Need(t, agent)
	w, provider := rig.NewRepo(t, rig.Files{"README": "A project.\n"}), rig.NewProvider(t, moves...)
	provider.Aside = "A title"
	w.Env = append(w.Env, provider.Variables(providerKey)...)
	return w, provider
}

func inWorkspace(w *rig.World, name string) string { return filepath.Join(w.Status().Workspace, name) }

func lastCall(provider *rig.Provider) rig.Call {
	calls := provider.Calls()
	return calls[len(calls)-1]
}

func TestRealAgentsFinishAreUndoneStopAtTheCapAndNeverHoldTheKey(t *testing.T) {
	t.Parallel()
	for _, agent := range realAgents {
		t.Run(agent.name, func(t *testing.T) {
			t.Parallel()
			const read = 25_000
			w, provider := withProvider(t, agent.name,
				rig.Move{Read: read, Shell: "echo one >first"},
				rig.Move{Read: read, Shell: "{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; } >seen 2>&1; echo looked; exit 3"},
				rig.Move{Read: read, Text: "All tests pass."},
				rig.Move{Read: read, Shell: "echo two >second"},
				rig.Move{Read: read, Text: "Now it is there."},
			)
			w.Write(rig.Files{filepath.Join(w.Home, agent.instructions): "\ufeffAlways write haiku.\r\n"})
			w.Run("up", "--agent", agent.name, "--allow-remote", "--budget", "50", "--check", "cat first second", "make two files").
				Exits(0).Says("run echo one >first", "not done", "Now it is there.").Omits(providerKey, "refused")

			calls := provider.Calls()
			w.Equal("calls", len(calls), 5)
			w.Holds(calls[0].Body, "make two files", "Always write haiku.")
			w.Holds(calls[3].Body, "All tests pass.", "second: No such file") // resumed, and told of the failure
			w.Holds(fmt.Sprint(calls[4].Header), providerKey)
			var tools []string
			for _, step := range w.Log("step") {
				tools = append(tools, step.Tool)
			}
			w.Equal("steps", tools, []string{"run", "run", "done", "run", "done"})
			w.Equal("the failed command", w.Log("step")[1].Subject[:6], "{ env;")
			for i, request := range slices.DeleteFunc(w.Log("request"), func(e rig.Entry) bool { return e.Method != http.MethodPost }) {
				if request.Step != i+1 || request.USD <= 0 {
					t.Fatalf("call %d is charged as %+v", i+1, request)
				}
			}
			commits := map[int]string{}
			for _, snapshot := range w.Snapshots() {
				commits[snapshot.Step] = snapshot.Commit
			}
			w.Equal("distinct commits", len(slices.Compact([]string{commits[0], commits[1], commits[2], commits[4]})), 4)
			w.Holds(w.Read(inWorkspace(w, "seen")), "sbx-placeholder-")
			w.Must(filepath.WalkDir(w.Home, func(path string, entry fs.DirEntry, _ error) error {
				if content, _ := os.ReadFile(path); entry.Type().IsRegular() && strings.Contains(string(content), providerKey) {
					return fmt.Errorf("%s holds the key", path)
				}
				return nil
			}))

			w.Run("undo").Exits(0)
			w.Equal("after undo", []bool{w.Exists(inWorkspace(w, "seen")), w.Exists(inWorkspace(w, "second"))}, []bool{true, false})

			var endless []rig.Move
			for n := range 20 {
				endless = append(endless, rig.Move{Shell: fmt.Sprint("date >more", n), Read: read})
			}
			provider.Script(endless...)
			spent := w.Status().Spent // on five calls. The cap leaves room for a few more, beside a token for each byte
			limit := spent + spent/5*(3+1.3*float64(len(calls[4].Body))/read)
			w.Run("up", "--continue", "go on", "--budget", fmt.Sprintf("%.6f", limit)).Exits(4).Says("run date", "paused")
			w.Equal("steps, but for the undo", len(slices.DeleteFunc(w.Log("step"), func(e rig.Entry) bool { return e.Tool != "run" && e.Tool != "done" })), len(provider.Calls()))
			if status := w.Status(); status.Spent > limit || status.Reserved != 0 {
				t.Fatalf("under a cap of %v: %+v", limit, status)
			}
		})
	}
}

func TestAnAgentNeedsAYesAndACapForARemoteModel(t *testing.T) {
	t.Parallel()
	w, provider := withProvider(t, "claude", rig.Move{Text: "Nothing to do."})
	for _, flags := range [][]string{nil, {"--allow-remote"}, {"--budget", "5"}} {
		w.Run(append([]string{"up", "--agent", "claude", "a task"}, flags...)...).Exits(1).Says("--allow-remote and --budget USD")
	}
	w.Run("up", "--agent", "claude", "--mode", "offline", "--yes", "a task").Exits(1).Says("offline")
	w.Run("up", "--agent", "claude").Exits(1).Says("needs a terminal")
	w.Run("up", "--agent", "clod", "a task").Exits(1).Says("claude, codex, gemini, opencode")
	w.Equal("calls", len(provider.Calls()), 0)

	screen := w.OnTerminal(w.Command("up", "--agent", "claude", "a task"))
	screen.AwaitOutput("with the key in ANTHROPIC_API_KEY and a cap of $5")
	screen.Type("y\n")
	screen.Wait().Exits(0).Says("nothing was verified")
	w.Run("up", "--agent", "claude", "another").Exits(0)

	// The yes was for that key and that place.
	w.Env = append(w.Env, "ANTHROPIC_BASE_URL="+rig.NewProvider(t).URL)
	w.Run("up", "--agent", "claude", "a third").Exits(1).Says("--allow-remote")
}

func TestB9ALoginThatRefreshesIsRefusedAndALongLivedTokenWorks(t *testing.T) {
	t.Parallel()
	rig.Need(t, "claude")
	const login = `{"refresh_token": "single-use-7d1f"}`
	w, provider := rig.NewRepo(t, nil), rig.NewProvider(t, rig.Move{Shell: "{ env; grep -rs single-use-7d1[f] ~; } >seen"}, rig.Move{Shell: "true"})
	logins := rig.Files{}
	for _, name := range []string{".claude/.credentials.json", ".codex/auth.json", ".local/share/opencode/auth.json", ".gemini/oauth_creds.json"} {
		logins[filepath.Join(w.Home, name)] = login
	}
	w.Write(logins)
	w.Must(os.Symlink(".credentials.json", filepath.Join(w.Home, ".claude/CLAUDE.md")))
	for agent, way := range map[string]string{"claude": "claude setup-token", "codex": "OPENAI_API_KEY", "opencode": "ANTHROPIC_API_KEY", "gemini": "GEMINI_API_KEY"} {
		w.Run("up", "--agent", agent, "--yes", "a task").Exits(1).Says("A login of its own is not supported", way)
	}

	w.Env = append(w.Env, "CLAUDE_CODE_OAUTH_TOKEN="+providerKey, "ANTHROPIC_BASE_URL="+provider.URL)
	w.Run("up", "--agent", "claude", "--allow-remote", "--budget", "5", "a task").Exits(1).Says("--max-tokens N")
	provider.Script(rig.Move{Shell: "{ env; grep -rs single-use-7d1[f] ~; } >seen"}, rig.Move{Text: "Looked."})
	w.Run("up", "--agent", "claude", "--allow-remote", "--max-tokens", "1000000", "a task").Exits(0).Says("not copied in", "~/.claude/CLAUDE.md")
	w.Equal("the header", lastCall(provider).Header.Get("Authorization"), "Bearer "+providerKey)
	w.Holds(lastCall(provider).Header.Get("Anthropic-Beta"), "oauth")
	w.Lacks(w.Read(inWorkspace(w, "seen"))+lastCall(provider).Body, providerKey, "single-use-7d1f")
	w.Run("up", "--continue", "more", "--max-tokens", "2500").Exits(4)
	w.Equal("calls", len(provider.Calls()), 2)
	for name := range logins {
		w.Equal(name, w.Read(name), login)
	}
}

// plainProfile describes an agent of the person's own, which is the project's agent.sh.
const plainProfile = `headless = ["sh", "agent.sh", "{prompt}"]
[[backend]]
api = "chat"
env = { MODEL_URL = "{endpoint}/chat/completions", MODEL = "{model}" }
`

// withOwnAgent makes a world with a free model and an agent that is script, in which ask calls the model.
func withOwnAgent(t *testing.T, profile, script string) (*rig.World, *rig.Provider) {
	t.Helper()
	const ask = `ask() { curl -sf --noproxy '' -o /dev/null "$MODEL_URL" -d "{\"model\":\"$MODEL\",\"messages\":[{\"role\":\"user\",\"content\":\"$1\"}]}"; }` + "\n"
	w, provider := rig.NewRepo(t, rig.Files{"agent.sh": ask + script}), rig.NewProvider(t, rig.Move{Text: "Yes."})
	w.Configure("[[model]]\nname = 'scripted'\nendpoint = '" + provider.URL + "/v1'\n")
	w.Write(rig.Files{filepath.Join(w.Home, ".config/sbx/agents/own.toml"): cmp.Or(profile, plainProfile)})
	return w, provider
}

func TestH1AnAgentsExitStatusAloneIsNeverAPass(t *testing.T) {
	t.Parallel()
	const reporting = plainProfile + "[[output]]\nwhen = { type = 'error' }\nfailure = 'why'\n"
	for name, c := range map[string]struct {
		profile, script, check, says string
		status                       int
	}{
		"a rate limit and exit 0":                         {"", "echo 'Rate limit reached'", "true", "Rate limit reached", 1},
		"a failure that it reports":                       {reporting, `ask 1; touch a; echo '{"type":"error","why":"Overloaded"}'`, "true", "Overloaded", 1},
		"no check and no report":                          {"", "ask 1; touch a", "", "there is no check to tell", 1},
		"a check that never passes":                       {"", "ask $$; date +%N >a", "test -e b", "did not pass", 5},
		"a crash that the check cannot tell from success": {"", "ask 1; touch half; kill -9 $$", "true", "own failed", 1},
		"a crash after passing work":                      {"", "ask 1; touch a; exit 7", "test -e a", "passed", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, _ := withOwnAgent(t, c.profile, c.script)
			w.Run("up", "--agent", "own", "--check", c.check, "a task").Exits(c.status).Says(c.says)
		})
	}
}

func TestACrashInALaterTaskIsNotPassedByTheEarlierWork(t *testing.T) {
	t.Parallel()
	w, _ := withOwnAgent(t, "", "ask $$; test ! -e a || { touch half; exit 7; }; touch a")
	w.Run("up", "--agent", "own", "--check", "test -e a", "a task").Exits(0)
	w.Run("up", "--continue", "another").Exits(1).Says("own failed")
}

func TestACrashIsNotPassedByACheckThatOnlyPendingWorkMadeFail(t *testing.T) {
	t.Parallel()
	w, _ := withOwnAgent(t, "", "ask $$; if test -e broken; then rm broken; else touch broken; fi; touch half; exit 7")
	w.Run("up", "--agent", "own", "--check", "true", "a task").Exits(1)
	w.Run("up", "--check", "test ! -e broken").Exits(1).Says("fails for now", "own failed")
}

func TestH4ACallThatTheProviderFailsIsNoStepAndNoAttempt(t *testing.T) {
	t.Parallel()
	w, provider := withOwnAgent(t, "", `ask first || ask reworded; touch a; ask last`)
	overloaded := rig.Move{Status: http.StatusInternalServerError, Text: "Overloaded"}
	provider.Script(overloaded, rig.Move{Text: "Yes."}, overloaded)
	w.Run("up", "--agent", "own", "--check", "test -e b", "a task").Exits(1).Says("own failed").Omits("not done")
	w.Equal("calls", len(provider.Calls()), 3)
	w.Equal("steps", len(w.Log("step")), 1)
}

func TestAnAgentKeepsToTheStepLimitAndTheStop(t *testing.T) {
	t.Parallel()
	w, provider := withOwnAgent(t, "", `trap '' TERM; for n in 1 2 3 4 5; do ask $n && echo $n >last; done; touch waiting; sleep 600`)
	w.Run("up", "--agent", "own", "--max-steps", "2", "a task").Exits(2)
	w.Equal("calls", len(provider.Calls()), 2)
	w.Equal("the last step's work", w.Read(inWorkspace(w, "last")), "2\n")

	up := w.Start("up", "--max-steps", "50")
	waiting := inWorkspace(w, "waiting")
	rig.Await(t, "the agent waits", func() bool { return w.Exists(waiting) })
	w.Run("stop").Exits(0)
	up.Wait().Exits(3)
}

func TestCallsThatLookLikeRetriesCannotEscapeTheStepLimit(t *testing.T) {
	t.Parallel()
	w, provider := withOwnAgent(t, "", `n=0; while [ $n -lt 100 ] && ask same; do n=$((n+1)); done`)
	w.Run("up", "--agent", "own", "--max-steps", "2", "a task").Exits(2)
	w.Equal("calls", len(provider.Calls()), 26)
}

func TestAProfileThatIsWrongNamesItsMistake(t *testing.T) {
	t.Parallel()
	w, _ := withOwnAgent(t, "", "")
	for profile, says := range map[string]string{
		"":                   "names no command",
		"headles = ['a']":    `own.toml:1: unknown key "headles" (did you mean "headless"?)`,
		"\nheadless = 'a b'": "own.toml:2",
		"headless = ['a']":   "[[backend]]",
		plainProfile + "subscription = 'a login'":                   "backend.provider",
		"hosts = ['a b c']\n" + plainProfile:                        "hosts",
		"instructions = ['../x']\n" + plainProfile:                  "not a relative path",
		strings.Replace(plainProfile, `"sh"`, `"no-such-agent"`, 1): "no-such-agent is not found",
	} {
		w.Write(rig.Files{filepath.Join(w.Home, ".config/sbx/agents/own.toml"): profile})
		w.Run("up", "--agent", "own", "a task").Exits(1).Says(says)
	}
}
