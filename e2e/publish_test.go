package e2e

import (
	"net/http/cgi"
	"net/http/httptest"
	"testing"

	"sbx/e2e/rig"
)

func TestPromisePublishesOnlyAsToldABareHostRefusesWrites(t *testing.T) {
	t.Parallel()
	w, site := rig.New(t, nil), newCountingSite(t)
	w.Configure(site.grant())
	w.Shell("for method in POST PUT PATCH DELETE; do " + site.fetch() + " -X $method -d x -o /dev/null -w '%{http_code} '; done").Prints("403 403 403 403 ")
	w.Equal("writes that arrived", site.requests.Load(), 0)
	w.Shell(site.fetch()).Prints("served")

	w.Configure("[network]\nallow = ['POST " + site.host + "']\n" + site.pin)
	w.Shell(site.fetch() + " -d x").Prints("served")
}

func TestPromisePublishesOnlyAsToldGitFetchesButCannotPush(t *testing.T) {
	t.Parallel()
	w := rig.NewRepo(t, rig.Files{"a": "1"})
	remote := w.Root + "/forge/app.git"
	w.Git("clone", "-q", "--bare", ".", remote)
	w.Git("-C", remote, "config", "http.receivepack", "true")
	forge := httptest.NewServer(&cgi.Handler{
		Path: rig.Need(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + w.Root + "/forge", "GIT_HTTP_EXPORT_ALL=1"},
	})
	t.Cleanup(forge.Close)
	host := "forge.test:" + rig.Port(forge.URL)
	const pin = "[network]\nhosts = { 'forge.test' = '127.0.0.1' }\n"
	push := "git clone -q http://" + host + "/app.git /tmp/app && cd /tmp/app && cat a && git push origin HEAD:refs/heads/new"

	w.Configure(pin + "allow = ['" + host + "']")
	w.Shell(push).Exits(128).Prints("1").Says("git-receive-pack")
	w.Equal("the forge's branches", w.Git("-C", remote, "branch", "--format=%(refname:short)"), "main")

	w.Configure(pin + "allow = ['" + host + "', 'POST " + host + "/app.git/git-receive-pack']")
	w.Shell(push).Exits(0)
	w.Equal("the forge's branches", w.Git("-C", remote, "branch", "--format=%(refname:short)"), "main\nnew")
}
