package egress

import (
	"net/http"
	"testing"

	"sbx/internal/config"
)

func TestTheHostsOwnRequestsPassTheSamePolicy(t *testing.T) {
	t.Setenv("HOST_SIDE_KEY", secretValue)
	o := newOrigin(t, true, nil)
	r := newRig(t, Config{
		Network: o.network(o.at("a.test")),
		Secrets: []config.Secret{{Name: "KEY", From: "env:HOST_SIDE_KEY", Hosts: []string{"a.test"}}},
	})
	r.client = &http.Client{Transport: r.Transport()}
	r.get("https://"+o.at("a.test"), "Authorization", r.Placeholder("KEY")).want(t, http.StatusOK, "served")
	r.get("https://"+o.at("b.test")).want(t, http.StatusForbidden, "no rule allows it")
	if got := o.wantRequests(t, 1)[0].Header.Get("Authorization"); got != secretValue {
		t.Errorf("the server got the credential %q", got)
	}
	if got := len(r.entries()); got != 2 {
		t.Errorf("the record has %d requests, want 2", got)
	}
	if r.get("https://"+o.at("a.test")).err == nil {
		t.Error("a request passed a closed proxy")
	}
}
