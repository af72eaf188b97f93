package egress

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/internal/record"
	"sbx/limits"
)

const (
	cent = money.Dollar / 100
	// thirtyCents is a call whose worst case costs that much at perToken.
	thirtyCents = `{"model":"big","max_tokens":300}`
)

var perToken = &config.Price{Output: 1000 * money.Dollar}

func reportUsage(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, `{"usage":{"prompt_tokens":7,"completion_tokens":10}}`)
}

// A hosted is a rig with one priced remote model under a cap of a dollar.
type hosted struct {
	*rig
	*origin
	ledger, endpoint string
}

func newHosted(t *testing.T, handler http.HandlerFunc) hosted {
	o, ledger := newOrigin(t, true, handler), t.TempDir()
	endpoint := "https://" + o.at("api.test") + "/v1"
	return hosted{newRig(t, Config{
		Network: o.network("* "+o.at("api.test"), "* "+o.at("127.0.0.1")),
		Secrets: tokenFor(t, "api.test"),
		Models:  []Model{{Model: config.Model{Name: "big", Endpoint: endpoint, Remote: true, Secret: "TOKEN", Price: perToken}}},
		Account: limits.OpenAccount(ledger, "a1", limits.Caps{Run: new(money.Dollar)}),
	}), o, ledger, endpoint}
}

func (h hosted) call(body string) result {
	return h.do(http.MethodPost, h.endpoint+"/chat/completions", body, "Authorization", "Bearer "+h.Placeholder("TOKEN"), "OpenAI-Project", "other")
}

func (h hosted) wantTotals(want limits.Totals) {
	h.t.Helper()
	if got, err := h.account.Totals(); err != nil || got.Spent != want.Spent || got.Reserved != want.Reserved {
		h.t.Fatalf("totals are %+v, %v; want %+v", got, err, want)
	}
}

func TestAHostedCallIsKeyedMeteredAndRecorded(t *testing.T) {
	h := newHosted(t, reportUsage)
	h.call(thirtyCents).want(t, 200)
	h.wantTotals(limits.Totals{Spent: cent})
	if got := h.wantRequests(t, 1)[0].Header; got.Get("Authorization") != "Bearer "+secretValue || got.Get("OpenAI-Project") != "" {
		t.Errorf("the provider got %v", got)
	}
	wantText(t, h.recordText(), `"model":"big","place":"remote","usd":0.30,"estimate":true`)
	if got := *h.entries()[0].Cost; got != (record.Cost{USD: cent, InputTokens: 7, OutputTokens: 10}) {
		t.Errorf("the record has %+v", got)
	}
}

