package lists

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// maxJSONDepth is far above the 5 of published lists.
	maxJSONDepth = 32
	// maxJSONFields bounds the memory that a document's names take.
	maxJSONFields = 100_000
)

// networkFields say by their name that they hold networks. Where a document has
// one, addresses in other fields are remarks, such as a gateway or a reporter.
var networkFields = []string{"cidr", "ipv4Prefix", "ipv6Prefix", "ip_prefix", "ipv6_prefix"}

// jsonField is the strings under one name, wherever in the document that name is.
type jsonField struct {
	named    bool // it is one of networkFields
	networks []network
	// listed is false while the field is one address outside any array, as in {"error":"slow down","ip":"192.0.2.1"}.
	listed bool
	// stray is the first string that is no entry, and strayAt its offset.
	stray   string
	strayAt int64
}

// jsonReader takes every field that holds addresses for a part of the list. It
// goes token by token, which lets an error name its line.
type jsonReader struct {
	*json.Decoder
	text   []byte
	member string

	byName  map[string]*jsonField
	fields  []*jsonField
	members []string // the first few of the top level
	entries int
}

// parseJSON reads one document, or one a line.
func parseJSON(text []byte, member string) ([]network, error) {
	r := &jsonReader{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, member: member, byName: map[string]*jsonField{}}
	r.UseNumber()
	for len(bytes.TrimLeft(text[r.InputOffset():], " \t\r\n")) > 0 {
		if err := r.value("", 0, member == "", member != ""); err != nil {
			return nil, r.at(r.InputOffset(), err)
		}
	}
	return r.networks()
}

func (r *jsonReader) at(offset int64, err error) error {
	return atLine(1+bytes.Count(r.text[:offset], []byte("\n")), err)
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.Token()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("the JSON breaks off; download the list again")
	} else if err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	return token, nil
}

// value reads the next value, which stands under the given name.
func (r *jsonReader) value(name string, depth int, wanted, listed bool) error {
	token, err := r.token()
	if s, ok := token.(string); ok && wanted {
		return r.add(name, strings.TrimSpace(s), listed)
	}
	open, ok := token.(json.Delim)
	if !ok {
		return err
	}
	if depth == maxJSONDepth {
		return fmt.Errorf("JSON may nest at most %d deep", maxJSONDepth)
	}
	for r.More() {
		if open == '{' {
			if token, err = r.token(); err != nil {
				return err
			}
			name, _ = token.(string)
			if depth == 0 && r.member != "" {
				wanted, r.members = name == r.member, append(r.members[:min(len(r.members), 19)], name)
			}
		}
		if err := r.value(name, depth+1, wanted, listed || open == '['); err != nil {
			return err
		}
	}
	_, err = r.token()
	return err
}

func (r *jsonReader) add(name, s string, listed bool) (err error) {
	f := r.byName[name]
	if f == nil {
		if len(r.fields) == maxJSONFields {
			return fmt.Errorf("JSON may have at most %d names", maxJSONFields)
		}
		f = &jsonField{named: slices.Contains(networkFields, name)}
		r.byName[name], r.fields = f, append(r.fields, f)
	}
	e := parseEntry(s)
	if !e.valid() {
		if f.stray == "" {
			f.stray, f.strayAt = s, r.InputOffset()
		}
		return nil
	}
	before := len(f.networks)
	f.listed = f.listed || listed || before > 0 || strings.ContainsAny(s, "/-")
	if f.networks, err = e.appendTo(f.networks); err != nil {
		return err
	}
	if r.entries += len(f.networks) - before; r.entries > maxEntries {
		return errTooMany
	}
	return nil
}

func (r *jsonReader) networks() (networks []network, err error) {
	onlyNamed := slices.ContainsFunc(r.fields, func(f *jsonField) bool { return f.named && len(f.networks) > 0 })
	for _, f := range r.fields {
		if !f.named && (onlyNamed || !f.listed) {
			continue
		}
		if f.stray != "" {
			return nil, r.at(f.strayAt, notAnEntry(f.stray))
		}
		networks = append(networks, f.networks...)
	}
	switch {
	case len(networks) > 0:
		return networks, nil
	case r.member != "":
		return nil, atLine(1, fmt.Errorf("no addresses in a top-level member of that name; the members are %.300q", strings.Join(r.members, ", ")))
	}
	// An API's error message must not pass for an empty list.
	return nil, atLine(1, errors.New("no list of addresses in this JSON"))
}
