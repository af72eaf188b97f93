package record

import "net/netip"

// The verdicts on a request.
const (
	Allowed = "allowed"
	Refused = "refused"
)

// Where a request leads.
const (
	Local  = "local"
	Remote = "remote"
)

// A Form is what a request amounts to, where its method and path do not say.
type Form string

// The forms. The first four are reads that travel as POST.
const (
	GitFetch        Form = "git-fetch"
	PackageAudit    Form = "package-audit"
	GraphQLQuery    Form = "graphql-query"
	LFSDownload     Form = "lfs-download"
	GraphQLMutation Form = "graphql-mutation" // by GET; or anything else there that is not plainly a query
	GitPush         Form = "git-push"         // the GET that begins one
	WebSocket       Form = "websocket"
	WithBody        Form = "with-body" // a GET, HEAD or OPTIONS that has one

	Redirected        Form = "redirected"         // a download that a remote module proxy sent on to there
	RedirectedLocally Form = "redirected-locally" // the same, by a local one
)

// A Request is the proxy's judgement of one request, with all that the policy looked at.
// Its entry also has a Cost: the reservation, marked as an estimate, or zero.
type Request struct {
	Host     string `json:"host"`
	Port     uint16 `json:"port"`
	Method   string `json:"method"` // or TCP or TLS for an uninspected stream, DNS for a refused name, PORT for a visitor
	Path     string `json:"path"`
	Verdict  string `json:"verdict"`
	Rule     string `json:"rule"`
	Reason   string `json:"reason,omitempty"`
	TLS      bool   `json:"tls,omitempty"`
	Form     Form   `json:"form,omitempty"`
	Model    string `json:"model,omitempty"`
	Resolved string `json:"resolved,omitempty"` // the address for which it was refused
	Proxied  bool   `json:"proxied,omitempty"`  // it goes through the person's proxy, whose address the response has
	Place    string `json:"place,omitempty"`    // of an allowed request: Local or Remote
	Writes   bool   `json:"writes,omitempty"`   // it may change something there, and is no model call
	Copy     string `json:"copy,omitempty"`     // names the kept copy of what a remote model was sent
	Publish  *Act   `json:"publish,omitempty"`  // set when publish limits had a say
}

// A Response is how an allowed request ended. Its entry also has the settled Cost.
type Response struct {
	Of       int64  `json:"of"`     // Seq of the request's entry
	Status   int    `json:"status"` // zero when no answer came
	Address  string `json:"address,omitempty"`
	Sent     int64  `json:"bytes_sent"`
	Received int64  `json:"bytes_received"`
	Error    string `json:"error,omitempty"`
}

// A Policy is all that judging a request needs, with presets and services spelt out. It holds no secret.
type Policy struct {
	Run      string                `json:"run,omitempty"`
	Mode     string                `json:"mode"`
	Allow    []Rule                `json:"allow,omitempty"`
	Deny     []Rule                `json:"deny,omitempty"`
	LeftOut  []Rule                `json:"left_out,omitempty"` // services that have no form in this mode
	Hosts    map[string]netip.Addr `json:"hosts,omitempty"`    // the pins
	Models   []Model               `json:"models,omitempty"`
	Secrets  []Secret              `json:"secrets,omitempty"`
	KeepSent int64                 `json:"keep_sent_seconds,omitempty"`
	Publish  []Limit               `json:"publish,omitempty"`

	ListsPorts bool `json:"lists_ports,omitempty"` // each shown port has an entry, as it did not always
}

// A Rule is one entry of a Policy.
type Rule struct {
	Rule      string `json:"rule"`
	From      string `json:"from,omitempty"`       // the preset or service that it comes from
	Private   bool   `json:"private,omitempty"`    // its name may lead to a private address
	LocalOnly bool   `json:"local_only,omitempty"` // and to no other kind
	Redirects bool   `json:"redirects,omitempty"`  // it is a module proxy, whose downloads may be sent on
}

// A Model is one that a Policy lets the agent call.
type Model struct {
	Name     string `json:"name"`
	Endpoint string `json:"endpoint"`
	API      string `json:"api,omitempty"`
	Remote   bool   `json:"remote,omitempty"`   // wherever its address is
	BuiltIn  bool   `json:"built_in,omitempty"` // sbx answers for it, and dials nothing
}

// A Secret says where a secret may go.
type Secret struct {
	Name  string   `json:"name"`
	Hosts []string `json:"hosts,omitempty"`
}

// UnlistedRefusals follows the count that begins a note on refusals which came too fast for a line each.
const UnlistedRefusals = " more requests were refused by rule "
