package e2e

import (
	"strings"
	"testing"

	"sbx/e2e/rig"
)

const madeUpKey = "made-up-key-0123456789"

// withKeyOf gives the person one provider's key, and that provider's scripted stand-in.
func withKeyOf(w *rig.World, prefixes ...string) *rig.Provider {
	provider := rig.NewProvider(w.T, rig.Move{Text: rig.Action("run", "cmd", "env >seen")}, rig.Move{Text: rig.Action("done", "summary", "ok")})
	for _, variable := range provider.Variables(madeUpKey) {
		for _, prefix := range prefixes {
			if strings.HasPrefix(variable, prefix) {
				w.Env = append(w.Env, variable)
			}
		}
	}
	return provider
}

func TestAKeyInTheEnvironmentIsOfferedWithItsModelHostAndCap(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		prefixes    []string
		model, path string
	}{
		{[]string{"ANTHROPIC"}, "claude-", "/v1/messages"},
		{[]string{"OPENAI"}, "gpt-", "/v1/chat/completions"},
		{[]string{"GEMINI", "GOOGLE"}, "gemini-", ":generateContent"},
	} {
		w := rig.New(t, nil)
		provider := withKeyOf(w, c.prefixes...)
		w.Run("up", "work").Exits(1).Says("--yes", c.prefixes[0]+"_API_KEY").Omits(madeUpKey)
		w.Run("up", "--yes", "--mode", "offline", "work").Exits(1)
		w.Run("up", "--allow-remote", "work").Exits(1).Says("--budget")
		w.Equal("calls before the yes", len(provider.Calls()), 0)

		screen := w.OnTerminal(w.Command("up", "work"))
		screen.AwaitOutput(firstQuestion)
		w.Holds(screen.Output(), "model    "+c.model, "at 127.0.0.1:"+rig.Port(provider.URL), "a cap of $5.00")
		screen.Type("\n")
		screen.Wait().Exits(0)
		w.Holds(provider.Calls()[0].Path, c.path)
		w.Equal("it was charged", w.Status().Spent > 0, true)
		w.Shell("cat seen").Says(c.prefixes[0] + "_API_KEY=").Omits(madeUpKey)

		provider.Script(rig.Move{Text: rig.Action("done", "summary", "ok")})
		w.Run("up", "more").Exits(0)
	}
}

func TestFlagsCanStandForTheYesToAHostedModel(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	provider := withKeyOf(w, "ANTHROPIC", "OPENAI")
	w.Run("up", "--model", "gpt-6-luna", "--budget", "1", "work").Exits(1).Says("--allow-remote")
	w.Run("up", "--model", "gpt-6-luna", "--budget", "1", "--allow-remote", "work").Exits(0)
	w.Holds(provider.Calls()[0].Path, "/chat/completions")
	w.Run("up", "more").Exits(1).Says("--yes")
}
