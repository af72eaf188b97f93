package egress

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unicode"

	"sbx/internal/config"
	"sbx/internal/record"
)

const (
	maxSecret = 16 << 10
	// secretTimeout leaves time to unlock a password manager.
	secretTimeout = 2 * time.Minute
)

// carriesCredentials picks the only headers in which a placeholder becomes its secret, by
// how their names end. A server may store or show any other header.
func carriesCredentials(header string) bool {
	return slices.ContainsFunc([]string{
		"Authorization", "Auth", "Cookie", "Token", "Secret", "Password", "Api-Key", "Apikey", "Access-Key", "Auth-Key", "Subscription-Key",
	}, func(ending string) bool { return strings.HasSuffix(header, ending) })
}

type secret struct {
	name, value, placeholder string
	hosts                    []hostPattern
}

// placeholderFor is the same in every run, so one that the agent saved in a file goes on working.
func placeholderFor(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("sbx-placeholder-%x", sum[:12])
}

func parseSecretHosts(hosts []string) (patterns []hostPattern, err error) {
	for _, host := range hosts {
		pattern, err := parseHostPattern(strings.TrimSpace(host))
		if err != nil {
			return nil, fmt.Errorf("hosts: %w", err)
		}
		if pattern.host == "" {
			return nil, errors.New("hosts: a star alone would send it anywhere: name its hosts")
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// bindSecrets says where each secret may go. A host with no port is on 443, or on the only port that it is granted.
func bindSecrets(secrets []config.Secret, allow []rule) (bound []record.Secret) {
	for _, s := range secrets {
		hosts := slices.Clone(s.Hosts)
		patterns, _ := parseSecretHosts(s.Hosts) // NewJudge refuses a bad one
		for _, h := range patterns {
			if port := onlyPort(h, allow); port != 0 {
				hosts = append(hosts, target{h.host, port}.String())
			}
		}
		bound = append(bound, record.Secret{Name: s.Name, Hosts: hosts})
	}
	return bound
}

// onlyPort returns zero unless h is one host with no port, and every rule that covers it names it and the same port.
func onlyPort(h hostPattern, allow []rule) (port uint16) {
	if h.wild || h.port != 0 {
		return 0
	}
	for _, r := range allow {
		if !r.hosts.covers(h.host) {
			continue
		}
		if r.hosts.wild || r.hosts.port == 0 || port != 0 && port != r.hosts.port {
			return 0
		}
		port = r.hosts.port
	}
	return port
}

func loadSecret(ctx context.Context, from config.Secret) (*secret, error) {
	hosts, err := parseSecretHosts(from.Hosts)
	if err != nil {
		return nil, err
	}
	s := &secret{name: from.Name, placeholder: placeholderFor(from.Name), hosts: hosts}
	text, err := readSecret(ctx, from.From)
	if err != nil {
		return nil, err
	}
	switch s.value = strings.TrimSpace(text); {
	case s.value == "":
		return nil, fmt.Errorf("%s is empty or not set: put the value there", from.From)
	case len(text) > maxSecret || strings.ContainsFunc(s.value, unicode.IsControl):
		return nil, fmt.Errorf("%s must give the value alone, on one line of at most %d bytes", from.From, maxSecret)
	}
	return s, nil
}

func readSecret(ctx context.Context, from string) (string, error) {
	switch kind, source, _ := strings.Cut(from, ":"); kind {
	case "env":
		return os.Getenv(source), nil
	case "file":
		return config.ReadText(source, maxSecret)
	case "cmd":
		ctx, cancel := context.WithTimeout(ctx, secretTimeout)
		defer cancel()
		output := &boundedOutput{}
		cmd := hostCommand(ctx, "/bin/sh", "-c", source)
		cmd.Stdout = output
		// A password manager may leave its agent behind, holding the pipe.
		if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) && len(output.data) <= maxSecret {
			return "", fmt.Errorf("%s failed (%w): run it in the folder / to see why", from, err)
		}
		return config.DecodeText(output.data)
	}
	return "", errors.New("from must be env:NAME, file:PATH or cmd:COMMAND")
}

// boundedOutput takes one write past maxSecret, so that the excess shows, and no more.
type boundedOutput struct{ data []byte }

func (b *boundedOutput) Write(data []byte) (int, error) {
	if len(b.data) > maxSecret {
		return 0, io.ErrShortWrite
	}
	b.data = append(b.data, data...)
	return len(data), nil
}

// boundTo reports whether to is one of the secret's own hosts. With no port, that is on 443.
func (s *secret) boundTo(to target) bool {
	return slices.ContainsFunc(s.hosts, func(h hostPattern) bool { return h.matches(to, httpsPort) })
}

// swapIn replaces the placeholder in header, and returns the Basic credentials that now hold the secret.
func (s *secret) swapIn(header http.Header) (encoded []string) {
	for name, values := range header {
		if !carriesCredentials(name) {
			continue
		}
		for i, value := range values {
			scheme, token, _ := strings.Cut(value, " ")
			pair, err := base64.StdEncoding.DecodeString(token)
			if strings.EqualFold(scheme, "Basic") && err == nil && strings.Contains(string(pair), s.placeholder) {
				token = base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(string(pair), s.placeholder, s.value)))
				header[name][i], encoded = scheme+" "+token, append(encoded, token)
			} else {
				header[name][i] = strings.ReplaceAll(value, s.placeholder, s.value)
			}
		}
	}
	return encoded
}
