package accesslog

import (
	"encoding/json"
	"errors"
	"strconv"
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
)

const formatList = "common and combined (Apache, nginx), Caddy JSON, Envoy's default text (Istio's too) and Envoy Gateway JSON"

// Why a line gives no request.
var (
	// errOther marks a well-formed line about something else: another logger's,
	// or a TCP connection's.
	errOther   = errors.New("not about an HTTP request")
	errFormat  = errors.New("not in a known format")
	errCut     = errors.New("cut short, or has fields of another format")
	errTime    = errors.New("has no valid time")
	errStatus  = errors.New("has no valid status")
	errJSON    = errors.New("not valid JSON")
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
	// A busy log repeats each whole-second time for many lines.
	lastStamp string
	lastTime  time.Time
}

// parse fills the zero Entry e from a line that is trimmed and not empty.
func (p *parser) parse(line string, e *Entry) (format Format, err error) {
	e.Latency = Untimed
	switch line[0] {
	case '{':
		format, err = parseJSON(line, e)
	case '[':
		format, err = parseEnvoy(line, e)
	default:
		format, err = p.parseCombined(line, e)
	}
	if err == nil && (e.Time.Before(earliest) || e.Time.After(latest)) {
		err = errTime
	}
	return format, err
}

// jsonLine has the members of both JSON formats, which share only "duration".
type jsonLine struct {
	caddyLine
	gatewayLine
	Duration scalar `json:"duration"`
}

func parseJSON(line string, e *Entry) (Format, error) {
	var l jsonLine
	// Other loggers use these names for values of other types.
	var mistyped *json.UnmarshalTypeError
	err := json.Unmarshal([]byte(line), &l)
	switch {
	case err != nil && !errors.As(err, &mistyped):
		return "", errJSON
	case l.StartTime != "":
		return EnvoyGateway, l.gatewayLine.fill(e, l.Duration)
	case l.isAccess() && err == nil:
		return CaddyJSON, l.caddyLine.fill(e, l.Duration)
	case !l.isAccess() && l.Message != "":
		return "", errOther
	}
	return "", errFormat
}

// scalar is the text of a JSON string or number. Null and "-" leave it empty.
type scalar string

func (s *scalar) UnmarshalJSON(raw []byte) error {
	text := string(raw)
	if raw[0] == '"' || text == "null" {
		text = ""
		if err := json.Unmarshal(raw, &text); err != nil {
			return err
		}
	}
	*s = scalar(orEmpty(text))
	return nil
}

func (e *Entry) setStatus(text string) error {
	if orEmpty(text) == "" {
		return nil
	}
	status, err := strconv.Atoi(text)
	if err != nil || status < 0 || status > 999 {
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
