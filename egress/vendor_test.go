package egress

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/zstd"

	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/limits"
)

// atProvider is a rig whose models are at a server that stands for host.
func atProvider(t *testing.T, host string, handler http.HandlerFunc, hook CallHook, models ...config.Model) hosted {
	o := newOrigin(t, true, handler)
	cfg := Config{Network: o.network(), OnCall: hook, Account: limits.OpenAccount(t.TempDir(), "a1", limits.Caps{Run: new(10 * money.Dollar)})}
	cfg.Network.Hosts[host] = loopback
	root := "https://" + o.at(host)
	for _, m := range models {
		m.Endpoint, m.Remote = root+m.Endpoint, true
		cfg.Models = append(cfg.Models, Model{Model: m})
	}
	return hosted{rig: newRig(t, cfg), origin: o, endpoint: root}
}

func (h hosted) post(path, body string, header ...string) result {
	return h.do(http.MethodPost, h.endpoint+path, body, header...)
}

func TestAnAzureCallIsPricedByTheDeploymentInItsPath(t *testing.T) {
	const call = "/chat/completions?api-version=2024-10-21"
	h := atProvider(t, "a.test", reportUsage, nil,
		config.Model{Name: "gpt-5.4", Endpoint: "/openai/deployments/ours"}, config.Model{Name: "theirs", Endpoint: "/openai", Price: perToken})
	h.post("/openai/deployments/ours"+call, `{"model":"ours"}`).want(t, 200)
	h.wantTotals(limits.Totals{Spent: 168}) // 7×2.5 + 10×15, rounded up
	h.post("/openai/deployments/theirs"+call, `{}`).want(t, 200)
	h.wantTotals(limits.Totals{Spent: 168 + cent})
	h.post("/openai/deployments/theirs"+call, `{"model":"gpt-5.4"}`).want(t, 400, "another model")
	h.post("/openai/deployments/dearer"+call, `{}`).want(t, 403, "not listed")
	wantText(t, h.wantRequests(t, 2)[0].URL.RawQuery, "api-version")
}

func TestAProviderThatPicksAmongPricesIsHeldToTheOneReserved(t *testing.T) {
	for host, test := range map[string]struct {
		model, pinned string
		spent         money.Micros
	}{
		"openrouter.ai":  {"anthropic/claude-sonnet-4.5", `"max_price":{"completion":15.00,"prompt":3.75,`, 100},
		"api.openai.com": {"gpt-5.4", `"service_tier":"default"`, 168},
	} {
		h := atProvider(t, host, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, `{"asked":%s,"usage":{"prompt_tokens":7,"completion_tokens":10,"cost":0.0001}}`, body)
		}, nil, config.Model{Endpoint: "/v1"})
		h.post("/v1/chat/completions", `{"model":"`+test.model+`"}`).want(t, 200, test.pinned)
		h.wantTotals(limits.Totals{Spent: test.spent})
	}
}

func TestCompressedCallsAndRepliesAreMetered(t *testing.T) {
	for encoding, open := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"zstd": func(w io.Writer) io.WriteCloser {
			packer, _ := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
			return packer
		},
	} {
		pack := func(text string) string {
			var packed bytes.Buffer
			packer := open(&packed)
			fmt.Fprint(packer, text)
			_ = packer.Close()
			return packed.String()
		}
		h := atProvider(t, "a.test", func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Content-Encoding", encoding)
			fmt.Fprint(w, pack(`{"asked":`+string(body)+`,"usage":{"prompt_tokens":7,"completion_tokens":10}}`))
		}, nil, config.Model{Name: "big", Price: perToken})
		h.post("/chat/completions", pack(thirtyCents), "Content-Encoding", encoding).want(t, 200, `"max_tokens":300`)
		h.post("/chat/completions", pack(thirtyCents+strings.Repeat(" ", maxCallBody)), "Content-Encoding", encoding).want(t, 400, "16 MiB")
		h.post("/chat/completions", thirtyCents, "Content-Encoding", encoding).want(t, 400, "without Content-Encoding")
		h.post("/chat/completions", thirtyCents, "Content-Encoding", "br").want(t, 400, "gzip, deflate and zstd")
		h.wantTotals(limits.Totals{Spent: cent})
	}
}

