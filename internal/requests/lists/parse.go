package lists

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
)

// parseNetworks reads an address list in any of its published forms. An nginx
// line must say the given verb, "allow" or "deny"; with none given, all such
// lines must say the same.
func parseNetworks(text []byte, verb string) ([]network, error) {
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		return parseJSON(text)
	}
	var networks []network
	err := eachLine(text, func(line string) (err error) {
		line, _, _ = strings.Cut(line, "#")
		line, comment, _ := strings.Cut(line, ";")
		if line == "" {
			return nil
		}
		said, entry := cutVerb(line)
		if verb = cmp.Or(verb, said); said != "" && said != verb {
			return fmt.Errorf("%q in a list of %q lines; move it to a file of its own", said, verb)
		}
		comment, _, _ = strings.Cut(comment, ";")
		if _, next := cutVerb(comment); next != "" && parsePrefix(next).IsValid() {
			return errors.New("a second entry after the semicolon; write one a line")
		}
		networks, err = appendNetwork(networks, entry)
		return err
	})
	return networks, err
}

// cutVerb parts an entry from the nginx verb that may stand before it.
func cutVerb(s string) (verb, entry string) {
	s = strings.TrimSpace(s)
	if blank := strings.IndexAny(s, " \t"); blank > 0 && (s[:blank] == "allow" || s[:blank] == "deny") {
		return s[:blank], strings.TrimSpace(s[blank:])
	}
	return "", s
}

// parsePrefix reads a CIDR or an address. The result is invalid if s is neither.
func parsePrefix(s string) (p netip.Prefix) {
	if strings.Contains(s, "/") {
		p, _ = netip.ParsePrefix(s)
	} else if a, err := netip.ParseAddr(s); err == nil && a.Zone() == "" {
		p = netip.PrefixFrom(a, a.BitLen())
	}
	return p
}

func appendNetwork(networks []network, entry string) ([]network, error) {
	p := parsePrefix(entry)
	switch {
	case !p.IsValid():
		return nil, fmt.Errorf("%.60q is not an address or a CIDR; write one a line, such as 192.0.2.0/24", entry)
	case len(networks) == maxEntries:
		return nil, errTooMany
	}
	return append(networks, networkOf(p)), nil
}

// jsonFields hold a network in the lists of Spamhaus, Google and AWS.
var jsonFields = []string{"cidr", "ipv4Prefix", "ipv6Prefix", "ip_prefix", "ipv6_prefix"}

// maxJSONDepth is far above the 3 of published lists.
const maxJSONDepth = 32

// parseJSON collects the jsonFields of one document or of one a line. It goes
// token by token, which lets an error name its line.
func parseJSON(text []byte) ([]network, error) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	fail := func(err error) ([]network, error) {
		return nil, atLine(1+bytes.Count(text[:d.InputOffset()], []byte("\n")), err)
	}
	var networks []network
	depth, wanted := 0, false
	for {
		token, err := d.Token()
		switch {
		case errors.Is(err, io.EOF) && depth == 0 && len(networks) > 0:
			return networks, nil
		case errors.Is(err, io.EOF) && depth == 0:
			// An API's error message must not pass for an empty list.
			return fail(fmt.Errorf("no networks in this JSON; they must be in fields named %s", strings.Join(jsonFields, ", ")))
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return fail(errors.New("the JSON breaks off; download the list again"))
		case err != nil:
			return fail(fmt.Errorf("not valid JSON: %w", err))
		}
		s, isString := token.(string)
		switch {
		case wanted && !isString:
			return fail(errors.New("a network must be a JSON string, such as \"192.0.2.0/24\""))
		case wanted:
			if networks, err = appendNetwork(networks, s); err != nil {
				return fail(err)
			}
		case token == json.Delim('{') || token == json.Delim('['):
			if depth++; depth > maxJSONDepth {
				return fail(fmt.Errorf("JSON may nest at most %d deep", maxJSONDepth))
			}
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
		wanted = slices.Contains(jsonFields, s) && bytes.HasPrefix(bytes.TrimLeft(text[d.InputOffset():], " \t\r\n"), []byte(":"))
	}
}
