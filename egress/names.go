package egress

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	maxQuery = 4096
	// twinDelay is within how long a resolver asks for a name's other kind of address.
	twinDelay = 200 * time.Millisecond
)

// A nameService answers one container's queries from the policy alone. It never asks anyone.
type nameService struct {
	judge func(name string) (host string, no *refusal)
	book  *addressBook

	mu        sync.Mutex
	refused   dnsmessage.Question
	refusedAt time.Time
}

func (s *nameService) serveDatagrams(socket net.PacketConn) {
	for query := make([]byte, maxQuery); ; {
		n, from, err := socket.ReadFrom(query)
		if err != nil {
			return
		}
		if reply := s.reply(query[:n]); reply != nil {
			_, _ = socket.WriteTo(reply, from) // the asker may have left
		}
	}
}

func (s *nameService) serveStream(conn net.Conn) {
	defer conn.Close()
	for conn.SetDeadline(time.Now().Add(headerTimeout)) == nil {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil || size > maxQuery {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		reply := s.reply(query)
		if reply == nil {
			return
		}
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)) // a failure shows in the next read
	}
}

// reply returns nil for what is no query at all.
func (s *nameService) reply(query []byte) []byte {
	var parser dnsmessage.Parser
	asked, err := parser.Start(query)
	if err != nil || asked.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: asked.ID, OpCode: asked.OpCode, RecursionDesired: asked.RecursionDesired,
		Response: true, Authoritative: true, RecursionAvailable: true,
	}}
	switch question, err := parser.Question(); {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case asked.OpCode != 0:
		reply.RCode = dnsmessage.RCodeNotImplemented
	default:
		reply.Questions = []dnsmessage.Question{question}
		// Other kinds of record do not exist, so that programs use the IPv4 address.
		if addr, known := s.address(question); !known {
			reply.RCode = dnsmessage.RCodeNameError
		} else if question.Type == dnsmessage.TypeA {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60},
				Body:   &dnsmessage.AResource{A: addr.As4()},
			}}
		}
	}
	packed, _ := reply.Pack() // its one name has just been parsed
	return packed
}

func (s *nameService) address(question dnsmessage.Question) (addr netip.Addr, known bool) {
	name := strings.TrimSuffix(strings.ToLower(question.Name.String()), ".")
	switch {
	case name == localhost || strings.HasSuffix(name, "."+localhost):
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	case question.Type == dnsmessage.TypePTR && strings.HasSuffix(name, ".arpa"): // a server naming its client, and no destination
		return addr, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// One look-up asks for both A and AAAA, and is one refusal.
	if question.Name == s.refused.Name && question.Type != s.refused.Type && time.Since(s.refusedAt) < twinDelay {
		s.refusedAt = time.Time{}
		return addr, false
	}
	host, no := s.judge(name)
	if no != nil {
		s.refused, s.refusedAt = question, time.Now()
		return addr, false
	}
	return s.book.addressOf(host), true
}
