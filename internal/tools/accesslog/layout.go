package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Layout reads the lines of one nginx log_format. Each variable takes only
// values of its own shape, so that a wrong format fails rather than misreads.
type Layout struct {
	line *regexp.Regexp
	// fields has one entry for each group of line.
	fields []layoutField
}

type layoutField struct {
	variable string
	meanings []meaning
	// header is the canonical name of the request header that it holds, if any.
	header string
}

const (
	// listOf follows a pattern for one item. nginx lists each upstream that it has tried.
	listOf = `(?:(?:,| :) [^\s"]+)*`
	// anyText ends at a quote or a tab, which nginx escapes in values.
	anyText = `(?:[^"\t\\]|\\.)*`
	oneWord = `(?:[^\s"\\]|\\.)*`
	number  = `-|\d*(?:\.\d+)?`
	// collectorsPrefix is whatever syslog or the like has put before the line.
	collectorsPrefix = `(?:[^"]*?\s)??`
)

// shapes are the patterns of the variables that have one whether they are quoted or not.
var shapes = map[string]string{
	"remote_addr":    `[0-9A-Fa-f]*[.:][0-9A-Fa-f.:]+|unix:|-`,
	"time_local":     `\d\d/\w{3}/\d{4}:[\d:.]+ [-+]\d{4}`,
	"time_iso8601":   `\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[-+][\d:]+)`,
	"msec":           `\d+\.\d+`,
	"status":         `\d{3}`,
	"request_method": `[A-Z_-]*`,
	"scheme":         `https?|-`,
	"is_args":        `\??`,
	"request_time":   `\d+\.\d+|-`,
	"request_length": number, "body_bytes_sent": number, "bytes_sent": number,
	"remote_port": number, "server_port": number, "connection": number,
}

// shapeOf returns the pattern of a variable that follows the given text.
func shapeOf(variable, before string) string {
	switch quoted := strings.HasSuffix(before, `"`); {
	case shapes[variable] != "":
		return shapes[variable]
	case variable == "uri" && quoted:
		return `(?:[^"?\\]|\\.)*`
	case variable == "uri":
		return `(?:[^\s"?\\]|\\.)*`
	case variable == "host" || !quoted && (variable == "http_host" || variable == "server_name"):
		return `[^\s"/|,;]*`
	case quoted:
		return anyText + "?"
	case strings.HasPrefix(variable, "upstream_") || strings.HasSuffix(variable, "forwarded_for"):
		return oneWord + "?" + listOf
	case variable == "http_referer" || variable == "request_uri" || variable == "args" || variable == "query_string":
		return oneWord + "?"
	case variable == "request":
		return `\S+ \S+ HTTP/[\d.]+|` + anyText + "?"
	case variable == "http_user_agent": // which takes all the words that it can, short of a list's
		return anyText + `[^,"\t\\]|` + anyText
	}
	return anyText + "?"
}

var (
	variablePattern = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}`)
	// directive fits log_format as it stands in nginx.conf, and formatPiece one of its strings.
	directive     = regexp.MustCompile(`^(?:log_format\s+\S+\s+)?(?:escape=\w+\s+)?((?:(?:` + formatPiece.String() + `)\s*)+)(;?)$`)
	formatPiece   = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`)
	formatEscapes = strings.NewReplacer(`\t`, "\t", `\"`, `"`, `\'`, `'`, `\\`, `\`)
)

// plainFormat joins the strings of a pasted directive. A bare format may itself be all in double quotes.
func plainFormat(text string) string {
	text = strings.TrimSpace(text)
	if found := directive.FindStringSubmatch(text); found != nil && (text[0] != '"' || found[2] != "") {
		text = ""
		for _, piece := range formatPiece.FindAllString(found[1], -1) {
			text += piece[1 : len(piece)-1]
		}
	}
	return strings.TrimSpace(formatEscapes.Replace(text))
}

// ParseLayout takes the string of an nginx log_format, or the whole directive.
func ParseLayout(format string) (*Layout, error) {
	format = plainFormat(format)
	variables := variablePattern.FindAllStringIndex(format, -1)
	if variables == nil {
		return nil, errors.New("it has no $variables; write it as for nginx's log_format, in single quotes so that the shell leaves them alone")
	}
	l, pattern, from := new(Layout), "^"+collectorsPrefix, 0
	var all flatLine
	for _, at := range variables {
		before, variable := format[from:at[0]], strings.ToLower(strings.Trim(format[at[0]:at[1]], "${}"))
		f := layoutField{variable: variable, meanings: meanings[string(plainName(nil, variable))]}
		if name, ok := strings.CutPrefix(variable, "http_"); ok && name != "host" {
			f.header = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
		}
		pattern += literal(before) + "(" + shapeOf(variable, before) + ")"
		all.set(f.meanings, "")
		l.fields, from = append(l.fields, f), at[1]
	}
	if lacking := all.lacks(); lacking != "" {
		return nil, fmt.Errorf("it needs $%s or a variable like it", lacking)
	}
	var err error
	if l.line, err = regexp.Compile(pattern + literal(format[from:]) + "$"); err != nil {
		return nil, errors.New("it is not valid UTF-8, or is too long")
	}
	return l, nil
}

// literal allows for a line whose last fields are empty, and so were trimmed with their tabs.
func literal(text string) string {
	if text == "\t" {
		return `(?:\t|$)`
	}
	return regexp.QuoteMeta(text)
}

// Logs reports whether the lines hold the header with this canonical name. l may be nil.
func (l *Layout) Logs(header string) bool {
	return l != nil && slices.ContainsFunc(l.fields, func(f layoutField) bool { return f.header == header })
}

func (l *Layout) parse(line string, e *Entry) error {
	values := l.line.FindStringSubmatch(line)
	if values == nil {
		return errLayout
	}
	var flat flatLine
	for i, f := range l.fields {
		value := orEmpty(values[i+1])
		if strings.IndexByte(value, '\\') >= 0 {
			value, _, _ = unescape(value)
		}
		if f.variable == "uri" { // which nginx has decoded, as the rules would again
			value = (&url.URL{Path: value}).EscapedPath()
		}
		if flat.set(f.meanings, value); f.header != "" && value != "" {
			if e.headers == nil {
				e.headers = map[string][]string{}
			}
			e.headers[f.header] = []string{value}
		}
	}
	_, err := flat.fill(e)
	return err
}

// proxyManagerLayouts returns the two layouts of Nginx Proxy Manager.
var proxyManagerLayouts = sync.OnceValue(func() (both [2]*Layout) {
	const middle = ` - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] `
	var errs [2]error
	both[0], errs[0] = ParseLayout(`[$time_local] $upstream_cache_status $upstream_status $status` + middle + `[Sent-to $server] "$http_user_agent" "$http_referer"`)
	both[1], errs[1] = ParseLayout(`[$time_local] $status` + middle + `"$http_user_agent" "$http_referer"`)
	if err := cmp.Or(errs[:]...); err != nil {
		panic(err)
	}
	return both
})

func parseProxyManager(line string, e *Entry) (Format, error) {
	for _, l := range proxyManagerLayouts() {
		if err := l.parse(line, e); !errors.Is(err, errLayout) {
			return ProxyManager, err
		}
	}
	return "", errFormat
}
