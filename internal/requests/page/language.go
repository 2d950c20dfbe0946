package page

import (
	"strconv"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// Language is one that the pages are written in.
type Language uint8

// The languages.
const (
	English Language = iota
	Chinese
	// Languages is their number.
	Languages
)

var tags = [Languages]string{"en", "zh-Hans"}

var acceptLanguage = request.HeaderName("Accept-Language")

// LanguageOf returns the language that r's sender likes best, or else English.
func LanguageOf(r *request.Request) Language {
	l, _ := firstKnown(r.Header(acceptLanguage))
	return l
}

// firstKnown reads a list of language tags, which browsers write in order of preference.
func firstKnown(list string) (Language, bool) {
	const longest = 256 // far more than a browser sends
	for tag := range strings.SplitSeq(list[:min(len(list), longest)], ",") {
		tag, _, _ = strings.Cut(tag, ";")
		tag, _, _ = strings.Cut(strings.TrimSpace(tag), "-")
		for l := range Languages {
			if strings.EqualFold(tag, tags[l][:2]) {
				return l, true
			}
		}
	}
	return English, false
}

// units are in falling order.
var units = [...]struct {
	seconds int
	names   [Languages]string
}{
	{24 * 60 * 60, [Languages]string{"days", "天"}},
	{60 * 60, [Languages]string{"hours", "小时"}},
	{60, [Languages]string{"minutes", "分钟"}},
	{1, [Languages]string{"seconds", "秒"}},
}

// AppendWait appends a wait in the largest unit that it has two of. It rounds
// up, so that whoever believes it is not early.
func (l Language) AppendWait(dst []byte, seconds int) []byte {
	unit := &units[0]
	for i := 1; i < len(units) && seconds < 2*unit.seconds; i++ {
		unit = &units[i]
	}
	name := unit.names[l]
	if seconds == 1 {
		name = strings.TrimSuffix(name, "s")
	}
	dst = strconv.AppendInt(dst, int64((seconds+unit.seconds-1)/unit.seconds), 10)
	return append(append(dst, ' '), name...)
}