func TestTokenCountsAndModelListsAreFree(t *testing.T) {
	h := atProvider(t, "a.test", nil, func(context.Context, Call) error { return errors.New("this is no step") }, config.Model{Endpoint: "/v1"})
	h.post("/v1/messages/count_tokens?beta=true", `{"model":"claude-opus-5"}`, "Anthropic-Beta", "a", "Anthropic-Workspace-Id", "other").want(t, 200)
	h.post("/v1/responses/input_tokens", `{"model":"gpt-5.4"}`).want(t, 200)
	h.post("/v1/models/gemini-2.5-pro:countTokens", `{"generateContentRequest":{"contents":[]}}`).want(t, 200)
	h.post("/v1/models/gemini-2.5-pro:countTokens", `{"generateContentRequest":{"contents":[{"parts":[{"fileData":{}}]}]}}`).want(t, 403)
	h.post("/v1/models/gemini-2.5-pro:generateContent", `{"generateContentRequest":{}}`).want(t, 403)
	h.get(h.endpoint+"/v1/models?limit=1000").want(t, 200)
	h.get(h.endpoint+"/v1/models/gpt-5.4").want(t, 200)
	h.post("/v1/messages/count_tokens", `{"model":"claude-opus-5","messages":[{"content":[{"type":"image","source":{"type":"url"}}]}]}`).want(t, 403)
	for _, path := range []string{"/v1/messages/batches", "/v1/models/gemini-2.5-pro:batchGenerateContent", "/v1/models/a%2Fb:generateContent"} {
		h.post(path, `{"model":"claude-opus-5"}`).want(t, 403)
	}
	if got := h.wantRequests(t, 5)[0].Header; got.Get("Anthropic-Beta") != "a" || got.Get("Anthropic-Workspace-Id") != "" {
		t.Errorf("the provider got %v", got)
	}
	h.wantTotals(limits.Totals{})
}

func TestOnlyAMakersCountIsReliedOnUnlessThePersonSaysOtherwise(t *testing.T) {
	text := strings.Repeat("a", 100_000) // $20 at a token for each byte
	for _, test := range []struct {
		host, path, body, counted string
		setting                   *bool
	}{
		{"api.anthropic.com", "/messages?beta=true", `{"model":"big","system":"TEXT"}`, "/messages/count_tokens?beta=true", nil},
		{"api.openai.com", "/responses", `{"model":"big","input":"TEXT"}`, "/responses/input_tokens", nil},
		{"generativelanguage.googleapis.com", "/models/big:streamGenerateContent?alt=sse", `{"contents":[{"parts":[{"text":"TEXT"}]}]}`, "/models/big:countTokens", nil},
		{"a.test", "/messages", `{"model":"big","system":"TEXT"}`, "/messages/count_tokens", new(true)},
		{"a.test", "/messages", `{"model":"big","system":"TEXT"}`, "", nil},
		{"api.anthropic.com", "/messages", `{"model":"big","system":"TEXT"}`, "", new(false)},
	} {
		h := atProvider(t, test.host, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, `{"input_tokens":30000,"totalTokens":30000}`)
		}, nil, config.Model{Name: "big", Price: &config.Price{Input: 200 * money.Dollar}, CountTokens: test.setting})
		got := h.post(test.path, strings.Replace(test.body, "TEXT", text, 1), "Anthropic-Version", "1")
		if test.counted == "" {
			got.want(t, 402)
			h.wantRequests(t, 0)
			continue
		}
		got.want(t, 200)
		if count := h.wantRequests(t, 2)[0]; count.URL.RequestURI() != test.counted || count.Header.Get("Anthropic-Version") != "1" {
			t.Errorf("the count went to %s with %v", count.URL, count.Header)
		}
		path, _, _ := strings.Cut(test.counted, "?")
		wantText(t, h.recordText(), path)
	}
}

func TestTheHookComesBeforeTheRecordAndCanRefuseACall(t *testing.T) {
	var started atomic.Pointer[hosted]
	var seen syncLog[string]
	h := atProvider(t, "a.test", reportUsage, func(_ context.Context, call Call) error {
		seen.add(fmt.Sprint(call.Model, " ", strings.Count(started.Load().recordText(), `"kind":"request"`)))
		if bytes.Contains(call.Body, []byte("refuse")) {
			return errors.New("no steps are left")
		}
		return nil
	}, config.Model{Name: "big", Price: perToken})
	started.Store(&h)
	h.post("/messages", `{"model":"big","system":"refuse"}`).want(t, 402, "billing_error", "no steps are left")
	h.wantTotals(limits.Totals{})
	h.post("/chat/completions", thirtyCents).want(t, 200)
	if fmt.Sprint(seen.all()) != "[big 0 big 1]" {
		t.Errorf("the hook saw %q", seen.all())
	}
}

func TestACallWhoseClientLeavesWhileItWaitsIsNotRefusedByTheBudget(t *testing.T) {
	arrived := make(chan struct{}, 2)
	h := atProvider(t, "a.test", nil,
		func(context.Context, Call) error { arrived <- struct{}{}; return nil }, config.Model{Name: "big", Price: perToken})
	_, err := h.account.Reserve(t.Context(), 10*money.Dollar)
	must(t, err)
	ctx, leave := context.WithCancel(t.Context())
	go func() { <-arrived; leave() }()
	resultOf(h.client.Do(h.request(http.MethodPost, h.endpoint+"/messages", thirtyCents).WithContext(ctx)))
	eventually(t, "it is refused", func() bool { return len(h.refusals.all()) > 0 })
	if got := h.refusals.all()[0]; got.Rule != ruleModel || len(h.faults.all()) > 0 {
		t.Errorf("got %+v and the faults %v", got, h.faults.all())
	}
}
