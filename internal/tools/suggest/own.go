package suggest

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/ranking"
)

// site learns the site's own names, to tell its background jobs from an attack.
type site struct {
	names ranking.Frequent
	text  []byte
}

// add takes the name from a served request: its host or, in a log with none, the page that an asset belongs to.
func (s *site) add(e *accesslog.Entry, asset bool) {
	name := e.Host
	if name == "" && asset {
		_, name, _ = strings.Cut(e.Referer, "://")
		name, _, _ = strings.Cut(name, "/")
	}
	if name != "" && served(e.Status) {
		s.text = append(s.text[:0], name...)
		s.names.Add(s.text)
	}
}

var urlHost = regexp.MustCompile(`https?://([\w.-]+)`)

// sent reports whether a visit seems to be the site calling itself. Its user
// agent then gives the site's own URL, as in "WordPress/6.7; https://example.com".
// Anyone can send that, so the rule file says what rests on it.
func (s *site) sent(v *visit) bool {
	found := urlHost.FindStringSubmatch(v.agent)
	return found != nil && slices.ContainsFunc(s.names.Top(), func(c ranking.Count) bool { return bareName(c.Text) == bareName(found[1]) })
}

func bareName(host string) string {
	return strings.TrimPrefix(strings.ToLower((&url.URL{Host: host}).Hostname()), "www.")
}
