package origin

import (
	"net/http"
	"strings"
	"time"
)

// Route is a kind of request that the origin serves.
type Route struct {
	Method string
	// Pattern is a target, with a %d wherever a number goes.
	Pattern string
	// Size is the length of the answer's body.
	Size int

	cost        time.Duration // the mean time that it takes a worker
	status      int
	contentType string
}

const (
	html   = "text/html; charset=utf-8"
	json   = "application/json"
	binary = "application/octet-stream"

	smallBody = 512
	// LargeBody is more than a proxy buffers for a client that reads slowly.
	LargeBody = 2 << 20
	// A stream or a WebSocket carries this many messages, evenly over StreamTime.
	messages   = 16
	StreamTime = 8 * time.Second
	// A long poll is answered after a time between these.
	shortestPoll, LongestPoll = 2 * time.Second, 10 * time.Second

	event = "data: tick\n\n"
	frame = "\x81\x04tick" // a WebSocket text message
)

// The origin's routes.
var (
	Style    = &Route{"GET", "/static/%d.css", smallBody, 2 * time.Millisecond, 200, "text/css"}
	Script   = &Route{"GET", "/static/%d.js", smallBody, 2 * time.Millisecond, 200, "text/javascript"}
	Image    = &Route{"GET", "/static/%d.jpg", smallBody, 2 * time.Millisecond, 200, "image/jpeg"}
	Health   = &Route{"GET", "/healthz", smallBody, 2 * time.Millisecond, 200, json}
	Item     = &Route{"GET", "/api/items/%d", smallBody, 10 * time.Millisecond, 200, json}
	List     = &Route{"GET", "/api/orders?page=%d", smallBody, 20 * time.Millisecond, 200, json}
	Webhook  = &Route{"POST", "/webhooks/%d", smallBody, 20 * time.Millisecond, 200, json}
	Missing  = &Route{"GET", "/admin/%d.php", smallBody, 20 * time.Millisecond, 404, html}
	Page     = &Route{"GET", "/article/%d", smallBody, 40 * time.Millisecond, 200, html}
	Form     = &Route{"POST", "/comment/%d", smallBody, 60 * time.Millisecond, 200, html}
	BadLogin = &Route{"POST", "/login?try=%d", smallBody, 100 * time.Millisecond, 401, html}
	Commit   = &Route{"GET", "/commit/%d", smallBody, 200 * time.Millisecond, 200, html}
	Search   = &Route{"GET", "/search?s=%d", smallBody, 400 * time.Millisecond, 200, html}
	Report   = &Route{"GET", "/report/%d", smallBody, time.Second, 200, html}
	Export   = &Route{"GET", "/export/%d", LargeBody, time.Second, 200, "text/csv"}
	Snapshot = &Route{"GET", "/snapshot/%d.tar", smallBody, 2300 * time.Millisecond, 200, binary}
	Archive  = &Route{"GET", "/archive/%d.tar", smallBody, 15 * time.Second, 200, binary}
	// Miss is an item that is in no cache.
	Miss = &Route{"GET", "/api/items/%d-0", smallBody, 800 * time.Millisecond, 200, json}

	Socket   = &Route{"GET", "/socket/%d", messages * len(frame), 5 * time.Millisecond, 101, ""}
	Events   = &Route{"GET", "/events/%d", messages * len(event), 5 * time.Millisecond, 200, "text/event-stream"}
	Poll     = &Route{"GET", "/poll?after=%d", smallBody, 5 * time.Millisecond, 200, json}
	Upload   = &Route{"POST", "/upload/%d", smallBody, 60 * time.Millisecond, 200, json}
	Download = &Route{"GET", "/files/%d.zip", LargeBody, 5 * time.Millisecond, 200, binary}
)

var routes = []*Route{
	Style, Script, Image, Health, Miss, Item, List, Webhook, Page, Form, BadLogin, Commit,
	Report, Export, Snapshot, Archive, Socket, Events, Poll, Upload, Download,
}

// IsPage reports whether a browser would navigate to the route.
func (r *Route) IsPage() bool { return r.contentType == html }

// routeOf takes any path with the parameter s for a search, as WordPress does.
func routeOf(r *http.Request) *Route {
	if strings.HasPrefix(r.URL.RawQuery, "s=") {
		return Search
	}
	for _, route := range routes {
		before, after, _ := strings.Cut(route.Pattern, "%d")
		if strings.HasPrefix(r.RequestURI, before) && strings.HasSuffix(r.RequestURI, after) {
			return route
		}
	}
	return Missing
}
