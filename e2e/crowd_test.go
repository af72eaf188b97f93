package e2e

import (
	"slices"
	"testing"

	"sbx/e2e/rig"
)

// crowd fills the proxy with idle connections and then with ones that have yet to speak, and tries curl after each.
// Last it asks for more HTTP/2 than there is.
const crowd = `
import resource, socket, ssl, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4000, 4000))
port = int(sys.argv[1])
def connect(): return socket.create_connection(("127.0.0.1", port))
def ask(conn):
    conn.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    said = b""
    while not said.endswith((b"served\n", b"0\r\n\r\n")):
        said += conn.recv(4096) or sys.exit("hung up")
    return conn
def curl(when):
    print(when, end=": ", flush=True)
    subprocess.run(["curl", "-sS", "-m", "20", "-w", "%{http_code}\n", f"http://localhost:{port}/"])
idle = [ask(connect()) for _ in range(2100)]
curl("idle")
for conn in idle: conn.close()
begun = [connect() for _ in range(2048)]
curl("full")
for _ in range(700): ask(connect()).close()
for conn in begun: conn.shutdown(socket.SHUT_WR)
for conn in begun:
    while conn.recv(4096): pass
curl("after")
tls = ssl._create_unverified_context()
tls.set_alpn_protocols(["h2", "http/1.1"])
def multiplex():
    conn = tls.wrap_socket(connect())
    if conn.selected_alpn_protocol() == "h2": conn.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
    return conn
secured = [multiplex() for _ in range(200)]
print("multiplexed:", sum(conn.selected_alpn_protocol() == "h2" for conn in secured))
`

func TestBoundsOnConnections(t *testing.T) {
	t.Parallel()
	w := rig.New(t, nil)
	site := w.Witness("127.0.0.1:0", nil, nil)
	w.Configure("[network]\nallow = ['localhost:" + site.Port + "']\n")
	capped(w, 200, "up", "--", rig.Need(t, "python3"), "-c", crowd, site.Port).Exits(0).Says(
		"idle: served\n200", "full: sbx refused GET localhost", "(rule: busy): 2048 connections are in use", "try again\n503", "after: served\n200", "multiplexed: 128\n")
	w.Equal("requests served", len(site.Seen()), 2102)
	busy := slices.DeleteFunc(w.Log("request"), func(e rig.Entry) bool { return e.Rule != "busy" })
	if len(busy) < 500 || len(busy) > 700 {
		t.Errorf("the record lists %d of 701 refusals", len(busy))
	}
	w.Run("audit").Exits(0)
}
