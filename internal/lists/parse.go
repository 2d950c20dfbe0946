package lists

import (
	"bytes"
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
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseJSON(text)
	}
	var networks []network
	for number, line := range numberedLines(text) {
		if len(line) > maxLineLength {
			return nil, atLine(number, errLongLine)
		}
		if line[0] == ';' {
			continue
		}
		entry, said, err := splitLine(string(line))
		if verb == "" {
			verb = said
		}
		if err == nil && said != "" && said != verb {
			err = fmt.Errorf("%q in a list of %q lines; move it to a file of its own", said, verb)
		}
		if err == nil {
			networks, err = appendNetwork(networks, entry)
		}
		if err != nil {
			return nil, atLine(number, err)
		}
	}
	return networks, nil
}

// splitLine returns a line's entry without its comment, and its nginx verb if it has one.
func splitLine(line string) (entry, verb string, err error) {
	line, _, _ = strings.Cut(line, "#")
	entry, comment, _ := strings.Cut(line, ";")
	if strings.Contains(line, "\r") {
		return "", "", errors.New("a carriage return in mid-line; end lines with LF or CRLF")
	}
	if blank := strings.IndexAny(entry, " \t"); blank > 0 && (entry[:blank] == "allow" || entry[:blank] == "deny") {
		verb, entry = entry[:blank], entry[blank:]
		if strings.TrimSpace(comment) != "" {
			return "", "", errors.New("text after the semicolon; write one entry a line")
		}
	}
	return strings.TrimSpace(entry), verb, nil
}

func appendNetwork(networks []network, entry string) ([]network, error) {
	if len(networks) == maxEntries {
		return nil, errTooMany
	}
	var p netip.Prefix
	if strings.Contains(entry, "/") {
		p, _ = netip.ParsePrefix(entry)
	} else if a, err := netip.ParseAddr(entry); err == nil && a.Zone() == "" {
		p = netip.PrefixFrom(a, a.BitLen())
	}
	if !p.IsValid() {
		return nil, fmt.Errorf("%.60q is not an address or a CIDR; write one a line, such as 192.0.2.0/24", entry)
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
