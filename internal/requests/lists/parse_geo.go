package lists

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// geoReader reads the lines of nginx's `geo`, which give each network a value. The
// list is the networks whose value is not the default. The others are exceptions to it.
type geoReader struct {
	rows []geoRow
	// unlisted is the value of `default`, or "" if there is no such line.
	unlisted      string
	opened, ended bool
}

type geoRow struct {
	entry entry
	value string
	line  int
}

// read reports whether a line, without its comment, is one of these.
func (g *geoReader) read(number int, line string) (isGeo bool, err error) {
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, "geo ") && strings.Contains(line, "$") {
		if g.opened || strings.Count(line, "{") > 0 && !strings.HasSuffix(line, "{") {
			return true, errors.New("a list can be one `geo` block, with one entry a line")
		}
		g.opened = true
		return true, nil
	}
	if g.opened && (line == "{" || line == "}") {
		g.ended = line == "}"
		return true, nil
	}
	statement, isStatement := strings.CutSuffix(line, ";")
	if !isStatement || strings.ContainsAny(statement, ";,|") {
		return false, nil
	}
	words := strings.Fields(statement)
	if len(words) == 0 {
		return false, nil
	}
	value := cmp.Or(strings.Trim(strings.Join(words[1:], " "), `"'`), "0") // nginx takes both for false
	switch e := parseEntry(words[0]); {
	case words[0] == "default" && len(words) > 1:
		g.unlisted = value
	case words[0] == "include" || words[0] == "delete":
		return true, fmt.Errorf("nginx's `%s` is not followed; write the entries out, or name each file in a line of its own", words[0])
	case words[0] == "ranges" || words[0] == "proxy" || words[0] == "proxy_recursive":
	case e.valid() && len(words) > 1 && (g.opened || g.unlisted != "" || len(words) == 2 && isPlainValue(value)):
		g.rows = append(g.rows, geoRow{e, value, number})
	default:
		return false, nil
	}
	return true, nil
}

// isPlainValue leaves a second address, a mask and a verb to the checks of other rows.
func isPlainValue(value string) bool {
	return !strings.ContainsAny(value, "./:") && !strings.EqualFold(value, "allow") && !strings.EqualFold(value, "deny")
}

// appendTo adds what was read to a list of the given verb.
func (g *geoReader) appendTo(networks []network, verb string) (all []network, err error) {
	if g.opened && !g.ended {
		return nil, atLine(1, errors.New("the `geo` block does not end"))
	}
	unlisted := g.unlisted
	if zero := slices.IndexFunc(g.rows, func(r geoRow) bool { return r.value == "0" }); zero >= 0 && unlisted == "" {
		// A file for `include` has no default. Zeros alone are the usual way to exempt from limit_req.
		mixed := len(networks) > 0 || slices.ContainsFunc(g.rows, func(r geoRow) bool { return r.value != "0" })
		if g.opened || mixed && verb == "deny" {
			unlisted = "0"
		} else if mixed || verb == "deny" {
			return nil, atLine(g.rows[zero].line, errors.New("in nginx's `geo`, 0 may mark an exception; add `default 0;` if it does, or `default 1;` if it marks what is listed"))
		}
	}
	for _, r := range g.rows {
		from := len(networks)
		if networks, err = r.entry.appendTo(networks); err != nil {
			return nil, atLine(r.line, err)
		}
		for i := from; i < len(networks); i++ {
			networks[i].exception = r.value == unlisted
		}
	}
	if !slices.ContainsFunc(networks, func(n network) bool { return !n.exception }) {
		return nil, nil
	}
	return networks, nil
}
