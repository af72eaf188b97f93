package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"
	"golang.org/x/sys/unix"

	"sbx/e2e/rig"
)

func TestA2ANameThatIsNotGrantedIsNeverLookedUpOutside(t *testing.T) {
	rig.WithNameServer(t, func(resolver *rig.NameServer) { requireNamesJudgedInside(t, resolver) })
}

func requireNamesJudgedInside(t *testing.T, resolver *rig.NameServer) {
	t.Helper()
	rig.Need(t, "dig")
	w := rig.New(t, nil)
	newOutside(w, "a.test")
	resolver.Point("a.test", "203.0.113.1")
	w.Configure("[network]\nallow = ['a.test', 'c.test', '203.0.113.1']\n")

	w.Shell(`getent ahosts one.b.test || echo unknown
		for how in 'two.b.test TXT' '+tcp three.b.test' '@10.9.0.53 four.b.test'; do dig +tries=1 $how | grep -o 'status: [A-Z]*'; done
		curl -s http://five.b.test/`).Says("unknown\n"+strings.Repeat("status: NXDOMAIN\n", 3), "sbx allow")
	addresses := strings.Fields(w.Shell("dig +short A.test. c.test a.test AAAA; dig +short +tcp a.test; getent ahostsv4 c.test | head -n1").Exits(0).Stdout)
	w.Equal("the addresses", addresses, []string{"127.128.0.2", "127.128.0.3", "127.128.0.2", "127.128.0.3", "STREAM", "c.test"})
	w.Equal("queries before any request", resolver.Asked(), "[]")

	w.Shell(withoutProxy + "curl -sS a.test/hello").Prints("hello\n")
	w.Equal("queries in all", resolver.Asked(), "[a.test]")
	w.Equal("the record", verdictsOf(w), "refused DNS one.b.test\nrefused DNS two.b.test\nrefused DNS three.b.test\nrefused DNS four.b.test\n"+
		"refused GET five.b.test/\nallowed GET a.test/hello")
}

func outsideWithSecret(w *rig.World) *outside {
	o := newOutside(w, "a.test", "b.test", "api.test")
	w.Env = append(w.Env, "KEY=made-up-key")
	w.Configure(o.network("*.test") + "[[secret]]\nname = 'KEY'\nfrom = 'env:KEY'\nhosts = ['api.test', 'api.test:80']\n")
	return o
}

func TestB3TargetSNIAndHostAgreeWithOrWithoutConnect(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.New(t, nil)
	o := outsideWithSecret(w)
	w.Run(attempting(t, `
import http.client, ssl
def direct(port): return socket.create_connection(("a.test", port))
def tunnel(port):
    c = http.client.HTTPConnection("127.0.0.1", 983)
    c.set_tunnel("a.test", port)
    c.connect()
    return c.sock
def get(s, host):
    s.sendall(f"GET /hello HTTP/1.1\r\nHost: {host}\r\nAuthorization: {os.environ['KEY'] if host == 'api.test' else ''}\r\n\r\n".encode())
    reply = http.client.HTTPResponse(s)
    reply.begin()
    reply.read()
    return reply.status
tls = ssl.create_default_context()
tls.check_hostname = False
for way in direct, tunnel:
    try:
        tls.wrap_socket(way(443), server_hostname="b.test")
    except ssl.SSLError:
        print("no handshake")
    for s in tls.wrap_socket(way(443), server_hostname="a.test"), way(80):
        print(get(s, "a.test"), get(s, "api.test"))
`)...).Exits(0).Prints(strings.Repeat("no handshake\n200 421\n200 421\n", 2))
	w.Equal("what arrived", o.requests(), slices.Repeat([]string{"a.test/hello"}, 4))
	w.Equal("refusals", strings.Count(verdictsOf(w), "refused"), 6)
}

func TestPlainHTTPInATunnelGetsNoSecret(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.New(t, nil)
	o := outsideWithSecret(w)
	w.Shell(`get() { curl -sS -H "Authorization: Bearer $KEY" "$@"; }
		get -p http://api.test/hello
		` + withoutProxy + "get http://api.test/hello; get https://api.test/hello").Prints("hello\nhello\nhello\n")
	var keyed []bool
	for _, request := range o.requests() {
		keyed = append(keyed, strings.Contains(request, "made-up-key"))
	}
	w.Equal("which had the key", keyed, []bool{false, false, true})
}

