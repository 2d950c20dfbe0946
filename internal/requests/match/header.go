package match

import (
	"fmt"
	"regexp/syntax"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/dfa"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// header holds when some line of a header fits one of the texts or the regexp.
//
// Where the proxy joins repeated lines, nobody can tell which commas it wrote.
// There the condition holds if it would for any way of cutting the value into
// lines at commas, so that repeating a header never hides it.
type header struct {
	name request.Name
	// absent turns the condition into "there is no such header".
	absent bool
	texts  []text
	// joinedRegexp is lineRegexp with anchors that also hold at commas.
	lineRegexp, joinedRegexp *dfa.Regexp
}

func compileHeaders(m *config.Match) ([]header, error) {
	var headers []header
	for name, patterns := range m.Header {
		h := header{name: request.HeaderName(name), absent: patterns == nil}
		if len(patterns) == 0 {
			patterns = []string{"*"}
		}
		for _, pattern := range patterns {
			h.texts = append(h.texts, parseText(pattern))
		}
		headers = append(headers, h)
	}
	for name, pattern := range m.HeaderRegexp {
		h := header{name: request.HeaderName(name)}
		var err error
		if h.lineRegexp, err = dfa.Compile(pattern); err == nil {
			h.joinedRegexp, err = anchoredAtCommas(pattern)
		}
		if err != nil {
			return nil, fmt.Errorf("header_regexp %s: %w", name, err)
		}
		headers = append(headers, h)
	}
	return headers, nil
}

// anchoredAtCommas compiles a pattern with each anchor widened to "or a comma".
// One pass of it stands for trying every stretch between two commas, which a
// client could make quadratic.
func anchoredAtCommas(pattern string) (*dfa.Regexp, error) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	widenAnchors(tree)
	return dfa.Compile(tree.String())
}

func widenAnchors(re *syntax.Regexp) {
	for _, sub := range re.Sub {
		widenAnchors(sub)
	}
	if re.Op == syntax.OpBeginText || re.Op == syntax.OpEndText || re.Op == syntax.OpBeginLine || re.Op == syntax.OpEndLine {
		comma := &syntax.Regexp{Op: syntax.OpLiteral, Rune: []rune{','}}
		*re = syntax.Regexp{Op: syntax.OpAlternate, Sub: []*syntax.Regexp{new(*re), comma}}
	}
}

func (h *header) fits(r *request.Request) bool {
	if h.name.IsHost() && r.Host != "" {
		return !h.absent && h.fitsLine(r.Host)
	}
	lines := r.Lines(h.name)
	if h.absent || len(lines) == 0 {
		return h.absent && len(lines) == 0
	}
	for _, line := range lines {
		if h.fitsLine(line) {
			return true
		}
	}
	return r.JoinedHeaders && h.fitsJoined(strings.Join(lines, ","))
}

func (h *header) fitsLine(line string) bool {
	for _, t := range h.texts {
		if t.fits(line) {
			return true
		}
	}
	return search(h.lineRegexp, line, maxLengthOf(h.name))
}

func (h *header) fitsJoined(value string) bool {
	if !strings.Contains(value, ",") {
		return false
	}
	for _, t := range h.texts {
		if t.fitsBetweenCommas(value) {
			return true
		}
	}
	return search(h.joinedRegexp, value, maxLengthOf(h.name))
}
