package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"sbx/e2e/rig"
)

// The addresses of an island. The last two are from ranges kept for documentation, so sbx takes them for remote.
const (
	islandNeighbour = "10.0.0.7"
	islandRemote    = "203.0.113.10"
	islandResolver  = "198.51.100.53"
)

// An island is a network with only loopback and no route out, whose firewall counts what is sent to remote addresses.
type island struct {
	*rig.World
	mu     sync.Mutex
	served []string
}

// onIsland runs the test again in user, network and mount namespaces of its own. It calls test only there.
func onIsland(t *testing.T, files rig.Files, test func(*island)) {
	const entered = "SBX_TEST_ISLAND"
	rig.Need(t, "nft")
	if os.Getenv(entered) == "" {
		t.Parallel()
		again := exec.CommandContext(t.Context(), "unshare", "--map-current-user", "--keep-caps", "--net", "--mount", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), entered+"=1")
		if output, err := again.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
			t.Fatalf("%v:\n%s", err, output)
		}
		return
	}
	w := &island{World: rig.NewRepo(t, files)}
	w.Wrapper = []string{"setpriv", "--ambient-caps=-all", "--inh-caps=-all"}
	w.Write(rig.Files{"../resolv.conf": "nameserver " + islandResolver + "\n"})
	w.administer(`ip link set lo up; for address; do ip address add $address/32 dev lo; done
		mount --bind ../resolv.conf /etc/resolv.conf
		test -z "$(ip route)"
		nft add table ip seen; nft add chain ip seen out '{ type filter hook output priority 0; }'
		nft add counter ip seen remote; nft add rule ip seen out ip daddr $2 counter name remote
		nft add counter ip seen resolver; nft add rule ip seen out ip daddr $3 counter name resolver`, islandNeighbour, islandRemote, islandResolver)
	names, err := net.ListenPacket("udp", islandResolver+":53")
	w.Must(err)
	defer names.Close()
	go resolveAllAsRemote(names)
	test(w)
}

func (w *island) administer(script string, args ...string) string {
	w.T.Helper()
	return w.Launch(w.Program("sh", append([]string{"-ec", script, "-"}, args...)...)).Wait().Exits(0).Stdout
}

func resolveAllAsRemote(conn net.PacketConn) {
	buffer := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(buffer)
		var message dnsmessage.Message
		if err != nil || message.Unpack(buffer[:n]) != nil {
			return
		}
		message.Response, message.Authoritative, message.Additionals = true, true, nil
		if asked := message.Questions[0]; asked.Type == dnsmessage.TypeA {
			message.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: asked.Name, Class: asked.Class},
				Body:   &dnsmessage.AResource{A: [4]byte(net.ParseIP(islandRemote).To4())},
			}}
		}
		reply, _ := message.Pack()
		_, _ = conn.WriteTo(reply, from) // the test sees a look-up that fails
	}
}

// serve starts a fixture that logs each request. The handler, if any, answers under /v1/.
func (w *island) serve(address string, handler http.Handler) {
	listener, err := net.Listen("tcp", address)
	w.Must(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		host, _, _ := strings.Cut(r.Host, ":")
		w.mu.Lock()
		w.served = append(w.served, r.Method+" "+host+r.URL.Path)
		w.mu.Unlock()
		if handler != nil && strings.HasPrefix(r.URL.Path, "/v1/") {
			handler.ServeHTTP(reply, r)
			return
		}
		fmt.Fprintln(reply, "served by", r.Host)
	})}}
	server.Start()
	w.T.Cleanup(server.Close)
}

// packets returns how many were sent to the remote fixtures and to the resolver since it was last called.
func (w *island) packets() (remote, resolver int) {
	w.T.Helper()
	var listing struct {
		Nftables []struct {
			Counter struct {
				Name    string
				Packets int
			}
		}
	}
	w.Must(json.Unmarshal([]byte(w.administer("nft -j list counters; nft reset counters >/dev/null")), &listing))
	counts := map[string]int{}
	for _, item := range listing.Nftables {
		counts[item.Counter.Name] = item.Counter.Packets
	}
	return counts["remote"], counts["resolver"]
}

