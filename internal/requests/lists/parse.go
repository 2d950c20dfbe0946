package lists

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// parseNetworks reads an address list in any of its published forms. A line
// that says "allow" or "deny" must say the given verb; with none given, all such
// lines must say the same. member, if set, names the part of a JSON document to read.
func parseNetworks(text []byte, verb, member string) ([]network, error) {
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		return parseJSON(text, member)
	}
	if member != "" {
		return nil, atLine(1, errors.New("this is not JSON, so it has no members; remove the # and what follows it"))
	}
	return parseRows(text, verb)
}

// entry is an address, a CIDR or a range. The zero value is none of these.
type entry struct {
	prefix      netip.Prefix
	first, last netip.Addr // of a range
}

func (e entry) valid() bool { return e.prefix.IsValid() || e.first.IsValid() }

func parseEntry(s string) (e entry) {
	if from, to, isRange := strings.Cut(s, "-"); isRange {
		first, last := parseAddr(from).Unmap(), parseAddr(to).Unmap()
		if first.BitLen() == last.BitLen() && first.Compare(last) <= 0 {
			e.first, e.last = first, last
		}
	} else if strings.Contains(s, "/") {
		e.prefix, _ = netip.ParsePrefix(s)
	} else if a := parseAddr(s); a.IsValid() {
		e.prefix = netip.PrefixFrom(a, a.BitLen())
	}
	return e
}

func parseAddr(s string) netip.Addr {
	if a, err := netip.ParseAddr(strings.TrimSpace(s)); err == nil && a.Zone() == "" {
		return a
	}
	return netip.Addr{}
}

// appendTo adds the fewest networks that make up the entry.
func (e entry) appendTo(networks []network) ([]network, error) {
	if e.prefix.IsValid() {
		networks = append(networks, networkOf(e.prefix))
	}
	for at := e.first; at.IsValid() && at.Compare(e.last) <= 0; {
		p := netip.PrefixFrom(at, at.BitLen())
		for p.Bits() > 0 {
			wider, _ := at.Prefix(p.Bits() - 1)
			if wider.Addr() != at || e.last.Less(lastOf(wider)) {
				break
			}
			p = wider
		}
		networks, at = append(networks, networkOf(p)), lastOf(p).Next()
	}
	if len(networks) > maxEntries {
		return nil, errTooMany
	}
	return networks, nil
}

func lastOf(p netip.Prefix) netip.Addr {
	b := p.Addr().AsSlice()
	for i := p.Bits() / 8; i < len(b); i++ {
		b[i] |= 0xff >> max(p.Bits()-8*i, 0)
	}
	a, _ := netip.AddrFromSlice(b)
	return a
}

func notAnEntry(s string) error {
	return fmt.Errorf("%.60q is not an address, a CIDR or a range; write one a line, such as 192.0.2.0/24", s)
}

var errTooMany = fmt.Errorf("a list may have at most %d entries", maxEntries)

// atLine starts an error with its line number, for the list's name to go before.
func atLine(line int, err error) error { return fmt.Errorf("%d: %w", line, err) }

// eachLine calls read with each line that is neither blank nor a # comment,
// trimmed, and stops at the first error.
func eachLine(text []byte, read func(number int, line string) error) error {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		var err error
		switch line = bytes.TrimSpace(line); {
		case len(line) > maxLineLength:
			err = fmt.Errorf("a line may be at most %d bytes", maxLineLength)
		case bytes.IndexByte(line, '\r') >= 0:
			err = errors.New("a carriage return in mid-line; end lines with LF or CRLF")
		case len(line) > 0 && line[0] != '#':
			err = read(number, string(line))
		}
		if err != nil {
			return atLine(number, err)
		}
	}
	return nil
}
