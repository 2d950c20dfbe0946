package config

import (
	"cmp"
	"maps"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/crawler"
)

// validateMatches checks the blocks of a `match` or `skip`.
func validateMatches(setting string, blocks []Match, placeholders bool) error {
	for i := range blocks {
		if err := blocks[i].validate(setting, placeholders, 0); err != nil {
			return err
		}
	}
	return nil
}

// Validate checks one set of conditions, allowing placeholders in `listed`.
func (m *Match) Validate() error { return m.validate("match", true, 0) }

func (m *Match) validate(setting string, placeholders bool, depth int) error {
	if m.empty() {
		return fault(setting, "%s has no condition, so every request would fit; add a line such as `path /login`, or remove it", setting)
	}
	if depth > maxMatchDepth {
		return fault(setting, "`not` nests at most %d deep; simplify the condition", maxMatchDepth)
	}
	err := cmp.Or(m.validateTarget(), m.validateHeaders(), m.ClientIP.validate("client_ip"), m.validateChoices())
	for _, l := range m.Listed {
		err = cmp.Or(err, validateValuePart("listed", l.Part, placeholders))
		if l.File == "" {
			err = cmp.Or(err, fault("listed", "listed needs a file of values"))
		}
	}
	for i := range m.Not {
		err = cmp.Or(err, m.Not[i].validate("not", placeholders, depth+1))
	}
	return err
}

func (m *Match) validateChoices() error {
	if _, err := crawler.Named(m.Crawler...); err != nil {
		return fault("crawler", "%v", err)
	}
	for part, values := range m.Choices() {
		for _, value := range values {
			if _, err := part.ParseValue(value); err != nil {
				return fault(part.String(), "%v", err)
			}
		}
	}
	return nil
}

func (m *Match) empty() bool {
	for _, condition := range reflect.ValueOf(*m).Fields() {
		if condition.Len() > 0 {
			return false
		}
	}
	return m.Query == nil
}

func (m *Match) validateTarget() error {
	for _, path := range m.Path {
		if !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "*") {
			return fault("path", "the path %.60q would never match; start it with / or *", path)
		}
	}
	for _, method := range m.Method {
		if !tokenSyntax.MatchString(method) {
			return fault("method", "%.60q is not a method; write ones such as GET POST, with spaces between them", method)
		}
	}
	for _, host := range m.Host {
		if host == "" || strings.ContainsAny(host, "/,") {
			return fault("host", "%.60q is not a host; write ones such as example.com *.example.com, with spaces between them", host)
		}
		if _, _, err := net.SplitHostPort(host); err == nil {
			return fault("host", "the host %.60q would never match, since hosts are compared without their port; remove the port", host)
		}
	}
	err := cmp.Or(literal("path", m.Path), literal("host", m.Host), compiles("path_regexp", m.PathRegexp))
	for _, name := range slices.Sorted(maps.Keys(m.Query)) {
		err = cmp.Or(err, literal("query", m.Query[name]))
	}
	return err
}

func (m *Match) validateHeaders() (err error) {
	for _, name := range slices.Sorted(maps.Keys(m.Header)) {
		err = cmp.Or(err, headerName("header", name), literal("header", m.Header[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(m.HeaderRegexp)) {
		err = cmp.Or(err, headerName("header_regexp", name), compiles("header_regexp", m.HeaderRegexp[name]))
	}
	return err
}

func headerName(setting, name string) error {
	if tokenSyntax.MatchString(name) {
		return nil
	}
	return fault(setting, "%.60q is not a header name; write one such as User-Agent, without a colon", name)
}

func compiles(setting, pattern string) error {
	_, err := RegexpSize(setting, pattern)
	return err
}

var placeholderSyntax = regexp.MustCompile(`\{[A-Za-z][\w.-]*\}`)

// literal refuses placeholders, which Caddy's matchers expand and these, being the same on every front door, cannot.
func literal(setting string, values []string) error {
	for _, value := range values {
		if found := placeholderSyntax.FindString(value); found != "" {
			return fault(setting, "%s does not expand %.60s; write the value out, use {$NAME} for an environment variable, or put a Caddy matcher on the directive", setting, found)
		}
	}
	return nil
}
