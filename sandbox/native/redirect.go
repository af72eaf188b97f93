package native

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"sbx/sandbox"
)

// redirect makes the kernel bring to sandbox.ProxyPort whatever a program sends elsewhere
// than to the container itself. The seal does not depend on it: there is only loopback.
func redirect() error {
	// The socket is left to its finalizer: closing it right after a commit waits for an RCU
	// grace period. It is not inherited, and is of no use once privileges are dropped.
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return fmt.Errorf("open nftables: %w", err)
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "sbx"})
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "output", Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	stay := []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}
	toProxy := []expr.Any{
		&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, sandbox.ProxyPort)},
		&expr.Redir{RegisterProtoMin: 1},
	}
	for _, rule := range [][]expr.Any{
		slices.Concat(destinedFor(OwnAddresses), stay),
		slices.Concat(destinedFor(netip.PrefixFrom(netip.IPv6Loopback(), 128)), stay),
		slices.Concat(metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_TCP), toProxy),
		slices.Concat(metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_UDP), []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
			&expr.Cmp{Register: 1, Data: []byte{0, 53}},
		}, toProxy),
	} {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("add the nftables rules: %w", err)
	}
	return routeAllToLoopback()
}

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func metaIs(key expr.MetaKey, value byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{value}}}
}

func destinedFor(prefix netip.Prefix) []expr.Any {
	family, offset := byte(unix.NFPROTO_IPV4), uint32(16)
	if prefix.Addr().Is6() {
		family, offset = unix.NFPROTO_IPV6, 24
	}
	mask := net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())
	size := uint32(len(mask))
	return append(metaIs(expr.MetaKeyNFPROTO, family),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: size, Mask: mask, Xor: make([]byte, size)},
		&expr.Cmp{Register: 1, Data: prefix.Masked().Addr().AsSlice()})
}

// SecondAddress is one more for loopback, without which glibc's AI_ADDRCONFIG takes IPv4 to be missing.
var SecondAddress = sandbox.NamedAddresses.Addr().Prev()

// OwnAddresses is the part of loopback that stays inside.
var OwnAddresses = netip.PrefixFrom(loopback4, sandbox.NamedAddresses.Bits()).Masked()

const loopbackIndex = 1

// routeAllToLoopback lets a connection to any address get as far as the redirect.
func routeAllToLoopback() error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := routeFamily(conn, unix.AF_INET, loopback4, SecondAddress); err != nil {
		return fmt.Errorf("add a route: %w", err)
	}
	_ = routeFamily(conn, unix.AF_INET6, netip.IPv6Loopback(), netip.MustParseAddr("fe80::1")) // IPv6 may be turned off
	return nil
}

func routeFamily(conn *netlink.Conn, family byte, source, second netip.Addr) error {
	rtmsg := []byte{family, 0, 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0}
	return errors.Join(
		create(conn, unix.RTM_NEWROUTE, rtmsg, netlink.Attribute{Type: unix.RTA_OIF, Data: binary.NativeEndian.AppendUint32(nil, loopbackIndex)},
			netlink.Attribute{Type: unix.RTA_PREFSRC, Data: source.AsSlice()}),
		AddToLoopback(conn, family, netip.PrefixFrom(second, second.BitLen())))
}

// AddToLoopback gives loopback one more address.
func AddToLoopback(conn *netlink.Conn, family byte, address netip.Prefix) error {
	ifaddrmsg := binary.NativeEndian.AppendUint32([]byte{family, byte(address.Bits()), unix.IFA_F_NODAD, unix.RT_SCOPE_HOST}, loopbackIndex)
	return create(conn, unix.RTM_NEWADDR, ifaddrmsg, netlink.Attribute{Type: unix.IFA_LOCAL, Data: address.Addr().AsSlice()})
}

func create(conn *netlink.Conn, kind netlink.HeaderType, head []byte, attributes ...netlink.Attribute) error {
	tail, err := netlink.MarshalAttributes(attributes)
	if err != nil {
		return err
	}
	header := netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | netlink.Create}
	_, err = conn.Execute(netlink.Message{Header: header, Data: slices.Concat(head, tail)})
	return err
}
