package forwardauth

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/ccguard/ccguard/core"
)

const forwardedFor = "x-forwarded-for"

// unixPeer is how nginx writes a peer that has no address.
const unixPeer = "unix:"

var (
	errNoPeer   = errors.New("the proxy must end X-Forwarded-For with the address of its peer")
	errNoTarget = errors.New("the proxy must send X-Forwarded-Method and X-Forwarded-Uri")
)

// describe returns the request that a call asks about.
func (c *conn) describe(policy string) (view core.Request, err error) {
	view = core.Request{
		Method: c.value("x-forwarded-method"), Host: c.value("x-forwarded-host"), Target: c.value("x-forwarded-uri"),
		HeaderFunc: c.original, Policy: policy,
	}
	if _, peer := cutLastHop(c.value(forwardedFor)); peer != unixPeer {
		if view.Peer, err = netip.ParseAddr(peer); err != nil {
			return view, errNoPeer
		}
	}
	return view, nil
}

// originalLines returns the lines of a header as the proxy received them. So
// trusted_proxies means the same as at any other door.
func (c *conn) originalLines(name string) []string {
	lines := c.lines(name)
	if last := len(lines) - 1; name == forwardedFor && last >= 0 {
		if lines[last], _ = cutLastHop(lines[last]); lines[last] == "" {
			return lines[:last]
		}
	}
	return lines
}

func cutLastHop(line string) (before, hop string) {
	comma := strings.LastIndexByte(line, ',')
	return line[:max(comma, 0)], trim(line[comma+1:])
}
