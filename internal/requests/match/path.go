package match

import (
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// pathPattern is one argument of a `path` line, in lower case.
type pathPattern struct {
	// text is the pattern if its only wildcards are at the ends; otherwise glob is.
	text text
	glob string
	// escapes is the pattern as written if it has a %, which asks to compare
	// that part undecoded.
	escapes string
	// keepSlashes is set by a "//", which asks that slashes be left unmerged.
	keepSlashes bool
}

func compilePaths(patterns []string) (*paths, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	compiled := new(paths)
	for _, written := range patterns {
		pattern := strings.ToLower(written)
		p := pathPattern{text: parseText(pattern), keepSlashes: strings.Contains(pattern, "//")}
		open := p.text.anyBefore || p.text.anyAfter
		switch {
		case strings.Contains(pattern, "%"):
			p.escapes, p.glob = pattern, strings.ReplaceAll(pattern, "%*", "*")
		case strings.Contains(p.text.literal, "*"), !open && strings.ContainsAny(pattern, `?[\`):
			p.glob = pattern
		}
		if _, err := path.Match(p.glob, ""); err != nil {
			return nil, fmt.Errorf("path %.60q: %w; put \\ before a literal [ or \\", written, err)
		}
		compiled.add(&p)
	}
	return compiled, nil
}

// paths is the patterns of a `path` line.
type paths struct {
	// byEnding has those that end in two fixed bytes, as "*.css" and "/login" do, under
	// the ending function of those bytes. Most paths then meet one of them, or none.
	byEnding    [endings][]*pathPattern
	others, all []*pathPattern
}

const endings = 64

// ending hashes the last two bytes of s, in any case.
func ending(s string) uint8 { return ((s[len(s)-2]|0x20)*7 + (s[len(s)-1] | 0x20)) % endings }

func (ps *paths) add(p *pathPattern) {
	ps.all = append(ps.all, p)
	if literal := p.text.literal; p.glob == "" && !p.keepSlashes && !p.text.anyAfter && len(literal) >= 2 {
		ps.byEnding[ending(literal)] = append(ps.byEnding[ending(literal)], p)
	} else {
		ps.others = append(ps.others, p)
	}
}

func (ps *paths) fit(r *request.Request) bool {
	cased, ascii := r.CasedPath()
	if !ascii || len(cased) < 2 {
		return anyFits(ps.all, r)
	}
	for _, p := range ps.byEnding[ending(cased)] {
		if p.text.fitsLowered(cased) {
			return true
		}
	}
	return anyFits(ps.others, r)
}

func anyFits(patterns []*pathPattern, r *request.Request) bool {
	for _, p := range patterns {
		if p.fits(r) {
			return true
		}
	}
	return false
}

func (p *pathPattern) fits(r *request.Request) bool {
	var subject string
	switch cased, ascii := r.CasedPath(); {
	case p.escapes != "":
		var ok bool
		if subject, ok = decodeAlong(p.escapes, strings.ToLower(p.clean(r.EscapedPath()))); !ok {
			return false
		}
	case p.keepSlashes:
		subject = p.clean(strings.ToLower(r.DecodedPath()))
	case ascii && p.glob == "" && (!p.text.anyBefore || !p.text.anyAfter):
		return p.text.fitsLowered(cased)
	default:
		subject = r.Path()
	}
	if p.glob == "" {
		return p.text.fits(subject)
	}
	fits, _ := path.Match(p.glob, subject) // The pattern was checked when compiled.
	return fits
}

// clean resolves the dot segments of valid UTF-8 and, unless p keeps them, merges slashes.
func (p *pathPattern) clean(s string) string {
	if !p.keepSlashes || !strings.Contains(s, "//") {
		return request.Clean(s)
	}
	// An empty segment survives under a name that no valid text has.
	const empty = "\xff"
	segments := strings.Split(s, "/")
	for i := 1; i < len(segments)-1; i++ {
		if segments[i] == "" {
			segments[i] = empty
		}
	}
	return strings.ReplaceAll(request.Clean(strings.Join(segments, "/")), empty, "")
}

// decodeAlong walks a pattern and a validly escaped path side by side, and
// returns the path decoded except where the pattern has "%xx" or "%*". It is
// false if the path lacks the byte that ends one of the pattern's wildcards.
func decodeAlong(pattern, escaped string) (string, bool) {
	var out strings.Builder
	for pattern != "" && escaped != "" {
		width := 1
		if escaped[0] == '%' && len(escaped) >= 3 {
			width = 3
		}
		switch {
		case pattern[0] == '%' && len(pattern) >= 3 && pattern[1] != '*':
			if width == 3 {
				out.WriteString(escaped[:3])
			}
			pattern, escaped = pattern[3:], escaped[width:]
		case pattern[0] == '%' || pattern[0] == '*':
			raw := pattern[0] == '%'
			if pattern = pattern[1:]; raw && pattern != "" {
				pattern = pattern[1:]
			}
			// As in Caddy, a wildcard that starts on an escape sees only its last digit.
			escaped = escaped[width-1:]
			length := len(escaped)
			if pattern != "" {
				if length = strings.IndexByte(escaped, pattern[0]); length < 0 {
					return "", false
				}
			}
			stretch := escaped[:length]
			if !raw {
				var err error
				if stretch, err = url.PathUnescape(stretch); err != nil {
					return "", false
				}
			}
			out.WriteString(stretch)
			escaped = escaped[length:]
		default:
			out.WriteString(unescaped(escaped[:width]))
			pattern, escaped = pattern[1:], escaped[width:]
		}
	}
	return strings.ToLower(out.String() + unescaped(escaped)), true
}

func unescaped(s string) string {
	if decoded, err := url.PathUnescape(s); err == nil {
		return decoded
	}
	return s
}
