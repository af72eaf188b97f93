package egress

import (
	"net/url"
	"os"
	"path/filepath"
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
