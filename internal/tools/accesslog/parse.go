package accesslog

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Format names a kind of log line.
type Format string

// The formats that are recognised.
const (
	Common       Format = "common"
	Combined     Format = "combined"
	CaddyJSON    Format = "Caddy JSON"
	EnvoyText    Format = "Envoy text"
	IstioText    Format = "Istio text"
	EnvoyGateway Format = "Envoy Gateway JSON"
	CaddyConsole Format = "Caddy console"
	FlatJSON     Format = "nginx JSON"
	TraefikJSON  Format = "Traefik JSON"
	HAProxy      Format = "HAProxy"
	ALB          Format = "AWS load balancer"
	ProxyManager Format = "Nginx Proxy Manager"
	Custom       Format = "--log-format"
)

const (
	layoutAdvice = "Describe the layout with --log-format, in the words of nginx's log_format."
	formatAdvice = "the formats are common and combined (Apache, nginx), those of Caddy, Envoy, Istio, HAProxy, AWS ALB and Nginx Proxy Manager, " +
		"and the JSON of nginx and Traefik. " + layoutAdvice
)

// Why a line gives no request.
var (
	// errOther marks a well-formed line about something else: another logger's,
	// or a TCP connection's.
	errOther   = errors.New("not about an HTTP request")
	errFormat  = errors.New("not in a known format")
	errLayout  = errors.New("does not fit --log-format")
	errCut     = errors.New("cut short, or has fields of another format")
	errTime    = errors.New("has no valid time")
	errStatus  = errors.New("has no valid status")
	errJSON    = errors.New("not valid JSON")
	errMember  = errors.New("JSON without the member")
	errTooLong = errors.New("longer than the limit of 1 MiB")
)

// Times outside these years are damage. Keeping them out also keeps every
// difference of two times within a time.Duration.
var (
	earliest = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
)

// maxLatency is the longest believable life of a request.
const maxLatency = 365 * 24 * time.Hour

// parser reads single lines.
type parser struct {
	// layout is nil if each line is recognised by its shape.
	layout *Layout
	// A busy log repeats each whole-second time for many lines.
	lastStamp string
	lastTime  time.Time
}

// parse fills the zero Entry e from a line that is trimmed and not empty.
func (p *parser) parse(line string, e *Entry) (Format, error) {
	format, err := p.parseWithin(line, e, 0)
	if err == nil && (e.Time.Before(earliest) || e.Time.After(latest)) {
		err = errTime
	}
	return format, err
}

var (
	colour = regexp.MustCompile("\x1b\\[[0-9;]*m")
	// labels fits a collector's name="value" pairs. No record's first quote follows a "=".
	labels = regexp.MustCompile(`^(?:[^"]*="(?:[^"\\]|\\.)*"[]}, ])*`)
	// envoyOwnLog starts "[time][thread][level]".
	envoyOwnLog = regexp.MustCompile(`\[\d{4}-[^]]*\]\[`)
)

// parseWithin finds the record in a line by its first quote, which every format
// has at a known place. So whatever a collector puts before the record does not
// matter, and a record that a client forges inside its own comes too late.
// depth counts the JSON objects that were around the line.
func (p *parser) parseWithin(line string, e *Entry, depth int) (Format, error) {
	if e.Latency = Untimed; p.layout != nil {
		return p.parseByLayout(line, e, depth)
	}
	head, _, quoted := strings.Cut(line, `"`)
	if strings.HasSuffix(head, "=") {
		line = line[len(labels.FindString(line)):]
		head, _, quoted = strings.Cut(line, `"`)
	}
	if strings.IndexByte(head, '\x1b') >= 0 {
		rest := line[len(head):]
		head = colour.ReplaceAllString(head, "")
		line = head + rest
	}
	switch prefix, isJSON := strings.CutSuffix(strings.TrimRight(head, " "), "{"); {
	case quoted && isJSON:
		return p.parseJSON(prefix, line[len(prefix):], e, depth)
	case quoted && strings.HasSuffix(head, "] "):
		return p.parseBracketed(line, len(head)-2, e)
	case strings.Contains(line[len(head):], `" [Client `) && strings.Contains(head, " http"):
		return parseProxyManager(line, e)
	case envoyOwnLog.MatchString(head):
		return "", errOther
	case !quoted:
		return "", errFormat
	}
	words, blank := strings.Fields(head), *e
	for _, parse := range [...]func([]string, string, *Entry) (Format, error){parseHAProxy, parseALB} {
		if format, err := parse(words, line[len(head):], e); !errors.Is(err, errFormat) {
			return format, err
		}
		*e = blank
	}
	// The first quote may be in a user name, where Apache escapes it.
	return p.parseBracketed(line, strings.Index(line, `] "`), e)
}

// parseByLayout reads a line of the given layout, or a collector's JSON object around one.
func (p *parser) parseByLayout(line string, e *Entry, depth int) (Format, error) {
	err := p.layout.parse(line, e)
	var members map[string]json.RawMessage
	if errors.Is(err, errLayout) && json.Unmarshal([]byte(line), &members) == nil {
		if _, err = p.parseMembers(members, e, depth); errors.Is(err, errFormat) {
			err = errLayout
		}
	}
	return Custom, err
}

// parseBracketed reads a line that has `[time] "request"`, whose ] is at end.
func (p *parser) parseBracketed(line string, end int, e *Entry) (Format, error) {
	start := strings.LastIndexByte(line[:max(end, 0)], '[')
	if start < 0 {
		return "", errFormat
	}
	stamp, rest := line[start+1:end], line[end+2:]
	if len(stamp) <= 4 || stamp[4] != '-' {
		return p.parseCombined(line[:start], stamp, rest, e)
	}
	// Envoy writes ISO times, and so may a combined log.
	blank := *e
	format, err := parseEnvoy(stamp, rest[1:], e)
	if err != nil && !errors.Is(err, errOther) && strings.Contains(line[:start], " - ") {
		*e = blank
		return p.parseCombined(line[:start], stamp, rest, e)
	}
	return format, err
}

func (e *Entry) setStatus(text string) error {
	if orEmpty(text) == "" {
		return nil
	}
	status, err := strconv.Atoi(text)
	if err != nil || status < 0 || status > 999 || status > 0 && len(text) != 3 {
		return errStatus
	}
	e.Status = status
	return nil
}

// setLatency reads a number of units, or a duration such as "1.5ms".
func (e *Entry) setLatency(text string, unit time.Duration) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		d, err := time.ParseDuration(text)
		if err != nil {
			return
		}
		n, unit = float64(d), 1
	}
	if ns := n * float64(unit); ns >= 0 && ns <= float64(maxLatency) {
		e.Latency = time.Duration(ns + 0.5)
		e.Holds |= Latency
	}
}
