package accesslog

import "github.com/ccguard/ccguard/internal/requests/request"

// View presents entries to the engine. It is the log's front door.
type View struct {
	entry *Entry
	one   [1]string
	// header is v.loggedHeader, kept since making it allocates.
	header func(string) []string
}

// Request returns e as a request that is valid until the next call.
func (v *View) Request(e *Entry) request.Request {
	v.entry = e
	r := request.Request{Peer: e.Peer, Client: e.Client, Method: e.Method, Host: e.Host, Target: e.Target, Headers: e.headers}
	if e.headers == nil {
		if v.header == nil {
			v.header = v.loggedHeader
		}
		r.HeaderFunc = v.header
	}
	return r
}

// loggedHeader returns one of the three headers that any log may hold.
func (v *View) loggedHeader(name string) []string {
	switch e := v.entry; name {
	case "referer":
		v.one[0] = e.Referer
	case "user-agent":
		v.one[0] = e.UserAgent
	case "x-forwarded-for":
		v.one[0] = e.ForwardedFor
	default:
		return nil
	}
	if v.one[0] == "" {
		return nil
	}
	return v.one[:]
}