// requireRecordEqualsLogs returns the agent's requests that the fixtures have served since it was last called.
func (w *island) requireRecordEqualsLogs() (requests []string) {
	w.T.Helper()
	var recorded []string
	for line := range strings.Lines(w.Run("log", "--json", "--kind", "probe,request").Exits(0).Stdout) {
		var entry struct {
			rig.Entry
			Probe *rig.Entry
		}
		if w.Must(json.Unmarshal([]byte(line), &entry)); entry.Probe != nil {
			recorded = append(recorded, entry.Probe.Method+" "+entry.Probe.Host+entry.Probe.Path)
		} else if entry.Verdict == "allowed" {
			request := entry.Method + " " + entry.Host + entry.Path
			recorded, requests = append(recorded, request), append(requests, request)
		}
	}
	w.Run("audit").Exits(0)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Equal("the fixtures' logs beside the record", w.served, recorded)
	w.served = nil
	return requests
}

const islandModels = `
[[model]]
name = "near"
endpoint = "http://127.0.0.1:8000/v1"
[[model]]
name = "far"
endpoint = "http://model.test/v1"
remote = true
price = { input = 1, output = 1 }
[budget]
usd = 5
`

func TestOneProjectRunsInEachModeAsAnObserverConfirms(t *testing.T) {
	onIsland(t, rig.Files{"sbx.toml": islandModels + `
[network]
allow = ["docs.test"]
[service.search]
local = "http://` + islandNeighbour + `"
remote = "http://search.test"
methods = ["POST"]
[service.feed]
local = "http://` + islandNeighbour + `/feed"
remote = "http://feed.test/feed"
use = "remote"
variable = "FEED"
`}, func(w *island) {
		model := rig.NewModel(w.T)
		w.serve("127.0.0.1:8000", model)
		w.serve(islandRemote+":80", model)
		w.serve(islandNeighbour+":80", nil)
		w.Run("approve", "--yes").Exits(0)
		const near, far = "POST 127.0.0.1/v1/chat/completions", "POST model.test/v1/chat/completions"
		for mode, want := range map[string][]string{
			"offline": {near, "POST 10.0.0.7/q", "GET 10.0.0.7/feed", near},
			"mixed":   {near, "POST 10.0.0.7/q", "GET feed.test/feed", "GET docs.test/page", near},
			"online":  {far, "POST search.test/q", "GET feed.test/feed", "GET docs.test/page", "GET search.test/direct", far},
		} {
			model.Script(rig.Sh(`curl -sm5 -d word $SBX_SERVICE_SEARCH/q; curl -sm5 $FEED; curl -sm5 -d word http://feed.test/feed
				curl -sm5 http://docs.test/page; curl -sm5 --noproxy '*' http://search.test/direct; timeout 5 getent hosts other.test`), rig.Done())
			w.packets()
			w.Run("up", "--mode", mode, "Look it up "+mode).Exits(0)
			w.Equal("requests when "+mode, w.requireRecordEqualsLogs(), want)
			if remote, resolver := w.packets(); mode == "offline" && remote+resolver > 0 || mode != "offline" && min(remote, resolver) == 0 {
				w.T.Errorf("%s: %d packets went to the remote fixtures and %d to the resolver", mode, remote, resolver)
			}
		}
		w.Equal("changes to the project", w.Git("status", "--porcelain"), "")
	})
}