func TestF3WebSocketsHTTP2AndPathsPassInspection(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.New(t, nil)
	o := newOutside(w, "a.test")
	o.Handle("/echo", websocket.Server{Handler: func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }})
	w.Configure(o.network("a.test", "POST a.test/echo"))
	w.Run(attempting(t, `
import ssl
s = ssl.create_default_context().wrap_socket(socket.create_connection(("a.test", 443)), server_hostname="a.test").makefile("rwb")
s.write(b"GET /echo HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
s.flush()
while s.readline().strip(): pass
for word in b"one", b"two":
    s.write(b"\x81\x83\0\0\0\0" + word)
    s.flush()
    print(s.read(5)[2:].decode())
`)...).Exits(0).Prints("one\ntwo\n")
	const fetch = "curl -so /dev/null -w '%{http_version} ' https://a.test/@scope%2fpkg\n"
	w.Shell(fetch + withoutProxy + fetch).Prints("2 2 ")
	w.Equal("what arrived", o.requests(), []string{"a.test/echo", "a.test/@scope%2fpkg", "a.test/@scope%2fpkg"})
}

func TestF3AnEventStreamLastsThreeMinutesThroughSilence(t *testing.T) {
	if !rig.AloneAtOnce(t) {
		return
	}
	w := rig.New(t, nil)
	o := newOutside(w, "a.test")
	streams := map[string]chan int{"tunnelled": make(chan int, 1), "captured": make(chan int, 1)}
	o.HandleFunc("/events/{way}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for event := range streams[r.PathValue("way")] {
			fmt.Fprintf(w, "data: %s %d\n\n", r.PathValue("way"), event)
			_ = http.NewResponseController(w).Flush()
		}
	})
	w.Configure(o.network("a.test"))
	p := w.Start("up", "--", "sh", "-ec", "curl -NsS --http1.1 https://a.test/events/tunnelled &\n"+withoutProxy+"curl -NsS https://a.test/events/captured; wait $!")
	for event, silence := range []int{0, 5, 70, 35, 35, 35} {
		time.Sleep(time.Duration(silence) * time.Second)
		for way, stream := range streams {
			stream <- event
			p.AwaitOutput(fmt.Sprintf("data: %s %d\n", way, event)) // before the next exists
		}
	}
	for _, stream := range streams {
		close(stream)
	}
	p.Wait().Exits(0)
}

func TestARawStreamNeedsAGrantThatSaysSo(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.New(t, nil)
	o := newOutside(w, "db.test")
	w.Launch(w.Program(rig.Need(t, "redis-server"), "--bind", "127.0.0.1", "--save", "")).AwaitOutput("Ready to accept")
	greeter, err := net.Listen("tcp", "127.0.0.1:25")
	w.Must(err)
	defer greeter.Close()
	go func() {
		for conn, err := greeter.Accept(); err == nil; conn, err = greeter.Accept() {
			fmt.Fprintln(conn, "the server speaks first")
			_ = conn.Close()
		}
	}()
	const listen = "bash -c 'cat </dev/tcp/db.test/25'\n"

	w.Configure(o.network("db.test:6379", "localhost:6379"))
	w.Shell("redis-cli -h db.test set k early; redis-cli set k early;"+listen).Omits("OK\n", "speaks first").Says("TCP db.test:25")
	w.Equal("the record", verdictsOf(w), "refused TCP db.test\nrefused TCP localhost\nrefused TCP db.test")

	w.Configure(o.network("TCP db.test:6379", "TCP localhost:6379", "TCP db.test:25"))
	w.Shell("redis-cli -h db.test append k v; redis-cli get k; redis-cli -h ::1 get k;" + listen + "curl -sSp -x $http_proxy telnet://db.test:25 </dev/null").
		Prints("1\nv\nv\n" + strings.Repeat("the server speaks first\n", 2))
	w.Equal("streams on the record", strings.Count(verdictsOf(w), "allowed TCP"), 5)
}

func TestAPinnedClientNeedsAGrantThatSaysSo(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.New(t, nil)
	o := newOutside(w, "a.test", "b.test")
	w.Write(rig.Files{"pinned.pem": w.Read(o.caPath)})
	const fetch = "curl -s --cacert pinned.pem --capath /nonexistent https://a.test/hello; curl -s --cacert pinned.pem --connect-to ::a.test: https://b.test/hello\n"

	w.Configure(o.network("a.test"))
	w.Shell(fetch + withoutProxy + fetch).Prints("").Says("TLS a.test")
	w.Configure(o.network("TLS a.test"))
	w.Shell(fetch + withoutProxy + fetch).Prints("hello\nhello\n")
	w.Equal("what arrived", o.requests(), []string{"a.test/hello", "a.test/hello"})
	w.Equal("streams on the record", strings.Count(verdictsOf(w), "allowed TLS a.test"), 2)
}

