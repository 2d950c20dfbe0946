package forwardauth

import (
	"errors"
	"net/http"
	"net/netip"
	"strings"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/requests/request"
)

const forwardedFor = "X-Forwarded-For"

var (
	errNoPeer   = errors.New("the proxy must end X-Forwarded-For with the address of its peer")
	errNoTarget = errors.New("the proxy must send X-Forwarded-Method and X-Forwarded-Uri")
)

// describe returns the request that a call asks about.
func describe(call *http.Request) (view core.Request, err error) {
	h := call.Header
	view = core.Request{
		Method: lastLine(h, "X-Forwarded-Method"), Host: lastLine(h, "X-Forwarded-Host"), Target: lastLine(h, "X-Forwarded-Uri"),
		Headers: h, Policy: strings.TrimPrefix(call.URL.Path, "/"), MaxWait: longestWait,
	}
	(*request.Request)(&view).ExpectNoReport()
	if view.Peer, err = netip.ParseAddr(takeLastHop(h)); err != nil {
		return view, errNoPeer
	}
	if view.Method == "" || view.Target == "" {
		return view, errNoTarget
	}
	return view, nil
}

// lastLine returns a header's last line, which is the proxy's own if it adds one.
func lastLine(h http.Header, name string) string {
	if lines := h[name]; len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

// takeLastHop leaves X-Forwarded-For as the proxy received it, so that
// trusted_proxies means the same as at any other door.
func takeLastHop(h http.Header) string {
	line, lines := lastLine(h, forwardedFor), h[forwardedFor]
	comma := strings.LastIndexByte(line, ',')
	if comma > 0 {
		lines[len(lines)-1] = line[:comma]
	} else if len(lines) > 0 {
		h[forwardedFor] = lines[:len(lines)-1]
	}
	return strings.TrimSpace(line[comma+1:])
}
