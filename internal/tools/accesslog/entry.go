// Package accesslog reads the access logs of web servers and proxies as one
// stream of requests in order of arrival. Each line is recognised by its
// own shape, so formats may be mixed, unless a Layout is given.
package accesslog

import (
	"crypto/sha256"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// Entry is one request. Its strings are the client's own bytes, and views of
// the whole line: clone what you keep, and show it through Printable.
type Entry struct {
	// Time is when the request arrived.
	Time time.Time
	// Latency is how long the answer took, or Untimed.
	Latency time.Duration
	// Source is the index of the log, and Line counts from 1 within it.
	Source, Line int
	// Peer is the connection's address. It is invalid for a unix socket, and
	// when Holds lacks Address.
	Peer netip.Addr
	// PeerName is set when the log has a host name for the peer. Peer is then a
	// stand-in that no real client has.
	PeerName string
	// Client is the server's own idea of the client, where it logs one.
	Client netip.Addr
	// Method and Target are empty when the request line was junk.
	Method, Target string
	Host           string
	// Status is 0 when no response was sent.
	Status int
	// Holds says what the line's format records. A field that it records may
	// still be empty, when the request had none.
	Holds Fields

	Referer, UserAgent, ForwardedFor string
	// headers is for the formats that record more than those three.
	headers map[string][]string
}

// Untimed is the Latency of a request whose log does not record one.
const Untimed time.Duration = -1

// Fields is a set of things that a log can record about a request.
type Fields uint16

// The things that only some logs record.
const (
	Address Fields = 1 << iota
	Host
	Referer
	UserAgent
	ForwardedFor
	// OtherHeaders stands for all headers that have no field of their own.
	OtherHeaders
	// Credentials are the Cookie, Authorization and Proxy-Authorization headers.
	Credentials
	Latency
	// Fractions of a second in the time of arrival.
	Fractions
)

// HeaderField returns the field that records the header with this canonical name.
func HeaderField(canonical string) Fields {
	switch canonical {
	case "Host":
		return Host
	case "Referer":
		return Referer
	case "User-Agent":
		return UserAgent
	case "X-Forwarded-For":
		return ForwardedFor
	case "Cookie", "Authorization", "Proxy-Authorization":
		return Credentials
	}
	return OtherHeaders
}

// AppendEndpoint appends the method and the path as sent. It leaves out the
// query, which differs with every request of a flood and may hold secrets.
func (e *Entry) AppendEndpoint(dst []byte) []byte {
	if e.Method == "" {
		return append(dst, JunkEndpoint...)
	}
	path, _, _ := strings.Cut(e.Target, "?")
	return append(append(append(dst, e.Method...), ' '), path...)
}

// JunkEndpoint is the endpoint of a request whose request line was junk.
const JunkEndpoint = "(not HTTP)"

// NameOf returns the host name that the log has for a client, if any.
func (e *Entry) NameOf(client netip.Addr) string {
	if client == e.Peer {
		return e.PeerName
	}
	return ""
}

// written returns about when the line was written, which is the order of a file.
func (e *Entry) written() time.Time { return e.Time.Add(max(e.Latency, 0)) }

// setRequestLine reads "GET /path HTTP/1.1". Anything else, such as a TLS
// handshake sent to a plain port, leaves a request with no method or target.
func (e *Entry) setRequestLine(line string) {
	method, target, ok := strings.Cut(line, " ")
	if !ok || method == "" || method == "-" || strings.ContainsFunc(method, outsideMethod) {
		return
	}
	if i := strings.LastIndex(target, " HTTP/"); i >= 0 {
		target = target[:i]
	} else if !strings.HasPrefix(target, "/") && !strings.HasPrefix(target, "http://") && !strings.HasPrefix(target, "https://") {
		return
	}
	e.Method = method
	e.setTarget(target)
}

func outsideMethod(r rune) bool { return r <= ' ' || r > '~' }

// setTarget splits an absolute target into host and path, as servers do.
func (e *Entry) setTarget(target string) {
	e.Target = target
	if strings.HasPrefix(target, "/") {
		return
	}
	if _, rest, absolute := strings.Cut(target, "://"); absolute {
		e.Host, e.Target = rest, "/"
		if i := strings.IndexAny(rest, "/?"); i >= 0 {
			e.Host, e.Target = rest[:i], "/"+strings.TrimPrefix(rest[i:], "/")
		}
	}
}

// parseAddress reads an address with or without a port. It returns the invalid
// address for anything else.
func parseAddress(s string) netip.Addr {
	a, err := netip.ParseAddr(s)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(s)
		a = withPort.Addr()
	}
	return a.WithZone("").Unmap()
}

// StandIn returns an address for a client that the log gives none. It lies in
// 100::/8, which is reserved, and differs between names within the first 64 bits.
func StandIn(name string) netip.Addr {
	sum := sha256.Sum256([]byte(name))
	sum[0] = 0x01
	return netip.AddrFrom16([16]byte(sum[:]))
}

// orEmpty turns the dash that logs write for an absent value into "".
func orEmpty(s string) string {
	if s == "-" {
		return ""
	}
	return s
}

// maxShown is the most bytes of a client's text that Printable keeps.
const maxShown = 160

// Printable returns a short copy of a client's text in which quotes, controls,
// direction overrides and invalid UTF-8 are spelt as in a Go string.
func Printable(s string) string {
	quoted := strconv.Quote(s[:min(len(s), maxShown)])
	if quoted = quoted[1 : len(quoted)-1]; len(s) > maxShown {
		return quoted + "…"
	}
	return quoted
}
