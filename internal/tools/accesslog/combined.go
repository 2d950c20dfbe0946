package accesslog

import (
	"strconv"
	"strings"
	"time"
)

const commonTime = "02/Jan/2006:15:04:05 -0700"

// parseCombined reads
//
//	[vhost:port] peer ident user [time] "request" status size ["referer" "agent" ["forwarded for"]]
//
// and ignores whatever follows.
func (p *parser) parseCombined(line string, e *Entry) (Format, error) {
	// The client chooses the user name, and may put brackets in it but no bare quote.
	end := strings.Index(line, `] "`)
	start := strings.LastIndexByte(line[:max(end, 0)], '[')
	if start < 0 || !e.setPeer(line[:start]) {
		return "", errFormat
	}
	if stamp := line[start+1 : end]; stamp != p.lastStamp || stamp == "" {
		t, err := time.Parse(commonTime, stamp)
		if err != nil {
			return "", errTime
		}
		p.lastStamp, p.lastTime = stamp, t.UTC()
	}
	e.Time = p.lastTime

	request, rest, ok := cutQuoted(line[end+2:])
	status, rest, sized := strings.Cut(rest, " ")
	if !ok || !sized {
		return "", errCut
	}
	e.setRequestLine(request)
	if err := e.setStatus(status); err != nil {
		return "", err
	}
	_, rest, _ = strings.Cut(rest, " ")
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
	if last, _, _ := cutQuoted(rest); last == "-" || lastHop(last).IsValid() {
		e.ForwardedFor = orEmpty(last)
		e.Holds |= ForwardedFor
	}
	return Combined, nil
}

// setPeer reads the fields before the time, and reports whether they have the right shape.
func (e *Entry) setPeer(fields string) bool {
	peer, rest, _ := strings.Cut(fields, " ")
	if strings.Count(rest, " ") < 2 || strings.HasSuffix(peer, ",") {
		return false
	}
	if second, after, _ := strings.Cut(rest, " "); second != "-" && strings.Count(after, " ") >= 2 {
		e.Host, peer = peer, second
		e.Holds |= Host
	}
	if e.Peer = parseAddress(peer); !e.Peer.IsValid() {
		switch {
		case peer == "-":
			return true
		case peer == "unix:":
		case peer == "" || strings.ContainsFunc(peer, outsideHostName):
			return false
		default:
			e.Peer, e.PeerName = StandIn(peer), peer
		}
	}
	e.Holds |= Address
	return true
}

func outsideHostName(r rune) bool {
	letter := 'a' <= r|0x20 && r|0x20 <= 'z'
	return !letter && (r < '0' || r > '9') && r != '.' && r != '-' && r != '_'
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
// and nginx write \x22; Go's escapes include them all.
func unescape(s string) (field, rest string, ok bool) {
	var text []byte
	for s != "" && s[0] != '"' {
		c, tail := s[0], s[1:]
		if c == '\\' {
			if r, wide, after, err := strconv.UnquoteChar(s, '"'); err == nil && !wide {
				c, tail = byte(r), after
			}
		}
		text, s = append(text, c), tail
	}
	rest, ok = strings.CutPrefix(s, `"`)
	return string(text), rest, ok
}
