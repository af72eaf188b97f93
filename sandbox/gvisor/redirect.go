package gvisor

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/sandbox"
)

// gVisor has no nftables, and takes a whole table in the form of Linux's ip_tables.h.
type (
	iptReplace struct {
		Name                      [32]byte
		ValidHooks, Entries, Size uint32
		HookEntry, Underflow      [5]uint32
		Counters                  uint32
		_                         uint64
	}
	iptEntry struct {
		Source, Destination, SourceMask, DestinationMask [4]byte
		_                                                [64]byte // interfaces
		Protocol                                         uint16
		_                                                [6]byte
		TargetOffset, NextOffset                         uint16
		_                                                [20]byte
	}
	iptTarget struct {
		Size uint16
		Name [30]byte
	}
	iptRedirect struct {
		Ranges, Flags uint32
		_             [8]byte
		Ports         [4]byte // first and last, big-endian
		_             [4]byte
	}
)

const (
	iptSetReplace = 64
	iptAccept     = -2
)

// redirect brings to sandbox.ProxyPort what is sent to the addresses of names. No other
// address outside has a route. The seal does not depend on it: there is only loopback.
func redirect() error {
	toProxy := iptRedirect{Ranges: 1, Flags: unix.NF_NAT_RANGE_PROTO_SPECIFIED}
	port := binary.BigEndian.AppendUint16(nil, sandbox.ProxyPort)
	copy(toProxy.Ports[:], slices.Concat(port, port))
	header := iptReplace{Name: [32]byte{'n', 'a', 't'}}
	var rules []byte
	add := func(entry iptEntry, target string, data any) {
		head := iptTarget{Size: uint16(binary.Size(iptTarget{}) + binary.Size(data))}
		copy(head.Name[:], target)
		entry.TargetOffset = uint16(binary.Size(entry))
		entry.NextOffset = entry.TargetOffset + head.Size
		rules = slices.Concat(rules, encode(entry), encode(head), encode(data))
		header.Entries++
	}
	for _, hook := range []int{unix.NF_INET_PRE_ROUTING, unix.NF_INET_LOCAL_IN, unix.NF_INET_LOCAL_OUT, unix.NF_INET_POST_ROUTING} {
		header.ValidHooks |= 1 << hook
		header.HookEntry[hook] = uint32(len(rules))
		if hook == unix.NF_INET_LOCAL_OUT {
			add(destinedFor(unix.IPPROTO_TCP, sandbox.NamedAddresses), "REDIRECT", toProxy)
			add(destinedFor(unix.IPPROTO_UDP, netip.PrefixFrom(sandbox.NameServer, 32)), "REDIRECT", toProxy)
		}
		header.Underflow[hook] = uint32(len(rules))
		add(iptEntry{}, "", [2]int32{iptAccept})
	}
	add(iptEntry{}, "ERROR", [32]byte{'E', 'R', 'R', 'O', 'R'})
	header.Size, header.Counters = uint32(len(rules)), header.Entries
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_ICMP)
	if err != nil {
		return fmt.Errorf("open iptables: %w", err)
	}
	defer unix.Close(socket)
	if err := unix.SetsockoptString(socket, unix.SOL_IP, iptSetReplace, string(append(encode(header), rules...))); err != nil {
		return fmt.Errorf("add the iptables rules: %w", err)
	}
	return nil
}

func destinedFor(protocol uint16, prefix netip.Prefix) iptEntry {
	return iptEntry{Protocol: protocol, Destination: prefix.Addr().As4(), DestinationMask: [4]byte(net.CIDRMask(prefix.Bits(), 32))}
}

func encode(fixedSize any) []byte {
	data, _ := binary.Append(nil, binary.NativeEndian, fixedSize) // it fails only for other types
	return data
}
