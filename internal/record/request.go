package record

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

// A Request is the proxy's judgement of one request. Its entry also has a Cost:
// the reservation, marked as an estimate, or zero.
type Request struct {
	Host    string `json:"host"`
	Port    uint16 `json:"port"`
	Method  string `json:"method"`
	Path    string `json:"path"`
	Verdict string `json:"verdict"`
	Rule    string `json:"rule"`
	Reason  string `json:"reason,omitempty"`
	Model   string `json:"model,omitempty"`
	Place   string `json:"place,omitempty"`  // of an allowed request: Local or Remote
	Writes  bool   `json:"writes,omitempty"` // it may change something there, and is no model call
	Copy    string `json:"copy,omitempty"`   // names the kept copy of what a remote model was sent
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
	Mode  string `json:"mode"`
	Allow []Rule `json:"allow,omitempty"`
	Deny  []Rule `json:"deny,omitempty"`
}

// A Rule is one entry of a Policy.
type Rule struct {
	Rule string `json:"rule"`
	From string `json:"from,omitempty"` // the preset or service that it comes from
}
