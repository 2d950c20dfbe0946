// Package incidents keeps an account of each attack, crowd and outage.
package incidents

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ccguard/ccguard/internal/stats/health"
	"github.com/ccguard/ccguard/internal/stats/marks"
)

// State says whether an incident is over.
type State string

// The states. CutShort means that the process stopped during the incident.
const (
	Running  State = "running"
	Ended    State = "ended"
	CutShort State = "cut_short"
)

// The Signals that are not the attack state's own: the operator has turned that on, or the site's health is troubled.
const forced, harm = "forced", "health"

// Incident is one time of trouble for one policy, as this node saw it. The API, the files and
// the notifications all have this JSON. What it points to is never changed.
type Incident struct {
	ID     string `json:"id"`
	Policy string `json:"policy"`
	State  State  `json:"state"`
	Kind   Kind   `json:"kind"`
	// FirstKind is the one that its start was announced with.
	FirstKind Kind `json:"first_kind,omitempty"`
	// Signal is the one that started it.
	Signal string    `json:"signal"`
	Start  time.Time `json:"start"`
	// End is the time of the latest figures, unless the State is Ended.
	End time.Time `json:"end"`
	// Peak and Usual are requests a second: in the busiest one, and before the attack.
	Peak     float64 `json:"peak_per_second"`
	Usual    float64 `json:"usual_per_second"`
	Admitted uint64  `json:"admitted"`
	Refused  uint64  `json:"refused"`
	// Known is zero without `protect`.
	Known Known `json:"known,omitzero"`
	// Outcomes, and Worst, the verdict on its worst moment, need `protect` too.
	Outcomes health.Outcomes `json:"outcomes,omitzero"`
	Worst    health.Verdict  `json:"worst,omitzero"`
	marks.Findings
}

// Known counts the requests that `protect` ranked as known. Served is those that were answered
// or, in a record without Outcomes, admitted. Those that were Held are in another count too.
type Known struct {
	Served     uint64 `json:"served"`
	Held       uint64 `json:"held"`
	Shed       uint64 `json:"shed"`
	Challenged uint64 `json:"challenged"`
	// Shadow means that Shed and Challenged are what would have happened.
	Shadow bool `json:"shadow,omitempty"`
}

// Length is in whole seconds.
func (i *Incident) Length() time.Duration { return i.End.Sub(i.Start).Round(time.Second) }

// Summary tells the incident in a few sentences, with nothing that a client wrote.
func (i *Incident) Summary() string {
	text := fmt.Sprintf("%s %s began at %s (signal: %s)", i.subject(), i.Policy, i.Start.UTC().Format("2006-01-02 15:04:05 UTC"), i.Signal)
	switch i.State {
	case Ended:
		text += fmt.Sprintf(" and ended after %v.", i.Length())
	case CutShort:
		text += fmt.Sprintf(". Its record ends after %v, when ccguard stopped.", i.Length())
	default:
		text += " and is going on."
	}
	text += fmt.Sprintf(" %s requests were admitted and %s refused.", count(i.Admitted), count(i.Refused))
	if i.Peak > 0 {
		text += fmt.Sprintf(" The peak was %s a second, against %s before.", count(uint64(i.Peak)), humanize.CommafWithDigits(i.Usual, 1))
	}
	if share, all := i.ServedShare(); all > 0 {
		text += fmt.Sprintf(" Of known users' %s requests, %s were served%s.", count(all), marks.Percent(share), i.Outcomes.Known.Unserved())
	} else if k := i.Known; k.Served > 0 {
		text += fmt.Sprintf(" protect had room for %s of known users' requests.", marks.Percent(float64(k.Served)/float64(k.Served+k.Shed+k.Challenged)))
	}
	if i.Worst.State.Worse(health.Busy) {
		text += fmt.Sprintf(" At its worst: %s. %s", i.Worst.Headline, i.Worst.Reason)
	}
	return text
}

func (i *Incident) subject() string {
	switch {
	case i.Signal == forced:
		return "A forced attack state on"
	case i.Kind == Crowd:
		return "A crowd on"
	case i.Kind == Outage:
		return "An outage of"
	}
	return "An attack on"
}

// ServedShare returns the fraction of known users' requests that was served, and their number.
// That is 0 for a record that counted only admissions.
func (i *Incident) ServedShare() (share float64, all uint64) {
	return i.Outcomes.Known.Served(), i.Outcomes.Known.Total()
}

// Next returns what the operator can do about it.
func (i *Incident) Next() string {
	switch {
	case i.Rule != nil:
		return "Paste the rule into the policy, and reload."
	case i.Kind == Outage && i.Worst.Next != "":
		return i.Worst.Next
	case i.Kind == Outage:
		return "Check the application and its log."
	case i.Kind == Crowd:
		return "Add capacity, or cache what `ccguard top --by kind` shows first."
	}
	return "Run `ccguard top --by kind` while it lasts, and limit or cache the kind that takes most time."
}

func count(n uint64) string { return humanize.Comma(int64(n)) }
