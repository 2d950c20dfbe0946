// Package incidents keeps an account of each time that a policy was in the attack state.
package incidents

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ccguard/ccguard/internal/stats/marks"
)

// State says whether an incident is over.
type State string

// The states. CutShort means that the process stopped during the attack.
const (
	Running  State = "running"
	Ended    State = "ended"
	CutShort State = "cut_short"
)

// forced is the Signal of an attack state that the operator turned on.
const forced = "forced"

// Incident is one attack on one policy, as this node saw it. The API, the files and
// the notifications all have this JSON. What it points to is never changed.
type Incident struct {
	ID     string `json:"id"`
	Policy string `json:"policy"`
	State  State  `json:"state"`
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
	marks.Findings
}

// Known counts the requests that `protect` ranked as known. Those that were Held are in another count too.
type Known struct {
	Served     uint64 `json:"served"`
	Held       uint64 `json:"held"`
	Shed       uint64 `json:"shed"`
	Challenged uint64 `json:"challenged"`
	// Shadow means that these are what would have happened.
	Shadow bool `json:"shadow,omitempty"`
}

// Length is in whole seconds.
func (i *Incident) Length() time.Duration { return i.End.Sub(i.Start).Round(time.Second) }

// Summary tells the incident in a few sentences, with nothing that a client wrote.
func (i *Incident) Summary() string {
	text := fmt.Sprintf("An attack on %s began at %s (signal: %s)", i.Policy, i.Start.UTC().Format("2006-01-02 15:04:05 UTC"), i.Signal)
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
	if share, all := i.Known.ServedShare(); all > 0 {
		verb := "were"
		if i.Known.Shadow {
			verb = "would have been"
		}
		text += fmt.Sprintf(" Of known clients' %s requests, %s %s served.", count(all), marks.Percent(share), verb)
	}
	return text
}

// ServedShare returns the fraction served of all the requests.
func (k Known) ServedShare() (share float64, all uint64) {
	all = k.Served + k.Shed + k.Challenged
	return float64(k.Served) / float64(max(all, 1)), all
}

func count(n uint64) string { return humanize.Comma(int64(n)) }
