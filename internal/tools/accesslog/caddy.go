package accesslog

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// caddyLine is a line of Caddy's JSON log.
type caddyLine struct {
	Logger  string `json:"logger"`
	Message string `json:"msg"`
	// Ended is when the response was complete.
	Ended   scalar `json:"ts"`
	Status  scalar `json:"status"`
	Request *struct {
		RemoteIP string `json:"remote_ip"`
		// Versions before 2.5 write this instead.
		RemoteAddr string              `json:"remote_addr"`
		ClientIP   string              `json:"client_ip"`
		Method     string              `json:"method"`
		Host       string              `json:"host"`
		URI        string              `json:"uri"`
		Headers    map[string][]string `json:"headers"`
	} `json:"request"`
}

// isAccess tells access lines from those of the error log and the reverse
// proxy, which describe the same requests a second time.
func (l *caddyLine) isAccess() bool {
	if l.Logger == "" {
		return l.Request != nil && l.Status != ""
	}
	return strings.HasPrefix(l.Logger, "http.log.access")
}

// readConsole takes the time and the logger from what `format console` writes
// before the JSON: "time level logger message". Syslog spells the tabs #011.
func (l *caddyLine) readConsole(prefix string) bool {
	words := strings.Fields(strings.ReplaceAll(prefix, "#011", " "))
	for i := 1; i+1 < len(words); i++ {
		if !slices.Contains([]string{"debug", "info", "warn", "error"}, strings.ToLower(words[i])) {
			continue
		}
		for _, stamp := range [...]string{words[i-1], strings.Join(words[max(i-2, 0):i], " ")} {
			if !anyTime(stamp).IsZero() {
				l.Ended, l.Logger = scalar(stamp), words[i+1]
				return true
			}
		}
	}
	return false
}

func (l *caddyLine) fill(e *Entry, duration scalar) error {
	r := l.Request
	if r == nil {
		return errCut
	}
	e.setLatency(string(duration), time.Second)
	e.Time = anyTime(string(l.Ended)).Add(-max(e.Latency, 0))
	e.Holds |= Host | Fractions

	peer := cmp.Or(r.RemoteIP, r.RemoteAddr)
	e.Peer, e.Client = parseAddress(peer), parseAddress(r.ClientIP)
	if e.Peer.IsValid() || e.Client.IsValid() || peer == "@" {
		e.Holds |= Address
	}
	e.Method, e.Host = r.Method, r.Host
	e.setTarget(r.URI)

	if e.headers = r.Headers; r.Headers != nil {
		e.Holds |= Referer | UserAgent | ForwardedFor | OtherHeaders | Credentials
	}
	for name, values := range r.Headers {
		// Left in, the word would make one client of everyone with a cookie.
		if HeaderField(name) == Credentials && (len(values) == 0 || slices.Contains(values, "REDACTED")) {
			delete(r.Headers, name)
			e.Holds &^= Credentials
		}
	}
	e.Referer = strings.Join(r.Headers["Referer"], ",")
	e.UserAgent = strings.Join(r.Headers["User-Agent"], ",")
	e.ForwardedFor = strings.Join(r.Headers["X-Forwarded-For"], ",")
	return e.setStatus(string(l.Status))
}

// timeLayouts cover Caddy's named values of time_format, and nginx's variables. Each also accepts a
// fraction of a second.
var timeLayouts = [...]string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006/01/02 15:04:05", commonTime}

// anyTime returns the zero time for text that it cannot read.
func anyTime(text string) time.Time {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, text); err == nil {
				return t.UTC()
			}
		}
		return time.Time{}
	}
	// Only one of seconds, milliseconds and nanoseconds gives a possible year.
	// A float's digits are exact down to the microsecond.
	for _, micros := range [...]float64{n * 1e6, n * 1e3, n / 1e3} {
		if micros >= float64(earliest.UnixMicro()) && micros <= float64(latest.UnixMicro()) {
			return time.UnixMicro(int64(math.Round(micros))).UTC()
		}
	}
	return time.Time{}
}
