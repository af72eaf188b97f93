package config

import (
	"cmp"
	"strings"
)

// serviceKey names every service's table in the schema.
const serviceKey = "service.NAME"

// A Form is one of the two places where a service can be.
type Form string

// The forms.
const (
	Local  Form = "local"
	Remote Form = "remote"
)

// A Service is a package source or an outside service, in its two forms.
type Service struct {
	Local, Remote string   // checked http or https URLs; either may be empty
	Use           Form     // in mixed mode; empty for the local form if there is one
	Methods       []string // granted besides reading
	Variable      string   // holds the URL inside; empty for a name made from the service's
}

// In returns the form that mode picks, and its URL. That is empty when mode permits none.
func (s Service) In(mode Mode) (Form, string) {
	wantsRemote := mode == Online || s.Use == Remote || s.Local == ""
	if mode != Offline && wantsRemote && s.Remote != "" {
		return Remote, s.Remote
	}
	return Local, s.Local
}

// VariableFor returns the variable that holds the URL of s, whose name is given.
func (s Service) VariableFor(name string) string {
	return cmp.Or(s.Variable, "SBX_SERVICE_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
}

// serviceTable reads a table whose keys the schema puts in service.
func (v value) serviceTable(name string, service *Service) {
	// A capital would make another service of npm, which npm would not follow.
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		v.fail("%q cannot name a service: use small letters, digits, - and _", name)
	}
	if _, isText := v.raw.(string); isText {
		v.fail("a service is a table: write [service.NAME], with local or remote on the lines below")
	}
	v.table()
	switch {
	case service.Local == "" && service.Remote == "":
		v.fail("the service has no form: give it a local or a remote URL")
	case service.Use == Local && service.Local == "", service.Use == Remote && service.Remote == "":
		v.at("use").fail("the service has no %s form: add one, or remove use", service.Use)
	}
	for other, earlier := range v.file.Services {
		if earlier.VariableFor(other) == service.VariableFor(name) {
			v.fail("service %s has the same variable, %s: set variable for one of them", other, service.VariableFor(name))
		}
	}
}

func (v value) serviceURL() string {
	origin, path, err := splitURL(v.text(), "the form", "http://127.0.0.1:4873")
	v.check(err)
	if strings.Contains(origin+path, "*") {
		v.fail("a service is in one place: write its URL with no star")
	}
	return origin + path
}

func (v value) method() string {
	return oneOf(value{v.file, v.key, v.place, strings.ToUpper(v.text())}, "GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "*")
}
