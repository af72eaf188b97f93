// Package config reads sbx's settings: the person's own file, the project's
// sbx.toml as far as it is approved, and the answer to the first question.
package config

import (
	"net/netip"
	"os"
	"strings"
	"time"

	"sbx/internal/money"
	"sbx/internal/record"
)

// A Config is the settings in force, checked and with defaults filled in.
type Config struct {
	Mode           Mode
	Engine         Engine
	Image          string // empty, HostImage, a reference, or an absolute path
	Packages       []string
	Setup          string
	Check          string
	Protect        []string // these three hold gitignore patterns
	Include        []string
	Hide           []string
	Env            map[string]string
	Skill          string // paths, absolute
	ShortSkill     string
	CommandTimeout time.Duration
	Models         []Model // in order of preference
	Network        Network
	Services       map[string]Service
	Confidential   []Class
	Secrets        []Secret
	SecretFiles    []string // absolute paths through the project that any source's secret names, in force or not
	Budget         Budget
	Resources      Resources
	Gates          Gates
	Notify         Notify
}

// Mode says which destinations a run may use at all.
type Mode string

// The modes.
const (
	Offline Mode = "offline"
	Mixed   Mode = "mixed"
	Online  Mode = "online"
)

// API is the wire format of a model's endpoint.
type API string

// The wire formats. The empty API means that the server has not been asked yet.
const (
	Chat   API = "chat"   // POST <endpoint>/chat/completions
	Ollama API = "ollama" // POST /api/chat beside the endpoint's /v1

	Messages  API = "messages"  // POST <endpoint>/messages
	Responses API = "responses" // POST <endpoint>/responses
	Gemini    API = "gemini"    // POST <endpoint>/models/<name>:generateContent
)

// A Model is one model at one endpoint.
type Model struct {
	Name     string `json:"name,omitempty"`
	Endpoint string `json:"endpoint"` // a checked http or https URL with no trailing slash, such as http://127.0.0.1:11434/v1
	API      API    `json:"api,omitempty"`
	Remote   bool   `json:"remote,omitempty"`  // the person allows this endpoint to be off the local network
	Secret   string `json:"secret,omitempty"`  // name of the Secret that holds its key
	Context  int    `json:"context,omitempty"` // the window in tokens; zero when not set
	Reply    int    `json:"reply,omitempty"`   // most tokens in one reply; zero when not set
	Price    *Price `json:"price,omitempty"`   // nil when not set
	Relayed  bool   `json:"-"`                 // its server has said that the name stands for a model in a cloud
	Vouched  bool   `json:"-"`                 // Relayed can be relied on; else the proxy asks the server
	Down     bool   `json:"-"`                 // its server did not answer at all

	Difficulty   []string                `json:"difficulty,omitempty"`   // of the tasks of a plan that go to it
	Subscription bool                    `json:"subscription,omitempty"` // its calls cost tokens and no dollars
	Fees         map[string]money.Micros `json:"fees,omitempty"`         // for a call with the field, tool or content of that name
	WorstCases   map[string]WorstCase    `json:"worst_case,omitempty"`   // of the provider's tools that take no bound on their uses
	CountTokens  *bool                   `json:"count_tokens,omitempty"` // its endpoint counts a call's input as it bills it; nil when not set
}

// Same reports whether two entries name one model at one endpoint.
func (m Model) Same(other Model) bool { return m.Name == other.Name && m.Endpoint == other.Endpoint }

// NamesACloud recognises the names that make a local Ollama pass a call on to its makers.
func (m Model) NamesACloud() bool {
	name := strings.ToLower(strings.TrimSpace(m.Name))
	return m.Relayed || strings.HasSuffix(name, ":cloud") || strings.HasSuffix(name, "-cloud")
}

// Network is the destination policy.
type Network struct {
	Allow    []string
	Deny     []string
	Publish  []record.Limit
	Hosts    map[string]netip.Addr
	Named    []string      // the hosts that a path of the class ToNamed may reach
	CA       string        // absolute path of certificates that are also trusted upstream
	KeepSent time.Duration // how long what a remote model was sent can be read back
	Image    ImageSettings // the run's approved image, which presets read; nil for the host's
	Project  string        // the project's folder, from which no preset takes a setting
}

// A Secret is a value that the proxy puts into requests to its hosts.
type Secret struct {
	Name  string   `json:"name"`
	From  string   `json:"from"` // env:NAME, file:PATH (absolute) or cmd:COMMAND
	Hosts []string `json:"hosts"`
}

// A Budget caps one run. A nil amount is not set; zero allows nothing that costs.
type Budget struct {
	USD      *money.Micros
	DailyUSD *money.Micros
	Tokens   int // zero when not set
	Time     time.Duration
	Steps    int
}

// Resources bound the container. Zero is not set, so that a default applies where it can be enforced.
type Resources struct {
	Memory    int64 // bytes
	CPUs      float64
	Processes int64
	Disk      int64 // bytes of the workspace, the home, the upper layer and the caches
	Store     int64 // bytes of the project's snapshots
}

// AtHand reports whether the secret's variable is set or its file is there. It reads no file and runs no command.
func (s Secret) AtHand() bool {
	switch kind, source, _ := strings.Cut(s.From, ":"); kind {
	case "env":
		return os.Getenv(source) != ""
	case "file":
		_, err := os.Stat(source)
		return err == nil
	}
	return true
}