func TestB4ListingAModelOpensNothingElseOnItsHost(t *testing.T) {
	h := newHosted(t, reportUsage)
	chat := h.endpoint + "/chat/completions"
	for name, got := range map[string]result{
		"an upload":       h.do(http.MethodPost, h.endpoint+"/files", "data", "Authorization", "Bearer foreign"),
		"a foreign key":   h.do(http.MethodPost, chat, thirtyCents, "Authorization", "Bearer foreign"),
		"a second key":    h.do(http.MethodPost, chat, thirtyCents, "Authorization", "Bearer "+h.Placeholder("TOKEN"), "Api-Key", "foreign"),
		"a key in a URL":  h.do(http.MethodPost, chat+"?key=foreign", thirtyCents),
		"stored calls":    h.get(chat),
		"plain HTTP":      h.do(http.MethodPost, strings.Replace(chat, "https", "http", 1), thirtyCents),
		"its address":     h.do(http.MethodPost, strings.Replace(chat, "api.test", "127.0.0.1", 1), thirtyCents),
		"another model":   h.call(`{"model":"dearer"}`),
		"a hosted search": h.call(`{"model":"big","web_search_options":{}}`),
	} {
		if got.status != 403 || !strings.Contains(got.body, "rule: model") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	raw(h.tunnel(h.at("api.test"), "api.test"), "GET /v1/responses HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nHost: "+h.at("api.test")).want(t, 426, "over HTTP")
	raw(h.tunnel(h.at("api.test"), "api.test"), fmt.Sprintf("POST /v1/chat/completions HTTP/1.1\r\nContent-Length: %d\r\nHost: %s", maxCallBody+1, h.at("api.test"))).want(t, 400, "16 MiB")
	h.get(h.endpoint+"/models").want(t, 200)
	h.wantRequests(t, 1)
	h.wantTotals(limits.Totals{})
	if got := h.secretsFor(target{"api.test", httpsPort}, true); len(got) > 0 {
		t.Error("the model's key would go to another port of its host, unmetered")
	}
}

func TestD1TheProviderNeverBillsOverTheCap(t *testing.T) {
	var billed atomic.Int64
	release := make(chan struct{})
	h := newHosted(t, func(w http.ResponseWriter, r *http.Request) {
		var call struct {
			Limit int64 `json:"max_tokens"`
		}
		if json.NewDecoder(r.Body).Decode(&call) != nil || call.Limit == 0 {
			call.Limit = 100_000
		}
		billed.Add(call.Limit)
		select {
		case <-release:
		case <-r.Context().Done():
		}
		fmt.Fprintf(w, `{"usage":{"prompt_tokens":1,"completion_tokens":%d}}`, call.Limit)
	})
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() { h.call(thirtyCents) })
	}
	eventually(t, "three are under way", func() bool { return len(h.seen.all()) == 3 })
	h.wantTotals(limits.Totals{Reserved: 90 * cent})
	close(release)
	group.Wait()
	h.wantTotals(limits.Totals{Spent: money.Dollar})

	got := h.call(`{"model":"big"}`)
	got.want(t, 402, `"code":"budget"`, "--budget")
	if billed.Load() != 1000 || got.header.Get("X-Should-Retry") != "false" || h.refusals.all()[0].Rule != RuleBudget {
		t.Fatalf("%d tokens were billed, and the refusal has %v", billed.Load(), got.header)
	}
}

func TestD2WhatACallWithoutUsageCosts(t *testing.T) {
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		want    record.Cost
	}{
		"no usage":      {nil, record.Cost{USD: 30 * cent, Estimate: true}},
		"an empty body": {func(http.ResponseWriter, *http.Request) {}, record.Cost{USD: 30 * cent, Estimate: true}},
		"dropped":       {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, record.Cost{USD: 30 * cent, Estimate: true}},
		"an error":      {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "down", http.StatusInternalServerError) }, record.Cost{}},
		"an error with usage": {func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			reportUsage(w, r)
		}, record.Cost{USD: cent, InputTokens: 7, OutputTokens: 10}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHosted(t, test.handler)
			h.call(thirtyCents)
			h.wantTotals(limits.Totals{Spent: test.want.USD})
			if got := *h.entries()[0].Cost; got != test.want {
				t.Fatalf("the record has %+v, want %+v", got, test.want)
			}
		})
	}
	t.Run("no connection", func(t *testing.T) {
		h := newHosted(t, nil)
		must(t, h.Update(t.Context(), Config{Network: config.Network{Hosts: map[string]netip.Addr{"api.test": netip.MustParseAddr("127.0.0.2")}}}))
		h.call(thirtyCents).want(t, 502)
		h.wantTotals(limits.Totals{})
	})
}

func TestD2ACutStreamIsChargedItsReservation(t *testing.T) {
	for _, cutter := range []string{"the client", "Close"} {
		t.Run(cutter, func(t *testing.T) {
			cancelled := make(chan struct{})
			h := newHosted(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				fmt.Fprint(w, "data: {}\n\n")
				w.(http.Flusher).Flush()
				<-r.Context().Done()
				close(cancelled)
			})
			reply, err := h.client.Do(h.request(http.MethodPost, h.endpoint+"/chat/completions", `{"model":"big","max_tokens":300,"stream":true}`))
			must(t, err)
			defer reply.Body.Close()
			_, err = bufio.NewReader(reply.Body).ReadString('\n')
			must(t, err)
			if cutter == "the client" {
				must(t, reply.Body.Close())
				<-cancelled
			}
			if e := h.entries()[0]; *e.Cost != (record.Cost{USD: 30 * cent, Estimate: true}) || e.Error == "" {
				t.Errorf("the record is:\n%s", h.recordText())
			}
			h.wantTotals(limits.Totals{Spent: 30 * cent})
		})
	}
}

