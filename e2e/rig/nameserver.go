package rig

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

const nameServerAddress = "203.0.113.53"

// A NameServer is the only one that programs started by the test can ask. Its address is not a local one.
type NameServer struct {
	mu      sync.Mutex
	answers map[string][]string
	asked   []string
}

// WithNameServer calls test when the calling test is Alone. There, 203.0.113.0/24 stands for the internet.
func WithNameServer(t *testing.T, test func(*NameServer)) {
	t.Helper()
	if Alone(t, "ip address add 203.0.113.1/24 dev lo; echo nameserver "+nameServerAddress+" >resolv.conf; mount --bind resolv.conf /etc/resolv.conf") {
		test(serveNames(t))
	}
}

func serveNames(t *testing.T) *NameServer {
	socket, err := net.ListenPacket("udp", nameServerAddress+":53")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	s := &NameServer{answers: map[string][]string{}}
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			if message.Unpack(packet[:n]) == nil && len(message.Questions) == 1 {
				s.answer(&message)
				reply, _ := message.Pack()
				_, _ = socket.WriteTo(reply, from)
			}
		}
	}()
	return s
}

func (s *NameServer) answer(message *dnsmessage.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	question := message.Questions[0]
	name := strings.TrimSuffix(question.Name.String(), ".")
	s.asked = append(s.asked, name)
	if message.Response, message.Authoritative = true, true; s.answers[name] == nil {
		message.RCode = dnsmessage.RCodeNameError
	}
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
	for _, text := range s.answers[name] {
		switch addr := netip.MustParseAddr(text); {
		case addr.Is4() && question.Type == dnsmessage.TypeA:
			message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case addr.Is6() && question.Type == dnsmessage.TypeAAAA:
			message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
}

// Point makes name lead to addrs from now on.
func (s *NameServer) Point(name string, addrs ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[name] = addrs
}

// Asked returns each name that was asked for, once and in order of the alphabet.
func (s *NameServer) Asked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.asked)))
}
