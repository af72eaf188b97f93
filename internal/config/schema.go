package config

import (
	"net/netip"
	"strings"
	"time"

	"sbx/internal/money"
	"sbx/internal/record"
)

// fields reads each key of one table.
type fields map[string]func(value)

// schema lists every key, by the name of its table.
func (f *file) schema() map[string]fields {
	var model Model
	var secret Secret
	var service Service
	var limit record.Limit
	return f.withGates(withPriceTables(&model, map[string]fields{
		"": {
			"mode":            func(v value) { f.Mode = oneOf(v, Offline, Mixed, Online) },
			"engine":          func(v value) { f.Engine = parsed(v, `"docker"`, ParseEngine) },
			"image":           func(v value) { f.Image = v.image() },
			"packages":        func(v value) { f.Packages = v.list(value.packageName) },
			"setup":           func(v value) { f.Setup = v.text() },
			"check":           func(v value) { f.Check = v.text() },
			"protect":         func(v value) { f.Protect = v.list(value.pattern) },
			"include":         func(v value) { f.Include = v.list(value.pattern) },
			"hide":            func(v value) { f.Hide = v.list(value.pattern) },
			"env":             func(v value) { f.Env = v.variables() },
			"skill":           func(v value) { f.Skill = v.resolve(v.text(), false) },
			"skill_short":     func(v value) { f.ShortSkill = v.resolve(v.text(), false) },
			"command_timeout": func(v value) { f.CommandTimeout = parsed(v, `"10m"`, ParseDuration) },
			"network":         func(v value) { v.table() },
			"budget":          func(v value) { v.table() },
			"notify":          func(v value) { v.table() },
			"resources":       func(v value) { v.table() },
			"model": func(v value) {
				for _, entry := range v.tables() {
					model = Model{}
					entry.table("endpoint")
					if model.Context > 0 && model.Reply >= model.Context {
						entry.at("reply").fail("it leaves no room for the prompt: make it less than context")
					}
					f.Models = append(f.Models, model)
				}
			},
			"secret": func(v value) {
				for _, entry := range v.tables() {
					secret = Secret{}
					entry.table("name", "from", "hosts")
					if hasSecret(f.Secrets, secret.Name) {
						entry.at("name").fail("two secrets are named %q: rename or remove one", secret.Name)
					}
					f.Secrets = append(f.Secrets, secret)
				}
			},
			"service": func(v value) {
				f.Services = map[string]Service{}
				for name, entry := range v.entries("[service.npm] with local or remote on the lines below") {
					service = Service{}
					entry.serviceTable(name, &service)
					f.Services[name] = service
				}
			},
			"confidential": func(v value) { f.Confidential = v.classes() },
			"publish":      func(v value) { f.Network.Publish = v.limits(&limit) },
		},
		serviceKey: {
			"local":    func(v value) { service.Local = v.serviceURL() },
			"remote":   func(v value) { service.Remote = v.serviceURL() },
			"use":      func(v value) { service.Use = oneOf(v, Local, Remote) },
			"methods":  func(v value) { service.Methods = v.list(value.method) },
			"variable": func(v value) { service.Variable = v.variableName(v.text()) },
		},
		"model": {
			"name":     func(v value) { model.Name = v.text() },
			"endpoint": func(v value) { model.Endpoint = parsed(v, `"http://127.0.0.1:11434/v1"`, ParseEndpoint) },
			"api":      func(v value) { model.API = oneOf(v, Chat, Ollama, Messages, Responses, Gemini) },
			"remote":   func(v value) { model.Remote = v.boolean() },
			"secret":   func(v value) { model.Secret = v.text(); f.secretUses = append(f.secretUses, v) },
			"context":  func(v value) { model.Context = v.count() },
			"reply":    func(v value) { model.Reply = v.count() },
			"price":    func(v value) { model.Price = new(Price); v.table("input", "output") },
			"fees":     func(v value) { model.Fees = v.fees() },

			"difficulty":   func(v value) { model.Difficulty = v.list(value.difficulty) },
			"subscription": func(v value) { model.Subscription = v.boolean() },
		},
		"notify":  f.Notify.keys(),
		"publish": publishFields(&limit),
		"network": {
			"named":     func(v value) { f.Network.Named = v.list(value.wholeHost) },
			"keep_sent": func(v value) { f.Network.KeepSent = v.retention() },
			"allow":     func(v value) { f.Network.Allow = v.list(value.rule) },
			"deny":      func(v value) { f.Network.Deny = v.list(value.rule) },
			"hosts":     func(v value) { f.Network.Hosts = v.addresses() },
			"ca":        func(v value) { f.Network.CA = v.resolve(v.text(), false) },
		},
		"secret": {
			"name": func(v value) { secret.Name = v.variableName(v.text()) },
			"from": func(v value) { secret.From = v.secretSource() },
			"hosts": func(v value) {
				if secret.Hosts = v.list(value.host); len(secret.Hosts) == 0 {
					v.fail("the list is empty: name the hosts that may receive this secret")
				}
			},
		},
		"budget": {
			"usd":       func(v value) { f.Budget.USD = new(v.dollars()) },
			"daily_usd": func(v value) { f.Budget.DailyUSD = new(v.dollars()) },
			"time":      func(v value) { f.Budget.Time = parsed(v, `"8h"`, ParseDuration) },
			"tokens":    func(v value) { f.Budget.Tokens = v.count() },
			"steps":     func(v value) { f.Budget.Steps = v.count() },
		},
		"resources": {
			"memory":    func(v value) { f.Resources.Memory = parsed(v, `"8GiB"`, ParseSize) },
			"cpus":      func(v value) { f.Resources.CPUs = v.processors() },
			"processes": func(v value) { f.Resources.Processes = int64(v.count()) },
			"disk":      func(v value) { f.Resources.Disk = parsed(v, `"20GiB"`, ParseSize) },
			"store":     func(v value) { f.Resources.Store = parsed(v, `"10GiB"`, ParseSize) },
		},
	}))
}

