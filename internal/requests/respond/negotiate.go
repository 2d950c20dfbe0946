package respond

import (
	"strings"

	"github.com/ccguard/ccguard/internal/requests/request"
)

var accept, requestType = request.HeaderName("Accept"), request.HeaderName(contentType)

// longestAccept bounds the work on a refusal. Browsers send under 200 bytes.
const longestAccept = 512

// formats is what a client would take instead of plain text.
type formats struct {
	// html is set if the client names HTML and ranks nothing above it, as a
	// browser does. A feed reader may take HTML, but would rather have a feed.
	html bool
	json bool
}

func negotiate(r *request.Request) formats {
	header := r.Header(accept)
	header = header[:min(len(header), longestAccept)]
	if strings.HasPrefix(header, "text/html,") && !strings.Contains(header, "json") { // as every browser writes it
		return formats{html: true}
	}
	var best, html, json int
	for item := range strings.SplitSeq(header, ",") {
		mediaType, parameters, _ := strings.Cut(item, ";")
		mediaType = strings.TrimSpace(mediaType)
		q := weight(parameters)
		best = max(best, q)
		switch {
		case strings.EqualFold(mediaType, "text/html"):
			html = q
		case strings.EqualFold(mediaType, "application/json"), strings.HasSuffix(mediaType, "+json"):
			json = max(json, q)
		}
	}
	if html+json == 0 {
		return formats{}
	}
	return formats{html: html == best, json: json > 0}
}

// weight returns the q parameter in thousandths.
func weight(parameters string) int {
	for parameter := range strings.SplitSeq(parameters, ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(parameter), "=")
		if !strings.EqualFold(name, "q") || !strings.HasPrefix(value, "0") {
			continue
		}
		q := 0
		for i := len("0."); i < len("0.000"); i++ {
			q *= 10
			if i < len(value) && value[i]-'0' <= 9 {
				q += int(value[i] - '0')
			}
		}
		return q
	}
	return 1000
}
