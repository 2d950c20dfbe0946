package request

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/ccguard/ccguard/internal/requests/geo"
	"github.com/ccguard/ccguard/internal/requests/ja4"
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
	Country
	ASN
	JA4
	Placeholder
)

// A kind is all that differs between parts.
type kind struct {
	word string
	// named means that the word takes ":<name>".
	named bool
	// identifies means that a value can stand for one client, so that a key with it may be banned.
	identifies bool
	// chosen means that a client can give it a new value for each request, and be served the same.
	chosen bool
	// read is nil for a part that has no text. It gets a copy of the request, since
	// a pointer that is passed to a function value would move every request to the heap.
	read func(r Request, name Name) string
	// normalise, if set, gives a line of a list the form in which read returns it.
	normalise func(line string) string
	// parse takes the place of normalise for a part whose values have a syntax.
	parse func(value string) (string, error)
}

var kinds = [...]kind{
	ClientIP: {word: "client_ip", identifies: true},
	Global:   {word: "global"},
	Host: {
		word: "host", read: func(r Request, _ Name) string { return r.Hostname() },
		normalise: func(line string) string { return (&Request{Host: line}).Hostname() },
	},
	Path: {
		word: "path", read: func(r Request, _ Name) string { return r.Path() },
		normalise: func(line string) string { return (&Request{Target: line}).Path() },
	},
	Method:      {word: "method", read: func(r Request, _ Name) string { return r.Method }, normalise: strings.ToUpper},
	Header:      {word: "header", named: true, identifies: true, chosen: true, read: readHeader},
	Cookie:      {word: "cookie", named: true, identifies: true, chosen: true, read: readCookie},
	Query:       {word: "query", named: true, identifies: true, chosen: true, read: readQuery},
	Fingerprint: {word: "fingerprint", chosen: true, read: readFingerprint},
	Country:     {word: "country", read: func(r Request, _ Name) string { return r.Country() }, parse: geo.ParseCountry},
	ASN:         {word: "asn", read: func(r Request, _ Name) string { return r.ASN() }, parse: geo.ParseASN},
	JA4:         {word: "ja4", chosen: true, read: func(r Request, _ Name) string { return r.JA4() }, parse: ja4.Parse},
	Placeholder: {identifies: true, chosen: true, read: readPlaceholder},
}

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
	var known []string
	for i, k := range kinds {
		switch kind := Kind(i); {
		case k.word == "":
		case word != k.word && k.named:
			known = append(known, k.word+":<name>")
		case word != k.word || named && !k.named:
			known = append(known, k.word)
		case k.named && name == "":
			return Part{}, fmt.Errorf("%s needs a name: write %[1]s:<name>", word)
		case kind != Query && tokenLength(name) < len(name):
			return Part{}, fmt.Errorf("%.60q is not a valid %s name", name, word)
		case kind == Header:
			return Part{kind, HeaderName(name)}, nil
		default:
			return Part{kind, Name{Lower: name}}, nil
		}
	}
	return Part{}, fmt.Errorf("unknown part %.60q: use %s or a {placeholder}", s, strings.Join(known, ", "))
}

// String returns the one spelling that all ways of writing p share.
func (p Part) String() string {
	switch k := &kinds[p.Kind]; {
	case p.Kind == Placeholder:
		return "{" + p.name.Lower + "}"
	case k.named:
		return k.word + ":" + p.name.Lower
	default:
		return k.word
	}
}

// Name returns the name of a Header part.
func (p Part) Name() Name { return p.name }

// IdentifiesClient reports whether a value can stand for one client, so that a key with the part may be banned.
func (p Part) IdentifiesClient() bool { return kinds[p.Kind].identifies }

// ChosenByClient reports whether a client can give the part a new value for each request, and be served the same.
func (p Part) ChosenByClient() bool { return kinds[p.Kind].chosen }

// Normalise gives a line of a list the form in which Value would return it.
func (p Part) Normalise(line string) string {
	if normalise := kinds[p.Kind].normalise; normalise != nil {
		return normalise(line)
	}
	if p.Kind == Header && p.name.holdsCredentials() {
		return normaliseCredentials(line)
	}
	word, _, _ := strings.Cut(line, " ") // published lists put a name after it
	if value, err := p.ParseValue(word); err == nil && kinds[p.Kind].parse != nil {
		return value
	}
	return line
}

// ParseValue gives a value the form in which Value would return it, or says why it never would.
func (p Part) ParseValue(value string) (string, error) {
	if parse := kinds[p.Kind].parse; parse != nil {
		return parse(value)
	}
	return value, nil
}

// Value returns a part's value, with repeated values joined by commas. It is
// empty if the part is absent, and for ClientIP and Global.
func (r *Request) Value(p Part) string {
	if p.Kind == Path {
		r.Path() // so that r keeps it, and not only the copy
	}
	if read := kinds[p.Kind].read; read != nil {
		return read(*r, p.name)
	}
	return ""
}

func readHeader(r Request, n Name) string {
	if n.holdsCredentials() {
		return normaliseCredentials(r.Header(n))
	}
	return r.Header(n)
}

func readCookie(r Request, n Name) string {
	var values joiner
	for v := range r.Cookies(n.Lower) {
		values.add(v)
	}
	return values.String()
}

func readQuery(r Request, n Name) string {
	var values joiner
	for v := range r.Query(n.Lower) {
		values.add(v)
	}
	return values.String()
}

func readFingerprint(r Request, _ Name) string {
	var text [16]byte
	return string(r.AppendFingerprint(text[:0]))
}

func readPlaceholder(r Request, n Name) string {
	if r.Placeholder == nil {
		return ""
	}
	return r.Placeholder(n.Lower)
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
