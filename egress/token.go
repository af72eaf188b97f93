package egress

import "cmp"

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
