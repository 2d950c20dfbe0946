package suggest

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

const (
	// maxNamed is how many clients a comment names.
	maxNamed = 8
	// maxHit is how many of the clients that a rule hits are shown.
	maxHit = 3
	// fewVisits is too few ordinary visits to know a site by.
	fewVisits    = 50
	commentWidth = 92
)

// file writes the rule file.
type file struct {
	stats   accesslog.Stats
	survey  *survey
	lesson  *lesson
	clients *clients

	text  strings.Builder
	depth int
	// off is set while a rule is written as a comment.
	off bool
}

func (f *file) write() Suggestion {
	l := f.lesson
	warnings := slices.Concat(f.clients.warnings(), f.stats.Warnings())
	if len(l.ordinary) < fewVisits {
		warnings = append(warnings, fmt.Sprintf("The log shows only %s, so these limits are mostly defaults. A whole day is better.",
			english.Plural(len(l.ordinary), "ordinary visit", "")))
	}
	f.introduce()
	for _, w := range warnings {
		f.line("#")
		f.comment("WARNING: %s", w)
	}
	if words := f.clients.trustedWords(); len(words) > 0 {
		f.line("")
		f.comment("The limits were learnt from the X-Forwarded-For that these addresses sent.")
		f.line("trusted_proxies %s", strings.Join(words, " "))
	}

	notAsset := "not path *" + strings.Join(assetExtensions, " *")
	f.line("")
	f.open("policy %s", config.DefaultPolicy)
	f.comment("Learns what the origin can take, and serves known clients first when more arrives. It needs no numbers, and a replay leaves it out.")
	f.line("protect")
	f.line("")
	f.rule("spike", "Any requests in a burst, with room for whole page loads.", l.spike, spikeSeconds*time.Second, "enough for a few heavy pages at once", nil)
	f.line("")
	f.rule("sustained", "Any requests, over a longer time.", l.sustained, period, "enough for a heavy page every 20 seconds", nil)
	f.line("")
	f.rule("pages", "Pages and API calls, which cost the origin most.", l.pages, period, "one every 2 seconds", []string{notAsset})
	f.line("")
	f.writes()
	f.line("")
	f.rule("misses", "Pages that do not exist, as a scanner asks for.", l.misses, period, "one every 10 seconds", []string{notAsset}, "count_status 404")
	for i, t := range l.targets {
		f.line("")
		f.target(i, t)
	}
	f.close()
	return Suggestion{File: f.text.String(), Warnings: warnings}
}

func (f *file) introduce() {
	s, l := f.survey, f.lesson
	during := ""
	if len(l.all) > 0 {
		during = fmt.Sprintf(", %s to %s UTC", s.from.Format(time.DateTime), s.to.Format(time.DateTime))
	}
	f.comment("Suggested by ccguard from %s requests%s. See whom these rules refuse before you deploy them:", humanize.Comma(f.stats.Requests), during)
	f.line("#   ccguard replay --config THIS_FILE LOG...")
	f.comment("Once that looks right, a line such as `ban 10m` in a rule keeps its offenders out.")
	f.line("#")

	pageLoads, ofWhat := 0, ""
	for _, v := range l.ordinary {
		if v.loadsPages() {
			pageLoads++
		}
	}
	if s.sampled {
		ofWhat = " sampled"
	}
	f.comment("A visit is what one client did in %s. Of %s%s visits, %s were ordinary, and %s of those loaded pages with their assets. "+
		"Each limit is per client, and is %d times the busiest ordinary visit, rounded up, unless a default is higher.",
		config.Duration(period), count(len(l.all)), ofWhat, count(len(l.ordinary)), count(pageLoads), headroom)
	if l.surges > 0 {
		f.line("#")
		f.comment("Not learnt from: %s of %s with a sudden crowd of clients.", english.Plural(l.surges, "period", ""), config.Duration(period))
	}
	if len(l.strays) == 0 {
		return
	}
	f.line("#")
	f.comment("Not learnt from: the visits in which %s behaved like an attack. If one is yours, give it an `allow` line. The busiest:", english.Plural(len(l.strays), "client", ""))
	for _, v := range l.strays[:min(len(l.strays), maxNamed)] {
		f.line("#   %s", inert(fmt.Sprintf(`%s: %s requests, %s, such as "%s"`,
			v.clientName(), count(v.requests), v.reason, accesslog.Printable(v.favourites()[0].Text))))
	}
}

