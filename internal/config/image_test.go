package config

import "testing"

func TestTheFlagForAnImageMayBeginAtTheHome(t *testing.T) {
	t.Setenv("HOME", "/home/person")
	if got, err := ParseImage("~/images/Dockerfile"); got != "/home/person/images/Dockerfile" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
