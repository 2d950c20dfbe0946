package caddymodule

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/ccguard/ccguard/internal/language/config"
)

// nameLength is where a name is cut, in characters, to stay a usable metric label.
const nameLength = 48

// namer gives the inline policies of one config their identities, which depend
// on nothing but the config, so that every node and every reload agrees on them.
type namer struct {
	taken map[string]bool // by named policies
	seen  map[duplicate]int
}

// duplicate identifies directives that have the same text and location in one server.
type duplicate struct{ server, digest string }

func newNamer(named []config.Policy) *namer {
	n := &namer{taken: map[string]bool{}, seen: map[duplicate]int{}}
	for _, p := range named {
		n.taken[p.Name] = true
	}
	return n
}

// identify returns p with a name and IDs. Bans and metrics are kept under the name,
// which depends on the location alone. The policy's ID also depends on its text, and that of a
// rule's counts on what it counts, but not on its limit. Those alike in both are numbered in order.
func (n *namer) identify(p config.Policy, at location) config.Policy {
	where := digest(at.site)
	for _, s := range at.steps {
		where += digest(s)
	}
	p.ID = n.id(at, where+digest(p))

	frame := p
	frame.Rules, frame.Deny, frame.DenyFiles = nil, nil, nil
	framed := where + digest(frame)
	p.Rules = slices.Clone(p.Rules)
	for i, r := range p.Rules {
		if r.Algorithm == config.Quota {
			p.Rules[i].ID = n.id(at, where+digest(r.Name))
			continue
		}
		p.Rules[i].ID = n.id(at, where+digest(r.Name)+digest(r.Algorithm)+digest(r.Rate.Window)+digest(r.Key))
		p.Rules[i].FormerID = n.id(at, framed+digest(r))
	}

	for _, s := range at.steps {
		s.rewritten = false // which a load does not know
		if matchers, ok := s.conditions(); ok && !s.siteBlock {
			p.Route = append(p.Route, matchers...)
		}
	}
	if p.Name == "" {
		p.Name = at.name()
	}
	if n.taken[p.Name] {
		p.Name += " inline"
	}
	return p
}

func (n *namer) id(at location, text string) string {
	t := duplicate{at.server, digest(text)}
	n.seen[t]++
	// The leading digit keeps it from being the name, and so the ID, of a named policy.
	return strconv.Itoa(n.seen[t]) + "-" + t.digest
}

func digest[T any](v T) string {
	text, _ := json.Marshal(v) // plain data
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// name reads like "example.com POST /login". Matchers that have no short form appear as "header~1f3a".
func (p location) name() string {
	words := []string{p.site}
	for _, s := range p.steps {
		if s.Turn != "" {
			words = append(words, s.Turn)
		}
		for i, set := range s.Matchers {
			if i > 0 {
				words = append(words, "or")
			}
			for _, matcher := range slices.Sorted(maps.Keys(set)) {
				words = append(words, describeMatcher(matcher, set[matcher]))
			}
		}
	}
	name := []rune(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, strings.Join(words, " ")))
	if len(name) > nameLength {
		return string(name[:nameLength-9]) + "~" + digest(words)[:8]
	}
	return string(name)
}

func describeMatcher(name string, raw json.RawMessage) string {
	var values []string
	if slices.Contains([]string{"host", "method", "path"}, name) && json.Unmarshal(raw, &values) == nil {
		slices.Sort(values)
		if name == "method" {
			return strings.ToUpper(strings.Join(values, ","))
		}
		return strings.ToLower(strings.Join(values, ","))
	}
	return name + "~" + digest(raw)[:4]
}