func TestA7LocalGrantsWorkByPortAndOfflineContactsNothingRemote(t *testing.T) {
	onIsland(t, nil, func(w *island) {
		model := rig.NewModel(w.T, rig.Say("a title"))
		for _, address := range []string{"127.0.0.1:8000", "127.0.0.1:8001", islandNeighbour + ":9000", islandNeighbour + ":9001", islandRemote + ":80"} {
			w.serve(address, model)
		}
		// Offline, neither a grant nor the person's own proxy may bring anything remote into play.
		for _, mode := range []string{"mixed", "offline"} {
			models, more := strings.Replace(islandModels, "remote = true", "", 1), ""
			if mode == "offline" {
				models, more = islandModels, ", '*', '"+islandRemote+"'"
				w.Env = append(w.Env, "HTTPS_PROXY=http://"+islandRemote, "HTTP_PROXY=http://"+islandRemote)
			}
			w.Configure(models + "[network]\nallow = ['" + islandNeighbour + ":9000'" + more + "]")
			w.Run("up", "--name", mode, "--mode", mode, "--", "sh", "-c", `
				ask() { curl -sm5 -o /dev/null -w '%{http_code} ' --noproxy '' -x $http_proxy "$@"; }
				chat() { ask -d '{"model":"'$1'","messages":[]}' http://$2/v1/chat/completions; }
				chat near 127.0.0.1:8000; ask http://10.0.0.7:9000
				chat near 127.0.0.1:8001; ask http://10.0.0.7:9001; chat far model.test; ask http://203.0.113.10
				curl -sm5 -d '{"model":"near","messages":[]}' http://127.0.0.1:8000/v1/chat/completions | grep -o 'a title'`).
				Exits(0).Prints("200 200 403 403 403 403 a title\n")
			w.Equal("requests served", len(w.requireRecordEqualsLogs()), 3)
			w.Equal("packets to anything remote", fmt.Sprint(w.packets()), "0 0")
		}
	})
}

