package crawler

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// Off is the resolver that verifies nobody.
const Off = "off"

// ParseResolver reads the address of a DNS server, whose port is 53 unless it says otherwise.
func ParseResolver(s string) (netip.AddrPort, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return netip.AddrPortFrom(addr, 53), nil
	}
	server, err := netip.ParseAddrPort(s)
	if err != nil || server.Port() == 0 {
		return server, fmt.Errorf("%.60q is not a DNS server's address; write one such as 192.0.2.53 or [2001:db8::53]:5353, or off", s)
	}
	return server, nil
}

// resolverFor returns the system's for "", and nil for Off.
func resolverFor(setting string) *net.Resolver {
	if setting == "" {
		return net.DefaultResolver
	}
	server, err := ParseResolver(setting)
	if err != nil {
		return nil
	}
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.String())
	}}
}

// confirm returns the engine that an address belongs to, if any. Whoever holds an address
// can give it any name, so the name must lead back to it. An error means that DNS did not say.
func confirm(ctx context.Context, dns *net.Resolver, addr netip.Addr) (Set, error) {
	hosts, err := dns.LookupAddr(ctx, addr.String())
	i := slices.IndexFunc(hosts, func(host string) bool { return owning(host) != 0 })
	if i < 0 {
		return 0, unlessNotFound(err)
	}
	family := "ip6"
	if addr.Is4() {
		family = "ip4"
	}
	found, err := dns.LookupNetIP(ctx, family, strings.TrimSuffix(hosts[i], ".")+".") // the dot keeps search domains out
	if !slices.ContainsFunc(found, func(a netip.Addr) bool { return a.Unmap() == addr }) {
		return 0, unlessNotFound(err)
	}
	return owning(hosts[i]), nil
}

func unlessNotFound(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return nil
	}
	return err
}