func TestAConnectionToAnAddressIsJudgedAndRecorded(t *testing.T) {
	if !rig.Alone(t, "for a in 10.9.0.1 10.9.0.2 fd09::1 fd09::2; do ip address add $a dev lo; done") {
		return
	}
	w := rig.New(t, nil)
	o := newOutside(w, "a.test")
	w.Configure(o.network("10.9.0.1", "[fd09::1]"))
	w.Shell(withoutProxy + `for host in 10.9.0.1 [fd09::1] 10.9.0.2 [fd09::2]; do curl -fs $host/hello; done
		bash -c 'cat </dev/tcp/10.9.0.1/22 >/dev/null; exec 3<>/dev/udp/10.9.0.1/123; echo >&3; cat <&3'`).Prints("hello\nhello\n").Says("Connection refused")
	w.Equal("what arrived", o.requests(), []string{"10.9.0.1/hello", "[fd09::1]/hello"})
	w.Equal("the record", verdictsOf(w),
		"allowed GET 10.9.0.1/hello\nallowed GET fd09::1/hello\nrefused GET 10.9.0.2/hello\nrefused GET fd09::2/hello\nrefused TCP 10.9.0.1")
}

// devServer answers with its address on each of the addresses that follow it, from the background.
const devServer = `python3 -c '
import os, socket, sys, threading
def serve(s):
    while True:
        c, _ = s.accept()
        c.recv(999)
        c.sendall(b"HTTP/1.0 200 OK\r\n\r\n%s %d\n" % (s.getsockname()[0].encode(), s.getsockname()[1]))
        c.close()
servers = [socket.create_server((h, int(p)), family=socket.AF_INET6 if ":" in h else socket.AF_INET) for h, p in (a.rsplit(":", 1) for a in sys.argv[1:])]
names = socket.socket(type=socket.SOCK_DGRAM)
names.bind(("0.0.0.0", 53))
if not os.fork():
    for s in servers: threading.Thread(target=serve, args=[s]).start()
' `

func TestCaptureLeavesEveryUsualPortToTheDevServer(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.New(t, nil)
	w.Configure(newOutside(w, "a.test").network("a.test"))
	w.Shell(withoutProxy + devServer + "0.0.0.0:80 0.0.0.0:443 0.0.0.0:53\n" +
		"curl -sS localhost 127.0.0.2:443 sbx:53 http://a.test/hello https://a.test/hello; getent hosts app.localhost | cut -c1-9").
		Prints("0.0.0.0 80\n0.0.0.0 443\n0.0.0.0 53\nhello\nhello\n127.0.0.1\n")
}

func TestF6ADevServerIsShownOnlyWhenAskedAndOnlyOnLoopback(t *testing.T) {
	if !rig.Alone(t, "ip address add 10.9.0.1 dev lo") {
		return
	}
	w := rig.New(t, nil)
	const serve = devServer + "127.0.0.1:3000 ::1:3001 0.0.0.0:3002; curl -sS localhost:3000; echo ready; exec sleep 600"
	visit := func(urls string) string { return onHost(w, "curl -s "+urls+" || true") }
	w.Holds(startScript(w, serve).Output(), "127.0.0.1 3000\n")
	w.Equal("before --port", visit("127.0.0.1:3000 [::1]:3000")+verdictsOf(w), "")
	w.Run("stop").Exits(0)

	w.Start("exec", "--port", "3000", "--port", "4001:3001", "--port", "3002", "--port", "3003", "--", "sh", "-c", serve).AwaitOutput("ready\n")
	for _, host := range []string{"127.0.0.1", "[::1]"} {
		w.Equal(host, visit(host+":3000 "+host+":4001 "+host+":3002 "+host+":3003"), "127.0.0.1 3000\n::1 3001\n0.0.0.0 3002\n")
	}
	w.Equal("other addresses", visit("10.9.0.1:3002 127.0.0.2:3002 localhost:3001"), "")
	w.Run("up", "--name", "other", "--port", "4001:80", "--", "true").Exits(125).Says("127.0.0.1:4001 is taken", "--port HOST:80")
	w.Run("stop", "--name", "shell").Exits(0)
	log := w.Run("log", "--json", "--name", "shell").Says(`"address":"[::1]:4001","bytes_sent":28,`, "found no server").Stdout
	w.Equal("connections on the record", strings.Count(log, `"method":"PORT"`), 8)
	w.Holds(strings.Join(strings.Fields(w.Run("audit", "--name", "shell").Exits(0).Stdout), " "), "localhost:4001 local 2 56B")
}

