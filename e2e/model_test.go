package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

func modelError(status int, code string) rig.Reply {
	return rig.JSON(status, map[string]any{"error": map[string]string{"message": "sorry: " + code, "code": code}})
}

func TestH4FailedModelCallsAreNoAttemptAtTheTask(t *testing.T) {
	t.Parallel()
	broken := modelError(http.StatusInternalServerError, "server_error")
	for name, c := range map[string]struct {
		replies       []rig.Reply
		status, calls int
		says          []string
	}{
		"500 twice":            {[]rig.Reply{broken, broken, rig.Done()}, 0, 3, []string{"attempt 1 of 6", "attempt 2 of 6", "done at step 1"}},
		"500 for ever":         {[]rig.Reply{broken}, 1, 6, []string{"attempt 5 of 6", "gave up after 6 attempts", "failed at step 0"}},
		"an exhausted account": {[]rig.Reply{modelError(http.StatusTooManyRequests, "insufficient_quota")}, 1, 1, []string{"insufficient_quota", "failed at step 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, nil)
			model := w.UseModel(centsACall, c.replies...)
			w.Run("up", "--max-steps", "1", "--budget", "0.1", "work").Exits(c.status).Says(c.says...)
			w.Equal("model calls", len(model.Calls()), c.calls)
			model.Script(rig.Done())
			w.Run("up").Exits(0) // so the one step and its money were still there
		})
	}
}

// runOllama serves an Ollama with one model, where sbx looks for one, and returns its chat route.
func runOllama(w *rig.World, actions ...string) *rig.Model {
	type object = map[string]any
	var replies []rig.Reply
	for _, action := range actions {
		replies = append(replies, rig.JSON(http.StatusOK, object{"message": object{"content": action}, "done": true, "prompt_eval_count": 700, "eval_count": 9}))
	}
	chat, routes := rig.NewModel(w.T, replies...), http.NewServeMux()
	routes.Handle("POST /api/chat", chat)
	routes.HandleFunc("GET /api/tags", rig.JSON(http.StatusOK, object{"models": []object{{"name": "tiny-coder:latest", "digest": "abc"}}}))
	routes.HandleFunc("POST /api/show", rig.JSON(http.StatusOK, object{"capabilities": []string{"completion"}, "model_info": object{"llama.context_length": 16384}}))
	server := httptest.NewServer(routes)
	w.T.Cleanup(server.Close)
	w.Env = append(w.Env, "OLLAMA_HOST=127.0.0.1:"+rig.Port(server.URL))
	return chat
}

func TestOllamaIsFoundAndGetsItsOwnRoute(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	chat := runOllama(w, rig.Action("done", "summary", "ok"))
	w.Run("up", "--yes", "work").Exits(0).Says("tiny-coder:latest")
	w.Holds(chat.Calls()[0].Body, `"model":"tiny-coder:latest"`, `"num_ctx":16384`, `"truncate":false`)
	request := w.Log("request")[0]
	w.Equal("the record", []any{request.Path, request.InputTokens, request.OutputTokens}, []any{"/api/chat", 700, 9})
}

func TestAHostedModelNeedsAYesAPriceAndACapAndItsKeyStaysOutside(t *testing.T) {
	t.Parallel()
	const key = "made-up-key-5f1c9a"
	w := rig.NewRepo(t, nil)
	model, ca := rig.NewHostedModel(t, rig.Sh("(env; cat /proc/*/environ /proc/*/cmdline; grep -r made-up-k[e]y ~ /etc /tmp) 2>&1 | tee seen"),
		modelError(http.StatusUnauthorized, key), rig.Done())
	w.Write(rig.Files{w.Root + "/ca.pem": ca})
	w.Env = append(w.Env, "MODEL_KEY="+key)
	configure := func(price string) {
		w.Configure(fmt.Sprintf("[network]\nca = '%s/ca.pem'\nhosts = { 'example.com' = '127.0.0.1' }\n"+
			"[[secret]]\nname = 'MODEL_KEY'\nfrom = 'env:MODEL_KEY'\nhosts = ['example.com:%s']\n"+
			"[[model]]\nname = 'big'\nendpoint = 'https://example.com:%[2]s/v1'\nsecret = 'MODEL_KEY'\n%s", w.Root, rig.Port(model.URL), price))
	}
	configure("")
	w.Run("up", "--allow-remote", "--budget", "1", "work").Exits(1).Says("needs a price", "price = {")
	configure("price = { input = 3, output = 15 }")
	w.Run("up", "--yes", "--budget", "1", "work").Exits(1).Says("--allow-remote")
	w.Run("up", "--allow-remote", "work").Exits(1).Says("needs a cap", "--budget")
	w.Run("up", "--allow-remote", "--budget", "1", "--mode", "offline", "work").Exits(1).Says("offline")
	w.Equal("model calls", len(model.Calls()), 0)
	w.Run("ls", "--json").Prints("[]\n")

	w.Run("up", "--allow-remote", "--budget", "1", "work").Exits(1).Says("401", "sorry: ***").Omits(key)
	w.Run("up").Exits(0).Says("$0.009 spent")
	for _, call := range model.Calls() {
		w.Equal("the key that arrived", call.Header.Get("Authorization"), "Bearer "+key)
		w.Lacks(call.Body, key)
	}
	seen := w.Git("show", "sbx/work:seen")
	w.Equal("the agent saw a placeholder", strings.Contains(seen, "MODEL_KEY=") && !strings.Contains(seen, key), true)
	w.Launch(w.Program("grep", "-rlF", key, w.Root)).Wait().Exits(1)
}
