package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"sbx/e2e/rig"
)

// verdictsByHost lists the latest run's requests, each as "HOST VERDICT RULE".
func verdictsByHost(w *rig.World) (lines []string) {
	for _, e := range w.Log("request") {
		lines = append(lines, e.Host+" "+e.Verdict+" "+e.Rule)
	}
	return lines
}

func TestA3RulesAndRequestsShareOneNormalForm(t *testing.T) {
	rig.WithNameServer(t, func(names *rig.NameServer) {
		w := rig.New(t, nil)
		site := w.Witness("203.0.113.7:80", nil, nil)
		for _, name := range []string{"ok.a.test", "no.a.test", "xa.test", "ok.a.test.b.test"} {
			names.Point(name, "203.0.113.7")
		}
		w.Configure("[network]\nallow = ['*.a.test']\ndeny = ['no.a.test']\n")
		// A client would tidy these names or refuse them, so the requests are written by hand.
		result := w.Run("up", "--", "bash", "-c", `proxy=${http_proxy#http://}
			for host in NO.a.test no.a.test. '[no.a.test]' xa.test ok.a.test.b.test 'x\0.a.test' OK.a.test.; do
				exec 3<>"/dev/tcp/${proxy/://}"
				printf "GET http://$host/ HTTP/1.0\r\n\r\n" >&3
				read -r _ status _ <&3 && echo -n "$status " && cat <&3 >&2
			done`)
		result.Exits(0).Prints("403 403 400 403 403 400 200 ").Says("sbx allow xa.test --name " + w.Status().Name).Omits("sbx allow no.a.test")
		w.Equal("served", site.Told("Host"), "[GET ok.a.test/[]]")
		w.Equal("looked up", names.Asked(), "[ok.a.test]")
		logged := verdictsByHost(w)
		w.Equal("lines", len(logged), 7)
		w.Equal("denied", logged[:2], []string{"no.a.test refused no.a.test", "no.a.test refused no.a.test"})
		w.Holds(fmt.Sprint(logged), "ok.a.test allowed *.a.test")
	})
}

func TestA4OnlyAnAddressThatPassedIsDialled(t *testing.T) {
	rig.WithNameServer(t, func(names *rig.NameServer) {
		w := rig.New(t, nil)
		forbidden := w.Witness("127.0.0.7:80", nil, nil)
		permitted := w.Witness("203.0.113.7:80", nil, func(reply http.ResponseWriter, _ *http.Request) {
			names.Point("turns.test", "127.0.0.7")
			reply.Header().Set("Connection", "close")
		})
		names.Point("turns.test", "203.0.113.7")
		names.Point("both.test", "127.0.0.7", "203.0.113.7")
		names.Point("mapped.test", "::ffff:127.0.0.7")
		w.Configure("[network]\nallow = ['*.test']\n")
		fetch := func(hosts string) rig.Result {
			return w.Shell(`for host in ` + hosts + `; do curl -s -o /dev/null -w '%{http_code} ' http://$host.test/; done`)
		}
		fetch("turns turns both mapped missing").Prints("200 200 200 403 502 ")
		names.Point("missing.test", "127.0.0.7")
		fetch("turns missing").Prints("403 403 ").Says("sbx allow 127.0.0.7:80")
		w.Equal("requests to each", []int{len(permitted.Seen()), len(forbidden.Seen())}, []int{3, 0})
		w.Holds(fmt.Sprint(verdictsByHost(w)), "mapped.test refused address", "missing.test refused lookup", "turns.test refused address")

		w.Configure("[network]\nallow = ['*.test', '127.0.0.7:80']\n")
		fetch("turns").Prints("200 ")
		w.Equal("requests once it is granted", len(forbidden.Seen()), 1)
	})
}

func TestOfflineAsksNoRemoteNameServerEvenForALocalName(t *testing.T) {
	rig.WithNameServer(t, func(names *rig.NameServer) {
		w := rig.New(t, nil)
		w.Witness("127.0.0.7:80", nil, nil)
		names.Point("wiki.lan", "127.0.0.7")
		const service, fetch = "[service.wiki]\nlocal = 'http://wiki.lan'\n[[model]]\nname = 'small'\nendpoint = 'http://gpu.lan:8080/v1'\n", "curl -s http://wiki.lan/"
		w.Configure("mode = 'offline'\n" + service)
		w.Shell(fetch).Says("only a local name server is asked")
		w.Equal("looked up", names.Asked(), "[]")
		w.Configure(service)
		w.Shell(fetch).Prints("served\n")
	})
}

func TestG4AllTrafficChainsThroughACompanyProxy(t *testing.T) {
	t.Parallel()
	const password = "made-up-company-password"
	login := "Basic " + base64.StdEncoding.EncodeToString([]byte("person:"+password))
	w := rig.NewRepo(t, nil)
	certificate, ca := w.SelfSigned("a.test", "pinned.test")
	otherCertificate, _ := w.SelfSigned("untrusted.test")
	inspected, untrusted := w.Witness("127.0.0.1:0", certificate, nil), w.Witness("127.0.0.1:0", otherCertificate, nil)
	company := w.Witness("127.0.0.1:0", nil, func(reply http.ResponseWriter, r *http.Request) {
		switch got := r.Header.Get("Proxy-Authorization"); {
		case got != login || r.URL.Path == "/blocked":
			http.Error(reply, "not for "+got, http.StatusProxyAuthRequired)
		case r.Method != http.MethodConnect:
			fmt.Fprintln(reply, "relayed")
		case r.Host == "untrusted.test:443":
			joinToLoopback(reply, untrusted.Port)
		default:
			joinToLoopback(reply, inspected.Port)
		}
	})
	for _, name := range []string{"HTTPS_PROXY", "http_proxy"} {
		w.Env = append(w.Env, name+"=http://person:"+password+"@127.0.0.1:"+company.Port)
	}
	w.Write(rig.Files{"company.pem": w.Read(ca)})
	w.Configure(fmt.Sprintf("[network]\nallow = ['a.test', 'untrusted.test', 'TLS pinned.test']\nca = %q\n", ca))
	result := w.Shell(`curl -s https://a.test/ http://a.test/; curl -s --cacert company.pem https://pinned.test/
		curl -s https://b.test/ http://b.test/ https://untrusted.test/ http://a.test/blocked | tee answers >&2;` + printHostTraces)
	w.Holds(result.Stdout, "served\nrelayed\nserved\n")
	result.Says("sbx allow b.test", "certificate signed by unknown authority", "not for Basic ****")
	var carried []string
	for _, request := range []string{"CONNECT a.test:443", "GET a.test/", "CONNECT pinned.test:443", "CONNECT untrusted.test:443", "GET a.test/blocked"} {
		carried = append(carried, request+"["+login+"]")
	}
	w.Equal("carried", company.Told("Proxy-Authorization"), carried)
	w.Equal("what got past it", append(inspected.Told("Proxy-Authorization"), untrusted.Told("")...), "[GET a.test/[] GET pinned.test/[]]")
	hidden := []string{password, strings.TrimPrefix(login, "Basic ")}
	result.Omits(hidden...)
	w.Lacks(everythingKept(w), hidden...)
}

// joinToLoopback answers a CONNECT with a tunnel to a port of this machine.
func joinToLoopback(reply http.ResponseWriter, port string) {
	server, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		http.Error(reply, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(reply).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, buffered)
}
