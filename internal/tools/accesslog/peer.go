package accesslog

import (
	"net/netip"
	"slices"
	"strings"
)

// setPeer reads the words before the time of a common or combined line,
//
//	[a collector's prefix] [vhost:port] [forwarded, for,] peer ident user
//
// and reports whether they have that shape.
func (e *Entry) setPeer(head string) bool {
	if peer, plain := strings.CutSuffix(head, " - - "); plain && strings.IndexByte(peer, ' ') < 0 {
		if e.Peer = parseAddress(peer); e.Peer.IsValid() {
			e.Holds |= Address
			return true
		}
	}
	var room [16]string
	words := room[:0]
	for word := range strings.FieldsSeq(head) {
		words = append(words, word)
	}
	at := findPeer(words)
	if at < 0 {
		return false
	}
	first := at
	for first > 0 && strings.HasSuffix(words[first-1], ",") && lastHop(strings.TrimSuffix(words[first-1], ",")).IsValid() {
		first--
	}
	if first < at || strings.Contains(words[at], ",") {
		e.ForwardedFor, e.Holds = strings.Join(words[first:at+1], " "), e.Holds|ForwardedFor
	}
	if first > 0 && isVirtualHost(words[first-1], first == 1) {
		e.Host, e.Holds = words[first-1], e.Holds|Host
	}
	switch peer := words[at]; {
	case peer == "-":
		return true
	case peer == "unix:":
	case peerAddress(peer).IsValid():
		e.Peer = peerAddress(peer)
	default:
		e.Peer, e.PeerName = StandIn(peer), peer
	}
	e.Holds |= Address
	return true
}

// findPeer returns the index of the peer, or -1 rather than a guess. The user
// name is the client's own text and may be several words, so an address is
// looked for from the left, before the dash that stands for ident.
func findPeer(words []string) int {
	last := len(words) - 3
	beforeDash := func(from int) int {
		for i := from; i <= last; i++ {
			if words[i+1] == "-" && (words[i] == "unix:" || peerAddress(words[i]).IsValid()) {
				return i
			}
		}
		return -1
	}
	if at := beforeDash(0); at >= 0 {
		// In "192.0.2.1 - - - 192.0.2.2 - -" the first may be a syslog host with no program's name.
		if words[at+2] == "-" && beforeDash(at+1) >= 0 {
			return -1
		}
		return at
	}
	switch {
	case last < 0:
		return -1
	case peerAddress(words[last]).IsValid():
		return last
	case isHostName(words[last], last == 0 || last == 1 && strings.Contains(words[0], ":")):
		return last
	case words[1] == "-" && isHostName(words[0], last == 0):
		return 0
	case slices.Equal(words[last:last+2], []string{"-", "-"}):
		return last
	}
	return -1
}

// peerAddress reads an address, or the last of a list.
func peerAddress(word string) netip.Addr {
	if strings.IndexByte(word, '.') < 0 && strings.Count(word, ":") < 2 {
		return netip.Addr{}
	}
	return withoutPrefix(word, lastHop)
}

// withoutPrefix reads the longest end of a word that is an address, since grep joins a file's name to a line with no space.
func withoutPrefix(word string, parse func(string) netip.Addr) netip.Addr {
	for range maxJoined {
		end := strings.IndexAny(word, ":|")
		if a := parse(word); a.IsValid() || end < 0 {
			return a
		}
		word = word[end+1:]
	}
	return netip.Addr{}
}

// maxJoined allows for a name with colons of its own, such as a time.
const maxJoined = 8

// isHostName takes a name with no dot only where it cannot be a word of a prefix.
func isHostName(word string, bare bool) bool {
	return strings.ContainsFunc(word, isLetter) && (bare || word == "localhost" || strings.Contains(word, ".")) &&
		!strings.ContainsFunc(word, func(r rune) bool { return !isLetter(r) && (r < '0' || r > '9') && r != '.' && r != '-' && r != '_' })
}

func isLetter(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' }

func isVirtualHost(word string, bare bool) bool {
	if name, port, ok := strings.Cut(word, ":"); ok && port != "" && strings.Trim(port, "0123456789") == "" {
		word, bare = name, true
	}
	return isHostName(word, bare) || parseAddress(word).IsValid()
}
