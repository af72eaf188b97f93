package main

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"sbx/internal/batch"
)

const (
	originName    = "origin.test"
	originAddress = originName + ":8443"
)

// serveOrigin answers the client. Both are bare loops, so that the cores are left to the proxy under test.
func serveOrigin(listener net.Listener, certificate tls.Certificate) {
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			raw := batch.New(conn)
			secured := tls.Server(raw, config)
			defer secured.Close()
			for in, out := bufio.NewReader(secured), bufio.NewWriter(secured); ; {
				request, err := http.ReadRequest(in)
				if err != nil {
					return
				}
				raw.Gather()
				err = errors.Join(answer(out, request.URL), out.Flush())
				if raw.Release(); err != nil || request.Close {
					return
				}
			}
		}()
	}
}

var zeros [1 << 20]byte

func answer(out *bufio.Writer, asked *url.URL) error {
	if size, err := strconv.Atoi(strings.TrimPrefix(asked.Path, "/bytes/")); err == nil {
		fmt.Fprintf(out, "HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n", size)
		for ; size > 0 && err == nil; size -= len(zeros) {
			_, err = out.Write(zeros[:min(size, len(zeros))])
		}
		return err
	}
	var count, gap int
	if _, err := fmt.Sscanf(asked.Path, "/events/%d/%d", &count, &gap); err != nil {
		return err
	}
	fmt.Fprint(out, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
	for range count {
		fmt.Fprintf(httputil.NewChunkedWriter(out), "data: %d\n\n", time.Now().UnixNano())
		if err := out.Flush(); err != nil {
			return err
		}
		time.Sleep(time.Duration(gap) * time.Millisecond)
	}
	_, err := io.WriteString(out, "0\r\n\r\n")
	return err
}
