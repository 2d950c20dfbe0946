package accesslog

import "github.com/ccguard/ccguard/internal/requests/request"

// View presents entries to the engine. It is the log's front door.
type View struct {
	entry *Entry
	one   [1]string
}

// Request returns e as a request that is valid until the next call.
func (v *View) Request(e *Entry) request.Request {
	v.entry = e
	return request.Request{Peer: e.Peer, Client: e.Client, Method: e.Method, Host: e.Host, Target: e.Target, Headers: v}
}

// Values implements request.Headers.
func (v *View) Values(name request.Name) []string {
	e := v.entry
	if e.headers != nil {
		return e.headers[name.Canonical]
	}
	switch name.Canonical {
	case "Referer":
		v.one[0] = e.Referer
	case "User-Agent":
		v.one[0] = e.UserAgent
	case "X-Forwarded-For":
		v.one[0] = e.ForwardedFor
	default:
		return nil
	}
	if v.one[0] == "" {
		return nil
	}
	return v.one[:]
}