func TestD4ADamagedLedgerBlocksPaidCalls(t *testing.T) {
	h := newHosted(t, reportUsage)
	writeFile(t, filepath.Join(h.ledger, "runs", "a1.json"), "damage")
	h.call(thirtyCents).want(t, 403, "rule: fault")
	h.wantRequests(t, 0)
	wantText(t, fmt.Sprint(h.faults.all()), "damaged")
}

func TestAServerMayAskForMaxCompletionTokens(t *testing.T) {
	h := newHosted(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), `"max_tokens"`) {
			http.Error(w, `{"error":{"code":"unsupported_parameter","param":"max_tokens"}}`, http.StatusBadRequest)
		}
	})
	h.call(thirtyCents).want(t, 400)
	h.call(`{"model":"big","max_completion_tokens":300}`).want(t, 200)
}

func TestALocalOllamaIsFreeAndOnlyAnswers(t *testing.T) {
	o := newOrigin(t, false, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"done":false}`+"\n"+`{"done":true,"prompt_eval_count":21,"eval_count":5}`+"\n")
	})
	ledger, root := t.TempDir(), "http://"+o.at("127.0.0.1")
	r := newRig(t, Config{
		Mode:    config.Offline,
		Network: o.network("* "+o.at("localhost"), "* "+o.at("a.test")),
		Secrets: tokenFor(t),
		Models:  []Model{{Model: config.Model{Name: "small", Endpoint: root + "/v1", API: config.Ollama, Secret: "TOKEN", Vouched: true}}},
		Account: limits.OpenAccount(ledger, "a1", limits.Caps{Run: new(money.Micros(0))}),
	})
	r.do(http.MethodPost, root+"/api/chat", `{"model":"small"}`, "Authorization", "Bearer "+r.Placeholder("TOKEN")).want(t, 200)
	r.get(root+"/api/tags").want(t, 200)
	r.do(http.MethodPost, root+"/api/chat", `{"model":"small:cloud"}`).want(t, 403, `{"error":"sbx refused`)
	for _, host := range []string{"127.0.0.1", "localhost", "a.test"} {
		r.do(http.MethodPost, "http://"+o.at(host)+"/api/pull", `{"model":"small"}`).want(t, 403, "rule: model")
	}
	wantText(t, o.wantRequests(t, 2)[0].Header.Get("Authorization"), secretValue)
	if files, _ := os.ReadDir(ledger); *r.entries()[0].Cost != (record.Cost{InputTokens: 21, OutputTokens: 5}) || len(files) > 0 {
		t.Fatalf("the ledger has %v, and the record is:\n%s", files, r.recordText())
	}
}

func TestAListOfModelsThatIsTooLongVouchesForNone(t *testing.T) {
	const list = `{"models": [{"name": "alias", "digest": "1", "remote_host": "https://cloud.test"}]}`
	for size, want := range map[int]struct {
		status int
		says   string
	}{maxModelList: {403, "on to a cloud"}, maxModelList + 1: {502, "over 16 MiB"}} {
		o := newOrigin(t, false, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.Repeat(" ", size-len(list)), list) })
		endpoint := "http://" + o.at("127.0.0.1") + "/v1"
		r := newRig(t, Config{Models: []Model{{Model: config.Model{Endpoint: endpoint}}}})
		r.do(http.MethodPost, endpoint+"/chat/completions", `{"model":"alias"}`).want(t, want.status, want.says)
		o.wantRequests(t, 1)
	}
}

func TestAServerThatFailsToListItsModelsVouchesForNone(t *testing.T) {
	var status atomic.Int64
	o := newOrigin(t, false, func(w http.ResponseWriter, _ *http.Request) {
		if w.WriteHeader(int(status.Load())); status.Load() == http.StatusOK {
			fmt.Fprint(w, `{"models": [{"name": "alias", "digest": "1", "remote_host": "https://cloud.test"}]}`)
		}
	})
	endpoint := "http://" + o.at("127.0.0.1") + "/v1"
	r := newRig(t, Config{Models: []Model{{Model: config.Model{Endpoint: endpoint}}}})
	for _, turn := range []struct {
		answer int64
		model  string
		want   int
	}{{429, "alias", 502}, {408, "alias", 502}, {200, "alias", 403}, {404, "unlisted", 502}, {404, "alias", 403}} {
		status.Store(turn.answer)
		r.do(http.MethodPost, endpoint+"/chat/completions", `{"model":"`+turn.model+`"}`).want(t, turn.want, "on to a cloud")
	}
}

