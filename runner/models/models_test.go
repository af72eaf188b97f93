package models

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"sbx/internal/config"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// answering serves GETs from a table, and fails the test on any other request.
func answering(t *testing.T, pages map[string]string) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("a server that is not Ollama got %s %s", r.Method, r.URL)
		}
		page, found := pages[r.URL.Path]
		if !found {
			page = pages["*"]
		}
		_, _ = io.WriteString(w, page)
	})
}

func ollama(t *testing.T) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		var question struct{ Model string }
		_ = json.NewDecoder(r.Body).Decode(&question)
		page := map[string]string{
			"GET /api/tags": `{"models": [
				{"name": "nomic-embed-text:latest", "digest": "1", "size": 9},
				{"name": "llama3:latest", "digest": "2", "size": 5000000000},
				{"name": "vectors:latest", "digest": "3", "size": 9000000000},
				{"name": "coder:480b-cloud", "digest": "4"},
				{"name": "renamed:latest", "digest": "5", "remote_host": "https://cloud.test"},
				{"name": "qwen-coder:7b", "digest": "6", "size": 4000000000}]}`,
			"POST /api/showllama3:latest":  `{"capabilities": ["completion"], "model_info": {"llama.context_length": 8000}}`,
			"POST /api/showvectors:latest": `{"capabilities": ["embedding"]}`,
			"POST /api/showqwen-coder:7b":  `{"capabilities": ["completion"], "model_info": {"qwen.context_length": 262144}}`,
		}[r.Method+" "+r.URL.Path+question.Model]
		if page == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, page)
	})
}

func llama(t *testing.T) string {
	const list = `{"models": [{"name": "tiny.gguf", "digest": ""}], "data": [{"id": "tiny.gguf", "meta": {"size": 114560}}]}`
	return answering(t, map[string]string{"/props": `{"default_generation_settings": {"n_ctx": 4096}}`, "*": list})
}

func discoverAt(t *testing.T, ollamaURL, llamaURL string) []config.Model {
	t.Setenv("OLLAMA_HOST", strings.TrimPrefix(ollamaURL, "http://"))
	t.Setenv("LLAMA_ARG_PORT", strings.TrimPrefix(llamaURL, "http://127.0.0.1:"))
	return Discover(t.Context())
}

func TestDiscoverRanksLocalChatModels(t *testing.T) {
	first, second := ollama(t), llama(t)
	want := []config.Model{
		{Name: "qwen-coder:7b", Endpoint: first + "/v1", API: config.Ollama, Context: 32768},
		{Name: "llama3:latest", Endpoint: first + "/v1", API: config.Ollama, Context: 8000},
		{Name: "tiny.gguf", Endpoint: second + "/v1", API: config.Chat, Context: 4096},
	}
	if got := discoverAt(t, first, second); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestDiscoverNeitherWaitsNorFollowsRedirects(t *testing.T) {
	target := llama(t)
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	redirecting := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, target+r.URL.Path, http.StatusFound) })
	start := time.Now()
	if got := discoverAt(t, silent, redirecting); got != nil || time.Since(start) > 5*discoverTimeout {
		t.Errorf("got %+v after %s", got, time.Since(start))
	}
}

func TestOnlyNearbyAddressesAreAsked(t *testing.T) {
	for setting, want := range map[string]string{
		"":                      "http://127.0.0.1:11434/v1",
		"0.0.0.0":               "http://127.0.0.1:11434/v1",
		":9":                    "http://127.0.0.1:9/v1",
		"[::]:9":                "http://[::1]:9/v1",
		"https://10.0.0.2/llm/": "https://10.0.0.2:443/llm/v1",
		"localhost":             "http://localhost:11434/v1",
		"203.0.113.7":           "",
		"169.254.0.1":           "",
		"gpu.example.test":      "",
	} {
		if got, ok := nearbyServer(ollamaAddress(setting)); ok != (want != "") || ok && got.endpoint != want {
			t.Errorf("%q gave %v, %v", setting, got, ok)
		}
	}
	if dialOnlyNearby("tcp", "203.0.113.7:80", nil) == nil {
		t.Error("a public address would be dialled")
	}
}

