// Package sdk_test runs the providers' official Go libraries through the proxy. It is
// apart from the other end-to-end tests because those libraries take long to compile.
package sdk_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"sbx/e2e/rig"
	"sbx/egress"
	"sbx/internal/config"
	"sbx/internal/money"
	"sbx/internal/record"
	"sbx/limits"
)

const key = "made-up-provider-key"

// A way is all that a library needs to reach the provider.
type way struct {
	client           *http.Client
	url, placeholder string
}

// counts are tokens: all the input, the part of it that was read from a cache, and all the output.
type counts [3]int64

// A library makes one call, and returns the usage that it shows. The error of a refusal comes with its status.
type library func(t *testing.T, w way, stream bool) (used counts, status int, err error)

func viaOpenAI(w way) openai.Client {
	return openai.NewClient(openaioption.WithHTTPClient(w.client), openaioption.WithBaseURL(w.url+"/v1"), openaioption.WithAPIKey(w.placeholder))
}

// openAIFailure digs out the message, which that library leaves out of an error's text.
func openAIFailure(err error) (counts, int, error) {
	if refusal, ok := errors.AsType[*openai.Error](err); ok {
		return counts{}, refusal.StatusCode, errors.New(refusal.Message)
	}
	return counts{}, 0, err
}

func chat(t *testing.T, w way, stream bool) (counts, int, error) {
	client, reply, err := viaOpenAI(w), &openai.ChatCompletion{}, error(nil)
	call := openai.ChatCompletionNewParams{Model: "gpt-5.4", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello")}}
	if stream {
		events := client.Chat.Completions.NewStreaming(t.Context(), call)
		for events.Next() {
			reply.Usage = events.Current().Usage
		}
		err = events.Err()
	} else {
		reply, err = client.Chat.Completions.New(t.Context(), call)
	}
	if err != nil {
		return openAIFailure(err)
	}
	return counts{reply.Usage.PromptTokens, reply.Usage.PromptTokensDetails.CachedTokens, reply.Usage.CompletionTokens}, 0, nil
}

func respond(t *testing.T, w way, stream bool) (counts, int, error) {
	client, reply, err := viaOpenAI(w), &responses.Response{}, error(nil)
	call := responses.ResponseNewParams{Model: "gpt-5.4", Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("Hello")}}
	if stream {
		events := client.Responses.NewStreaming(t.Context(), call)
		for events.Next() {
			*reply = events.Current().Response
		}
		err = events.Err()
	} else {
		reply, err = client.Responses.New(t.Context(), call)
	}
	if err != nil {
		return openAIFailure(err)
	}
	return counts{reply.Usage.InputTokens, reply.Usage.InputTokensDetails.CachedTokens, reply.Usage.OutputTokens}, 0, nil
}

