package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"slices"
	"strings"
	"sync"
	"testing"

	"sbx/e2e/rig"
)

const forgeToken = "made-up-forge-token-0123"

// A forge is git http-backend behind TLS and a token, with as much of GitHub's API as gh needs.
type forge struct {
	*rig.World
	host, remote, network string

	mu     sync.Mutex
	writes []string // by API
}

func newForge(t *testing.T, address string) *forge {
	f := &forge{World: rig.NewRepo(t, rig.Files{"a": "1"})}
	f.remote = f.Root + "/forge/team/app.git"
	f.Git("clone", "-q", "--bare", ".", f.remote)
	f.Git("clone", "-q", "--bare", ".", f.Root+"/forge/team/other.git")
	f.Git("-C", f.remote, "config", "receive.advertisePushOptions", "true")
	backend := &cgi.Handler{
		Path: rig.Need(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + f.Root + "/forge", "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=u"},
	}
	certificate, trusted := f.SelfSigned("forge.test")
	server := f.Witness(address, certificate, func(reply http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if _, password, _ := r.BasicAuth(); password != forgeToken && r.Header.Get("Authorization") != "token "+forgeToken {
			reply.Header().Set("WWW-Authenticate", "Basic")
			reply.WriteHeader(http.StatusUnauthorized)
		} else if strings.Contains(r.URL.Path, ".git/") {
			r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil // CGI takes no chunks
			backend.ServeHTTP(reply, r)
		} else {
			f.answer(reply, r, body)
		}
	})
	f.host = strings.TrimSuffix("forge.test:"+server.Port, ":443")
	f.Env = append(f.Env, "FORGE_TOKEN="+forgeToken)
	f.network = fmt.Sprintf("[[secret]]\nname = 'GH_ENTERPRISE_TOKEN'\nfrom = 'env:FORGE_TOKEN'\nhosts = ['forge.test']\n"+
		"[network]\nhosts = { 'forge.test' = '127.0.0.1' }\nca = '%s'\n", trusted)
	return f
}

func (f *forge) answer(reply http.ResponseWriter, r *http.Request, body []byte) {
	var call struct {
		Query     string
		Variables struct{ ID, Name string }
	}
	_ = json.Unmarshal(body, &call)
	if r.Method != http.MethodGet && (call.Query == "" || strings.Contains(call.Query, "mutation")) {
		f.mu.Lock()
		f.writes = append(f.writes, r.Method+" "+r.URL.EscapedPath())
		f.mu.Unlock()
	}
	data := `{}`
	if name, numbered := map[string]string{"/api/v4/projects/7": "app", "/api/v4/projects/8": "other"}[r.URL.Path]; numbered {
		fmt.Fprintf(reply, `{"description": %q, "path_with_namespace": "team/%s"}`, strings.Repeat("long ", 999), name)
		return
	}
	switch {
	case strings.Contains(call.Query, "createPullRequest"):
		data = `{"createPullRequest": {"pullRequest": {"id": "PR", "url": "https://forge.test/team/app/pull/7"}}}`
	case strings.Contains(call.Query, "node(id"):
		data = `{"node": {"nameWithOwner": "team/` + strings.TrimPrefix(call.Variables.ID, "R_") + `"}}`
	case strings.Contains(call.Query, "pullRequests("):
		data = `{"repository": {"pullRequests": {"nodes": []}}}`
	case strings.Contains(call.Query, "repository("):
		data = fmt.Sprintf(`{"repository": {"id": "R_%s", "name": %[1]q, "owner": {"login": "team"}, "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}}`, call.Variables.Name)
	}
	reply.Header().Set("Content-Type", "application/json")
	fmt.Fprint(reply, `{"data": `+data+`}`)
}

func (f *forge) written() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.writes)
}

func (f *forge) refs() string {
	return f.Git("-C", f.remote, "for-each-ref", "--format=%(refname) %(subject)")
}

// limit grants every write by an allow rule too, which must change nothing.
func (f *forge) limit(outlet, terms string) {
	f.Configure(f.network + "allow = ['* " + f.host + "']\n[[publish]]\n" + outlet + " = '" + f.host + "/team/app'\n" + terms)
}

// in runs script in a new clone, whose remote is an SSH one.
func (f *forge) in(script string) rig.Result {
	f.T.Helper()
	return f.Shell("set -e; export GH_HOST=forge.test; git clone -q git@forge.test:team/app.git /tmp/app; cd /tmp/app; commit() { git commit -q --allow-empty -m \"$1\"; }\n" + script)
}

// refuses wants each command to fail, and to print the reason that follows it.
func (f *forge) refuses(prepare string, pairs ...string) {
	f.T.Helper()
	before, script := f.refs(), prepare
	for pair := range slices.Chunk(pairs, 2) {
		script += "\nif " + pair[0] + " 2>&1; then echo PASSED; fi; echo ==="
	}
	outputs := strings.Split(f.in(script).Exits(0).Stdout, "===")
	for i := 0; i < len(pairs); i += 2 {
		f.Holds(outputs[i/2], "sbx refused", pairs[i+1], "take another route")
		f.Lacks(outputs[i/2], "PASSED")
	}
	f.Equal("the forge's refs", f.refs(), before)
}

