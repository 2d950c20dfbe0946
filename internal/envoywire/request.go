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
)

// The context extensions by which a route names its policy and its origin.
const policyExtension, originExtension = "policy", "origin"

// CheckRequest is what Envoy tells of a request.
// One that is reused allocates nothing.
type CheckRequest struct {
	// Peer is the connection's IP address, or empty if it has none.
	Peer               string
	Method, Host, Path string
	// Policy and Origin are the route's context extensions of those names.
	Policy, Origin string

	// Most policies read no header, so they stay in http until one is asked for.
	http    [][]byte
	headers headerList
	bad     bool
}

// Scan overwrites c with the CheckRequest in message.
func (c *CheckRequest) Scan(message []byte) error {
	*c = CheckRequest{http: c.http[:0], headers: c.headers.emptied()}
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
				switch e := scanHeader(f.bytes, false, &c.bad); e.name {
				case policyExtension:
					c.Policy = e.value
				case originExtension:
					c.Origin = e.value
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
	return c.headers.lines(name)
}

// scanHeaders moves the headers from c.http to c.headers. It is too late to
// fail the message, so a malformed header keeps what could be read of it.
func (c *CheckRequest) scanHeaders() {
	for _, message := range c.http {
		for f := (fields{rest: message, bad: &c.bad}); f.next(); {
			switch f.tag {
			case httpHeaders:
				c.headers.all = append(c.headers.all, scanHeader(f.bytes, false, &c.bad))
			case httpHeaderMap:
				c.headers.scanMap(f.message())
			}
		}
	}
	c.http = c.http[:0]
}
