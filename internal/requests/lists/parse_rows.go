package lists

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// rowReader reads text with one entry a line. The entry starts the line or
// fills a column, and the rest of the line is a note, such as a count or a country.
type rowReader struct {
	verb     string
	networks []network
	geo      geoReader
	header   string // the row of column names, if there is one, with any titles above it
	// semicolons is set if they separate the names in header, and so start no comment.
	semicolons bool
}

// maxHeaderRows leaves room for a title and a second row of names.
const maxHeaderRows = 4

func (r *rowReader) atStart() bool {
	return len(r.networks)+len(r.geo.rows) == 0 && strings.Count(r.header, "\n") < maxHeaderRows
}

var (
	// columnNames has neither dots nor colons, so that a mistyped address is not taken for it.
	columnNames         = regexp.MustCompile(`^["']?\pL[\pL\pN\s"',|()/_-]*$`)
	namesWithSemicolons = regexp.MustCompile(`^"?\pL[\pL\pN "_-]*(;"?\pL[\pL\pN "_-]*)+$`)
	addressColumn       = regexp.MustCompile(`(?im)(^|[,|\t])[ "']*(\w+_|(source|client|remote) )?(ip(s|v4|v6)?([ _-]?address)?|addr(ess)?|cidr|network|prefix|range|subnet)[ "']*($|[,|\t])`)
	// separatorLine is Excel's hint, before the first row.
	separatorLine = regexp.MustCompile(`(?i)^"?sep=.?"?$`)
	maskColumn    = regexp.MustCompile(`(?i)mask|len|bits|cidr|prefix`)
	// rangeDash finds the spaces in "192.0.2.1 - 192.0.2.9", and maskSlash those in "192.0.2.0 / 24".
	rangeDash = regexp.MustCompile(`\s*[-–]\s*(\d|[[:xdigit:]]*:)`)
	maskSlash = regexp.MustCompile(`\s*/\s*(\d)`)
)

func parseRows(text []byte, verb string) ([]network, error) {
	r, headerLine := rowReader{verb: verb}, 0
	err := eachLine(withoutQuotedNotes(text), func(number int, line string) error {
		if r.header == "" {
			headerLine = number
		}
		return r.read(number, line)
	})
	// A few words alone are a server's error message, which must not pass for an empty list.
	if r.header != "" && len(r.networks)+len(r.geo.rows) == 0 && !addressColumn.MatchString(r.header) && (err == nil || !strings.ContainsAny(r.header, ",|\t")) {
		err = atLine(headerLine, notAnEntry(r.header[:strings.IndexByte(r.header, '\n')]))
	}
	if err != nil {
		return nil, err
	}
	return r.geo.appendTo(r.networks, r.verb)
}

func (r *rowReader) read(number int, line string) (err error) {
	if e := parseEntry(line); e.valid() {
		r.networks, err = e.appendTo(r.networks)
		return err
	}
	if r.atStart() && separatorLine.MatchString(line) {
		r.semicolons = strings.Contains(line, ";")
		return nil
	}
	line, _, _ = strings.Cut(line, "#")
	if !r.semicolons {
		if isGeo, err := r.geo.read(number, line); isGeo {
			return err
		}
	}
	if r.semicolons = r.semicolons || r.atStart() && namesWithSemicolons.MatchString(line); r.semicolons {
		line = strings.ReplaceAll(line, ";", ",")
	}
	line, comment, _ := strings.Cut(line, ";")
	comment, _, _ = strings.Cut(comment, ";")
	directive, row := cutDirective(line)
	if strings.Trim(row, ",|\t \"") == "" && directive == "" || strings.HasPrefix(directive, "real_ip_") {
		return nil
	}
	if _, next := cutDirective(comment); parseEntry(next).valid() && (directive != "" || parseEntry(row).valid()) {
		return errors.New("a second entry after the semicolon; write one a line")
	}
	if directive == "" && r.atStart() && columnNames.MatchString(row) {
		r.header += row + "\n"
		return nil
	}
	e, notes, err := r.findEntry(row)
	if err != nil {
		return err
	}
	for _, said := range append(notes, directive) {
		if said = strings.ToLower(said); said != "allow" && said != "deny" {
			continue
		}
		if r.verb = cmp.Or(r.verb, said); said != r.verb {
			return fmt.Errorf("%q in a list of %q lines; move it to a file of its own", said, r.verb)
		}
	}
	r.networks, err = e.appendTo(r.networks)
	return err
}

// findEntry returns the one entry of a row, and its other columns.
func (r *rowReader) findEntry(row string) (found entry, notes []string, err error) {
	var text string
	columns := strings.FieldsFunc(row, func(c rune) bool { return c == ',' || c == '\t' || c == '|' })
	for i, column := range columns {
		column = strings.Trim(column, ` "'`)
		if strings.Contains(column, " ") {
			column = maskSlash.ReplaceAllString(rangeDash.ReplaceAllString(column, "-$1"), "/$1")
		}
		words := strings.Fields(column)
		for j, word := range words {
			switch e := parseEntry(word); {
			case !e.valid() && j == len(words)-1 && (j == 0 || i == 0):
				notes = append(notes, word)
			case !e.valid():
			case found.valid():
				return found, nil, fmt.Errorf("%.60q has two addresses; write one a line, or a range as 192.0.2.1-192.0.2.9", row)
			case j > 0 || i > 0 && len(words) > 1: // an address in a sentence
				return found, nil, notAnEntry(row)
			default:
				found, text = e, word
			}
		}
	}
	if !found.valid() {
		return found, nil, notAnEntry(row)
	}
	if !strings.ContainsAny(text, "/-") && slices.ContainsFunc(notes, r.isMask) {
		return found, nil, fmt.Errorf("%.60q has its prefix length in a column of its own; write it as in 192.0.2.0/24", row)
	}
	return found, notes, nil
}

// isMask reports whether a note is a prefix length, without which the address would stand for too little.
func (r *rowReader) isMask(note string) bool {
	number, slashed := strings.CutPrefix(note, "/")
	n, err := strconv.Atoi(number)
	return err == nil && n <= 128 && (slashed || maskColumn.MatchString(r.header))
}

// cutDirective parts a line from the nginx directive that may start it.
func cutDirective(line string) (directive, rest string) {
	line = strings.TrimSpace(line)
	if blank := strings.IndexAny(line, " \t"); blank > 0 {
		switch word := line[:blank]; word {
		case "allow", "deny", "set_real_ip_from", "real_ip_header", "real_ip_recursive":
			return word, strings.TrimSpace(line[blank:])
		}
	}
	return "", line
}