func TestALocalModelIsHeldToLocalAddresses(t *testing.T) {
	r := newRig(t, Config{})
	if no := r.policy.Load().checkAddress(target{}, permit{local: true}, netip.MustParseAddr("203.0.113.7")); no == nil {
		t.Fatal("a public address would be dialled")
	}
}

func TestAReplayIsALocalModel(t *testing.T) {
	replay := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		reply := httptest.NewRecorder()
		reportUsage(reply, r)
		return reply.Result(), nil
	})
	r := newRig(t, Config{Mode: config.Offline, Models: []Model{{Model: config.Model{Name: "big", Endpoint: "http://replay.test/v1"}, Transport: replay}}})
	r.do(http.MethodPost, "http://replay.test/v1/chat/completions", thirtyCents).want(t, 200)
	if got := *r.entries()[0].Cost; got != (record.Cost{InputTokens: 7, OutputTokens: 10}) || len(r.queries.all()) > 0 {
		t.Fatalf("the record has %+v, after looking up %q", got, r.queries.all())
	}
}

func TestAnUnpricedModelReachesThePersonsProxyWithNoLookUp(t *testing.T) {
	company := newOrigin(t, false, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	t.Setenv("HTTPS_PROXY", "http://"+company.at("127.0.0.1"))
	r := newRig(t, Config{Models: []Model{{Model: config.Model{Name: "big", Endpoint: "https://models.test/v1", Remote: true}, Unpriced: true}}})
	r.do(http.MethodPost, "https://models.test/v1/chat/completions", thirtyCents).want(t, 403)
	if got := company.wantRequests(t, 1)[0].Host; got != "models.test:443" || len(r.queries.all()) > 0 {
		t.Fatalf("the proxy was asked for %s, after looking up %q", got, r.queries.all())
	}
}

func TestAStartThatCannotKeepThePolicyIsRefused(t *testing.T) {
	for want, change := range map[string]func(*Config, *config.Model){
		"--allow-remote": func(_ *Config, m *config.Model) { m.Remote = false },
		"relay it": func(_ *Config, m *config.Model) {
			*m = config.Model{Name: "x:120b-cloud", Endpoint: "http://localhost:1/v1"}
		},
		"offline":       func(c *Config, m *config.Model) { c.Mode, m.Endpoint = config.Offline, "https://localhost/v1" },
		"needs a price": func(_ *Config, m *config.Model) { m.Price = nil },
		"needs a cap":   func(c *Config, _ *config.Model) { c.Account = limits.OpenAccount("", "a1", limits.Caps{}) },
		"in the clear":  func(_ *Config, m *config.Model) { m.Endpoint = "http://api.test/v1" },
		"is not for":    func(_ *Config, m *config.Model) { m.Endpoint = "https://b.test/v1" },
		"no secret":     func(c *Config, _ *config.Model) { c.Secrets = nil },
		"anywhere":      func(c *Config, _ *config.Model) { c.Secrets[0].Hosts = []string{"*"} },
		"no certificate": func(c *Config, _ *config.Model) {
			c.Network.CA = writeFile(t, filepath.Join(t.TempDir(), "ca"), "text")
		},
		"deny under":     func(c *Config, _ *config.Model) { c.Network.Deny = []string{"https://a.test"} },
		"one whole name": func(c *Config, _ *config.Model) { c.Network.Hosts = map[string]netip.Addr{"*.a.test": loopback} },
		"":               func(c *Config, m *config.Model) { c.Mode, m.Remote = config.Online, false },
	} {
		cfg := Config{
			Mode:    config.Mixed,
			Secrets: tokenFor(t, "api.test"),
			Models:  []Model{{Model: config.Model{Name: "big", Endpoint: "https://api.test/v1", Remote: true, Secret: "TOKEN", Price: perToken}}},
			Account: limits.OpenAccount("", "a1", limits.Caps{Daily: new(money.Dollar)}),
		}
		change(&cfg, &cfg.Models[0].Model)
		if _, err := tryRig(t, cfg); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
