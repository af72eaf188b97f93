package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// A ggufWriter writes GGUF's little-endian values, and strings with their lengths.
type ggufWriter struct{ bytes.Buffer }

func (g *ggufWriter) put(values ...any) {
	for _, value := range values {
		if text, isText := value.(string); isText {
			g.put(uint64(len(text)), []byte(text))
		} else if err := binary.Write(g, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

func (g *ggufWriter) align() { g.Write(make([]byte, -g.Len()&31)) }

// tinyGGUF is a one-block llama with random weights, which writes nothing but letters.
func tinyGGUF() string {
	const width, hidden = 32, 64
	const u32, i32, f32, text, list uint32 = 4, 5, 6, 8, 9
	tokens, types := []any{"<unk>", "<s>", "</s>"}, []int32{2, 3, 3}
	for b := range 256 {
		tokens, types = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(types, 6)
	}
	firstLetter := len(tokens)
	for _, letter := range "▁abcdefghijklmnopqrstuvwxyz" {
		tokens, types = append(tokens, string(letter)), append(types, 1)
	}
	count := uint64(len(tokens))
	keys := [][]any{
		{"general.architecture", text, "llama"}, {"llama.context_length", u32, uint32(8192)}, {"llama.block_count", u32, uint32(1)},
		{"llama.embedding_length", u32, uint32(width)}, {"llama.feed_forward_length", u32, uint32(hidden)},
		{"llama.attention.head_count", u32, uint32(1)}, {"llama.attention.layer_norm_rms_epsilon", f32, float32(1e-5)},
		{"tokenizer.ggml.model", text, "llama"}, append([]any{"tokenizer.ggml.tokens", list, text, count}, tokens...),
		{"tokenizer.ggml.scores", list, f32, count, make([]float32, count)}, {"tokenizer.ggml.token_type", list, i32, count, types},
	}
	tensors := map[string][]uint64{
		"token_embd": {width, count}, "output_norm": {width}, "output": {width, count},
		"blk.0.attn_norm": {width}, "blk.0.attn_q": {width, width}, "blk.0.attn_k": {width, width}, "blk.0.attn_v": {width, width},
		"blk.0.attn_output": {width, width}, "blk.0.ffn_norm": {width},
		"blk.0.ffn_gate": {width, hidden}, "blk.0.ffn_up": {width, hidden}, "blk.0.ffn_down": {hidden, width},
	}
	var file, data ggufWriter
	file.put([]byte("GGUF"), uint32(3), uint64(len(tensors)), uint64(len(keys)))
	for _, key := range keys {
		file.put(key...)
	}
	for name, shape := range tensors {
		file.put(name+".weight", uint32(len(shape)), shape, uint32(0), uint64(data.Len()))
		size := 1
		for _, side := range shape {
			size *= int(side)
		}
		for i := range size {
			weight := rand.Float32() / 50
			if len(shape) == 1 || name == "token_embd" || name == "output" && i/width >= firstLetter {
				weight++
			}
			data.put(weight)
		}
	}
	file.align()
	return file.String() + data.String()
}

const llamaKey = "made-up-llama-key"

// llamaGet returns the body of a successful answer, or "".
func llamaGet(w *rig.World, url string) string {
	request, err := http.NewRequestWithContext(w.T.Context(), http.MethodGet, url, nil)
	w.Must(err)
	request.Header.Set("Authorization", "Bearer "+llamaKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

func runLlamaServer(w *rig.World, flags ...string) (url string) {
	w.Write(rig.Files{w.Root + "/tiny.gguf": tinyGGUF()})
	free := httptest.NewServer(nil)
	free.Close()
	server := w.Launch(w.Program(rig.Need(w.T, "llama-server"), append([]string{
		"-m", w.Root + "/tiny.gguf", "--offline", "--chat-template", "chatml", "-c", "8192", "-t", "1", "-np", "1",
		"--metrics", "--no-cache-prompt", "--port", rig.Port(free.URL),
	}, flags...)...))
	rig.Await(w.T, "llama-server is ready", func() bool {
		if server.Ended() {
			w.T.Fatal(server.Output())
		}
		return llamaGet(w, free.URL+"/health") != ""
	})
	return free.URL
}

func TestARealLlamaServerAnswersTheLoopAndItsTokensAreRecorded(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	url := runLlamaServer(w, "--api-key", llamaKey)
	w.Env = append(w.Env, "LLAMA_KEY="+llamaKey)
	model := "[[model]]\nendpoint = '" + url + "'\nreply = 24\n"
	w.Configure(model)
	w.Run("up", "without the key").Exits(1).Says("401")

	w.Configure(model + "secret = 'KEY'\n[[secret]]\nname = 'KEY'\nfrom = 'env:LLAMA_KEY'\nhosts = ['" + strings.TrimPrefix(url, "http://") + "']\n")
	w.Run("up", "--max-steps", "2", "work").Exits(2).Says("step 2  $0.00  no action")
	input, output := 0, 0
	for _, request := range w.Log("request") {
		input, output = input+request.InputTokens, output+request.OutputTokens
	}
	w.Equal("output tokens", output, 48)
	w.Holds(llamaGet(w, url+"/metrics"), fmt.Sprintf("\nllamacpp:prompt_tokens_total %d\n", input), fmt.Sprintf("\nllamacpp:tokens_predicted_total %d\n", output))
}

func TestARealLlamaServerIsFoundByItself(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	w.Env = append(w.Env, "LLAMA_ARG_PORT="+rig.Port(runLlamaServer(w)))
	w.Run("up", "--yes", "--max-steps", "1", "--reply-tokens", "8", "work").Exits(2).Says("tiny.gguf", "step 1")
	w.Equal("output tokens", w.Log("request")[0].OutputTokens, 8)
}

func TestARealLlamaServerIsMeteredOnEachOfItsRoutes(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	url := runLlamaServer(w)
	w.Configure("budget.usd = 1\n[[model]]\nname = 'tiny'\nendpoint = '" + url + "'\nreply = 20\nprice = { input = 1, output = 1000 }\n")
	const messages = `"messages":[{"role":"user","content":"hello"}]`
	var script string
	for path, fields := range map[string]string{
		"/v1/chat/completions": messages, "/v1/messages": messages, "/v1/responses": `"input":"hello"`, "/completion": `"prompt":"hello","n_predict":-1`,
	} {
		for _, stream := range []bool{false, true} {
			script += postCall(url+path, fmt.Sprintf(`{"model":"tiny","stream":%t,%s}`, stream, fields))
		}
	}
	w.Equal("replies", strings.Count(w.Shell(script).Stdout, " 200\n"), 8)
	input := 0
	for _, request := range w.Log("request") {
		w.Equal("output tokens at "+request.Path+", and an estimate", []any{request.OutputTokens, request.Estimate}, []any{20, false})
		input += request.InputTokens
	}
	w.Holds(llamaGet(w, url+"/metrics"), fmt.Sprintf("\nllamacpp:prompt_tokens_total %d\n", input), "\nllamacpp:tokens_predicted_total 160\n")
	w.Equal("spent", w.Status().Spent, float64(160_000+input)/1e6)
}
