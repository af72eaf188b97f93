package main

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/internal/batch"
)

// client puts one load on the origin, through the proxy that HTTPS_PROXY names, and prints one figure.
func client(load string) error {
	figure, err := map[string]func() (float64, error){
		"requests":    func() (float64, error) { return rate(32, true) },
		"connections": func() (float64, error) { return rate(8, false) },
		"download":    func() (float64, error) { return download(512) },
		"huge":        func() (float64, error) { return download(5 << 10) },
		"events":      func() (float64, error) { return delay("/events/120/5") },
		"streams":     streams,
	}[load]()
	fmt.Println(figure)
	return err
}

// A link is one verified TLS connection to the origin.
type link struct {
	net.Conn
	in *bufio.Reader
}

// withLink calls use with a new link, and then closes it.
func withLink(use func(link) error) error {
	proxy := strings.TrimPrefix(os.Getenv("HTTPS_PROXY"), "http://")
	conn, err := net.Dial("tcp", cmp.Or(proxy, "127.0.0.1:8443"))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(2 * time.Minute)); err != nil {
		return err
	}
	if proxy != "" {
		if err := (link{conn, bufio.NewReader(conn)}).ask("CONNECT "+originAddress, nil); err != nil {
			return err
		}
	}
	// The peers have no other key exchange in common.
	secured := tls.Client(batch.ReadAhead(conn), &tls.Config{ServerName: originName, CurvePreferences: []tls.CurveID{tls.X25519}})
	defer secured.Close()
	return use(link{secured, bufio.NewReader(secured)})
}

// ask sends a request, and has read take the body of a good reply, unless it is nil.
func (l link) ask(line string, read func(io.Reader) error) error {
	if _, err := io.WriteString(l, line+" HTTP/1.1\r\nHost: "+originAddress+"\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n"); err != nil {
		return err
	}
	reply, err := http.ReadResponse(l.in, nil) //nolint:bodyclose // it ends with the link
	switch {
	case err != nil:
		return err
	case reply.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s", line, reply.Status)
	case read == nil:
		return nil
	}
	return read(reply.Body)
}

func (l link) fetch(size int64) error {
	return l.ask("GET /bytes/"+strconv.FormatInt(size, 10), func(body io.Reader) error {
		got, err := io.Copy(io.Discard, body)
		if err == nil && got != size {
			err = fmt.Errorf("got %d bytes of %d", got, size)
		}
		return err
	})
}

// rate returns the small requests a second that so many clients get.
func rate(clients int, keepAlive bool) (float64, error) {
	var done atomic.Int64
	var group errgroup.Group
	began := time.Now()
	going := func() bool { return time.Since(began) < 2*time.Second }
	use := func(l link) (err error) {
		for more := true; more && err == nil; more = keepAlive && going() {
			err = l.fetch(1 << 10)
			done.Add(1)
		}
		return err
	}
	for range clients {
		group.Go(func() (err error) {
			for err == nil && going() {
				err = withLink(use)
			}
			return err
		})
	}
	err := group.Wait()
	return float64(done.Load()) / time.Since(began).Seconds(), err
}

// download returns MiB a second.
func download(mib int64) (float64, error) {
	began := time.Now()
	err := withLink(func(l link) error { return l.fetch(mib << 20) })
	return float64(mib) / time.Since(began).Seconds(), err
}

// delay returns the median microseconds from the origin's writing an event to its being read.
func delay(path string) (float64, error) {
	var delays []float64
	read := func(body io.Reader) error {
		lines := bufio.NewScanner(body)
		for lines.Scan() {
			if sent, err := strconv.ParseInt(strings.TrimPrefix(lines.Text(), "data: "), 10, 64); err == nil {
				delays = append(delays, float64(time.Now().UnixNano()-sent)/1000)
			}
		}
		return lines.Err()
	}
	err := withLink(func(l link) error { return l.ask("GET "+path, read) })
	if len(delays) == 0 {
		return 0, errors.Join(errors.New("no event came"), err)
	}
	return median(delays), err
}

// streams keeps 1,000 streams open together for some seconds.
func streams() (float64, error) {
	var group errgroup.Group
	for range 1000 {
		group.Go(func() error {
			_, err := delay("/events/5/1000")
			return err
		})
	}
	return 0, group.Wait()
}
