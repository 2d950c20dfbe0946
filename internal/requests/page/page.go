// Package page is what the pages that ccguard shows to browsers have in common:
// their frame, their languages, and how they word a wait.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"regexp"
)

//go:embed style.css
var styleSource string

var padding = regexp.MustCompile(`(?m)^\s*(//.*\n\s*)*|\r`)

// Compact drops indentation and lines of // comment, since a flood gets the pages too.
func Compact(source string) string { return padding.ReplaceAllString(source, "") }

// spacing fits a string in double quotes, or else a sign with the white space around it.
var spacing = regexp.MustCompile(`("[^"]*")|\s*([-+*/%^&|<>=!?:;,(){}[\]])\s*`)

// CompactScript is Compact, and also drops the spaces around signs. The script must have
// all its semicolons, no strings but in double quotes, and no two signs that would fuse.
func CompactScript(source string) string { return spacing.ReplaceAllString(Compact(source), "$1$2") }

// Frame is the start of a kind of page, and the policy that lets it work.
type Frame struct {
	style string
	// SecurityPolicy must be sent as Content-Security-Policy. It permits the
	// page's own style and script, and nothing from elsewhere.
	SecurityPolicy string
}

// NewFrame returns the frame of pages with the given style beside the common
// one, and the given script. Either may be empty.
func NewFrame(style, script string) Frame {
	f := Frame{style: Compact(styleSource + style)}
	// There is no form-action, since that would stop a form's page from reloading.
	f.SecurityPolicy = "default-src 'none'; style-src " + HashSource(f.style) + "; img-src data:; base-uri 'none'"
	if script != "" {
		f.SecurityPolicy += "; script-src " + HashSource(script)
	}
	return f
}

// Head returns all of a page that comes before its content.
func (f Frame) Head(l Language, title string) string {
	return `<!doctype html><html lang="` + tags[l] + `"><meta charset="utf-8">` +
		`<meta name="viewport" content="width=device-width,initial-scale=1"><meta name="robots" content="noindex">` +
		`<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">` +
		`<title>` + title + `</title><style>` + f.style + `</style>`
}

// HashSource returns what permits an inline script or style in a Content-Security-Policy.
func HashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
