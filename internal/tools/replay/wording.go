package replay

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

// Warnings returns a sentence for each reason to doubt the report's figures.
func (r *Report) Warnings() []string {
	warnings := slices.Concat(r.Log.ProxyWarnings, r.Log.Warnings())
	if r.Compare == nil {
		return append(warnings, r.gapWarnings("", &r.Result)...)
	}
	return slices.Concat(warnings, r.gapWarnings(r.Config+": ", &r.Result), r.gapWarnings(r.Compare.Config+": ", &r.Compare.Result))
}

func (r *Report) gapWarnings(prefix string, res *Result) (warnings []string) {
	for _, list := range res.NotDownloaded {
		warnings = append(warnings, fmt.Sprintf("%sThe list %s is taken as empty; --download fetches it.", prefix, list))
	}
	for _, g := range res.Gaps {
		extent := ""
		if g.Requests < r.Log.Requests {
			extent = fmt.Sprintf(" for %s of %s requests", humanize.Comma(g.Requests), humanize.Comma(r.Log.Requests))
		}
		warnings = append(warnings, fmt.Sprintf("%s%s needs %s, which the log lacks%s: %s.", prefix, g.Where, g.Needs, extent, g.Effect))
	}
	return warnings
}

// Period returns the log's first and last time.
func (l *Log) Period() string {
	end := time.DateTime
	if l.From.Format(time.DateOnly) == l.To.Format(time.DateOnly) {
		end = time.TimeOnly
	}
	return l.From.Format(time.DateTime) + " to " + l.To.Format(end) + " UTC"
}

// Sources names the files and their formats.
func (l *Log) Sources() string {
	files := accesslog.Printable(l.Files[0])
	if len(l.Files) > 1 {
		files += fmt.Sprintf(" and %d more", len(l.Files)-1)
	}
	var formats []string
	for _, f := range l.Formats {
		formats = append(formats, string(f))
	}
	return files + " (" + strings.Join(formats, ", ") + ")"
}

// ClientCount returns the number of clients, marked if it is an estimate.
func (l *Log) ClientCount() string {
	if l.Exact {
		return humanize.Comma(l.Clients)
	}
	return "about " + humanize.Comma(l.Clients)
}

// Share returns n as a percentage of all requests. A share above zero is never shown as 0%.
func (l *Log) Share(n int64) string {
	percent := 100 * float64(n) / float64(l.Requests)
	if n > 0 && percent < 0.05 {
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", percent)
}

// Breakdown lists the verdicts that were given.
func (v Verdicts) Breakdown() string {
	var parts []string
	words := [...]string{"allowed", "delayed", "rejected", "challenged", "banned", "denied"}
	for i, n := range [...]int64{v.Allow, v.Delay, v.Reject, v.Challenge, v.Banned, v.Denied} {
		if n > 0 {
			parts = append(parts, humanize.Comma(n)+" "+words[i])
		}
	}
	return strings.Join(parts, ", ")
}

// cutNote says how much of a list of clients is shown, or returns "" if all of it is.
func cutNote(shown int, few []Client, more int64) string {
	all := int64(len(few)) + more
	if int64(shown) == all {
		return ""
	}
	return fmt.Sprintf("These are %d of %s clients. --decisions has every request.", shown, humanize.Comma(all))
}

// BanCount marks bans that were never in force.
func (r RuleResult) BanCount() string {
	if r.shadow && r.Bans > 0 {
		return humanize.Comma(r.Bans) + " in shadow"
	}
	return humanize.Comma(r.Bans)
}

// By names the rules that hit the client, and marks those in shadow.
func (c Client) By() string {
	names := slices.Clone(c.Rules)
	for i, name := range names {
		if slices.Contains(c.ShadowRules, name) {
			names[i] += " (shadow)"
		}
	}
	return strings.Join(names, ", ")
}
