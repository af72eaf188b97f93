package egress

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
)

// trustStorePath is where Java finds the CA inside.
func trustStorePath(caPath string) string { return path.Dir(caPath) + "/java/cacerts" }

// caVariables each name a file of trusted roots to some family of tools.
var caVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "npm_config_cafile",
	"REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO", "BUNDLE_SSL_CA_CERT", "CODEX_CA_CERTIFICATE", "AWS_CA_BUNDLE",
}

// Environment returns NAME=value for commands inside, given the proxy's URL and the path
// of CA's certificate as they are there. It holds no secret.
func (p *Proxy) Environment(proxyURL, caPath string) []string {
	// Dev servers inside are reached directly, as are the ports given to ServeLocal.
	const direct = "localhost,127.0.0.1,::1,0.0.0.0"
	env := []string{
		"HTTP_PROXY=" + proxyURL, "http_proxy=" + proxyURL, "HTTPS_PROXY=" + proxyURL, "https_proxy=" + proxyURL,
		"NO_PROXY=" + direct, "no_proxy=" + direct, "NODE_USE_ENV_PROXY=1",
		"npm_config_update_notifier=false", // or `npm test` asks the registry, and its refusal is reported as needing the person
		"JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=" + trustStorePath(caPath),
	}
	for _, name := range caVariables {
		env = append(env, name+"="+caPath)
	}
	for _, s := range p.secrets {
		env = append(env, s.name+"="+s.placeholder)
	}
	return slices.Concat(env, p.gitSettings(), p.settings().env)
}

// Files returns what must be laid in each container, by path. CA's certificate goes at caPath.
func (p *Proxy) Files(caPath string) map[string]string {
	files := map[string]string{
		caPath:                         string(p.CA()),
		trustStorePath(caPath):         string(p.authority.trustStore),
		"/etc/apt/apt.conf.d/50sbx-ca": fmt.Sprintf("Acquire::https::CaInfo %q;\n", caPath),
	}
	maps.Copy(files, p.settings().files)
	return files
}

// Placeholder returns what stands for a secret inside, or "" when there is no such secret.
func (p *Proxy) Placeholder(secretName string) string {
	for _, s := range p.secrets {
		if s.name == secretName {
			return s.placeholder
		}
	}
	return ""
}

// PlaceholderFor returns what stands for the first secret that may go to HOST[:PORT] over TLS, or "".
func (p *Proxy) PlaceholderFor(authority string) string {
	place, err := parseRule(authority)
	if err != nil {
		return ""
	}
	if secrets := p.secretsFor(target{place.hosts.host, cmp.Or(place.hosts.port, httpsPort)}, true); len(secrets) > 0 {
		return secrets[0].placeholder
	}
	return ""
}

// CA returns, as PEM, the one root that tools inside need. Each Proxy has its own.
func (p *Proxy) CA() []byte { return p.authority.pem() }

// LocalPorts returns the ports of the localhost:PORT grants, a preset's included, for ServeLocal.
func (p *Proxy) LocalPorts() []uint16 { return p.policy.localPorts() }
