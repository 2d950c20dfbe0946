package marks

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ccguard/ccguard/internal/stats/mask"
	"github.com/ccguard/ccguard/internal/stats/sample"
)

// An attribute is what one matcher line tests. Among rules that are equally good, the earliest wins.
type attribute int

const (
	byPath attribute = iota
	byParameter
	byAgent
	byNoAgent
	byNetwork
	byJA4
	byASN
	byCountry
	byMethod
	attributes
)

var attributeNames = [attributes]string{"path", "query", "agent", "agent", "network", "ja4", "asn", "country", "method"}

// maxFolders is how many of a path's leading folders are tried as prefixes.
const maxFolders = 3

// A term is one value of a matcher line. Only paths and agents can be open at an end.
type term struct {
	attribute           attribute
	text                string
	anyBefore, anyAfter bool
}

// Texts that the rule language reads as themselves. Other paths and agents are
// written as regexps, and other methods and parameters make no term.
var (
	plainPath   = regexp.MustCompile(`^[/.][a-z0-9/._~-]*$`)
	plainAgent  = regexp.MustCompile(`^[\w(][\w ()/.,;:+=-]*$`)
	plainMethod = regexp.MustCompile(`^[A-Z]{1,20}$`)
	plainName   = regexp.MustCompile(`^\w[\w.-]{0,40}$`)
)

// termsOf returns the terms that a request suggests. It fits each of them.
func termsOf(r *sample.Request) (terms []term) {
	add := func(t term) {
		if t.text != "" && !slices.Contains(terms, t) {
			terms = append(terms, t)
		}
	}
	p := r.Path.Value()
	// Many applications serve /search.json and /search/ as they do /search.
	add(term{attribute: byPath, text: p, anyAfter: len(p) >= sample.MaxText || p != "/" && plainPath.MatchString(p)})
	for i, folders := 1, 0; i < len(p) && folders < maxFolders; i++ {
		if p[i] == '/' {
			add(term{attribute: byPath, text: p[:i+1], anyAfter: true})
			folders++
		}
	}
	if len(p) < sample.MaxText {
		add(term{attribute: byPath, text: path.Ext(p), anyBefore: true})
	}
	for name := range strings.SplitSeq(r.Parameters.Value(), "&") {
		if plainName.MatchString(name) && !mask.Token(name) {
			add(term{attribute: byParameter, text: name})
		}
	}
	if agent := r.Agent.Value(); r.HasAgent {
		terms = append(terms, term{attribute: byAgent, text: agent, anyAfter: len(agent) >= sample.MaxText})
	} else {
		terms = append(terms, term{attribute: byNoAgent})
	}
	if network, ok := r.Network.Prefix(); ok {
		add(term{attribute: byNetwork, text: network.String()})
	}
	if plainMethod.MatchString(r.Method.Value()) {
		add(term{attribute: byMethod, text: r.Method.Value()})
	}
	add(term{attribute: byJA4, text: r.JA4.Value()})
	add(term{attribute: byASN, text: r.ASN.Value()})
	add(term{attribute: byCountry, text: r.Country.Value()})
	return terms
}

// matcher returns the term's fits. A mask in a path fits any other text of a token's length too.
func (t term) matcher() func(r *sample.Request, suggested []term) bool {
	if t.attribute != byPath || !strings.Contains(t.text, mask.Mark) {
		return t.fits
	}
	pattern, token := regexp.MustCompile(t.regexp()), strings.Repeat("0", mask.ShortestToken)
	return func(r *sample.Request, _ []term) bool {
		return pattern.MatchString(strings.ReplaceAll(r.Path.Value(), mask.Mark, token))
	}
}

// fits reports whether the term's matcher would fit a request, which suggests the given terms.
func (t term) fits(r *sample.Request, suggested []term) bool {
	switch {
	case t.attribute == byParameter: // with a value or without
		return strings.Contains(r.Parameters.Value(), "&"+t.text+"&") || strings.Contains(r.Parameters.Value(), "&?"+t.text+"&")
	case t.attribute == byPath && t.anyAfter:
		return strings.HasPrefix(r.Path.Value(), t.text)
	case t.attribute == byAgent && r.HasAgent:
		// Behind Envoy a header also fits by any stretch between its commas. An attacker could
		// otherwise send half of a browser's agent, and have the rule refuse that browser.
		end := ","
		if t.anyAfter {
			end = ""
		}
		return strings.Contains(","+r.Agent.Value()+",", ","+t.text+end)
	}
	return slices.Contains(suggested, t)
}

// lines writes terms of one attribute as matcher lines, in printable ASCII, that fit what any of them does.
func lines(terms []term) []string {
	each := func(write func(term) string) (words []string) {
		for _, t := range terms {
			words = append(words, write(t))
		}
		return words
	}
	allPlain := func(plain *regexp.Regexp) bool {
		return !slices.ContainsFunc(terms, func(t term) bool { return !plain.MatchString(t.text) })
	}
	word := attributeNames[terms[0].attribute]
	switch terms[0].attribute {
	case byPath:
		if !allPlain(plainPath) {
			return []string{`path_regexp "(?i)` + strings.Join(each(term.regexp), "|") + `"`}
		}
	case byAgent:
		if !allPlain(plainAgent) {
			return []string{`header_regexp User-Agent "` + strings.Join(each(term.regexp), "|") + `"`}
		}
		return each(func(t term) string { return `header User-Agent "` + t.pattern() + `"` })
	case byNoAgent:
		return []string{"header !User-Agent"}
	case byParameter:
		return []string{"query " + terms[0].text + "=*"}
	case byNetwork:
		word = "client_ip"
	}
	return []string{word + " " + strings.Join(each(term.pattern), " ")}
}

func (t term) pattern() string {
	switch {
	case t.anyBefore:
		return "*" + t.text
	case t.anyAfter:
		return t.text + "*"
	}
	return t.text
}

// regexp writes as a number every character that could mean something to a regexp,
// a Caddyfile, a terminal or a chat.
func (t term) regexp() string {
	var b strings.Builder
	if !t.anyBefore {
		b.WriteByte('^')
	}
	for i, c := range t.text {
		switch {
		case t.attribute == byPath && string(c) == mask.Mark && strings.HasSuffix(t.text[:i], ";"):
			b.WriteString("[^/]+")
		case t.attribute == byPath && string(c) == mask.Mark:
			fmt.Fprintf(&b, "[^/]{%d,}", mask.ShortestToken)
		case c > unicode.MaxASCII:
			fmt.Fprintf(&b, `\x{%04x}`, c)
		case unicode.IsLetter(c), unicode.IsDigit(c), strings.ContainsRune(" /,;=_-", c):
			b.WriteRune(c)
		default:
			fmt.Fprintf(&b, `\x%02x`, c)
		}
	}
	if !t.anyAfter {
		b.WriteByte('$')
	}
	return b.String()
}
