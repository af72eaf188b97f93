package egress

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"sbx/internal/record"
)

// RuleBudget is the Rule of a request that a spend cap refused.
const RuleBudget = "budget"

// The rules that the person does not write. Any other Rule is an entry of theirs.
const (
	ruleDefault   = "default"   // no allow rule matched
	ruleMalformed = "malformed" // the request cannot be judged
	ruleTunnel    = "tunnel"    // CONNECT, SNI and Host must agree, over TLS
	ruleOffline   = "offline"
	ruleLookup    = "lookup"
	ruleAddress   = "address" // the name leads to an address that is not granted
	ruleModel     = "model"
	ruleSecret    = "secret"
	ruleStream    = "stream" // an uninspected stream would get round a secret or a deny
	ruleReview    = "review" // a write while a fresh context is at work
	ruleBusy      = "busy"   // too much is open at once
	ruleFault     = "fault"  // the record or the ledger failed
)

// A refusal is the answer no. Its reason is shown to the agent, so it holds no secret.
type refusal struct {
	status  int
	rule    string
	reason  string
	denied  bool       // rule is a deny
	wants   []string   // allow rules that would lift it, though perhaps only to meet another
	fix     string     // the command that would let the request through
	address netip.Addr // set when it was an address that was refused
}

func refuse(rule, format string, args ...any) *refusal {
	status := http.StatusForbidden
	switch rule {
	case ruleMalformed:
		status = http.StatusBadRequest
	case ruleTunnel:
		status = http.StatusMisdirectedRequest
	case ruleLookup:
		status = http.StatusBadGateway
	case ruleBusy:
		status = http.StatusServiceUnavailable
	case RuleBudget:
		status = http.StatusPaymentRequired
	}
	return &refusal{status: status, rule: rule, reason: fmt.Sprintf(format, args...)}
}

func (no *refusal) wanting(rules ...string) *refusal {
	no.wants = rules
	return no
}

func explain(r record.Request) string {
	what := r.Method + " " + r.Host
	if r.Port != 0 {
		what = r.Method + " " + target{r.Host, r.Port}.authority(r.Port == httpsPort)
	}
	return fmt.Sprintf("sbx refused %s%.*s (rule: %s): %s", what, maxRecordedText, r.Path, r.Rule, r.Reason)
}

// writeRefusal answers in the form that the client is likely to show.
func (x *exchange) writeRefusal(w http.ResponseWriter, no *refusal) {
	text := explain(x.shown)
	if no.rule != ruleLookup && no.rule != ruleBusy { // only these are worth another try
		w.Header().Set("X-Should-Retry", "false")
	}
	var body any
	switch accept := x.in.Header.Get("Accept"); {
	case x.api != "":
		body = vendorError(x.api, no, text)
	case strings.HasPrefix(x.in.UserAgent(), "npm/"):
		body = map[string]any{"error": text}
	case x.accesses != nil && x.accesses[0].act != nil && slices.Contains([]record.Outlet{record.OCI, record.Cargo}, x.accesses[0].act.Outlet):
		body = map[string]any{"errors": []any{map[string]any{"code": "DENIED", "message": text, "detail": text}}}
	case strings.Contains(accept, "json"):
		body = map[string]any{"error": text, "message": text} // git-lfs and forges' clients show the latter
	default:
		http.Error(w, text, no.status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(no.status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // so that a command can be copied
	_ = encoder.Encode(body)     // the client may have left
}
