package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"sbx/e2e/rig"
)

// certificates makes one CA, which signs for the origin and for both peers.
const certificates = `
	key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
	openssl req -x509 $key -subj /CN=bench -addext keyUsage=keyCertSign -keyout ca.key -out ca.crt
	openssl req -x509 $key -subj /CN=$1 -addext subjectAltName=DNS:$1 -addext basicConstraints=CA:FALSE -CA ca.crt -CAkey ca.key -keyout origin.key -out origin.crt
	cat ca.key ca.crt >mitmproxy-ca.pem`

// squidSettings inspects TLS, verifies the origin and logs each request. It caches nothing.
const squidSettings = `http_port 127.0.0.1:%[2]d ssl-bump tls-cert=%[1]s/ca.crt tls-key=%[1]s/ca.key generate-host-certificates=on dynamic_cert_mem_cache_size=16MB
sslcrtd_program /usr/lib/squid/security_file_certgen -s %[1]s/certs-%[2]d -M 4MB
acl first at_step SslBump1
%[3]s
ssl_bump bump all
tls_outgoing_options cafile=%[1]s/ca.crt default-ca=off
http_access allow localhost
cache deny all
pinger_enable off
dns_nameservers 127.0.0.1
access_log stdio:%[1]s/access-%[2]d.log
cache_log /dev/null
pid_filename none
shutdown_lifetime 0 seconds
`

// A way is one route from the client to the origin.
type way struct {
	name    string
	project string
	prefix  []string // runs the client
}

// benchProxy puts the same loads through sbx, with its policy and record on, and through the peers.
func (m *machine) benchProxy() error {
	home := m.path("home")
	settings := fmt.Sprintf("[network]\nallow = [%q]\nhosts = { %q = '127.0.0.1' }\nca = 'ca.crt'\n", originAddress, originName)
	if err := errors.Join(m.do("", "sh", "-ec", certificates, "-", originName)(), os.WriteFile(home+"/proxy.toml", []byte(settings), 0o644)); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:8443")
	if err != nil {
		return err
	}
	defer listener.Close()
	certificate, err := tls.LoadX509KeyPair(home+"/origin.crt", home+"/origin.key")
	if err != nil {
		return err
	}
	go serveOrigin(listener, certificate)

	through := func(name string, port int) way {
		return way{name, "", []string{"env", "SSL_CERT_FILE=" + home + "/ca.crt", fmt.Sprint("HTTPS_PROXY=http://127.0.0.1:", port)}}
	}
	sbx := way{"sbx", "busy", []string{"sbx", "exec", "--"}}
	ways := []way{
		sbx, through("Squid, bumping at once", 3128), through("Squid, peeking first", 3129), through("mitmproxy", 3130),
		{"No proxy", "", []string{"env", "SSL_CERT_FILE=" + home + "/ca.crt"}},
	}
	_, err = m.holdOpen("busy", "--config", home+"/proxy.toml")
	mitmproxy := m.command("", "mitmdump", "--listen-host", "127.0.0.1", "--listen-port", "3130", "--set", "confdir="+home,
		"--set", "ssl_verify_upstream_trusted_ca="+home+"/ca.crt", "--set", "stream_large_bodies=0", "--set", "http2=false")
	if err := errors.Join(err, m.startSquid(3128, ""), m.startSquid(3129, "ssl_bump peek first"), m.daemon(mitmproxy, listening(3130))); err != nil {
		return err
	}
	compare := func(title, load string) table {
		t := table{title: title, rounds: 7}
		for _, w := range ways {
			t.trials = append(t.trials, trial{name: w.name, measure: func() (float64, error) { return m.put(load, w) }})
		}
		return t
	}
	// Each peak is that of a supervisor of its own.
	peak := func(name, load string) trial {
		var supervisor *exec.Cmd
		return trial{name, func() (err error) {
			if err = m.stopDaemons(); err == nil {
				supervisor, err = m.holdOpen("busy", "--config", home+"/proxy.toml")
			}
			return err
		}, func() (float64, error) {
			if _, err := m.put(load, sbx); err != nil {
				return 0, err
			}
			return peakMemory(supervisor.Process.Pid)
		}}
	}
	return printTables(
		compare("One 512 MiB download, MiB/s", "download"),
		compare("New TLS connections from 8 clients, each second", "connections"),
		compare("1 KiB requests from 32 clients, each second", "requests"),
		compare("A streamed event from origin to client, µs", "events"),
		table{"The supervisor's peak memory, MiB", 1, []trial{peak("Through a 5 GiB download", "huge"), peak("With 1,000 open streams", "streams")}})
}

func (m *machine) startSquid(port int, peek string) error {
	home := m.path("home")
	file := fmt.Sprintf("%s/squid-%d.conf", home, port)
	err := errors.Join(os.WriteFile(file, fmt.Appendf(nil, squidSettings, home, port, peek), 0o644),
		m.do("", "/usr/lib/squid/security_file_certgen", "-c", "-s", fmt.Sprintf("%s/certs-%d", home, port), "-M", "4MB")())
	if err != nil {
		return err
	}
	return m.daemon(m.command("", "squid", "-N", "-n", fmt.Sprint("bench", port), "-f", file), listening(port))
}

func listening(port int) func() error {
	return func() error {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// put runs the client, and returns its figure.
func (m *machine) put(load string, w way) (float64, error) {
	output, err := m.command(w.project, slices.Concat(w.prefix, []string{clientName, load})...).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, output)
	}
	return strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
}

// peakMemory returns the most MiB that a running process has had resident.
func peakMemory(pid int) (float64, error) {
	if kibibytes := rig.Figure(pid, "status", "VmHWM"); kibibytes > 0 {
		return float64(kibibytes) / 1024, nil
	}
	return 0, errors.New("the supervisor has ended")
}
