package egress

import (
	"net/http"
	"slices"
	"strings"

	"sbx/internal/config"
	"sbx/internal/record"
)

// An endpoint is the routes that listing a model opens.
type endpoint struct {
	record.Model
	to        target
	secure    bool
	inference map[string]config.API // by path
	listings  []string
}

func newEndpoint(from record.Model) (*endpoint, error) {
	location, to, err := parseEndpoint(config.Model{Name: from.Name, Endpoint: from.Endpoint})
	if err != nil {
		return nil, err
	}
	base := strings.TrimRight(location.EscapedPath(), "/")
	e := &endpoint{
		Model: from, to: to, secure: location.Scheme == "https",
		inference: map[string]config.API{base + "/chat/completions": config.Chat},
		listings:  []string{base + "/models"},
	}
	if config.API(from.API) == config.Ollama {
		root := strings.TrimSuffix(base, "/v1")
		e.inference[root+"/api/chat"] = config.Ollama
		e.listings = append(e.listings, root+"/api/tags", root+"/api/version")
	}
	return e, nil
}

func (e *endpoint) opens(q question) bool {
	a := q.first()
	return e.to.is(a.target) && e.secure == q.secure && a.form == "" &&
		(a.method == http.MethodPost && e.inference[a.path.escaped] != "" || a.method == http.MethodGet && slices.Contains(e.listings, a.path.escaped))
}

func (j *Judge) hostsModel(to target) bool {
	return slices.ContainsFunc(j.endpoints, func(e *endpoint) bool { return e.to.is(to) })
}

// opening returns the first endpoint that has q's route, whichever model q names, or nil.
func (j *Judge) opening(q question) *endpoint {
	if i := slices.IndexFunc(j.endpoints, func(e *endpoint) bool { return e.opens(q) }); i >= 0 {
		return j.endpoints[i]
	}
	return nil
}

func refuseModelRoute() *refusal {
	return refuse(ruleModel, "a model's host is open only for chat calls and model lists at its endpoint, with no query or WebSocket, and no allow rule changes that")
}

// grantsCall decides a request to a model's host and port, where allow rules count for nothing.
func (j *Judge) grantsCall(q question) (permit, *refusal) {
	if j.opening(q) == nil {
		return permit{}, refuseModelRoute()
	}
	for _, e := range j.endpoints {
		if e.opens(q) && (q.first().method == http.MethodGet || e.Name == q.model) {
			return permit{rule: ruleModel, endpoint: e, local: true, public: e.Remote}, nil
		}
	}
	return permit{}, refuse(ruleModel, "that model is not listed for this endpoint. To allow it, add a [[model]] with name = %.100q to sbx.toml", q.model)
}

func (may permit) isBuiltIn() bool { return may.endpoint != nil && may.endpoint.BuiltIn }