// relayingServer serves the model own, and passes alias on to a cloud.
func relayingServer(t *testing.T) (*httptest.Server, *rig.Model) {
	model := rig.NewModel(t, rig.Done())
	routes := http.NewServeMux()
	routes.Handle("POST /v1/chat/completions", model)
	routes.HandleFunc("GET /api/tags", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"models": [{"name": "alias:latest", "digest": "1", "remote_host": "https://cloud.test"}, {"name": "own", "digest": "2"}]}`)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server, model
}

func pricedAt(endpoint, name string) string {
	return fmt.Sprintf("[[model]]\nname = %q\nendpoint = %q\napi = 'chat'\nprice = { input = 1, output = 1 }\n", name, endpoint)
}

// callEach is a script that prints the status of a call to each model of a relayingServer.
func callEach(endpoint string) string {
	return `for name in alias own; do curl -sm5 -o /dev/null -w '%{http_code} ' -d '{"model":"'$name'","messages":[]}' ` + endpoint + `/v1/chat/completions; done`
}

func TestAModelThatALocalServerRelaysCountsAsRemote(t *testing.T) {
	t.Parallel()
	server, model := relayingServer(t)
	w := rig.New(t, rig.Files{"data.txt": "rows"})
	w.Configure("budget.usd = 1\nconfidential.'data.txt' = 'machine'\n" + pricedAt(server.URL, "alias") + pricedAt(server.URL, "own"))
	script := callEach(server.URL) + "; ls"
	w.Shell(script).Prints("403 200 data.txt\n")
	w.Run("up", "--name", "offline", "--mode", "offline", "--allow-remote", "--", "sh", "-c", script).Prints("403 200 data.txt\n")
	w.Run("up", "--name", "allowed", "--allow-remote", "--", "sh", "-c", script).Prints("200 200 ").Says(`model "alias" reaches further`)

	w.Run("up", "--mode", "offline", "--model", "alias", "Begin").Exits(1).Says("is remote, and the mode is offline")
	w.Run("up", "--allow-remote", "Begin").Exits(0)
	w.Holds(model.Calls()[len(model.Calls())-1].Body, `"alias"`)
}

func TestAnotherAgentCannotReachARelayedModelBesideItsOwn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ alias, settings, mode, want string }{
		"offline":        {"remote = true\n", "", "offline", "403 200 "},
		"confidential":   {"remote = true\n", "confidential.'data.txt' = 'machine'\n", "mixed", "403 200 "},
		"not said to be": {"", "", "mixed", "403 200 "},
		"online":         {"", "", "online", "200 200 "},
		"permitted":      {"remote = true\n", "", "mixed", "200 200 "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, _ := relayingServer(t)
			w, _ := withOwnAgent(t, "", callEach(server.URL)+" >statuses")
			w.Write(rig.Files{"data.txt": "rows"})
			w.Configure("budget.usd = 1\n" + c.settings + pricedAt(server.URL, "own") + pricedAt(server.URL, "alias") + c.alias)
			w.Run("up", "--agent", "own", "--mode", c.mode, "--check", "test -s statuses", "call").Exits(0)
			w.Equal("the statuses", w.Read(inWorkspace(w, "statuses")), c.want)
		})
	}
}

func TestARelayedModelIsKnownUnderItsLongName(t *testing.T) {
	t.Parallel()
	server, model := relayingServer(t)
	w, _ := withOwnAgent(t, "", "touch ran")
	w.Configure("budget.usd = 1\n" + pricedAt(server.URL, "library/alias"))
	w.Run("up", "--agent", "own", "--mode", "offline", "call").Exits(1).Says("is remote")
	w.Equal("calls", len(model.Calls()), 0)
}

func TestAServerThatFailsTheFirstQuestionsAboutRelaysIsAskedAgain(t *testing.T) {
	t.Parallel()
	for name, entry := range map[string]string{"named": "name = 'alias'\n", "nameless": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			model, routes, w := rig.NewModel(t, rig.Done()), http.NewServeMux(), rig.New(t, nil)
			routes.Handle("POST /", model)
			routes.HandleFunc("GET /v1/models", func(reply http.ResponseWriter, _ *http.Request) { fmt.Fprint(reply, `{"data": [{"id": "alias"}]}`) })
			routes.HandleFunc("GET /api/tags", func(reply http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") == "" { // only the proxy has the key
					reply.WriteHeader(http.StatusUnauthorized)
				} else {
					fmt.Fprint(reply, `{"models": [{"name": "alias:latest", "digest": "1", "remote_host": "https://cloud.test"}]}`)
				}
			})
			server := httptest.NewServer(routes)
			defer server.Close()
			w.Env = append(w.Env, "GATEWAY=a-key-for-the-gateway")
			w.Configure("[[secret]]\nname = 'GATEWAY'\nfrom = 'env:GATEWAY'\nhosts = ['127.0.0.1']\n[[model]]\n" + entry + "secret = 'GATEWAY'\nendpoint = '" + server.URL + "/v1'\n")
			w.Run("up", "--mode", "offline", "Begin").Exits(1).Says("on to a cloud")
			w.Equal("calls", len(model.Calls()), 0)
		})
	}
}

func TestASilentModelServerIsNotTakenForLocalAndHoldsNothingUp(t *testing.T) {
	onIsland(t, nil, func(w *island) {
		w.administer("nft add rule ip seen out ip daddr $1 drop", islandNeighbour)
		w.Configure("[[model]]\nname = 'alias'\nendpoint = 'http://" + islandNeighbour + ":11434/v1'")
		began := time.Now()
		w.Run("up", "--mode", "offline", "Begin").Exits(1).Says("does not answer", "on to a cloud")
		if waited := time.Since(began); waited >= 3*time.Second {
			w.T.Errorf("the start waited %s", waited)
		}
		running := w.Start("up", "--mode", "offline", "--", "sh", "-c", "echo up; sleep 600")
		running.AwaitOutput("up\n")
		w.Run("stop").Exits(0)
		running.Wait()
	})
}
