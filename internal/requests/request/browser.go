package request

import "strings"

var (
	origin        = HeaderName("Origin")
	referer       = HeaderName("Referer")
	fetchSite     = HeaderName("Sec-Fetch-Site")
	fetchDest     = HeaderName("Sec-Fetch-Dest")
	requestMethod = HeaderName("Access-Control-Request-Method")
)

// OpensPage reports whether r is a navigation or the submission of a form. A
// browser shows the answer to either, so either can be challenged.
func (r *Request) OpensPage() bool {
	return (r.Method == "GET" || r.Method == "POST") && r.acceptsHTML()
}

// Asset reports whether r looks like something that a browser fetches for a page,
// such as an image. Over plain HTTP, only its Referer tells a script from a program.
func (r *Request) Asset() bool {
	offers := r.Header(accept)
	if r.Method != "GET" || offers == "" || r.acceptsHTML() {
		return false
	}
	return strings.HasPrefix(offers, "image/") || strings.HasPrefix(offers, "text/css") ||
		r.Header(fetchDest) != "" || r.Header(referer) != "" && !r.Foreign()
}

// OriginHeader returns the origin of the page that made the request, if the browser names it.
func (r *Request) OriginHeader() string { return r.Header(origin) }

// Preflight reports whether r asks whether a script may make a cross-origin request.
func (r *Request) Preflight() bool {
	return r.Method == "OPTIONS" && r.OriginHeader() != "" && r.Header(requestMethod) != ""
}

// Foreign reports whether a page of another origin led to r. Over plain HTTP
// browsers tell less, and a POST is then foreign unless it shows that it is not.
func (r *Request) Foreign() bool {
	site, source := r.Header(fetchSite), r.OriginHeader()
	if source == "" {
		source = r.Header(referer)
	}
	switch {
	case site == "none", site == "" && source == "":
		return r.Method != "GET"
	case site != "":
		return site != "same-origin"
	}
	_, host, _ := strings.Cut(source, "://")
	host, _, _ = strings.Cut(host, "/")
	return !strings.EqualFold(host, r.Host)
}