func (v value) rule() string {
	rule := v.text()
	v.check(v.file.sources.CheckRule(rule))
	return rule
}

func (v value) host() string {
	if host := v.text(); strings.ContainsAny(host, "/ ") || strings.HasPrefix(host, "preset:") {
		v.fail(`%q is not a host: write a name with an optional port, such as "api.example.test"`, host)
	}
	return v.rule()
}

func (v value) wholeHost() string {
	if strings.Contains(v.text(), "*") {
		v.fail("a star names no one: list each host")
	}
	return v.host()
}

// retention is a length of time, or zero for none.
func (v value) retention() time.Duration {
	if text, isText := v.raw.(string); isText && strings.TrimRight(strings.TrimSpace(text), " dhms") == "0" || v.raw == int64(0) {
		return 0
	}
	return parsed(v, `"7d", or "0" to keep nothing`, ParseDuration)
}

func (v value) variableName(name string) string {
	const digits, others = "0123456789", "_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	if name == "" || strings.Trim(name, digits+others) != "" || strings.Contains(digits, name[:1]) {
		// The text is not repeated, since people paste a key where its name belongs.
		v.fail("this is not the name of a variable: use letters, digits and _, such as MODEL_KEY")
	}
	return name
}

func (v value) variables() map[string]string {
	variables := map[string]string{}
	for name, entry := range v.entries(`{ APP_ENV = "test" }`) {
		if _, misplaced := v.file.tables[""][name]; misplaced {
			v.failUnknown(name)
		}
		variables[entry.variableName(name)] = entry.exactText(`"1"`)
	}
	return variables
}

func (v value) addresses() map[string]netip.Addr {
	const example = `{ "docs.example.test" = "127.0.0.1" }`
	addresses := map[string]netip.Addr{}
	for name, entry := range v.entries(example) {
		if _, dotted := entry.raw.(map[string]any); dotted {
			entry.fail("a name with dots needs quotes, as in %s", example)
		}
		address, err := netip.ParseAddr(entry.text())
		if err != nil || strings.ContainsAny(name, "/:* ") {
			entry.fail("give one host name its IP address, with no port, as in %s", example)
		}
		entry.check(v.file.sources.CheckRule(name))
		addresses[name] = address
	}
	return addresses
}

func (v value) secretSource() string {
	kind, source, _ := strings.Cut(v.text(), ":")
	source = strings.TrimSpace(source)
	switch {
	case kind == "env":
		v.variableName(source)
	case kind == "file" && source != "":
		source = v.resolve(source, true)
	case kind != "cmd" || source == "":
		v.fail(`say where the secret is kept, never the secret itself: "env:NAME", "file:PATH" or "cmd:COMMAND"`)
	}
	return kind + ":" + source
}

func (v value) dollars() money.Micros {
	text, isText := v.raw.(string)
	if !isText {
		text = v.decimal("a number of dollars, such as 5 or 0.25")
	}
	amount, err := money.Parse(text)
	v.check(err)
	return amount
}