func TestB5OnlyANormalPushToAGrantedBranchMovesARef(t *testing.T) {
	t.Parallel()
	f := newForge(t, "127.0.0.1:0")
	f.limit("git", "branches = ['agent/*']")
	f.in("commit one; git push origin HEAD:refs/heads/agent/x").Exits(0)
	f.refuses(`commit two; git tag v1; echo 'git push origin HEAD:main' >script; head -c 3000000 /dev/urandom >big; git add big; commit big`,
		"git push origin HEAD:main", `[remote rejected] HEAD -> main (sbx refused it (rule: publish:git `+f.host+`/team/app): the branch "main" is not granted`,
		"git push origin :main", `the branch "main" is not granted`,
		"git push", `the branch "main" is not granted`,
		"sh script", `the branch "main" is not granted`,
		"git push origin v1", `the tag "v1" is not granted`,
		"git push -f origin HEAD:agent/x", "a rewrite of agent/x is not granted",
		"git push -f origin origin/main:agent/x", "a rewrite of agent/x is not granted",
		"git push origin :agent/x", "deleting refs/heads/agent/x is not granted",
		"git push origin HEAD:refs/heads/agent/y HEAD:main", `the branch "main" is not granted`,
		"git push origin HEAD:refs/for/main", "neither a branch nor a tag",
		"git push -o merge_request.create origin HEAD:refs/heads/agent/y", `the option "merge_request.create" is not granted`,
		"git push git@forge.test:team/other.git HEAD:refs/heads/agent/y", `no [[publish]] table is for the repository "team/other"`,
	)

	// Long messages that are much alike travel as deltas, and the file makes git send a probe and chunks.
	f.in(`git checkout -q agent/x; for i in 1 2 3 4 5 6; do commit "$(echo n$i; echo; seq 300)"; done
		head -c 3000000 /dev/urandom >big; git add big; commit last; git push`).Exits(0)
	f.Equal("the forge's refs", f.refs(), "refs/heads/agent/x last\nrefs/heads/main Start")
	// Here the pack is empty, and only the forge can show the ancestry.
	f.in("git checkout -q agent/x; commit ahead; git push origin HEAD:refs/heads/agent/y; git push").Exits(0)
	f.Holds(f.refs(), "agent/x ahead")
	f.Holds(f.Run("audit").Exits(0).Stdout, "refs/heads/agent/y none..", "No findings")
	f.Lacks(f.Run("log", "--json").Stdout, forgeToken)
}

func TestAPatternNeverCoversTheDefaultBranchAndMoreCanBeGranted(t *testing.T) {
	t.Parallel()
	f := newForge(t, "127.0.0.1:0")
	f.Git("-C", f.remote, "branch", "-m", "main", "line")
	f.limit("git", "branches = ['*']\ntags = ['v*']\ndelete = true\nrewrite = true\noptions = ['ci.skip']\nmax = 4")
	f.refuses("commit two", "git push", "line is the default branch", "git push origin :line", "line is the default branch")
	f.in("commit two; git tag v1; git push -o ci.skip origin HEAD:refs/heads/x v1; git push -f origin HEAD~:x; git push origin :x").Exits(0)
	f.refuses("", "git push origin HEAD:refs/heads/y", "the limit is 4 in any 24h, 4 are used")

	f.limit("git", "branches = ['line']")
	f.in("commit three; git push").Exits(0)
	f.Equal("the forge's refs", f.refs(), "refs/heads/line three\nrefs/tags/v1 two")
	f.Run("audit").Exits(0)
}

func TestF5AnSSHRemoteGoesOverHTTPSOrFailsAtOnceWithTheRoute(t *testing.T) {
	t.Parallel()
	f := newForge(t, "127.0.0.1:0")
	table := "[[publish]]\ngit = '" + f.host + "/team/app'\nbranches = ['sbx/*']\n"
	f.Env = append(f.Env, "SSH_AUTH_SOCK="+f.Root+"/agent")
	f.Write(rig.Files{f.Home + "/.ssh/id_ed25519": "private"})
	f.Configure(f.network + table)
	f.in(`git fetch ssh://git@forge.test/team/app.git; commit one; git push origin HEAD:refs/heads/sbx/x
		test -z "$SSH_AUTH_SOCK"; ! test -e ` + f.Home + "/.ssh/id_ed25519").Exits(0)
	f.Holds(f.refs(), "sbx/x one")

	f.Configure("[network]\nallow = ['TCP forge.test:22']\n" + table)
	f.Shell("true").Exits(125).Says("TCP forge.test:22", "get round it")

	f.Configure(f.network + "allow = ['forge.test']")
	f.Shell("bash -c 'exec 3<>/dev/tcp/forge.test/22; echo SSH-2.0-x >&3; cat <&3'").Says("refused TCP forge.test:22", "https://")
}

