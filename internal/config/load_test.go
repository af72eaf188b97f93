package config

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"sbx/internal/money"
)

type fixture struct {
	*testing.T
	Sources
	outside string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, outside: t.TempDir()}
	f.Sources = Sources{
		Project:   t.TempDir(),
		Personal:  filepath.Join(f.outside, "config.toml"),
		Approvals: filepath.Join(f.outside, "state", "project"),
		CheckRule: func(rule string) error {
			if strings.Contains(rule, "://") {
				return errors.New("a rule has no scheme")
			}
			return nil
		},
	}
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) in(name string) string   { return filepath.Join(f.Project, name) }
func (f *fixture) write(path, text string) { f.must(os.WriteFile(path, []byte(text), 0o600)) }
func (f *fixture) project(text string)     { f.write(f.in("sbx.toml"), text) }

func (f *fixture) load() Loaded {
	f.Helper()
	loaded, err := Load(f.Sources)
	f.must(err)
	return loaded
}

func (f *fixture) approve(text string) {
	f.Helper()
	f.project(text)
	f.must(Approve(f.Sources, f.load().Pending))
}

func (f *fixture) refuses(parts ...string) string {
	f.Helper()
	_, err := Load(f.Sources)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			f.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
	return err.Error()
}

func (f *fixture) equal(got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func (f *fixture) defaults() Config {
	return Config{Mode: Mixed, Network: Network{KeepSent: 7 * 24 * time.Hour, Project: f.Project}, CommandTimeout: 10 * time.Minute, Budget: Budget{Steps: 500, Time: 8 * time.Hour}}
}

const everyKey = `mode = "online"
supervision = "unattended"
engine = "native"
image = "host"
setup = "make deps"
check = """
make test"""
protect = ["Makefile"]
include = ["big"]
hide = ["./keys", "!keys/public"]
env = { APP_ENV = "test" }
skill = "skill.md"
skill_short = "skill.md"
command_timeout = "90s"
[[model]]
name = "big"
endpoint = "https://API.example.test/v1/"
api = "chat"
remote = true
secret = "KEY"
context = 200_000
reply = 4000
price = { input = 3, output = 0.15 }
[network]
allow = ["a.test"]
deny = ["b.test"]
hosts = { "a.test" = "127.0.0.1" }
ca = "ca.pem"
named = ["api.example.test"]
keep_sent = "0"
[service.search]
local = "http://127.0.0.1:7700"
remote = "https://Search.example.test/v1/"
use = "remote"
methods = ["post"]
variable = "SEARCH_URL"
[confidential]
"./data/**" = "machine"
"src/" = "named"
[[secret]]
name = "KEY"
from = "file:key.txt"
hosts = ["api.example.test"]
[budget]
usd = 20
daily_usd = "$50.50"
time = "2d"
steps = 900
[resources]
memory = "8GiB"
cpus = 1.5
processes = 100
`

func TestEveryKeyAppliesOnceApprovedHoweverItIsSaved(t *testing.T) {
	f := newFixture(t)
	f.equal(f.load(), Loaded{Config: f.defaults()})
	f.write(f.in("skill.md"), "")
	f.write(f.in("ca.pem"), "")
	f.approve(everyKey)
	want := Loaded{Config: Config{
		Mode: Online, Image: "host", Engine: Native, Setup: "make deps", Check: "make test",
		Protect: []string{"Makefile"}, Include: []string{"big"}, Hide: []string{"/keys", "!keys/public"},
		Env:   map[string]string{"APP_ENV": "test"},
		Skill: f.in("skill.md"), ShortSkill: f.in("skill.md"), CommandTimeout: 90 * time.Second,
		Models: []Model{{"big", "https://api.example.test/v1", Chat, true, "KEY", 200000, 4000, &Price{Input: 3 * money.Dollar, Output: 150_000}, false, false, false, nil, false, nil, nil, nil}},
		Network: Network{
			[]string{"a.test"}, []string{"b.test"}, nil, map[string]netip.Addr{"a.test": netip.MustParseAddr("127.0.0.1")}, []string{"api.example.test"}, f.in("ca.pem"), 0, nil, f.Project,
		},
		Services:     map[string]Service{"search": {"http://127.0.0.1:7700", "https://search.example.test/v1/", Remote, []string{"POST"}, "SEARCH_URL"}},
		Confidential: []Class{{"/data/**", OnMachine, nil}, {"src/", ToNamed, []string{"api.example.test"}}},
		Secrets:      []Secret{{"KEY", "file:" + f.in("key.txt"), []string{"api.example.test"}}},
		SecretFiles:  []string{f.in("key.txt")},
		Budget:       Budget{new(20 * money.Dollar), new(money.Micros(50_500_000)), 0, 48 * time.Hour, 900},
		Resources:    Resources{Memory: 8 << 30, CPUs: 1.5, Processes: 100},
		Gates:        Gates{Supervision: Unattended},
	}}
	crlf := strings.ReplaceAll(everyKey, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	f.must(err)
	for _, text := range []string{everyKey, "\ufeff" + crlf, utf16} {
		f.project(text)
		f.equal(f.load(), want)
	}
}

func TestAnUnapprovedFileOnlyNarrows(t *testing.T) {
	f := newFixture(t)
	f.project(everyKey)
	want := f.defaults()
	want.Protect, want.Hide, want.Network.Deny = []string{"Makefile"}, []string{"/keys"}, []string{"b.test"}
	want.Confidential = []Class{{"/data/**", OnMachine, nil}, {"src/", ToNamed, nil}}
	want.SecretFiles = []string{f.in("key.txt")}
	f.equal(f.load(), Loaded{Config: want, Pending: &Pending{Path: f.in("sbx.toml"), Text: everyKey, Ignored: strings.Fields(
		`budget.daily_usd budget.steps budget.time budget.usd check command_timeout env hide include mode model network.allow
		network.ca network.hosts network.keep_sent network.named resources.cpus resources.memory resources.processes
		secret service setup skill skill_short`)}})

	f.write(f.Personal, "budget.usd = 5")
	f.project("mode = 'offline'\n[budget]\nusd = 1\ndaily_usd = 2\nsteps = 3\ntime = '1h'")
	loaded := f.load()
	f.equal(loaded.Config.Mode, Offline)
	f.equal(loaded.Config.Budget, Budget{new(money.Dollar), new(2 * money.Dollar), 0, time.Hour, 3})
	f.equal(len(loaded.Pending.Ignored), 0)
	f.project("budget.usd = 6")
	f.equal(*f.load().Config.Budget.USD, 5*money.Dollar)
}

func TestNoEditOfAnApprovedFileWidens(t *testing.T) {
	f := newFixture(t)
	f.approve("mode = 'offline'\nhide = ['keys']\nnetwork = { allow = ['a.test'], deny = ['b.test'] }\nbudget.usd = 1")
	want := f.defaults()
	want.Mode, want.Hide, want.Network.Deny, want.Budget.USD = Offline, []string{"keys"}, []string{"b.test"}, new(money.Dollar)

	f.project("hide = ['keys']\nbudget.usd = 100")
	loaded := f.load()
	f.equal(loaded.Config, want)
	f.equal(loaded.Pending.Kept, []string{"budget.usd", "mode", "network.deny"})

	f.must(os.Remove(f.in("sbx.toml")))
	loaded = f.load()
	f.equal(loaded.Config, want)
	f.must(Approve(f.Sources, loaded.Pending))
	f.equal(f.load(), Loaded{Config: f.defaults()})
}

func TestTheApprovedTimeToKeepCopiesOutlastsAnEdit(t *testing.T) {
	for text, want := range map[string]time.Duration{"30d": 30 * 24 * time.Hour, "0": 0} {
		f := newFixture(t)
		setting := "network.keep_sent = '" + text + "'\n"
		f.approve(setting)
		for _, edited := range []string{setting + "check = 'true'", "check = 'true'", "network.keep_sent = '1d'"} {
			f.project(edited)
			f.equal(f.load().Config.Network.KeepSent, want)
		}
	}
}

func TestApprovalIsForTheTextThatWasShown(t *testing.T) {
	f := newFixture(t)
	f.project("check = 'shown'")
	shown := f.load().Pending
	f.project("check = 'swapped'")
	f.must(Approve(f.Sources, shown))
	if loaded := f.load(); loaded.Pending == nil || loaded.Config.Check != "" {
		t.Errorf("the swapped file is in force: %+v", loaded)
	}
}

func TestSourcesStack(t *testing.T) {
	f := newFixture(t)
	f.write(f.Personal, `check = "personal"
setup = "personal"
env = { A = "personal", B = "personal" }
network = { allow = ["p.test"], deny = ["no.test"] }
secret = [{ name = "KEY", from = "env:KEY", hosts = ["m.test"] }]
model = [{ endpoint = "http://localhost:1" }]`)
	answer := Answer{Model: &Model{Name: "saved", Endpoint: "http://localhost:2/v1", API: Ollama, Price: &Price{Input: 1, Output: 2}}, Check: "saved", Presets: []string{"preset:go"}}
	f.must(SaveAnswer(f.Sources, answer))
	f.must(SaveAnswer(f.Sources, Answer{})) // a later answer drops nothing
	loaded := f.load()
	f.equal([]any{loaded.Answered, loaded.Config.Check, loaded.Config.Models}, []any{true, "saved", []Model{*answer.Model}})

	f.approve(`check = "project"
setup = ""
env.B = "project"
network = { allow = ["q.test"], deny = ["never.test"] }
model = [{ endpoint = "https://m.test/v1", secret = "KEY" }]`)
	c := f.load().Config
	f.equal([]any{c.Check, c.Setup, c.Env}, []any{"project", "", map[string]string{"A": "personal", "B": "project"}})
	f.equal(c.Network, Network{Allow: []string{"p.test", "preset:go", "q.test"}, Deny: []string{"no.test", "never.test"}, KeepSent: 7 * 24 * time.Hour, Project: f.Project})
	f.equal(c.Models, []Model{{Endpoint: "https://m.test/v1", Secret: "KEY"}})
}

func TestClassesAddUpAndNoFileWidensAnothers(t *testing.T) {
	f := newFixture(t)
	f.write(f.Personal, "confidential.src = 'named'\nnetwork.named = ['mine.test']")
	f.approve("confidential = { src = 'public', docs = 'named' }\nnetwork.named = ['team.test']")
	want := []Class{{"src", ToNamed, []string{"mine.test"}}, {"docs", ToNamed, []string{"mine.test", "team.test"}}, {"src", ToPublic, nil}}
	f.equal(f.load().Config.Confidential, want)

	f.project("confidential.docs = 'public'")
	loaded := f.load()
	f.equal(loaded.Config.Confidential, append(want, Class{"docs", ToPublic, nil}))
	f.equal(loaded.Pending.Kept, []string{"confidential"})
}

func TestAnotherFileNeitherDropsNorWidensTheProjectsClasses(t *testing.T) {
	f := newFixture(t)
	f.approve("confidential.docs = 'named'\nnetwork.named = ['team.test']")
	f.File = f.in("other.toml")
	f.write(f.File, "network.named = ['other.test']")
	f.must(Approve(f.Sources, f.load().Pending))
	f.equal(f.load().Config.Confidential, []Class{{"docs", ToNamed, []string{"team.test"}}})
}

func TestTheModePicksAServicesForm(t *testing.T) {
	for _, c := range []struct {
		service Service
		want    [3]string
	}{
		{Service{Local: "l", Remote: "r"}, [3]string{"l", "l", "r"}},
		{Service{Local: "l", Remote: "r", Use: Remote}, [3]string{"l", "r", "r"}},
		{Service{Local: "l", Remote: "r", Use: Local}, [3]string{"l", "l", "r"}},
		{Service{Local: "l"}, [3]string{"l", "l", "l"}},
		{Service{Remote: "r"}, [3]string{"", "r", "r"}},
	} {
		for i, mode := range []Mode{Offline, Mixed, Online} {
			if form, url := c.service.In(mode); url != c.want[i] || (form == Remote) != (url == "r") {
				t.Errorf("%+v, %s: got the %s form %q, want %q", c.service, mode, form, url, c.want[i])
			}
		}
	}
}

func TestAMistakeIsNamedWithItsLineAndFix(t *testing.T) {
	const model = "[[model]]\nendpoint = 'http://localhost:1'\n"
	for text, want := range map[string]string{
		"\nbudgte = 5":                                                 `:2: unknown key "budgte" at the top level: did you mean "budget"?`,
		"Check = 'x'":                                                  `:1: unknown key "Check" at the top level: did you mean "check"?`,
		"[network]\nalow = []":                                         `:2: unknown key "alow" under [network]: did you mean "allow"?`,
		"[network]\ncheck = 'x'":                                       `"check" belongs at the top level`,
		"[env]\nA = 'b'\nmode = 'offline'":                             `:3: unknown key "mode" under [env]: "mode" belongs at the top level`,
		"allow = []":                                                   `"allow" belongs under [network]`,
		"'budget.usd' = 1":                                             `unknown key "budget.usd"`,
		"check = { a = 1 }":                                            ":1: check: found a table: write a string",
		"[network]\nallow = 'a.test'":                                  ":2: network.allow: found a string: write a list",
		"[network]\ndeny = [\n'a',\n'http://b']":                       ":4: network.deny: a rule has no scheme",
		"[network.hosts]\na.test = '127.0.0.1'":                        ":2: network.hosts.a: a name with dots needs quotes",
		"[model]\nname = 'x'":                                          ":1: model: found a table: write [[model]]",
		model + "[[model]]\nname = 'x'":                                `:3: model: the key "endpoint" is missing`,
		model + model + "context = '8k'":                               ":5: model.context: found a string: write a whole number",
		model + "[model.price]\ninput = 1":                             `:3: model.price: the key "output" is missing`,
		model + "secret = 'sk-pasted'":                                 ":3: model.secret: no [[secret]] has this name",
		model + "context = 100\nreply = 100":                           ":4: model.reply: it leaves no room",
		"[[secret]]\nfrom = 'sk-pasted'":                               ":2: secret.from: say where the secret is kept",
		"model = [{endpoint='http://a:sk-p@b'}]":                       ":1: model.endpoint: the endpoint holds a user name or password",
		"budget.usd = -1":                                              `:1: budget.usd: "-1" is not an amount`,
		"budget.usd = nan":                                             "budget.usd:",
		"budget.steps = 0":                                             "budget.steps: 0 is out of range",
		"budget.time = 8":                                              `budget.time: found a number: write a string in quotes, such as "8h"`,
		"resources.cpus = nan":                                         "resources.cpus: NaN is out of range",
		"[[publish]]\ngit = 'x'":                                       ":2: publish.git: name the repository too",
		"[service.npm]\nlocl = 'http://a'":                             `:2: unknown key "locl" under [service.npm]: did you mean "local"?`,
		"[service.npm]":                                                ":1: service.npm: the service has no form",
		"[service]\nlocal = 'http://a'":                                ":2: service.local: a service is a table",
		"service.NPM.local = 'http://a'":                               "use small letters",
		"service.a.remote = 'https://u:sk-p@a'":                        "service.a.remote: the form holds a user name or password",
		"service.a.remote = 'https://*.a.test'":                        "with no star",
		"service.a = { local = 'http://a', use = 'remote' }":           "service.a.use: the service has no remote form",
		"service.a = { local = 'http://a', methods = ['TCP'] }":        `"TCP" is not a choice`,
		"service = { a-b.local = 'http://a', a_b.local = 'http://b' }": "has the same variable, SBX_SERVICE_A_B",
		"[confidential]\nusers.csv = 'machine'":                        ":2: confidential.users: a pattern with a dot needs quotes",
		"[confidential]\ndata = 'local'":                               `"local" is not a choice`,
		"[confidential]\n'!data' = 'machine'":                          "the strictest class wins",
		"[confidential]\n'#data' = 'machine'":                          "selects nothing",
		"[confidential]\n'data//**' = 'machine'":                       "selects nothing",
		"[confidential]\n'a/./b' = 'machine'":                          "selects nothing",
		"[confidential]\n'*.{csv,tsv}' = 'machine'":                    "give each its own line",
		"[confidential]\n'.' = 'machine'":                              "selects nothing",
		`confidential.'data\*' = 'machine'`:                            "a backslash does not separate folders",
		"network.named = ['*.a.test']":                                 "a star names no one",
		"network.keep_sent = 7":                                        `"7d", or "0" to keep nothing`,
		"engine = 'podman'":                                            `for Podman's socket, write "docker"`,
		"mode = 'Offline'":                                             `mode: "Offline" is not a choice`,
		"hide = ['../x']":                                              "not a path from the top of the project",
		"env = { 'A=B' = 'x' }":                                        "not the name of a variable",
		"check = go test":                                              ":1: check: not valid TOML",
		"\ncheck = “x”":                                                "replace the curly quotes",
		"check = 'a'\ncheck = 'b'":                                     "write each key and each [table] once",
		"check = '\xe9'":                                               "save it as UTF-8",
		"env = { \"\\u001b[2J\" = 'x' }":                               `env.\x1b[2J`,
		strings.Repeat("#", maxFile) + "\ncheck=1":                     "larger than the limit",
	} {
		f := newFixture(t)
		f.project(text)
		if message := f.refuses(f.in("sbx.toml"), want); strings.Contains(message, "sk-p") {
			t.Errorf("the error repeats a key: %s", message)
		}
	}
}

func TestTheProjectsFileMustBeAnOrdinaryOne(t *testing.T) {
	f := newFixture(t)
	f.write(f.in(".env"), "private = 1")
	f.must(os.Symlink(".env", f.in("sbx.toml")))
	f.refuses("is a link")
	f.must(os.Remove(f.in("sbx.toml")))
	f.must(syscall.Mkfifo(f.in("sbx.toml"), 0o600))
	f.refuses("pipe")
	f.must(os.Remove(f.in("sbx.toml")))
	f.project("")
	f.must(os.Truncate(f.in("sbx.toml"), 1<<38))
	f.refuses("larger than the limit")
}

func TestALinkCannotRedirectAnApprovedPath(t *testing.T) {
	for _, text := range []string{
		"skill = 'dir/file'", "network.ca = 'dir/file'", "secret = [{ name = 'K', from = 'file:dir/file', hosts = ['a.test'] }]",
	} {
		f := newFixture(t)
		f.approve(text)
		f.write(filepath.Join(f.outside, "file"), "private")
		f.must(os.Symlink(f.outside, f.in("dir")))
		f.refuses("sbx.toml:1", "is a link")
	}
}

func TestANamedFileNeedsApprovalOnlyInsideTheProject(t *testing.T) {
	f := newFixture(t)
	f.File = filepath.Join(f.outside, "other.toml")
	f.refuses(f.File, "does not exist")
	f.write(f.File, "check = 'outside'")
	f.project("not even TOML")
	f.equal(f.load().Config.Check, "outside")

	f.write(f.in("ci.toml"), "check = 'inside'")
	f.must(os.Symlink(f.in("ci.toml"), filepath.Join(f.outside, "link.toml")))
	f.must(os.Symlink(f.Project, filepath.Join(f.outside, "door")))
	for _, f.File = range []string{f.in("ci.toml"), filepath.Join(f.outside, "link.toml"), filepath.Join(f.outside, "door/ci.toml")} {
		f.equal(f.load(), Loaded{Config: f.defaults(), Pending: &Pending{Path: f.in("ci.toml"), Text: "check = 'inside'", Ignored: []string{"check"}}})
	}
}

func TestSavedStateThatCannotBeReadStopsTheStart(t *testing.T) {
	for _, name := range []string{approvalsName, answerName} {
		f := newFixture(t)
		f.approve("check = 'x'")
		f.write(filepath.Join(f.Approvals, name), `{"version": 2, "files": [], "model": 1}`)
		f.refuses(name, "upgrade sbx")
		f.write(filepath.Join(f.Approvals, name), `{"vers`)
		f.refuses(name, "damaged")
	}
}

func TestTheManualHasEveryKeyAndAValidExample(t *testing.T) {
	f := newFixture(t)
	manual, err := ReadText("../../docs/configuration.md", maxFile)
	f.must(err)
	for _, table := range new(file).schema() {
		for key := range table {
			if !slices.ContainsFunc([]string{key + "`", key + "]"}, func(s string) bool { return strings.Contains(manual, s) }) {
				t.Errorf("the manual lacks %q", key)
			}
		}
	}
	_, example, _ := strings.Cut(manual, "```toml")
	example, _, _ = strings.Cut(example, "```")
	f.approve(example)
	f.equal(len(f.load().Config.Models), 1)
}

func TestNoOtherFileUndoesWhatTheProjectsFileHides(t *testing.T) {
	for _, c := range []struct{ own, other, want string }{
		{"'*.pem'", "'*.pem', '!dev.pem'", "*.pem !dev.pem *.pem"},
		{"'!dev.pem', '*.pem'", "'*.pem', '!dev.pem'", "*.pem !dev.pem *.pem"},
		{"'*.pem', '!dev.pem'", "'*.pem', '!dev.pem'", "*.pem !dev.pem"}, // a stored run has this list
		{"'*.pem'", "'*.pem', '!logs/keep'", "*.pem !logs/keep"},
		{"'*.pem'", "'*.pem', '!dev*'", "*.pem !dev* *.pem"},
		{"'a/**'", "'a/**', '!keep/'", "a/** !keep/ a/**"},
		{"'*.pem'", "'!dev.pem', '*.pem'", "!dev.pem *.pem"},
	} {
		f := newFixture(t)
		f.approve("hide = [" + c.own + "]")
		f.File = filepath.Join(f.outside, "other.toml")
		f.write(f.File, "hide = ["+c.other+"]")
		f.equal(f.load().Config.Hide, strings.Fields(c.want))
	}

	f := newFixture(t)
	f.write(f.Personal, "hide = ['*.pem', '!dev.pem']")
	f.approve("hide = ['*.pem']")
	approved := f.load().Config.Hide
	f.project("hide = ['*.pem'] # awaits approval")
	f.equal(f.load().Config.Hide, approved)

	f = newFixture(t)
	f.approve("hide = ['*.pem', '!dev.pem']")
	f.project("hide = ['*.pem']")
	f.File = filepath.Join(f.outside, "other.toml")
	f.write(f.File, "hide = ['*.pem', '!dev.pem']")
	f.equal(f.load().Config.Hide, []string{"*.pem", "!dev.pem", "*.pem"})
}