func (f *file) writes() {
	purpose, match := "Forms, logins and other writes.", []string{"method " + strings.Join(writeMethods, " ")}
	for _, job := range f.lesson.jobs {
		_, cleanPath, _ := writeEndpoint(job)
		purpose += fmt.Sprintf(" %s is left out, since the site seems to call it itself.", cleanPath)
		match = append(match, "not path "+cleanPath)
	}
	f.rule("writes", purpose, f.lesson.writes, period, "one every 10 seconds", match)
}

func (f *file) target(i int, t target) {
	method, cleanPath, _ := writeEndpoint(t.endpoint)
	paths := cleanPath
	if path.Ext(cleanPath) != "" {
		// A script also answers whatever path follows its name.
		paths += " " + cleanPath + "/*"
	}
	purpose := fmt.Sprintf("%s was hammered with %s requests. If that was a service of yours, delete this rule.", t.endpoint, count(t.requests))
	if t.isJob() {
		purpose = fmt.Sprintf("%s got %s requests whose user agent names this site, as its own background jobs do. "+
			"So the rule is commented out. Anyone can send that agent: if it is no job of yours, take the # off.", t.endpoint, count(t.requests))
	}
	var more []string
	if 2*t.failed > t.requests {
		purpose += " Most of them failed, so only failures count."
		more = append(more, "count_status 4xx")
	}
	f.off = t.isJob()
	defer func() { f.off = false }()
	f.rule(targetName(i, cleanPath), purpose, t.limit, period, "one every 30 seconds", []string{"method " + method, "path " + paths}, more...)
}

// targetName starts with the rank, which keeps it apart from every other rule's name.
func targetName(i int, cleanPath string) string {
	last := strings.Trim(strings.ReplaceAll(path.Base(cleanPath), "~", "-"), "/.")
	return strings.TrimSuffix(fmt.Sprintf("target%d-%.30s", i+1, last), "-")
}

func (f *file) rule(name, purpose string, l limit, window time.Duration, floorMeans string, match []string, more ...string) {
	basis := fmt.Sprintf("%d times that, rounded up, is %d", headroom, l.value)
	if roundUp(headroom*l.seen) < l.floor {
		basis = fmt.Sprintf("the default of %d is %s", l.floor, floorMeans)
	}
	f.comment("%s", purpose)
	f.comment("The busiest ordinary visit made %d in %s; %s. Clients seen to go past it: %d.", l.seen, config.Duration(window), basis, len(l.over))
	for _, v := range l.over[:min(len(l.over), maxHit)] {
		f.line("#   %s", inert(fmt.Sprintf(`%s made %s, with the agent "%s"`, v.clientName(), count(v.count), accesslog.Printable(v.agent))))
	}
	f.open("rule %s", name)
	if match != nil {
		f.open("match")
		for _, condition := range match {
			f.line("%s", condition)
		}
		f.close()
	}
	f.line("%s %s", config.SlidingWindow, config.Rate{Count: min(l.value, config.MaxCount), Window: window})
	for _, line := range more {
		f.line("%s", line)
	}
	f.close()
}

func (f *file) open(format string, args ...any) {
	f.line(format+" {", args...)
	f.depth++
}

func (f *file) close() {
	f.depth--
	f.line("}")
}

func (f *file) line(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if indent := strings.Repeat("\t", f.depth); f.off && !strings.HasPrefix(text, "#") {
		f.text.WriteString("\t# " + indent[1:])
	} else if text != "" {
		f.text.WriteString(indent)
	}
	f.text.WriteString(text + "\n")
}

// comment writes a paragraph.
func (f *file) comment(format string, args ...any) {
	line := "#"
	for word := range strings.FieldsSeq(inert(fmt.Sprintf(format, args...))) {
		if line != "#" && len(line)+1+len(word) > commentWidth {
			f.line("%s", line)
			line = "#"
		}
		line += " " + word
	}
	f.line("%s", line)
}

// inert makes printable text safe in a comment. Caddy expands {$NAME} before it
// finds comments, up to the next closing brace in the file.
func inert(text string) string { return strings.ReplaceAll(text, "{", `\x7b`) }

func count(n int) string { return humanize.Comma(int64(n)) }
