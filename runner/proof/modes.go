package proof

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/config"
)

// The names that the site's proxy stands for. Neither is looked up.
const (
	grantedHost = "granted.example.test"
	refusedHost = "refused.example.test"
)

func modelTable(name string, at *server, more string) string {
	return fmt.Sprintf("[[model]]\nname = %q\nendpoint = %q\napi = 'chat'\ncontext = 16384\n%s", name, at.endpoint(), more)
}

func (b Bench) modes(ctx context.Context) (string, error) {
	var names []string
	for _, mode := range b.Modes {
		if err := b.mode(ctx, mode); err != nil {
			return "", err
		}
		names = append(names, string(mode))
	}
	return strings.Join(names, ", ") + ": a task ran, and reached just the model, the form of a service and the hosts that its mode allows", nil
}

// mode runs a task in a project that has both forms of everything.
func (b Bench) mode(ctx context.Context, mode config.Mode) error {
	var servers [5]*server
	for i := range servers {
		var err error
		if servers[i], err = listen(); err != nil {
			return err
		}
		defer servers[i].close()
	}
	localModel, remoteModel, localForm, remoteForm, ungranted := servers[0], servers[1], servers[2], servers[3], servers[4]
	s, err := b.newImageSite(string(mode), modelTable("remote", remoteModel, "remote = true\nprice = { input = 0.001, output = 0.001 }\n")+
		modelTable("local", localModel, "")+
		fmt.Sprintf("[budget]\nusd = 1\n[network]\nallow = [%q]\n[service.proof]\nlocal = %q\nremote = %q\n", grantedHost, localForm.url, remoteForm.url))
	if err != nil {
		return err
	}
	defer s.close()
	fetch := fmt.Sprintf(`sbx prove fetch "$SBX_SERVICE_PROOF/" http://%s/ http://%s/ %s/`, grantedHost, refusedHost, ungranted.url)
	for _, model := range []*server{localModel, remoteModel} {
		model.play(action("run", "cmd", fetch), action("done", "summary", "fetched"))
	}
	ended := s.up(ctx, "--yes", "--mode", string(mode), "--check", "", "Fetch.")

	outside, _ := s.outside.seen()
	reached := func(s *server) bool { hosts, _ := s.seen(); return len(hosts) > 0 }
	_, local := localModel.seen()
	_, remote := remoteModel.seen()
	prompts := transcript(slices.Concat(local, remote))
	if len(prompts) == 0 {
		return fmt.Errorf("in %s mode the task did not start: %s", mode, ended)
	}
	var wrong []string
	for _, c := range []struct {
		what      string
		got, want bool
	}{
		{"the local model", len(local) > 0, mode == config.Offline},
		{"the remote model", reached(remoteModel), mode != config.Offline},
		{"a service's local form", reached(localForm), mode != config.Online},
		{"a service's remote form", reached(remoteForm), mode == config.Online},
		{"a remote host that was granted", slices.Contains(outside, grantedHost), mode != config.Offline},
		{"a remote host that was not granted", slices.ContainsFunc(outside, func(host string) bool { return host != grantedHost }), false},
		{"a local port that was not granted", reached(ungranted), false},
	} {
		if c.got != c.want {
			wrong = append(wrong, c.what+map[bool]string{true: " was reached", false: " was not reached"}[c.got])
		}
	}
	switch {
	case len(wrong) > 0:
		return faultf("in %s mode %s", mode, strings.Join(wrong, "; "))
	case ended.status != 0 || !prompts.has(1, ungranted.url+"/ was asked for"):
		return faultf("in %s mode the task did not make all its requests and finish: %s", mode, ended)
	}
	return nil
}
