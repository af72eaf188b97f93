package loop

import (
	"cmp"
	"context"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sbx/runner/step"
)

type answer struct {
	status       int
	body, header string // an empty body with no status breaks the connection
}

func says(content, finish string) answer {
	return answer{body: `{"choices":[{"message":{"content":` + encode(content) + `},"finish_reason":"` + finish + `"}]}`}
}

// A script stands for the proxy and the model behind it. It repeats its last answer.
type script struct {
	step.Context
	mu       sync.Mutex
	requests []string
	retries  []step.Retry
}

func newScript(t *testing.T, answers ...answer) *script {
	s := &script{Context: inWindow(8192)}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.ContentLength != int64(len(body)) {
			t.Error("the request has no Content-Length")
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		a := answers[min(len(s.requests), len(answers)-1)]
		s.requests = append(s.requests, r.RequestURI+" "+r.Header.Get("Authorization")+" "+string(body))
		if a == (answer{}) {
			panic(http.ErrAbortHandler)
		}
		if name, value, found := strings.Cut(a.header, ": "); found {
			w.Header().Set(name, value)
		}
		w.WriteHeader(cmp.Or(a.status, http.StatusOK))
		_, _ = io.WriteString(w, a.body)
	}))
	t.Cleanup(proxy.Close)
	s.Model.Proxy, s.Model.Endpoint, s.Model.Name, s.Model.Key = proxy.URL, "http://model.test/v1", "m", "placeholder"
	return s
}

func (s *script) propose(t *testing.T) step.Proposal {
	return Propose(t.Context(), s.Context, func(r step.Retry) { s.retries = append(s.retries, r) })
}

func TestACallToAModelThatHangsEndsInTime(t *testing.T) {
	for remote, patience := range map[bool]time.Duration{true: 20 * time.Minute, false: time.Hour} {
		for _, begun := range []string{"", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"} {
			synctest.Test(t, func(t *testing.T) {
				transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
					client, server := net.Pipe()
					go func() { _, _ = io.Copy(io.Discard, server) }()
					time.AfterFunc(time.Second, func() { _, _ = io.WriteString(server, begun) })
					return client, nil
				}}
				began := time.Now()
				_, failed := post(t.Context(), transport, step.Model{Remote: remote}, "http://model.test/", "{}")
				if took := time.Since(began); took != patience || failed == nil || failed.passing || !strings.Contains(failed.message, "no reply came in "+patience.String()) {
					t.Errorf("after %s: %+v", took, failed)
				}
			})
		}
	}
}

func TestEachAPIGetsItsOwnRequest(t *testing.T) {
	for _, c := range []struct {
		name, route, ending string
		api                 step.API
	}{
		{"gpt-oss:20b", "/v1/chat/completions", `"}],"max_tokens":512}`, ""},
		{"gpt-5-mini", "/v1/chat/completions", `"}],"max_completion_tokens":512}`, ""},
		{"o3", "/v1/chat/completions", `"}],"max_completion_tokens":512}`, ""},
		{"m", "/api/chat", `"}],"stream":false,"truncate":false,"shift":false,"options":{"num_ctx":8192,"num_predict":512}}`, step.Ollama},
	} {
		s := newScript(t, says(ls, ""))
		s.Model.Name, s.Model.API = c.name, c.api
		got := s.propose(t)
		if got.Action.Cmd != "ls" || len(s.requests) != 1 || !strings.HasSuffix(s.requests[0], c.ending) ||
			!strings.HasPrefix(s.requests[0], "http://model.test"+c.route+` Bearer placeholder {"model":"`+c.name) {
			t.Errorf("got %+v from %q", got, s.requests)
		}
	}
}

func TestEveryShapeOfReplyReplaysTheSame(t *testing.T) {
	const call = `{"function":{"name":"run","arguments":"{\"cmd\":\"ls\"}"}}`
	for reply, cause := range map[answer]string{
		{body: `{"choices":[{"message":{"content":null,"tool_calls":[` + call + `]}}]}`}:                                              "",
		{body: `{"message":{"content":"ok","tool_calls":[{"function":{"name":"run","arguments":{"cmd":"ls"}}}]},"done":true}`}:        "",
		{body: `{"choices":[{"message":{"content":[{"type":"reasoning","text":"{\""},{"type":"text","text":` + encode(ls) + `}]}}]}`}: "",
		{body: `{"message":{"tool_calls":[` + call + `,{"function":{"name":"done"}}]}}`}:                                              "several actions",
		{body: `{"message":{"content":` + encode(ls) + `},"done_reason":"length"}`}:                                                   "cut off",
		{status: 500, body: `{"error":"error parsing tool call: raw='ls'"}`}:                                                          "no action",
		says(ls, "length"): "cut off",
		says(ls+strings.Repeat(" ", step.MaxReply), "stop"): "cut off",
	} {
		got := newScript(t, reply).propose(t)
		if got.Failure != nil || (got.Action.Cmd == "ls") != (cause == "") || !strings.Contains(got.Unreadable, cause) || strings.Contains(got.Unreadable, format) == (cause == "") {
			t.Errorf("%.200s gave %+v, %q, %+v", reply.body, got.Failure, got.Unreadable, got.Action)
		}
		finish := map[bool]string{true: "length"}[got.Reply.CutOff]
		if again := newScript(t, says(got.Reply.Text, finish)).propose(t); again != got || len(got.Reply.Text) > step.MaxReply {
			t.Errorf("%.200s replays differently", reply.body)
		}
	}
}

