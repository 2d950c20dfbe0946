package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// State is a site's health in a word.
type State string

// The states.
const (
	Fine State = "fine"
	// Unguarded means that nothing would stop an overload.
	Unguarded State = "unguarded"
	// Busy means that load is being turned away, and that known users are served.
	Busy      State = "busy"
	Suffering State = "suffering"
	Down      State = "down"
)

var bySeverity = []State{Fine, Unguarded, Busy, Suffering, Down}

// States returns them all, the best first.
func States() []State { return slices.Clone(bySeverity) }

// Worse reports whether s needs the operator more than other does.
func (s State) Worse(other State) bool {
	return slices.Index(bySeverity, s) > slices.Index(bySeverity, other)
}

// Troubled reports whether somebody is refused or let down.
func (s State) Troubled() bool { return s.Worse(Unguarded) }

// Verdict is a State with its explanation, in words that may change. No client wrote any of them.
type Verdict struct {
	State    State  `json:"state"`
	Headline string `json:"headline"`
	Reason   string `json:"reason"`
	// Next is what the operator should do. It is empty if all is well.
	Next string `json:"next,omitempty"`
}

// Overdue is the requests that the origin still has, and should have answered by now.
type Overdue struct {
	known, others group
	oldest        time.Duration
}

// Add enters one of them.
func (o *Overdue) Add(known bool, cost float64, age time.Duration) {
	g := &o.others
	if known {
		g = &o.known
	}
	g.count(End{Outcome: Slow, Cost: cost}, 1)
	o.oldest = max(o.oldest, age)
}

// Conditions are what a verdict depends on beside the Account.
type Conditions struct {
	Overdue                Overdue
	Shadow, ReportsMissing bool
}

const (
	// A verdict rests on the last recentSeconds. On a quiet site it reaches back until it has leastRequests.
	recentSeconds, leastRequests = 4, 4
	// Fewer than leastHarmed requests may be chance, unless they are all that there were.
	leastHarmed = 3
	// Users suffer from sufferingShare of their requests on, since a page needs many.
	sufferingShare = 0.05
	// The origin is down from downShare of its work on. Work is weighed by cost, so that
	// static files do not vouch for the application.
	downShare = 0.9
	// Rules hold back a flood when they refuse most requests, and floodRate a second.
	floodRate = 10
)

// A view is the requests that a verdict rests on.
type view struct {
	second
	length time.Duration
}

func (a *Account) view(now int64) (v view) {
	at, seconds := now/int64(time.Second), int64(recentSeconds)
	for i := len(a.seconds) - 1; i >= 0; i-- {
		s := &a.seconds[i]
		if age := at - s.at; age >= keptSeconds || age > recentSeconds && v.known.Total()+v.others.Total() >= leastRequests {
			break
		}
		v.known.add(&s.known)
		v.others.add(&s.others)
		seconds = max(seconds, at-s.at)
	}
	v.length = time.Duration(seconds) * time.Second
	return v
}

// letDown counts the requests that the origin had and did not serve.
func (g *group) letDown() uint64 { return g.Slow + g.Failed + g.Abandoned - g.early }

func (g *group) significant(harmed uint64) bool {
	return harmed >= leastHarmed || harmed > 1 && g.Answered == 0
}

// Judge returns the health of the origin whose account this is.
func (a *Account) Judge(now int64, c Conditions) Verdict {
	v := a.view(now)
	users, all, overdue := v.known, v.known, c.Overdue.known
	all.add(&v.others)
	// Anybody can earn errors, so strangers' requests count only where known users' say too little.
	whose, harmed := "known users' requests", users.Refused
	if users.Total()+overdue.Total() < leastRequests {
		whose, users = "requests", all
		users.Refused, users.shed = v.known.Refused, v.known.shed
		overdue.add(&c.Overdue.others)
	}
	facts := func() string { return users.facts(whose, v.length, overdue.Total(), c.Overdue.oldest) }
	judged := users
	judged.add(&overdue)
	harmed += judged.letDown()

	switch {
	case judged.significant(judged.letDown()) && judged.lost >= downShare*(judged.lost+judged.done):
		return Verdict{Down, "The origin is down", facts(), c.unlessShadow(seeOrigin)}
	case judged.significant(harmed) && float64(harmed) >= sufferingShare*float64(judged.Total()):
		next := c.unlessShadow(seeOrigin)
		if 2*(users.Refused-users.shed) > harmed {
			next = "A rule, a list or a ban refuses known users. Find it under the refusals of `ccguard status`, and loosen it."
		}
		return Verdict{Suffering, "Users are suffering", facts(), next}
	case c.ReportsMissing:
		return notGuarded("The proxy reports no responses to this node, so protect cannot tell how the origin fares.", "Set up the proxy's reports, as the shipped configs do.")
	case c.Shadow:
		return notGuarded("protect is a shadow, and holds nothing back. "+facts(), endShadow)
	case all.shed > 1:
		return busy("More is asked for than can be served, so protect", all.shed, facts())
	case all.Refused >= floodRate*uint64(v.length/time.Second) && 2*all.Refused >= all.Total():
		return busy("Rules, lists and bans", all.Refused, facts())
	}
	return Verdict{State: Fine, Headline: "Fine", Reason: facts()}
}

const (
	seeOrigin = "Check the application and its log. `ccguard top --by kind` shows what takes its time."
	endShadow = "Remove `shadow` and reload, so that protect can act."
)

func (c *Conditions) unlessShadow(next string) string {
	if c.Shadow {
		return next + " " + endShadow
	}
	return next
}

func busy(who string, refused uint64, facts string) Verdict {
	reason := fmt.Sprintf("%s kept %s requests from the origin. %s", who, number(refused), facts)
	return Verdict{Busy, "Busy, but protected", reason, "Nothing is urgent. `ccguard incidents` tells what the load is, and what would stop it."}
}

func notGuarded(reason, next string) Verdict { return Verdict{Unguarded, "Not guarded", reason, next} }

// WithoutProtect is the verdict on a policy whose origin nothing watches.
func WithoutProtect() Verdict {
	return notGuarded("Only its rules apply. Nothing watches how the origin answers, or keeps it from overload.", "Add `protect` to the policy.")
}

// WithoutResponses is the verdict on a policy whose proxy cannot report.
func WithoutResponses() Verdict {
	return notGuarded("Traefik's forwardAuth reports no responses, so protect does nothing behind it.", "Pass its requests through hop.Caddyfile.")
}

func (g *group) facts(whose string, length time.Duration, overdue uint64, oldest time.Duration) string {
	text := "No request has ended at the origin lately."
	if g.Total() > 0 {
		text = fmt.Sprintf("In the last %v, %s of %s %s were served%s.", length, number(g.Answered), number(g.Total()), whose, g.Unserved())
	}
	if overdue > 0 {
		text += fmt.Sprintf(" The origin is overdue with %s, and has had the oldest for %v.", english.Plural(int(overdue), "request", ""), oldest.Round(time.Second))
	}
	return text
}

// Unserved lists the other outcomes in brackets, after a space. It is empty if there are none.
func (c Counts) Unserved() string {
	var parts []string
	for i, word := range [...]string{"slow", "failed", "gave up", "refused"} {
		if n := *c.of(Slow + Outcome(i)); n > 0 {
			parts = append(parts, number(n)+" "+word)
		}
	}
	if parts == nil {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

func number(n uint64) string { return humanize.Comma(int64(n)) }
