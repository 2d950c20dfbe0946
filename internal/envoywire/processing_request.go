package envoywire

import (
	"strconv"
	"strings"
	"time"
)

// The tags of envoy.service.ext_proc.v3.ProcessingRequest and the messages within it.
const (
	processingAttributes = 9<<3 | delimited

	httpHeadersMap = 1<<3 | delimited
	httpHeadersEnd = 3<<3 | varint
)

// Phase is the part of an HTTP exchange that a ProcessingRequest tells of. Its
// value is the number of the field that holds that part.
type Phase uint8

// The phases. The bodies and the request's trailers lie between them.
const (
	RequestHeaders   Phase = 2
	ResponseHeaders  Phase = 3
	ResponseTrailers Phase = 7
)

// ProcessingRequest is one message of an ext_proc stream.
// One that is reused allocates nothing.
type ProcessingRequest struct {
	Phase Phase
	// Ended means that no body follows the headers.
	Ended bool
	// Source is the attribute source.address: "ip:port", or a socket's path.
	Source string

	cluster, route, virtualHost string

	headers headerList
	bad     bool
}

// Scan overwrites p with the ProcessingRequest in message.
func (p *ProcessingRequest) Scan(message []byte) error {
	*p = ProcessingRequest{headers: p.headers.emptied()}
	for f := (fields{rest: message, bad: &p.bad}); f.next(); {
		switch number := f.tag >> 3; {
		case f.tag == processingAttributes:
			for filter := f.message(); filter.seek(entryValue); {
				p.scanAttributes(filter.message())
			}
		case f.tag&7 == delimited && number >= uint64(RequestHeaders) && number <= uint64(ResponseTrailers):
			if Phase(number) != p.Phase {
				p.Phase, p.Ended, p.headers = Phase(number), false, p.headers.emptied()
			}
			if p.Phase <= ResponseHeaders {
				p.scanHeaders(f.message())
			}
		}
	}
	if p.bad || p.Phase == 0 {
		return ErrMalformed
	}
	return nil
}

func (p *ProcessingRequest) scanHeaders(f fields) {
	for f.next() {
		switch f.tag {
		case httpHeadersMap:
			p.headers.scanMap(f.message())
		case httpHeadersEnd:
			p.Ended = f.number != 0
		}
	}
}

func (p *ProcessingRequest) scanAttributes(f fields) {
	for f.seek(structFields) {
		switch f.key() {
		case "source.address":
			p.Source = f.stringValue()
		case "xds.cluster_name":
			p.cluster = f.stringValue()
		case "xds.route_name":
			p.route = f.stringValue()
		case "xds.virtual_host_name":
			p.virtualHost = f.stringValue()
		}
	}
}

// Values returns the lines of the header with the given lower-case name, valid until its next call.
func (p *ProcessingRequest) Values(name string) []string { return p.headers.lines(name) }

// Header returns the first line of a header, which may be a pseudo-header such as ":path".
func (p *ProcessingRequest) Header(name string) string { return p.headers.first(name) }

// Origin returns the best name that the attributes have for the backend. Envoy Gateway
// lets only the route's name through, which is its cluster's followed by "/match/…".
func (p *ProcessingRequest) Origin() string {
	switch {
	case p.cluster != "":
		return p.cluster
	case p.virtualHost != "":
		return p.virtualHost
	}
	cluster, _, _ := strings.Cut(p.route, "/match/")
	return cluster
}

// GatewayRoute returns the name of Envoy Gateway's HTTPRoute or GRPCRoute, if the
// route's name has the form "<kind>/<namespace>/<name>/rule/…".
func (p *ProcessingRequest) GatewayRoute() string {
	_, rest, _ := strings.Cut(p.route, "/")
	_, rest, _ = strings.Cut(rest, "/")
	if name, rest, _ := strings.Cut(rest, "/"); strings.HasPrefix(rest, "rule/") {
		return name
	}
	return ""
}

// Status returns a response's status.
func (p *ProcessingRequest) Status() int { return int(max(p.number(":status"), 0)) }

// Stream reports whether a response goes on for as long as there are events to send.
func (p *ProcessingRequest) Stream() bool { return isStream(p.Header("content-type")) }

// ContentLength returns -1 if the length is not declared.
func (p *ProcessingRequest) ContentLength() int64 { return p.number("content-length") }

// ServiceTime returns the time from the request's last byte to the response's header.
// It is negative if the origin gave no answer or gave it earlier, or if Envoy suppresses its own headers.
func (p *ProcessingRequest) ServiceTime() time.Duration {
	const most = int64(365 * 24 * time.Hour / time.Millisecond)
	return time.Duration(min(p.number("x-envoy-upstream-service-time"), most)) * time.Millisecond
}

func (p *ProcessingRequest) number(name string) int64 {
	if text := p.Header(name); text != "" {
		if n, err := strconv.ParseUint(text, 10, 63); err == nil {
			return int64(n)
		}
	}
	return -1
}
