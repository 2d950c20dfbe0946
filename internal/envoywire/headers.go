package envoywire

import "strings"

// The tags of envoy.config.core.v3.HeaderMap and HeaderValue.
const (
	headerMapHeaders = 1<<3 | delimited
	headerKey        = 1<<3 | delimited
	headerValue      = 2<<3 | delimited
	headerRawValue   = 3<<3 | delimited
)

type header struct {
	name, value string
	// raw tells a line of a HeaderMap from an entry of a map of strings.
	raw bool
}

// headerList holds the headers of one message. One that is reused allocates nothing.
type headerList struct {
	all    []header
	values []string
}

func (l *headerList) emptied() headerList { return headerList{l.all[:0], l.values} }

// scanMap adds the lines of a HeaderMap.
func (l *headerList) scanMap(f fields) {
	for f.seek(headerMapHeaders) {
		l.all = append(l.all, scanHeader(f.bytes, true, f.bad))
	}
}

// lines returns the lines of the header with the given lower-case name, valid until its next call.
func (l *headerList) lines(name string) []string {
	l.values = l.values[:0]
	for i := range l.all {
		if h := &l.all[i]; h.name == name {
			if !h.raw {
				l.values = l.values[:0] // a map holds a key once
			}
			l.values = append(l.values, h.value)
		}
	}
	if len(l.values) == 0 {
		return nil
	}
	return l.values
}

func (l *headerList) first(name string) string {
	for i := range l.all {
		if l.all[i].name == name {
			return l.all[i].value
		}
	}
	return ""
}

// isStream reports whether a response of this Content-Type goes on for as long as there are events to send.
func isStream(contentType string) bool {
	for _, prefix := range [...]string{"text/event-stream", "application/grpc", "multipart/x-mixed-replace"} {
		if len(contentType) >= len(prefix) && strings.EqualFold(contentType[:len(prefix)], prefix) {
			return true
		}
	}
	return false
}

// scanHeader reads a HeaderValue if raw is set, and otherwise an entry of a map
// of strings, whose two fields have the same tags.
func scanHeader(b []byte, raw bool, bad *bool) header {
	// Nearly every header is a short name and then a short value.
	if len(b) > 1 && len(b) < 0x80 && uint64(b[0]) == headerKey {
		if at := 2 + int(b[1]); at+1 < len(b) && int(b[at+1]) == len(b)-at-2 {
			if tag := uint64(b[at]); tag == headerValue || raw && tag == headerRawValue {
				return header{view(b[2:at]), view(b[at+2:]), raw}
			}
		}
	}
	h := header{raw: raw}
	var rawValue string
	for f := (fields{rest: b, bad: bad}); f.next(); {
		switch f.tag {
		case headerKey:
			h.name = f.text()
		case headerValue:
			h.value = f.text()
		case headerRawValue:
			rawValue = f.text()
		}
	}
	if raw && rawValue != "" {
		h.value = rawValue
	}
	return h
}
