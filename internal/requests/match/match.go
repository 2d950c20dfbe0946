// Package match decides whether a request fits a rule's conditions. Each
// condition means what Caddy's matcher of that name means, on every front door.
package match

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/requests/dfa"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Set is a list of alternatives. An empty or nil Set fits no request.
type Set struct {
	anyOf []conditions
}

// conditions must all hold. They are plain fields and not closures or
// interfaces, through which the request would escape to the heap.
type conditions struct {
	methods    []string
	hosts      *hosts
	paths      *paths
	pathRegexp *dfa.Regexp
	headers    []header
	noQuery    bool
	query      []parameter
	networks   []*lists.Addresses
	values     []listed
	choices    []choice
	crawlers   crawler.Set
	not        []conditions
	// simple means that there are no conditions but methods, paths and not.
	simple bool
}

// Compile returns the set that fits a request when any of the given blocks does.
// The lists that they name come from library, which may be nil if they name none.
func Compile(anyOf []config.Match, library *lists.Library) (*Set, error) {
	all, err := compileAll(anyOf, library, false)
	return &Set{all}, err
}

// CompileExemption is Compile for conditions that a client gains by fitting, such as those of `skip`.
func CompileExemption(anyOf []config.Match, library *lists.Library) (*Set, error) {
	all, err := compileAll(anyOf, library, true)
	return &Set{all}, err
}

func compileAll(blocks []config.Match, library *lists.Library, exempts bool) ([]conditions, error) {
	all := make([]conditions, len(blocks))
	for i := range blocks {
		if err := all[i].compile(&blocks[i], library, exempts); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (c *conditions) compile(m *config.Match, library *lists.Library, exempts bool) (err error) {
	if err := refusePlaceholders(m); err != nil {
		return err
	}
	for _, method := range m.Method {
		c.methods = append(c.methods, strings.ToUpper(method))
	}
	if c.hosts, err = compileHosts(m.Host); err != nil {
		return err
	}
	if c.paths, err = compilePaths(m.Path); err != nil {
		return err
	}
	if m.PathRegexp != "" {
		if c.pathRegexp, err = dfa.Compile(m.PathRegexp); err != nil {
			return fmt.Errorf("path_regexp: %w", err)
		}
	}
	if c.headers, err = compileHeaders(m); err != nil {
		return err
	}
	c.noQuery = m.Query != nil && len(m.Query) == 0
	for name, values := range m.Query {
		c.query = append(c.query, parameter{name, values, slices.Contains(values, "*")})
	}
	if len(m.ClientIP) > 0 {
		c.networks = append(c.networks, lists.NewAddresses(m.ClientIP, nil))
	}
	if c.choices, err = compileChoices(m); err != nil {
		return err
	}
	if c.crawlers, err = crawler.Named(m.Crawler...); err != nil {
		return err
	}
	for _, l := range m.Listed {
		if err := c.compileListed(l, library, exempts); err != nil {
			return err
		}
	}
	c.simple = c.hosts == nil && c.pathRegexp == nil && !c.noQuery && c.crawlers == 0 && len(c.headers)+len(c.query)+len(c.networks)+len(c.values)+len(c.choices) == 0
	c.not, err = compileAll(m.Not, library, !exempts)
	return err
}

var placeholder = regexp.MustCompile(`\{.*\}`)

// refusePlaceholders finds the text that Caddy would expand for each request.
// Only Caddy could, and taken literally it would quietly never match.
func refusePlaceholders(m *config.Match) error {
	texts := slices.Concat(m.Path, m.Host, slices.Collect(maps.Keys(m.Query)))
	for _, values := range m.Header {
		texts = append(texts, values...)
	}
	for _, values := range m.Query {
		texts = append(texts, values...)
	}
	for _, text := range texts {
		if name := placeholder.FindString(text); name != "" {
			return fmt.Errorf("matchers here do not expand %.60q; write the value or {$VARIABLE}, or put a Caddy matcher on the directive", name)
		}
	}
	return nil
}

// Matches reports whether a request from the given client fits the set.
func (s *Set) Matches(r *request.Request, client netip.Addr) bool {
	return s != nil && anyHolds(s.anyOf, r, client)
}

func anyHolds(blocks []conditions, r *request.Request, client netip.Addr) bool {
	for i := range blocks {
		c := &blocks[i]
		if (len(c.methods) == 0 || slices.Contains(c.methods, r.Method)) && (c.paths == nil || c.paths.fit(r)) &&
			(c.simple || c.othersHold(r, client)) && (len(c.not) == 0 || !anyHolds(c.not, r, client)) {
			return true
		}
	}
	return false
}

// othersHold checks the conditions that are not simple, the cheap ones first.
func (c *conditions) othersHold(r *request.Request, client netip.Addr) bool {
	if c.hosts != nil && !c.hosts.contain(r.Hostname()) || c.noQuery && r.HasQuery() {
		return false
	}
	for _, networks := range c.networks {
		if networks.LookupClient(client) == lists.Unlisted {
			return false
		}
	}
	for i := range c.query {
		if !c.query[i].fits(r) {
			return false
		}
	}
	for i := range c.values {
		if !c.values[i].fits(r) {
			return false
		}
	}
	for i := range c.headers {
		if !c.headers[i].fits(r) {
			return false
		}
	}
	for i := range c.choices {
		if !c.choices[i].fits(r) {
			return false
		}
	}
	if c.pathRegexp != nil {
		if p, _ := r.CasedPath(); !search(c.pathRegexp, p, MaxLength) {
			return false
		}
	}
	return c.crawlers == 0 || c.crawlers&r.Crawler() != 0
}

// parameter is a query parameter that must have one of some values.
type parameter struct {
	name     string
	values   []string
	anyValue bool
}

func (p *parameter) fits(r *request.Request) bool {
	for v := range r.Query(p.name) {
		if p.anyValue || slices.Contains(p.values, v) {
			return true
		}
	}
	return false
}
