package accesslog

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
)

// jsonLine has the members of Caddy's and Envoy's formats, which share only "duration".
type jsonLine struct {
	caddyLine
	gatewayLine
	Duration scalar `json:"duration"`
}

// parseJSON reads an object, which the prefix stands before.
func (p *parser) parseJSON(prefix, object string, e *Entry, depth int) (Format, error) {
	var l jsonLine
	// Other loggers use these names for values of other types.
	var mistyped *json.UnmarshalTypeError
	text := []byte(object)
	err := json.Unmarshal(text, &l)
	if err != nil && !errors.As(err, &mistyped) {
		return "", errJSON
	}
	format := CaddyJSON
	if l.Logger == "" && l.Ended == "" && l.readConsole(prefix) {
		format = CaddyConsole
	}
	switch {
	case l.StartTime != "":
		return EnvoyGateway, l.gatewayLine.fill(e, l.Duration)
	case l.isAccess() && err == nil:
		return format, l.caddyLine.fill(e, l.Duration)
	case !l.isAccess() && l.Logger != "" && (l.Request != nil || format == CaddyConsole):
		return "", errOther
	}

	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return "", errJSON
	}
	// An object that describes a request holds a client's text, so no record is looked for inside it.
	if flat := flatLineOf(members); flat.describesRequest() {
		return flat.fill(e)
	}
	format, err = p.parseMembers(members, e, depth)
	if errors.Is(err, errFormat) && !l.isAccess() && (l.Message != "" || members["level"] != nil) {
		err = errOther
	}
	return format, err
}

// maxWrappers bounds how many objects may be around a record.
const maxWrappers = 3

// parseMembers reads the member that holds a record, whatever a collector has called it.
func (p *parser) parseMembers(members map[string]json.RawMessage, e *Entry, depth int) (Format, error) {
	cause, blank := errFormat, Entry{Source: e.Source, Line: e.Line}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var inner scalar
		if raw := members[name]; depth == maxWrappers || raw[0] != '"' && raw[0] != '{' || inner.UnmarshalJSON(raw) != nil {
			continue
		}
		*e = blank
		format, err := p.parseWithin(strings.TrimSpace(string(inner)), e, depth+1)
		if err == nil {
			return format, nil
		}
		if !errors.Is(err, errFormat) {
			cause = err
		}
	}
	return "", cause
}

// scalar is the text of a JSON string or number. Null and "-" leave it empty.
type scalar string

func (s *scalar) UnmarshalJSON(raw []byte) error {
	text := string(raw)
	if raw[0] == '"' && strings.IndexByte(text, '\\') < 0 {
		text = text[1 : len(text)-1]
	} else if raw[0] == '"' || text == "null" {
		text = ""
		if err := json.Unmarshal(raw, &text); err != nil {
			return err
		}
	}
	*s = scalar(orEmpty(text))
	return nil
}
