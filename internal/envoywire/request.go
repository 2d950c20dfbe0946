package envoywire

// The tags of envoy.service.auth.v3.CheckRequest and the messages within it.
const (
	checkAttributes = 1<<3 | delimited

	attributesSource     = 1<<3 | delimited
	attributesRequest    = 4<<3 | delimited
	attributesExtensions = 10<<3 | delimited

	peerAddress     = 1<<3 | delimited
	addressSocket   = 1<<3 | delimited
	addressPipe     = 2<<3 | delimited
	addressInternal = 3<<3 | delimited
	socketAddress   = 2<<3 | delimited

	requestHTTP   = 2<<3 | delimited
	httpMethod    = 2<<3 | delimited
	httpHeaders   = 3<<3 | delimited
	httpPath      = 4<<3 | delimited
	httpHost      = 5<<3 | delimited
	httpHeaderMap = 13<<3 | delimited

	headerMapHeaders = 1<<3 | delimited
	headerKey        = 1<<3 | delimited
	headerValue      = 2<<3 | delimited
	headerRawValue   = 3<<3 | delimited
)

// policyExtension is the context extension by which a route names its policy.
const policyExtension = "policy"

// CheckRequest is what Envoy tells of a request.
// One that is reused allocates nothing.
type CheckRequest struct {
	// Peer is the connection's IP address, or empty if it has none.
	Peer               string
	Method, Host, Path string
	// Policy is the route's context extension of that name.
	Policy string

	// Most policies read no header, so they stay in http until one is asked for.
	http    [][]byte
	headers []header
	values  []string
	bad     bool
}

type header struct {
	name, value string
	// raw tells a line of header_map from an entry of the headers map.
	raw bool
}

// Scan overwrites c with the CheckRequest in message.
func (c *CheckRequest) Scan(message []byte) error {
	*c = CheckRequest{http: c.http[:0], headers: c.headers[:0], values: c.values}
	for check := (fields{rest: message, bad: &c.bad}); check.seek(checkAttributes); {
		for f := check.message(); f.next(); {
			switch f.tag {
			case attributesSource:
				c.scanPeer(f.message())
			case attributesRequest:
				for r := f.message(); r.seek(requestHTTP); {
					c.scanHTTP(r.message())
				}
			case attributesExtensions:
				if e := c.scanHeader(f.bytes, false); e.name == policyExtension {
					c.Policy = e.value
				}
			}
		}
	}
	if c.bad {
		return ErrMalformed
	}
	return nil
}

func (c *CheckRequest) scanPeer(peer fields) {
	for peer.seek(peerAddress) {
		for address := peer.message(); address.next(); {
			switch address.tag {
			case addressSocket:
				for socket := address.message(); socket.seek(socketAddress); {
					c.Peer = socket.text()
				}
			case addressPipe, addressInternal:
				c.Peer = ""
			}
		}
	}
}

func (c *CheckRequest) scanHTTP(f fields) {
	c.http = append(c.http, f.rest)
	for f.next() {
		switch f.tag {
		case httpMethod:
			c.Method = f.text()
		case httpPath:
			c.Path = f.text()
		case httpHost:
			c.Host = f.text()
		}
	}
}

// Values returns the lines of the header with the given lower-case name, from
// whichever encoding Envoy used.
func (c *CheckRequest) Values(name string) []string {
	if len(c.http) > 0 {
		c.scanHeaders()
	}
	c.values = c.values[:0]
	for i := range c.headers {
		if h := &c.headers[i]; h.name == name {
			if !h.raw {
				c.values = c.values[:0] // a map holds a key once
			}
			c.values = append(c.values, h.value)
		}
	}
	if len(c.values) == 0 {
		return nil
	}
	return c.values
}

// scanHeaders moves the headers from c.http to c.headers. It is too late to
// fail the message, so a malformed header keeps what could be read of it.
func (c *CheckRequest) scanHeaders() {
	for _, message := range c.http {
		for f := (fields{rest: message, bad: &c.bad}); f.next(); {
			switch f.tag {
			case httpHeaders:
				c.headers = append(c.headers, c.scanHeader(f.bytes, false))
			case httpHeaderMap:
				for line := f.message(); line.seek(headerMapHeaders); {
					c.headers = append(c.headers, c.scanHeader(line.bytes, true))
				}
			}
		}
	}
	c.http = c.http[:0]
}

// scanHeader reads a HeaderValue if raw is set, and otherwise an entry of a map
// of strings, whose two fields have the same tags.
func (c *CheckRequest) scanHeader(b []byte, raw bool) header {
	// Nearly every header is a short name and then a short value.
	if len(b) > 1 && len(b) < 0x80 && uint64(b[0]) == headerKey {
		if at := 2 + int(b[1]); at+1 < len(b) && int(b[at+1]) == len(b)-at-2 {
			if tag := uint64(b[at]); tag == headerValue || raw && tag == headerRawValue {
				return header{view(b[2:at]), view(b[at+2:]), raw}
			}
		}
	}
	h := header{raw: raw}
	var rawValue string
	for f := (fields{rest: b, bad: &c.bad}); f.next(); {
		switch f.tag {
		case headerKey:
			h.name = f.text()
		case headerValue:
			h.value = f.text()
		case headerRawValue:
			rawValue = f.text()
		}
	}
	if raw && rawValue != "" {
		h.value = rawValue
	}
	return h
}