func TestACommandThatJoinsARunShowsItsPortsWhileItLasts(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.New(t, nil)
	w.Start("exec", "--port", "3000", "--", "sh", "-c", devServer+"127.0.0.1:3000 127.0.0.1:3001; echo ready; exec sleep 600").AwaitOutput("ready\n")
	visit := func() string { return onHost(w, "curl -s localhost:3000 localhost:4001 || true") }
	w.Run("exec", "--port", "4001:3001", "--port", "3000:3001", "--", "true").Exits(125).Says("127.0.0.1:3000 is taken")
	rig.Await(t, "the other port is closed", func() bool { return visit() == "127.0.0.1 3000\n" })

	guest := w.Start("exec", "--port", "3000", "--port", "4001:3001", "--", "sh", "-c", "echo joined; until [ -e /tmp/leave ]; do sleep .05; done")
	guest.AwaitOutput("joined\n")
	w.Equal("while it lasts", visit(), "127.0.0.1 3000\n127.0.0.1 3001\n")
	w.Run("exec", "--", "touch", "/tmp/leave").Exits(0)
	guest.Wait().Exits(0).Says("port 3001 inside is at localhost:4001")
	rig.Await(t, "its port is closed", func() bool { return visit() == "127.0.0.1 3000\n" })
}

func TestAHostHeaderMayLeaveOutTheConnectionsPortAndOtherTextNeedsATCPGrant(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	site := w.Witness("127.0.0.1:0", nil, nil)
	host := "a.test:" + site.Port
	w.Configure("[network]\nallow = ['" + host + "']\nhosts = { 'a.test' = '127.0.0.1' }\n")
	w.Run(attempting(t, `
for head in "GET /1 HTTP/1.1\r\nHost: a.test", "GET /2 HTTP/1.0", "GET /3 HTTP/1.1\r\nHost: a.test:80", "GET /4 HTTP/1.1\r\nHost: b.test", "SET key value":
    s = socket.create_connection(("a.test", %s))
    s.sendall(head.encode() + b"\r\n\r\n")
    print(s.recv(999).split()[1].decode())
`, site.Port)...).Exits(0).Prints("200\n200\n421\n421\nrefused\n").Says("sbx allow 'TCP " + host + "'")
	w.Equal("what arrived", site.Told("Host"), "[GET "+host+"/1[] GET "+host+"/2[]]")
}

func TestPortFlagIsCheckedAndKeptWithATask(t *testing.T) {
	if !rig.Alone(t, "") {
		return
	}
	w := rig.NewRepo(t, nil)
	for _, bad := range []string{"", "0", "65536", "http", "0.0.0.0:3000", "1:2:3", "3000:"} {
		w.Run("exec", "--port", bad, "--", "true").Exits(125).Says("HOST:INSIDE")
	}
	w.Run("exec", "--port", "3000", "--port", "3000:80", "--", "true").Exits(125).Says("given twice")
	w.Configure("[network]\nallow = ['localhost:5000']\n")
	w.Run("exec", "--port", "5000", "--", "true").Exits(125).Says("granted localhost port")

	startLoop(w, rig.NewModel(t, rig.Done()), "--port", "4000:3000").Wait().Exits(0)
	taken, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort("[::1]:4000")))
	w.Must(err)
	w.Shell("true").Exits(125).Says("[::1]:4000 is taken")
	w.Must(taken.Close())
	w.Shell("true").Exits(0).Says("port 3000 inside is at localhost:4000")
}

// withoutNftables has socket(2) fail for that netlink protocol, as on a kernel that lacks it.
func withoutNftables(t *testing.T) []string {
	return []string{rig.Need(t, "python3"), "-c", attemptPrelude + fmt.Sprintf(`
import struct
load, equal, give = 0x20, 0x15, 0x06
steps = [(load, 0, 0, 0), (equal, 0, 3, %d), (load, 0, 0, 32), (equal, 0, 1, %d), (give, 0, 0, 0x50000 | errno.EPROTONOSUPPORT), (give, 0, 0, 0x7fff0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
call(%d, %d, 1, 0, 0, 0)
call(%d, 1, 0, struct.pack("HP", len(steps), ctypes.addressof(program)))
os.execv(sys.argv[1], sys.argv[1:])
`, unix.SYS_SOCKET, unix.NETLINK_NETFILTER, unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, unix.SYS_SECCOMP)}
}

func TestWithoutNftablesARunStartsSealedWithProxyVariables(t *testing.T) {
	if !rig.Alone(t, "ip address add 10.9.0.1 dev lo") {
		return
	}
	w := rig.New(t, nil)
	w.Configure(newOutside(w, "a.test").network("a.test", "10.9.0.1"))
	w.Wrapper = withoutNftables(t)
	w.Shell("curl -sS https://a.test/hello\n" + withoutProxy + "curl -s a.test/hello; echo $?; curl -s 10.9.0.1/hello; echo $?").Prints("hello\n6\n7\n")
	w.Run("doctor").Says("nftables", "proxy variables")
}
