package page

import (
	"regexp"
	"strconv"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// The placeholders of a Template.
const (
	RetryAfter = "{ccguard.retry_after}"
	Wait       = "{ccguard.wait}"
)

var (
	placeholders = regexp.MustCompile(regexp.QuoteMeta(RetryAfter) + "|" + regexp.QuoteMeta(Wait))
	declaredLang = regexp.MustCompile(`(?i)<html[^>]*\slang=["']?([\w-]+)`)
)

// Template is a page that may show a wait. It is cut at its placeholders beforehand.
type Template struct {
	blanks []blank
	end    []byte
	// language is that of the page's own lang attribute, if declared is set.
	language Language
	declared bool
}

// A blank is a placeholder, with the text that leads up to it.
type blank struct {
	before  []byte
	inWords bool
}

// NewTemplate keeps html, which must not be changed afterwards.
func NewTemplate(html []byte) *Template {
	t, from := new(Template), 0
	for _, at := range placeholders.FindAllIndex(html, -1) {
		t.blanks = append(t.blanks, blank{html[from:at[0]], string(html[at[0]:at[1]]) == Wait})
		from = at[1]
	}
	t.end = html[from:]
	if found := declaredLang.FindSubmatch(html); found != nil {
		t.language, t.declared = firstKnown(string(found[1]))
	}
	return t
}

// Fill returns the page for a wait, which must not be changed. A page that
// needs building is built in buf. The wait is worded in the page's language
// if that is known, and otherwise in that of r's sender.
func (t *Template) Fill(buf *[]byte, r *request.Request, seconds int) []byte {
	if len(t.blanks) == 0 {
		return t.end
	}
	l, b := t.language, (*buf)[:0]
	if !t.declared {
		l = LanguageOf(r)
	}
	for _, blank := range t.blanks {
		if b = append(b, blank.before...); blank.inWords {
			b = l.AppendWait(b, seconds)
		} else {
			b = strconv.AppendInt(b, int64(seconds), 10)
		}
	}
	*buf = append(b, t.end...)
	return *buf
}