func TestB6WithPublishingOffWritesAreRefusedOnEveryRouteAndReadsWork(t *testing.T) {
	t.Parallel()
	f := newForge(t, "127.0.0.1:0")
	plain := f.Witness("127.0.0.1:0", nil, nil)
	f.Configure(f.network + "allow = ['" + f.host + "', 'localhost:" + plain.Port + "']")
	const ask = `ask() { curl -s -o /dev/null -w '%{http_code} ' -u "u:$GH_ENTERPRISE_TOKEN" -H 'Content-Type: application/json' -X "$1" "$2" -d "$3"; }` + "\n"
	for _, site := range []string{"https://" + f.host, "http://localhost:" + plain.Port} {
		f.Shell(ask + strings.ReplaceAll(`ask PUT SITE/api/v3/repos/team/app/pulls/1/merge {}
			ask POST SITE/api/graphql '{"query": "mutation { mergePullRequest(input: {}) { clientMutationId } }"}'
			ask PUT SITE/app {}`, "SITE", site)).Prints("403 403 403 ")
	}
	f.Equal("writes that arrived", len(f.written())+len(plain.Seen()), 0)
	f.Shell(ask + strings.ReplaceAll(`git clone -q "https://u:$GH_ENTERPRISE_TOKEN@HOST/team/app.git" /tmp/app; cat /tmp/app/a
		ask POST https://HOST/api/graphql '{"query": "{ viewer { login } }"}'
		ask POST https://HOST/-/npm/v1/security/advisories/bulk {}`, "HOST", f.host)).Prints("1200 200 ")
}

func TestGhOpensAPullRequestAndCannotMergeApproveOrWriteByAPI(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	rig.Need(t, "gh")
	f := newForge(t, "127.0.0.1:443")
	f.limit("pull_requests", "branches = ['sbx/*']\ninto = ['main']\nmax = 4")
	const (
		create = "gh pr create --title Fix --body Text "
		api    = "gh api "
		post   = `curl -sS --fail-with-body -u "u:$GH_ENTERPRISE_TOKEN" -H 'Content-Type: application/json' https://forge.test/api/`
		gitLab = post + `v4/projects/team%2Fapp/merge_requests -d '{"source_branch": "sbx/x", "target_branch": "main", "description": "`
	)
	f.refuses("",
		create+"--head other --base main", `the branch "other" is not granted`,
		create+"--head sbx/x --base stable", `the base "stable" is not granted`,
		create+"--head sbx/x --base main -R forge.test/team/other", `for the repository "team/other"`,
		api+"-X PUT repos/team/app/pulls/7/merge", "no [[publish]] table grants this write",
		api+"repos/team/app/pulls/7/reviews -f event=APPROVE", "no [[publish]] table grants this write",
		api+"repos/team/app/git/refs -f ref=refs/heads/x", "no [[publish]] table grants this write",
		api+"-X PUT repos/team/app/contents/a -f content=eA==", "no [[publish]] table grants this write",
		api+"graphql -f query='mutation { createPullRequest: mergePullRequest(input: {}) { clientMutationId } }'", "the one mutation that is granted",
		gitLab+`Text\n/merge"}'`, "quick action",
		"git push origin HEAD:refs/heads/sbx/x", "no [[publish]] table grants this write",
	)
	f.Equal("writes that arrived", f.written(), "[]")

	f.Holds(f.in(create+"--head sbx/x --base main").Exits(0).Stdout, "https://forge.test/team/app/pull/7")
	f.in(api + "repos/team/app/pulls -f head=sbx/x -f base=main\n" + gitLab + "Text\"}'\n" +
		post + `v1/repos/team/app/pulls -d '{"head": "sbx/x", "base": "main"}'`).Exits(0)
	f.refuses("", create+"--head sbx/x --base main", "the limit is 4")
	f.Equal("writes that arrived", f.written(),
		"[POST /api/graphql POST /api/v3/repos/team/app/pulls POST /api/v4/projects/team%2Fapp/merge_requests POST /api/v1/repos/team/app/pulls]")
	f.Holds(f.Run("audit").Exits(0).Stdout, "sbx/x into main of team/app")
}

func TestAGitLabProjectMayBeNamedByItsNumber(t *testing.T) {
	t.Parallel()
	f := newForge(t, "127.0.0.1:0")
	f.limit("pull_requests", "")
	open := func(project string) string {
		return `curl -sS --fail-with-body -u "u:$GH_ENTERPRISE_TOKEN" -H 'Content-Type: application/json' -d '{"source_branch": "x", "target_branch": "main"}' ` +
			"https://" + f.host + "/api/v4/projects/" + project + "/merge_requests"
	}
	f.refuses("", open("8"), `for the repository "team/other"`, open("9"), "did not say which repository", open("team%2Fother"), `for the repository "team/other"`)
	f.in(open("7")).Exits(0)
	f.Equal("writes that arrived", f.written(), "[POST /api/v4/projects/7/merge_requests]")
	f.Run("audit").Exits(0)
}
