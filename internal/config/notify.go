package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

// Notify says how the person is told of a task's warnings, pauses, ends and progress, beside the terminal.
type Notify struct {
	NoDesktop bool
	Command   string
	Webhook   string        // a URL, or env:NAME
	Every     time.Duration // between reports of progress; zero for none
}

func (n *Notify) keys() fields {
	return fields{
		"desktop": func(v value) { n.NoDesktop = !v.boolean() },
		"command": func(v value) { n.Command = v.text() },
		"every":   func(v value) { n.Every = parsed(v, `"30m"`, ParseDuration) },
		"webhook": func(v value) {
			n.Webhook = v.text()
			if name, isVariable := strings.CutPrefix(n.Webhook, "env:"); isVariable {
				v.variableName(name)
			} else {
				_, err := n.WebhookURL()
				v.check(err)
			}
		},
	}
}

func (n *Notify) grant(f *file) {
	if slices.Contains(f.keys, "notify.desktop") {
		n.NoDesktop = f.Notify.NoDesktop
	}
	if slices.Contains(f.keys, "notify.command") {
		n.Command = f.Notify.Command
	}
	if slices.Contains(f.keys, "notify.webhook") {
		n.Webhook = f.Notify.Webhook
	}
	n.Every = cmp.Or(f.Notify.Every, n.Every)
}

// WebhookURL returns nil when there is no webhook. Its path is often a key, so no error repeats it.
func (n Notify) WebhookURL() (*url.URL, error) {
	text := n.Webhook
	if name, isVariable := strings.CutPrefix(text, "env:"); isVariable {
		if text = strings.TrimSpace(os.Getenv(name)); text == "" {
			return nil, fmt.Errorf("the variable %s, which holds the webhook, is not set: set it, or remove webhook under [notify]", name)
		}
	}
	if text == "" {
		return nil, nil
	}
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New(`the webhook is not a URL that starts with http:// or https://: write one, or "env:NAME" for a variable that holds it`)
	}
	return address, nil
}