func message(t *testing.T, w way, stream bool) (counts, int, error) {
	client := anthropic.NewClient(anthropicoption.WithHTTPClient(w.client), anthropicoption.WithBaseURL(w.url), anthropicoption.WithAPIKey(w.placeholder))
	reply, err := &anthropic.Message{}, error(nil)
	call := anthropic.MessageNewParams{Model: "claude-opus-5", MaxTokens: 1000, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Hello"))}}
	if stream {
		events := client.Messages.NewStreaming(t.Context(), call)
		for events.Next() {
			err = errors.Join(err, reply.Accumulate(events.Current()))
		}
		err = errors.Join(err, events.Err())
	} else {
		reply, err = client.Messages.New(t.Context(), call)
	}
	if refusal, ok := errors.AsType[*anthropic.Error](err); ok {
		return counts{}, refusal.StatusCode, err
	} else if err != nil {
		return counts{}, 0, err
	}
	u := reply.Usage
	return counts{u.InputTokens + u.CacheReadInputTokens + u.CacheCreationInputTokens, u.CacheReadInputTokens, u.OutputTokens}, 0, nil
}

func generate(t *testing.T, w way, stream bool) (counts, int, error) {
	client, err := genai.NewClient(t.Context(), &genai.ClientConfig{
		APIKey: w.placeholder, Backend: genai.BackendGeminiAPI, HTTPClient: w.client,
		HTTPOptions: genai.HTTPOptions{BaseURL: w.url, APIVersion: "v1", RetryOptions: &genai.HTTPRetryOptions{}},
	})
	must(t, err)
	var reply *genai.GenerateContentResponse
	if stream {
		for chunk, failed := range client.Models.GenerateContentStream(t.Context(), "gemini-2.5-pro", genai.Text("Hello"), nil) {
			reply, err = chunk, failed
		}
	} else {
		reply, err = client.Models.GenerateContent(t.Context(), "gemini-2.5-pro", genai.Text("Hello"), nil)
	}
	if err != nil {
		refusal, _ := errors.AsType[genai.APIError](err)
		return counts{}, refusal.Code, err
	}
	u := reply.UsageMetadata
	return counts{int64(u.PromptTokenCount), int64(u.CachedContentTokenCount), int64(u.CandidatesTokenCount + u.ThoughtsTokenCount)}, 0, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open starts a provider that speaks TLS and wants the real key, and a proxy to it. finish returns the record's entries of one kind.
func open(t *testing.T, budget money.Micros) (w way, finish func(record.Kind) []record.Entry) {
	biller := rig.NewBiller(t, func(rig.Order) (rig.Tokens, rig.Ending) {
		return rig.Tokens{Fresh: 11, CacheRead: 200, CacheWrite: 30, Text: 40, Reasoning: 500}, rig.Whole
	})
	provider := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+key && r.Header.Get("X-Api-Key") != key && r.Header.Get("X-Goog-Api-Key") != key {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		biller.ServeHTTP(w, r)
	}))
	t.Cleanup(provider.Close)
	dir, host := t.TempDir(), "example.com:"+rig.Port(provider.URL) // the name in httptest's certificate, pinned to loopback below
	ca, recordPath := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "record.jsonl")
	must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw}), 0o600))
	writer, err := record.Open(recordPath)
	must(t, err)
	t.Setenv("PROVIDER_KEY", key)
	proxy, err := egress.New(t.Context(), egress.Config{
		Record: writer, Account: limits.OpenAccount(dir, "a1", limits.Caps{Run: &budget}),
		Network: config.Network{CA: ca, Hosts: map[string]netip.Addr{"example.com": netip.MustParseAddr("127.0.0.1")}},
		Secrets: []config.Secret{{Name: "KEY", From: "env:PROVIDER_KEY", Hosts: []string{host}}},
		Models:  []egress.Model{{Model: config.Model{Endpoint: "https://" + host + "/v1", Remote: true, Secret: "KEY"}}},
	})
	must(t, err)
	door := httptest.NewUnstartedServer(nil).Listener
	proxy.Serve(door)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(proxy.CA())
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: door.Addr().String()}), TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	return way{&http.Client{Transport: transport}, "https://" + host, proxy.Placeholder("KEY")}, func(kind record.Kind) (entries []record.Entry) {
		must(t, errors.Join(proxy.Close(), writer.Close()))
		text, err := os.ReadFile(recordPath)
		must(t, err)
		for line := range strings.Lines(string(text)) {
			var entry record.Entry
			if must(t, json.Unmarshal([]byte(line), &entry)); entry.Kind == kind {
				entries = append(entries, entry)
			}
		}
		return entries
	}
}

func eachLibrary(t *testing.T, test func(*testing.T, library, bool)) {
	for name, call := range map[string]library{"OpenAI Chat": chat, "OpenAI Responses": respond, "Anthropic": message, "Google": generate} {
		t.Run(name, func(t *testing.T) { test(t, call, false) })
		t.Run(name+", streamed", func(t *testing.T) { test(t, call, true) })
	}
}

func TestTheOfficialLibrariesShowTheUsageThatIsRecorded(t *testing.T) {
	eachLibrary(t, func(t *testing.T, call library, stream bool) {
		w, finish := open(t, money.Dollar)
		shown, _, err := call(t, w, stream)
		must(t, err)
		cost := finish(record.KindResponse)[0].Cost
		if recorded := (counts{cost.InputTokens, cost.CacheReadTokens, cost.OutputTokens}); shown != recorded || shown != (counts{241, 200, 540}) || cost.Estimate || cost.USD == 0 {
			t.Errorf("the library shows %v, and the record has %+v", shown, cost)
		}
	})
}

func TestD6TheOfficialLibrariesShowARefusalAndDoNotRetryIt(t *testing.T) {
	eachLibrary(t, func(t *testing.T, call library, stream bool) {
		w, finish := open(t, 0)
		_, status, err := call(t, w, stream)
		if tries := len(finish(record.KindRequest)); status != http.StatusPaymentRequired || !strings.Contains(err.Error(), "--budget") || tries != 1 {
			t.Errorf("got %d, %v, after %d requests", status, err, tries)
		}
	})
}
