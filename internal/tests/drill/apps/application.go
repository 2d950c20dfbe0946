package main

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// application is a real program, and what its users ask of it.
type application struct {
	start func(host) (addr string)
	// A browser loads the assets after each page.
	pages, assets []*route
	// calls are those of API clients.
	calls []*route
	forms []*route
}

func (a *application) ordinaryRoutes() []*route {
	return slices.Concat(a.pages, a.assets, a.calls, a.forms)
}

// route is a kind of request. In its texts, {id} stands for a number from 1 to
// ids, and {any} for one that does not repeat.
type route struct {
	target string
	ids    int
	// form, if set, is the body of a POST.
	form string
	// accept is the header Accept. The default is a browser's for a page.
	accept string
	// want is in the right answer's body, or in its Location if it redirects.
	want     string
	redirect bool
	// whole reports whether a body has its end, where want cannot tell.
	whole func(body []byte) bool
}

const (
	acceptPage = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
	acceptAny  = "*/*"
)

func asset(target, want string) *route { return &route{target: target, accept: acceptAny, want: want} }

func endsPage(body []byte) bool { return bytes.HasSuffix(bytes.TrimSpace(body), []byte("</html>")) }

// request returns the route with its numbers filled in from a random one.
func (r *route) request(random uint32) *route {
	fill := strings.NewReplacer("{id}", strconv.Itoa(1+int(random>>1)%max(1, r.ids)), "{any}", fmt.Sprint(random)).Replace
	filled := *r
	filled.target, filled.form, filled.want, filled.accept = fill(r.target), fill(r.form), fill(r.want), cmp.Or(r.accept, acceptPage)
	return &filled
}

// check says what is wrong with an answer.
func (r *route) check(a answer) error {
	status, text := http.StatusOK, a.body
	if r.redirect {
		status, text = http.StatusFound, []byte(a.header.Get("Location"))
	}
	switch {
	case a.err != nil:
		return fmt.Errorf("%s: %w", r.target, a.err)
	case a.status != status:
		return fmt.Errorf("%s: status %d", r.target, a.status)
	case !bytes.Contains(text, []byte(r.want)):
		return fmt.Errorf("%s: the answer lacks %q", r.target, r.want)
	case r.whole != nil && !r.whole(a.body):
		return fmt.Errorf("%s: the answer is cut short", r.target)
	}
	return nil
}
