package rulefile

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/crawler"
	"github.com/ccguard/ccguard/internal/requests/match"
)

// appendMatch reads one block of matcher lines. As in Caddy, lines of one kind
// merge into one condition that any of their values satisfies.
func (p parser) appendMatch(blocks *[]config.Match, word string, lines []line) error {
	if len(lines) == 0 {
		return fmt.Errorf("`%s` has no condition; add a line such as `path /login`, or remove it", word)
	}
	var merged config.Match
	err := p.each(matchScope, lines, func(l line) error {
		if l.word == "not" {
			return p.not(&merged, l)
		}
		// Judged alone first, so that an error names this line and not another of its kind.
		var alone config.Match
		if err := addMatcher(&alone, l); err != nil {
			return err
		}
		if err := cmp.Or(alone.Validate(), p.countRegexp(l)); err != nil {
			return err
		}
		if len(alone.Path) > 0 { // only the matcher knows which patterns are globs
			if _, err := match.Compile([]config.Match{alone}, nil); err != nil {
				return err
			}
		}
		return addMatcher(&merged, l)
	})
	*blocks = append(*blocks, merged)
	return err
}

func (p parser) countRegexp(l line) error {
	if !strings.HasSuffix(l.word, "_regexp") {
		return nil
	}
	size, err := config.RegexpSize(l.word, l.args[len(l.args)-1])
	if *p.regexpSize += size; *p.regexpSize > config.MaxTotalRegexpSize {
		return fmt.Errorf("together the regexps are too large, at over %d with their repetitions written out; use fewer, and * or + for {n}", config.MaxTotalRegexpSize)
	}
	return err
}

func (p parser) not(m *config.Match, l line) error {
	if len(l.args) == 0 {
		return p.appendMatch(&m.Not, l.word, l.block)
	}
	if len(l.args) > maxDepth && l.args[0] == "not" {
		return errors.New("`not not` cancels out; remove both")
	}
	l.word, l.args = l.args[0], l.args[1:]
	return p.appendMatch(&m.Not, "not", []line{l})
}

func addMatcher(m *config.Match, l line) error {
	if len(l.args) == 0 { // only `crawler` may have none
		l.args = []string{crawler.Any}
	}
	last := l.args[len(l.args)-1]
	switch l.word {
	case "crawler":
		m.Crawler = append(m.Crawler, l.args...)
	case "path":
		m.Path = append(m.Path, l.args...)
	case "method":
		for _, method := range l.args {
			m.Method = append(m.Method, strings.ToUpper(method))
		}
	case "host":
		m.Host = append(m.Host, l.args...)
	case "country":
		m.Country = append(m.Country, l.args...)
	case "asn":
		m.ASN = append(m.ASN, l.args...)
	case "ja4":
		m.JA4 = append(m.JA4, l.args...)
	case "client_ip":
		return appendPrefixes(&m.ClientIP, l.args)
	case "listed":
		m.Listed = append(m.Listed, config.Listed{Part: l.args[0], File: l.list(1)})
	case "path_regexp":
		if m.PathRegexp != "" {
			return errors.New("a block has one path_regexp, as in Caddy; join the patterns with |, or use another block")
		}
		m.PathRegexp = last
	case "header_regexp":
		name := http.CanonicalHeaderKey(l.args[len(l.args)-2])
		if m.HeaderRegexp[name] != "" {
			return fmt.Errorf("a block has one header_regexp for %.60q, as in Caddy; join the patterns with |, or use another block", name)
		}
		put(&m.HeaderRegexp, name, last)
	case "header":
		return addHeader(m, l.args)
	case "query":
		return addQuery(m, l.args)
	}
	return nil
}

func addHeader(m *config.Match, args []string) error {
	name, absent := strings.CutPrefix(args[0], "!")
	name = http.CanonicalHeaderKey(name)
	values, seen := m.Header[name]
	switch {
	case absent != (len(args) == 1):
		return errors.New("write `header <name> <value>`, `header <name> *` for any value, or `header !<name>` for none")
	case seen && absent != (values == nil):
		return fmt.Errorf("the header %.60q cannot be both absent and present; put the two lines in separate blocks", name)
	}
	put(&m.Header, name, append(values, args[1:]...))
	return nil
}

func addQuery(m *config.Match, pairs []string) error {
	if m.Query == nil {
		m.Query = map[string][]string{} // left empty by `query ""`, which asks for no query
	}
	for _, pair := range pairs {
		if pair == "" {
			continue
		}
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("%.60q is not a query pair; write <name>=<value>, or <name>=* for any value", pair)
		}
		m.Query[name] = append(m.Query[name], value)
	}
	return nil
}

func put[V string | []string](m *map[string]V, name string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[name] = value
}
