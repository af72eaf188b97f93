package e2e

import (
	"regexp"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// enter types a line as a person would: an Enter that comes with the text is taken for part of a paste.
func enter(t *testing.T, screen *rig.Terminal, line string, taken func() bool) {
	t.Helper()
	screen.Type(line)
	polls := 0
	rig.Await(t, "the agent takes "+line, func() bool {
		if polls++; polls%50 == 0 {
			screen.Type("\r")
		}
		return taken()
	})
}

func TestRealAgentsConverseOnATerminalAndResumeWithAnOverride(t *testing.T) {
	t.Parallel()
	for _, agent := range realAgents {
		t.Run(agent.name, func(t *testing.T) {
			t.Parallel()
			w, provider := withProvider(t, agent.name)
			converse := func(prompt, command, reply string, args ...string) rig.Result {
				provider.Script(rig.Move{Shell: command}, rig.Move{Text: reply})
				before := len(provider.Calls())
				screen := w.OnTerminal(w.Command(args...))
				t.Cleanup(func() {
					if t.Failed() {
						t.Logf("the screen:\n%s", withoutEscapes(screen.Output()))
					}
				})
				if prompt != "" {
					screen.AwaitOutput(agent.ready)
					if before > 0 {
						screen.AwaitOutput("Alpha") // the earlier conversation
					}
					enter(t, screen, prompt, func() bool { return len(provider.Calls()) > before })
				}
				screen.AwaitOutput(reply)
				enter(t, screen, agent.quit, screen.Ended)
				screen.RequireRestored()
				w.Equal("calls", len(provider.Calls()), before+2) // it was not started again
				return screen.Wait()
			}
			const first = "echo one >first; sbx choose Which? one --reason why"
			converse("make the first", first, "Alpha", "up", "--agent", agent.name, "--allow-remote", "--budget", "50", "--check", "cat first second").
				Exits(5).Says("second: No such file", "sbx up --agent "+agent.name).Omits("sbx: refused")
			w.Equal("the first step", w.Log("step")[0].Subject, first)

			w.Run("override", "C1", "make the other").Exits(0)
			converse(agent.goOn, "echo two >second", "Omega", "up").Exits(0).Says("passed", "the override of C1 is applied")
			w.Holds(lastCall(provider).Body, "make the first", "Alpha", "make the other")
			if home := w.Shell("du -sm --exclude=.cache ~ | cut -f1").Exits(0).Stdout; len(strings.TrimSpace(home)) > 2 {
				t.Fatalf("it left %s MiB to be kept in the snapshots", home)
			}
			w.Equal("the branch", w.Git("show", "sbx/"+agent.name+":second"), "two")
		})
	}
}

func TestAnOverrideEndsAConversationBeforeItsNextStep(t *testing.T) {
	t.Parallel()
	w, provider := withOwnAgent(t, "interactive = ['sh', 'agent.sh']\nwith_prompt = ['{prompt}']\n"+plainProfile,
		`[ -z "$1" ] || { echo "heard $1"; ask told; exit; }; ask 1; sbx choose Which? one --reason why; read -r line; ask 2; sleep 600`)
	screen := w.OnTerminal(w.Command("up", "--agent", "own"))
	screen.AwaitOutput("recorded as C1")
	w.Run("override", "C1", "take the other").Exits(0)
	screen.Type("\n")
	screen.Wait().Exits(0).Says("you overrode a choice", "sbx up --agent own")
	w.Equal("calls", len(provider.Calls()), 1)
	w.OnTerminal(w.Command("up")).Wait().Exits(0).Says("heard I override C1", "take the other")
}

func TestAConversationThatIsStoppedUnderAFailingCheckLeavesNoTaskFinished(t *testing.T) {
	t.Parallel()
	w, _ := withOwnAgent(t, "interactive = ['sh', '-c', 'echo listening; sleep 600']\n"+plainProfile, "ask $$; touch a")
	w.Run("up", "--agent", "own", "--check", "test -e a", "a task").Exits(0)
	screen := w.OnTerminal(w.Command("up", "--agent", "own", "--check", "false"))
	screen.AwaitOutput("listening")
	w.Run("stop").Exits(0)
	screen.Wait()
	w.Run("up").Exits(5).Omits("nothing to resume")
}

func withoutEscapes(screen string) string {
	text := strings.Join(strings.Fields(regexp.MustCompile(`\x1b\[[ -?]*[@-~]|[^ -~]`).ReplaceAllString(screen, " ")), " ")
	return text[max(0, len(text)-2500):]
}
