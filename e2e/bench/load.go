package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/internal/batch"
)

const originName = "origin.test"

// batched makes the client and the origin cheap, so that the cores are left to the proxy under test.
func batched(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	fast := batch.New(conn)
	fast.Gather()
	return fast, nil
}

type batchedListener struct{ net.Listener }

func (l batchedListener) Accept() (net.Conn, error) { return batched(l.Listener.Accept()) }

// origin serves what the client asks for.
func origin() http.Handler {
	block := make([]byte, 1<<20)
	mux := http.NewServeMux()
	mux.HandleFunc("/kib/{size}", func(w http.ResponseWriter, r *http.Request) {
		left, _ := strconv.Atoi(r.PathValue("size"))
		left <<= 10
		w.Header().Set("Content-Length", strconv.Itoa(left))
		for ; left > 0; left -= len(block) {
			if _, err := w.Write(block[:min(left, len(block))]); err != nil {
				return
			}
		}
	})
	mux.HandleFunc("/events/{count}/{gap}", func(w http.ResponseWriter, r *http.Request) {
		count, _ := strconv.Atoi(r.PathValue("count"))
		gap, _ := time.ParseDuration(r.PathValue("gap"))
		w.Header().Set("Content-Type", "text/event-stream")
		for range count {
			fmt.Fprintf(w, "data: %d\n\n", time.Now().UnixNano())
			if http.NewResponseController(w).Flush() != nil {
				return
			}
			time.Sleep(gap)
		}
	})
	return mux
}

// client puts one load on the origin, through the proxy that its variables name, and prints one figure.
func client(load, url string) error {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, DisableCompression: true, DisableKeepAlives: load == "connections",
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return batched(new(net.Dialer).DialContext(ctx, network, address))
		},
		TLSClientConfig: &tls.Config{CurvePreferences: []tls.CurveID{tls.X25519}}, // the peers have no other in common
	}
	c := loader{&http.Client{Transport: transport, Timeout: 2 * time.Minute}, url}
	figure, err := map[string]func() (float64, error){
		"requests":    func() (float64, error) { return c.rate(32) },
		"connections": func() (float64, error) { return c.rate(8) },
		"download":    func() (float64, error) { return c.download(512) },
		"huge":        func() (float64, error) { return c.download(5 << 10) },
		"events":      func() (float64, error) { return c.delay("/events/120/5ms") },
		"streams":     c.streams,
	}[load]()
	fmt.Println(figure)
	return err
}

type loader struct {
	*http.Client
	url string
}

func (c loader) get(path string, read func(io.Reader) error) error {
	reply, err := c.Get(c.url + path)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, reply.Status)
	}
	return read(reply.Body)
}

func (c loader) fetch(kib int64) error {
	return c.get(fmt.Sprint("/kib/", kib), func(body io.Reader) error {
		size, err := io.Copy(io.Discard, body)
		if err == nil && size != kib<<10 {
			err = fmt.Errorf("got %d bytes of %d KiB", size, kib)
		}
		return err
	})
}

// rate returns the small requests a second that so many clients get.
func (c loader) rate(clients int) (float64, error) {
	var done atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for range clients {
		group.Go(func() (err error) {
			for ; err == nil && time.Since(began) < 2*time.Second; done.Add(1) {
				err = c.fetch(1)
			}
			return err
		})
	}
	err := group.Wait()
	return float64(done.Load()) / time.Since(began).Seconds(), err
}

// download returns MiB a second.
func (c loader) download(mib int64) (float64, error) {
	began := time.Now()
	err := c.fetch(mib << 10)
	return float64(mib) / time.Since(began).Seconds(), err
}

// delay returns the median microseconds from the origin's writing an event to its being read.
func (c loader) delay(path string) (float64, error) {
	var delays []float64
	err := c.get(path, func(body io.Reader) error {
		lines := bufio.NewScanner(body)
		for lines.Scan() {
			if sent, err := strconv.ParseInt(strings.TrimPrefix(lines.Text(), "data: "), 10, 64); err == nil {
				delays = append(delays, float64(time.Now().UnixNano()-sent)/1000)
			}
		}
		return lines.Err()
	})
	if len(delays) == 0 {
		return 0, fmt.Errorf("no event came: %w", err)
	}
	slices.Sort(delays)
	return delays[len(delays)/2], err
}

// streams keeps 1,000 streams open together for some seconds.
func (c loader) streams() (float64, error) {
	var group errgroup.Group
	for range 1000 {
		group.Go(func() error {
			_, err := c.delay("/events/5/1s")
			return err
		})
	}
	return 0, group.Wait()
}
