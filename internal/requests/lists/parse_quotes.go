package lists

import (
	"bytes"
	"regexp"
	"strings"
)

// quotedField is a whole field of CSV in quotes, which may go over several lines.
var quotedField = regexp.MustCompile(`^"((?:[^"]|"")*)" *(?:[,;|\t]|\r?\n|\r?$)`)

// withoutQuotedNotes puts a plain word in the place of each quoted note whose text could
// be taken for more rows, more columns or a comment. Lines keep their numbers.
func withoutQuotedNotes(text []byte) []byte {
	if bytes.IndexByte(text, '"') < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	owed, fieldStart, inComment := 0, true, false
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '"' && fieldStart && !inComment {
			if note, ok := quotedNote(text[i:min(i+maxLineLength, len(text))]); ok {
				out, owed, fieldStart = append(out, "note"...), owed+bytes.Count(note, []byte("\n")), false
				i += len(note) + 1
				continue
			}
		}
		out = append(out, c)
		if inComment = inComment || c == '#'; c == '\n' {
			out, owed, inComment = append(out, strings.Repeat("\n", owed)...), 0, false
		}
		fieldStart = strings.IndexByte(",;|\t\n", c) >= 0 || fieldStart && c == ' '
	}
	return out
}

// quotedNote returns what is between the quotes at the start of text, if it needs replacing.
func quotedNote(text []byte) (note []byte, ok bool) {
	const special = ",;|\t#\r\n"
	if end := 1 + bytes.IndexAny(text[1:], special+`"`); text[end] == '"' && !bytes.HasPrefix(text[end:], []byte(`""`)) {
		return nil, false // as most are, which spares the regexp
	}
	found := quotedField.FindSubmatch(text)
	if found == nil {
		return nil, false
	}
	note = found[1]
	// A spreadsheet also quotes a whole row that it took for one cell.
	end := bytes.IndexAny(note, special+" ")
	return note, end >= 0 && !parseEntry(string(note[:end])).valid()
}
