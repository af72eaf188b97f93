package egress

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"sbx/internal/record"
)

func TestABareHostGrantsOnlyTheBodiesThatRead(t *testing.T) {
	const plain, lfs, batch = "application/json", "application/vnd.git-lfs+json; charset=utf-8", "/app.git/info/lfs/objects/batch"
	o := newOrigin(t, true, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	r := newRig(t, Config{Network: o.network(o.at("a.test"), "POST "+o.at("b.test"))})
	for _, test := range []struct {
		reads                 bool
		path, mediaType, body string
	}{
		{true, "/graphql", plain, `{"query":"{ mutation: viewer { ...F } } fragment F on User { login }", "variables":{"query":"mutation"}}`},
		{true, "/api/graphql/", plain, `[{"query":"query A { a } query mutation { b }","operationName":"A"},{"query":"{a}","extensions":{"clientLibrary":{}}}]`},
		{true, "/graphql", "application/graphql", "# mutation { a }\r\n{ a }"},
		{true, "/graphql", "application/x-www-form-urlencoded", `{"query":"{a}"}`},
		{true, batch, lfs, `{"operation":"download","transfers":["basic"],"objects":[]}`},
		{false, "/graphql", plain, `{"query":"mutation { a }"}`},
		{false, "/graphql", plain, `{"query":"\u006dutation { a }"}`},
		{false, "/graphql", plain, `{"query":"subscription { a }"}`},
		{false, "/graphql", plain, `{"query":"query A { a } mutation B { b }","operationName":"A"}`},
		{false, "/graphql", plain, `[{"query":"{a}"},{"query":"mutation { a }"}]`},
		{false, "/graphql", plain, `{"query":"mutation { a }","qu\u0065ry":"{a}"}`},
		{false, "/graphql", plain, `{"query":"{a}","Query":"mutation { a }"}`},
		{false, "/graphql", plain, `{"query":"{a}"}{"query":"mutation { a }"}`},
		{false, "/graphql", plain, `{"query":"{a}","extensions":{"persistedQuery":{}}}`},
		{false, "/graphql", plain, `{"query":"{a} #\u2028mutation { a }"}`},
		{false, "/graphql", plain, `{"query":"{a} #\ud800\u000amutation { a }"}`},
		{false, "/graphql", plain, `{"query":"` + strings.Repeat("{a", maxGraphQLTokens) + strings.Repeat("}", maxGraphQLTokens) + `"}`},
		{false, "/graphql", plain, `{"query":"{a}"}` + strings.Repeat(" ", maxReadBody)},
		{false, "/graphql", plain, `[]`},
		{false, "/graphql", plain + "; charset=utf-7", `{"query":"{a}"}`},
		{false, "/graphql", "application/x-www-form-urlencoded", `{"query":"{a} #&query=mutation{a}&"}`},
		{false, "/graphql?query=mutation%7Ba%7D", plain, `{"query":"{a}"}`},
		{false, "/delete-all", plain, `{"query":"{a}"}`},
		{false, batch, lfs, `{"operation":"upload","objects":[]}`},
		{false, batch, lfs, `{"operation":"upload","operation":"download"}`},
		{false, batch, plain, `{"operation":"download"}`},
	} {
		for _, host := range []string{"a.test", "b.test"} {
			request := r.request(http.MethodPost, "https://"+o.at(host)+test.path, test.body, "Content-Type", test.mediaType)
			if host == "b.test" {
				request.ContentLength = -1
			}
			got := resultOf(r.client.Do(request))
			if passes := test.reads || host == "b.test"; passes && got.body != test.body || !passes && got.status != 403 {
				t.Errorf("%s%s with %.100s: got %d %.200s, %v", host, test.path, test.body, got.status, got.body, got.err)
			}
			requests := slices.DeleteFunc(r.lines(), func(e record.Entry) bool { return e.Request == nil })
			if writes := requests[len(requests)-1].Writes; writes == test.reads {
				t.Errorf("%.100s is recorded with writes: %v", test.body, writes)
			}
		}
	}
}

func TestAMutationByGETIsAWrite(t *testing.T) {
	o := newOrigin(t, false, nil)
	r := newRig(t, Config{Network: o.network("GET "+o.at("a.test"), "* "+o.at("b.test"))})
	mutation := "query=" + url.QueryEscape("mutation { a }")
	for location, want := range map[string]int{
		"/graphql": 200,
		"/graphql?query=%7Ba%7D&variables=%7B%7D": 200,
		"/packages/graphql?page=2":                200,
		"/search?query=mutation+testing+%7B":      200,
		"/graphql?" + mutation:                    403,
		"/GraphQL/?query=%7Ba%7D&" + mutation:     403,
		"/graphql?query=%7Ba%7D&x;" + mutation:    403,
		"/graphql?documentId=7":                   403,
		"/elsewhere?" + mutation:                  403,
	} {
		if got := r.get("http://" + o.at("a.test") + location); got.status != want {
			t.Errorf("%s: got %+v", location, got)
		}
	}
	r.get("http://"+o.at("b.test")+"/graphql?"+mutation).want(t, 200)
	if all := r.entries(); !all[len(all)-1].Writes {
		t.Error("the mutation is not recorded as a write")
	}
}