func TestComplete(t *testing.T) {
	type model = config.Model
	own, cpp := ollama(t)+"/v1", llama(t)+"/v1"
	mock := answering(t, map[string]string{"*": `{"models": [], "choices": []}`}) + "/v1"
	for _, c := range []struct {
		given, want model
		refusal     string
	}{
		{given: model{Endpoint: own}, want: model{Name: "qwen-coder:7b", API: config.Ollama, Context: 32768, Reply: 8192}},
		{given: model{Endpoint: own, Name: "llama3", Context: 64000}, want: model{Name: "llama3", API: config.Ollama, Context: 8000, Reply: 2000}},
		{given: model{Endpoint: own, Name: "llama3", API: config.Chat}, want: model{Name: "llama3", API: config.Chat, Context: 4096, Reply: 1024}},
		{given: model{Endpoint: own, Name: "renamed", Remote: true}, want: model{Name: "renamed", API: config.Ollama, Remote: true, Context: 32768, Reply: 8192}},
		{given: model{Endpoint: cpp}, want: model{Name: "tiny.gguf", API: config.Chat, Context: 4096, Reply: 1024}},
		{given: model{Endpoint: mock, Reply: 512}, want: model{Name: "local", API: config.Chat, Context: 8192, Reply: 512}},
		{given: model{Endpoint: own, Name: "renamed"}, refusal: "runs in a cloud"},
		{given: model{Endpoint: own, Name: "other:cloud"}, refusal: "runs in a cloud"},
		{given: model{Endpoint: own, Name: "absent"}, refusal: "ollama pull absent"},
		{given: model{Endpoint: own, Name: "vectors"}, refusal: "cannot chat"},
		{given: model{Endpoint: cpp, Reply: 5000}, refusal: "no room"},
	} {
		got, err := Complete(t.Context(), c.given, true)
		if c.refusal == "" {
			c.want.Endpoint, c.want.Vouched = c.given.Endpoint, true
		}
		if !reflect.DeepEqual(got, c.want) || err != nil && (c.refusal == "" || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%+v gave %+v, %v", c.given, got, err)
		}
	}
}

func TestCompleteAsksNothingWithoutProbe(t *testing.T) {
	endpoint := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the server was asked") })
	if got, err := Complete(t.Context(), config.Model{Endpoint: endpoint}, false); err != nil || got.API != config.Chat {
		t.Errorf("got %+v, %v", got, err)
	}
}

func recording(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "replies.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReplay(t *testing.T) {
	replay, err := OpenReplay(recording(t, "\ufeff"+`{"version": 1}
{"reply": "used"}`+"\r\n\r\n"+`{"reply": "half", "cut_off": true}
{"tool":"done"}`), 1)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`200 OK {"choices":[{"finish_reason":"length","index":0,"message":{"content":"half"`,
		`200 OK {"choices":[{"finish_reason":"stop","index":0,"message":{"content":"{\"tool\":\"done\"}"`,
		`410 Gone {"error":{"message":"the recording has ended`,
	} {
		resp, err := replay.RoundTrip(httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil))
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if got := resp.Status + " " + string(body); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestABadRecordingIsRefusedWhenOpened(t *testing.T) {
	for line, want := range map[string]string{
		`{"reply": "x`:                   ":2: not valid JSON",
		`["x"]`:                          ":2: not an object",
		`{"reply": "x", "cutoff": true}`: ":2: neither a reply nor an action",
		`{"reply": null}`:                ":2: neither a reply nor an action",
		`{"tool": "wirte"}`:              `:2: there is no tool "wirte"`,
		`{"version": 2, "reply": "x"}`:   ":2: the recording has format 2",
		"":                               " holds no replies",
	} {
		path := recording(t, "\n"+line)
		if _, err := OpenReplay(path, 0); err == nil || !strings.Contains(err.Error(), path+want) {
			t.Errorf("%s gave %v", line, err)
		}
	}
}
