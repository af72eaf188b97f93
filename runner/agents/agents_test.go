package agents

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/config"
)

func loadClaude(t *testing.T, own string) *Profile {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "claude.toml"), []byte(own), 0o600); err != nil {
		t.Fatal(err)
	}
	profile, err := Load(dir, "claude")
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

func TestThePersonsFileChangesOnlyTheKeysThatItSets(t *testing.T) {
	p := loadClaude(t, "\ufeffwith_model = ['-m', '{model}']  \r\n[env]\r\nMINE = '1'\r\n")
	if p.WithModel[0] != "-m" || p.Env["MINE"] != "1" || p.Env["DISABLE_TELEMETRY"] != "1" || len(p.Output) == 0 {
		t.Fatalf("%+v", p)
	}
}

func TestSettingsKeepWhatTheAgentSavedAndTextStaysText(t *testing.T) {
	launch := Launch{Profile: loadClaude(t, ""), Project: `/a "b"/{key}`, Key: "k"}
	for present, kept := range map[string]string{`{"id":12345678901234567890,"hasCompletedOnboarding":false}`: "12345678901234567890", "{broken": "", "[]": ""} {
		content, err := launch.SettingsFile(".claude.json", []byte(present))
		for _, want := range []string{kept, `"hasCompletedOnboarding":true`, `"/a \"b\"/{key}"`} {
			if err != nil || !strings.Contains(string(content), want) {
				t.Errorf("from %s: want %s in %s (%v)", present, want, content, err)
			}
		}
	}
}

func TestOutputIsReadAcrossWritesAndWithinBounds(t *testing.T) {
	reader := loadClaude(t, "").NewReader()
	for _, data := range []string{
		`{"type":"system","subtype":"init","sess`, `ion_id":"abc"}` + "\nnoise\n",
		`{"type":"system","subtype":"init","session_id":"--flag"}` + "\n",
		`{"type":"result","is_error":false,"result":"Fine"}` + "\n",
		`{"type":"result","is_error":true,"result":"` + strings.Repeat("x", maxLine), `"}` + "\n",
		`{"type":"result","is_error":true,"result":"Limit"}`,
	} {
		_, _ = reader.Write([]byte(data))
	}
	if got, want := reader.Report(), (Report{Session: "abc", Said: "Fine", Failure: "Limit"}); got != want {
		t.Fatalf("got %.200v, want %v", got, want)
	}
}

var calls = map[string]string{
	"messages": `{"tools":[{}],"messages":[{"role":"user","content":"go"},
		{"role":"assistant","content":[{"type":"text","text":"So"},{"type":"tool_use","name":"Bash","input":{"command":"make"}}]},
		{"role":"user","content":[{"type":"tool_result","is_error":true,"content":"Exit code 2\nno rule"}]}]}`,
	"responses": `{"tools":[{}],"input":[{"role":"user","content":"go"},{"type":"reasoning"},
		{"type":"function_call","name":"exec_command","arguments":"{\"cmd\":\"make\"}"},
		{"type":"function_call_output","output":"Wall time: 1s\nProcess exited with code 2\nno rule"}]}`,
	"chat": `{"tools":[{}],"messages":[{"role":"user","content":"go"},
		{"role":"assistant","content":null,"tool_calls":[{"function":{"name":"bash","arguments":"{\"command\":\"make\"}"}}]},
		{"role":"tool","content":"no rule\nExit code 2"}]}`,
	"gemini": `{"tools":[{}],"contents":[{"role":"user","parts":[{"text":"go"}]},
		{"role":"model","parts":[{"functionCall":{"name":"run_shell_command","args":{"command":"make"}}}]},
		{"role":"user","parts":[{"functionResponse":{"response":{"output":"no rule\nExit Code: 2"}}}]}]}`,
}

func TestACallShowsTheStepBefore(t *testing.T) {
	for format, body := range calls {
		call := ReadCall([]byte(body))
		if d := call.Before; call.IsAside || d.Tool != "run" || d.Subject != "make" || d.Result != "exit 2" || !d.Failed ||
			!strings.Contains(d.Gist(), "no rule") || strings.Contains(d.Gist(), "Wall") {
			t.Errorf("%s: %+v", format, d)
		}
	}
}

func FuzzNoCallNamesOneOfTheSupervisorsTools(f *testing.F) {
	for _, body := range calls {
		f.Add(body)
		f.Add(strings.Replace(body, "Bash", "done", 1))
	}
	f.Fuzz(func(t *testing.T, body string) {
		if tool := ReadCall([]byte(body)).Before.Tool; !slices.Contains([]string{"", "say", "tool", "run", "read", "write", "edit", "search"}, string(tool)) {
			t.Fatal(tool)
		}
	})
}

func TestRoutesComeInTheirOrder(t *testing.T) {
	for _, name := range []string{"ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"} {
		t.Setenv(name, "")
	}
	t.Setenv("ANTHROPIC_API_KEY", "made-up")
	routes, err := loadClaude(t, "").Routes(config.Config{Models: []config.Model{
		{Name: "local", Endpoint: "http://127.0.0.1:1/v1"},
		{Name: "another-makers", Endpoint: "https://api.openai.com/v1"},
		{Name: "gateway", Endpoint: "https://models.test/v1", API: config.Messages},
	}}, "")
	var names []string
	for _, route := range routes {
		names = append(names, route.Model.Name)
	}
	if err != nil || len(names) != 3 || names[0] != "gateway" || routes[1].Key == nil || names[2] != "local" {
		t.Fatal(names, err)
	}
}

func TestSettingsPastTheBoundsOfTOMLAreDropped(t *testing.T) {
	launch := Launch{Profile: &Profile{}}
	for more, kept := range map[string]bool{"": true, "a = [" + strings.Repeat("{},", 10_000) + "]": false} {
		content, err := launch.SettingsFile("config.toml", []byte("mine = 1\n"+more))
		if err != nil || strings.Contains(string(content), "mine") != kept {
			t.Errorf("with %d bytes more: got %.40q and %v", len(more), content, err)
		}
	}
}
