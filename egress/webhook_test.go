package egress

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/config"
)

func TestWebhookRunsNoToolOfTheProject(t *testing.T) {
	project := t.TempDir()
	ran := filepath.Join(project, "ran")
	if err := os.WriteFile(filepath.Join(project, "npm"), []byte("#!/bin/sh\n: >"+ran+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", project)
	_ = Webhook{&url.URL{Scheme: "https", Host: "hooks.test"}}.Check(t.Context(), Config{Network: config.Network{Project: project, Deny: []string{"preset:npm"}}})
	if _, err := os.Stat(ran); err == nil {
		t.Error("the project's npm ran on the host")
	}
}

func TestAWebhookOnAPrivateNameIsToldWhatWorks(t *testing.T) {
	o, r := newOrigin(t, false, nil), newRig(t, Config{})
	r.answers.Store("a.test.", loopback)
	usual := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = usual })
	net.DefaultResolver = r.lookups.dns
	post := func(host string, network config.Network) error {
		return Webhook{&url.URL{Scheme: "http", Host: o.at(host)}}.Post(t.Context(), Config{Network: network, Record: r.writer}, []byte("{}"))
	}
	said := fmt.Sprint(post("a.test", config.Network{Allow: []string{"* " + o.at("127.0.0.1")}}))
	if wantText(t, said, "pin", "URL"); strings.Contains(said, "rule") {
		t.Errorf("no rule would help, but it says: %s", said)
	}
	must(t, post("a.test", o.network()))
	must(t, post("127.0.0.1", config.Network{}))
}
