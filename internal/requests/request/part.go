package request

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Kind says what a Part reads.
type Kind uint8

// The kinds of part.
const (
	ClientIP Kind = iota
	Global
	Host
	Path
	Method
	Header
	Cookie
	Query
	Fingerprint
	Placeholder
)

var kindNames = [...]string{"client_ip", "global", "host", "path", "method", "header", "cookie", "query", "fingerprint"}

// Part is one thing about a request that a rule can key on, count or look up.
type Part struct {
	Kind Kind
	// name holds a cookie's, parameter's or placeholder's name in Lower, as written.
	name Name
}

// ParsePart reads a part as the rule language writes it.
func ParsePart(s string) (Part, error) {
	if len(s) > 2 && s[0] == '{' && s[len(s)-1] == '}' && !strings.ContainsAny(s[1:len(s)-1], "{}") {
		return Part{Placeholder, Name{Lower: s[1 : len(s)-1]}}, nil
	}
	word, name, named := strings.Cut(s, ":")
	for i, known := range kindNames {
		kind := Kind(i)
		takesName := kind == Header || kind == Cookie || kind == Query
		switch {
		case word != known || named && !takesName:
			continue
		case takesName && name == "":
			return Part{}, fmt.Errorf("%s needs a name: write %[1]s:<name>", word)
		case kind != Query && tokenLength(name) < len(name):
			return Part{}, fmt.Errorf("%.60q is not a valid %s name", name, word)
		case kind == Header:
			return Part{kind, HeaderName(name)}, nil
		}
		return Part{kind, Name{Lower: name}}, nil
	}
	return Part{}, fmt.Errorf("unknown part %.60q: use client_ip, global, host, path, method, header:<name>, cookie:<name>, query:<name>, fingerprint or a {placeholder}", s)
}

// String returns the one spelling that all ways of writing p share.
func (p Part) String() string {
	switch {
	case p.Kind == Placeholder:
		return "{" + p.name.Lower + "}"
	case p.name.Lower != "":
		return kindNames[p.Kind] + ":" + p.name.Lower
	}
	return kindNames[p.Kind]
}

// Value returns a part's value, with repeated values joined by commas. It is
// empty if the part is absent, and for ClientIP and Global.
func (r *Request) Value(p Part) string {
	var values joiner
	switch p.Kind {
	case ClientIP, Global:
	case Host:
		return r.Hostname()
	case Path:
		return r.Path()
	case Method:
		return r.Method
	case Header:
		return r.Header(p.name)
	case Cookie:
		for v := range r.Cookies(p.name.Lower) {
			values.add(v)
		}
	case Query:
		for v := range r.Query(p.name.Lower) {
			values.add(v)
		}
	case Fingerprint:
		var text [16]byte
		return string(r.AppendFingerprint(text[:0]))
	case Placeholder:
		if r.Placeholder != nil {
			return r.Placeholder(p.name.Lower)
		}
	}
	return values.String()
}

// joiner joins values with commas, and copies nothing while there is only one.
type joiner struct {
	first string
	rest  []byte
	begun bool
}

func (j *joiner) add(v string) {
	if j.begun {
		j.rest = append(append(j.rest, ','), v...)
		return
	}
	j.first, j.begun = v, true
}

func (j *joiner) String() string { return j.first + string(j.rest) }

// fingerprinted are the headers that a browser sends alike for a page and its
// assets. Accept varies by resource, and Accept-Encoding for audio and video.
var fingerprinted = [...]Name{
	HeaderName("User-Agent"),
	HeaderName("Accept-Language"),
	HeaderName("Sec-CH-UA"),
	HeaderName("Sec-CH-UA-Mobile"),
	HeaderName("Sec-CH-UA-Platform"),
}

// AppendFingerprint appends the value of the Fingerprint part: 16 hex digits
// that are the same in every process, or nothing if r has none of the headers.
func (r *Request) AppendFingerprint(dst []byte) []byte {
	var d xxhash.Digest
	d.Reset()
	length := 0
	for i := range fingerprinted {
		v := r.Header(fingerprinted[i])
		length += len(v)
		_, _ = d.WriteString(v)
		_, _ = d.WriteString("\n")
	}
	if length == 0 {
		return dst
	}
	var sum [8]byte
	binary.BigEndian.PutUint64(sum[:], d.Sum64())
	return hex.AppendEncode(dst, sum[:])
}
