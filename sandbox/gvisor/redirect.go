package gvisor

import (
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"sbx/sandbox"
	"sbx/sandbox/native"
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
	iptHeader struct { // of a match or a target
		Size uint16
		Name [30]byte
	}
	iptUDP struct {
		Source, Destination [2]uint16 // first and last
		_                   [8]byte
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

// redirect brings to sandbox.ProxyPort whatever a program sends over IPv4 elsewhere than to
// the container itself. The seal does not depend on it: there is only loopback.
func redirect() error {
	toProxy := iptRedirect{Ranges: 1, Flags: unix.NF_NAT_RANGE_PROTO_SPECIFIED}
	port := binary.BigEndian.AppendUint16(nil, sandbox.ProxyPort)
	copy(toProxy.Ports[:], slices.Concat(port, port))
	header := iptReplace{Name: [32]byte{'n', 'a', 't'}}
	var rules []byte
	add := func(entry iptEntry, match, target []byte) {
		entry.TargetOffset = uint16(binary.Size(entry) + len(match))
		entry.NextOffset = entry.TargetOffset + uint16(len(target))
		rules = slices.Concat(rules, encode(entry), match, target)
		header.Entries++
	}
	stay, leave := named("", [2]int32{iptAccept}), named("REDIRECT", toProxy)
	for _, hook := range []int{unix.NF_INET_PRE_ROUTING, unix.NF_INET_LOCAL_IN, unix.NF_INET_LOCAL_OUT, unix.NF_INET_POST_ROUTING} {
		header.ValidHooks |= 1 << hook
		header.HookEntry[hook] = uint32(len(rules))
		if hook == unix.NF_INET_LOCAL_OUT {
			add(destinedFor(native.OwnAddresses), nil, stay)
			add(iptEntry{Protocol: unix.IPPROTO_TCP}, nil, leave)
			add(iptEntry{Protocol: unix.IPPROTO_UDP}, named("udp", iptUDP{Source: [2]uint16{0, math.MaxUint16}, Destination: [2]uint16{53, 53}}), leave)
		}
		header.Underflow[hook] = uint32(len(rules))
		add(iptEntry{}, nil, stay)
	}
	add(iptEntry{}, nil, named("ERROR", [32]byte{'E', 'R', 'R', 'O', 'R'}))
	header.Size, header.Counters = uint32(len(rules)), header.Entries
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_ICMP)
	if err != nil {
		return fmt.Errorf("open iptables: %w", err)
	}
	defer unix.Close(socket)
	if err := unix.SetsockoptString(socket, unix.SOL_IP, iptSetReplace, string(append(encode(header), rules...))); err != nil {
		return fmt.Errorf("add the iptables rules: %w", err)
	}
	return routeAllToLoopback()
}

// routeAllToLoopback needs no route, which gVisor would not take: all of an address's subnet is loopback's.
func routeAllToLoopback() error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	return native.AddToLoopback(conn, unix.AF_INET, netip.PrefixFrom(native.SecondAddress, 0))
}

// named is a match or a target.
func named(name string, data any) []byte {
	head := iptHeader{Size: uint16(binary.Size(iptHeader{}) + binary.Size(data))}
	copy(head.Name[:], name)
	return append(encode(head), encode(data)...)
}

func destinedFor(prefix netip.Prefix) iptEntry {
	return iptEntry{Destination: prefix.Addr().As4(), DestinationMask: [4]byte(net.CIDRMask(prefix.Bits(), 32))}
}

func encode(fixedSize any) []byte {
	data, _ := binary.Append(nil, binary.NativeEndian, fixedSize) // it fails only for other types
	return data
}
