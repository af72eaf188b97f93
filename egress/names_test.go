package egress

import (
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func TestAFullAddressBookForgetsItsOldestNameAndSharesNoAddress(t *testing.T) {
	pool := netip.MustParsePrefix("127.128.0.0/15")
	book := newAddressBook(pool, pool.Addr().Next())
	first := book.addressOf("first.test")
	for i := range 3 * maxNames { // past the end of the pool
		host := fmt.Sprint(i, ".test")
		if i == maxNames && book.hostAt(first) != first.String() {
			t.Fatalf("%s still stands for %s", first, book.hostAt(first))
		}
		if addr := book.addressOf(host); !pool.Contains(addr.Next()) || addr.Less(first) || book.hostAt(addr) != host {
			t.Fatalf("%s got %s, which stands for %s", host, addr, book.hostAt(addr))
		}
	}
	if len(book.hosts) != maxNames || len(book.byHost) != maxNames {
		t.Errorf("it holds %d addresses and %d names", len(book.hosts), len(book.byHost))
	}
}

func FuzzNameService(f *testing.F) {
	for _, name := range []string{"a.test.", "A.TEST.", "b.test.", "."} {
		question := dnsmessage.Question{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
		query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
		f.Add(query)
		f.Add(query[:len(query)-5])
	}
	pool := netip.MustParsePrefix("127.128.0.0/9")
	service := &nameService{book: newAddressBook(pool, pool.Addr()), judge: func(name string) (string, *refusal) {
		if name != "a.test" {
			return "", refuse(ruleDefault, "no")
		}
		return name, nil
	}}
	f.Fuzz(func(t *testing.T, query []byte) {
		packed := service.reply(query)
		if packed == nil {
			return
		}
		var reply dnsmessage.Message
		must(t, reply.Unpack(packed))
		for _, answer := range reply.Answers {
			host := service.book.hostAt(netip.AddrFrom4(answer.Body.(*dnsmessage.AResource).A))
			if asked, _ := normalHost(answer.Header.Name.String()); !isLocalhost(host) && (host != "a.test" || asked != host) {
				t.Errorf("%s leads to %s", answer.Header.Name, host)
			}
		}
	})
}
