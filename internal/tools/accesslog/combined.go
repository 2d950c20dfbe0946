package accesslog

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const commonTime = "02/Jan/2006:15:04:05 -0700"

// parseCombined reads
//
//	[vhost:port] peer ident user [time] "request" status size ["referer" "agent" ["forwarded for"]]
//
// and ignores whatever follows.
func (p *parser) parseCombined(head, stamp, rest string, e *Entry) (Format, error) {
	if !e.setPeer(head) {
		return "", errFormat
	}
	if stamp != p.lastStamp || stamp == "" {
		t, err := time.Parse(commonTime, stamp)
		if err != nil {
			t = anyTime(stamp)
		}
		if t.IsZero() {
			return "", errTime
		}
		p.lastStamp, p.lastTime = stamp, t.UTC()
	}
	if e.Time = p.lastTime; strings.IndexByte(stamp, '.') >= 0 {
		e.Holds |= Fractions
	}

	request, rest, ok := cutQuoted(rest)
	status, rest, sized := strings.Cut(rest, " ")
	if !ok || !sized {
		return "", errCut
	}
	e.setRequestLine(request)
	if err := e.setStatus(status); err != nil {
		return "", err
	}
	size, rest, _ := strings.Cut(rest, " ")
	if strings.HasPrefix(size, `"`) { // which would put the user agent in the referer's place
		return "", errCut
	}
	if !strings.HasPrefix(rest, `"`) {
		return Common, nil
	}

	referer, rest, _ := cutQuoted(rest)
	agent, rest, ok := cutQuoted(rest)
	if !ok {
		return "", errCut
	}
	e.Referer, e.UserAgent = orEmpty(referer), orEmpty(agent)
	e.Holds |= Referer | UserAgent
	// People append all sorts of fields here.
	if last, _, _ := cutQuoted(rest); last == "-" && e.ForwardedFor == "" || lastHop(last).IsValid() {
		e.ForwardedFor = orEmpty(last)
		e.Holds |= ForwardedFor
	}
	return Combined, nil
}

// cutQuoted returns the unescaped quoted field that s starts with, and what
// follows the space after it.
func cutQuoted(s string) (field, rest string, ok bool) {
	s, ok = strings.CutPrefix(s, `"`)
	field, rest, closed := strings.Cut(s, `"`)
	if !ok || !closed {
		return "", "", false
	}
	if strings.IndexByte(field, '\\') >= 0 {
		field, rest, ok = unescape(s)
	}
	return field, strings.TrimPrefix(rest, " "), ok
}

// unescape reads up to the closing quote. Apache writes \" and \n, and both it
// and nginx write \x22, or \u001b in JSON; Go's escapes include them all.
func unescape(s string) (field, rest string, ok bool) {
	var text []byte
	for s != "" && s[0] != '"' {
		c, tail := s[0], s[1:]
		if c == '\\' {
			if r, wide, after, err := strconv.UnquoteChar(s, '"'); err == nil && (!wide || r < utf8.RuneSelf) {
				c, tail = byte(r), after
			}
		}
		text, s = append(text, c), tail
	}
	rest, ok = strings.CutPrefix(s, `"`)
	return string(text), rest, ok
}