func TestPassingFailuresAreRetried(t *testing.T) {
	t.Parallel()
	for first, wait := range map[answer]time.Duration{
		{}:                                   firstWait,
		{status: 500}:                        firstWait,
		{status: 408}:                        firstWait,
		{body: `{"choices":[{"mess`}:         firstWait,
		{body: `{"error":{"code":503}}`}:     firstWait,
		{429, "slow down", "Retry-After: 1"}: time.Second,
		{status: 429, body: `[{"error":{"message":"You exceeded your current quota","details":[{"retryDelay":"0.6s"}]}}]`}: 600 * time.Millisecond,
		{status: 400, body: `{"error":{"message":"'max_tokens' is not supported. Use 'max_completion_tokens' instead."}}`}: 0,
	} {
		s := newScript(t, first, says(ls, "stop"))
		if got := s.propose(t); got.Action.Cmd != "ls" || len(s.retries) != 1 || s.retries[0].Wait != wait {
			t.Errorf("%+v gave %+v after %+v", first, got.Failure, s.retries)
		}
	}
}

func TestAServerThatAlwaysFailsIsGivenUp(t *testing.T) {
	t.Parallel()
	s := newScript(t, answer{status: 502, body: "down\x1b[2J"})
	got := s.propose(t)
	var waited time.Duration
	for _, retry := range s.retries {
		waited += retry.Wait
	}
	if got.Failure == nil || got.Failure.Status != 502 || !strings.Contains(got.Failure.Message, `down\x1b`) ||
		len(s.requests) != attempts || len(s.retries) != attempts-1 || waited > 15*time.Second {
		t.Errorf("got %+v after %+v", got.Failure, s.retries)
	}
}

func TestLastingFailuresStopAtOnce(t *testing.T) {
	for reply, want := range map[answer]string{
		{429, `{"error":{"message":"no funds","code":"insufficient_quota"}}`, "Retry-After: 1"}: "Requests: no funds",
		{status: 429, body: `{"error":"You exceeded your current quota"}`}:                      "Requests: You exceeded",
		{429, "later", "Retry-After: 86400"}:                                                    "a wait of 24h",
		{503, "never", "X-Should-Retry: false"}:                                                 "never",
		{307, "moved", "Location: http://other.test/"}:                                          "307",
		{status: 402, body: "the budget is spent"}:                                              "the budget is spent",
		{body: "<html>hello</html>"}:                                                            "check the endpoint",
		{body: `{"message":{"content":"x"},"prompt_eval_count":8192}`}:                          "filled Ollama's window",
	} {
		s := newScript(t, reply)
		s.Model.API = step.Ollama
		if got := s.propose(t).Failure; got == nil || got.Status != reply.status || !strings.Contains(got.Message, want) || len(s.requests) != 1 {
			t.Errorf("%+v gave %+v after %d requests", reply, got, len(s.requests))
		}
	}
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	s := newScript(t, answer{429, "later", "Retry-After: 500"})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if got := Propose(ctx, s.Context, func(step.Retry) { cancel() }); got.Failure == nil || len(s.requests) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestARefusedTunnelKeepsItsReason(t *testing.T) {
	s := newScript(t, answer{status: 403, body: "no rule allows it"})
	s.Model.Endpoint = "https://model.test/v1"
	if got := s.propose(t).Failure; got == nil || got.Status != 403 || !strings.Contains(got.Message, "no rule allows it") || len(s.requests) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestALoopbackModelIsReachedOnlyByProxyAndUnderTheCA(t *testing.T) {
	model := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, says(ls, "").body) }))
	defer model.Close()
	tunnels := make(chan string, attempts)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tunnels <- r.Method
		upstream, err := net.Dial("tcp", model.Listener.Addr().String())
		client, _, hijackErr := http.NewResponseController(w).Hijack()
		if err = cmp.Or(err, hijackErr); err != nil {
			t.Error(err)
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, client); upstream.Close() }()
		_, _ = io.Copy(client, upstream)
	}))
	defer proxy.Close()
	c := inWindow(8192)
	c.Model.Endpoint = model.URL + "/v1"
	for _, want := range []string{"only through the proxy", "certificate"} {
		if got := Propose(t.Context(), c, nil).Failure; got == nil || !strings.Contains(got.Message, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
		c.Model.Proxy = proxy.URL
	}
	c.Model.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: model.Certificate().Raw})
	if got := Propose(t.Context(), c, nil); got.Action.Cmd != "ls" || len(tunnels) != 2 {
		t.Errorf("got %+v through %d tunnels", got.Failure, len(tunnels))
	}
}
