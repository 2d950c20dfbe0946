// Package truth compares what a guard reports with what the drill's clients saw.
package truth

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/stats/health"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

const (
	// tolerance is by how many points the two shares may differ.
	tolerance = 3
	// knownAfter is how long after its first good answer a client counts as known.
	knownAfter = 3 * time.Second
)

// Witness keeps both accounts of one run. It is safe for concurrent use.
type Witness struct {
	guard admin.Client

	mu sync.Mutex
	// firstServed has the time of each client's first request that was served.
	firstServed map[string]time.Time
	seen        load.Tally
	readings    []reading
}

// A reading is both accounts at the end of a second, counted from their start.
type reading struct {
	at   time.Time
	seen load.Tally
	// These are zero if the guard did not answer.
	reported health.Counts
	state    health.State
	// protects is false of rules without `protect`, which report no outcomes.
	protects bool
}

// New returns a witness of the guard that has this admin listener.
func New(adminAddr string) *Witness {
	return &Witness{guard: admin.Client{Address: adminAddr}, firstServed: map[string]time.Time{}}
}

// Saw enters a user's request that has just ended. client is the user's token, or else its address.
// The status is 0 if none came, and err says why the answer is not whole.
func (w *Witness) Saw(client string, sent time.Time, status int, err error) {
	served := err == nil && status > 0 && status < 400
	w.mu.Lock()
	defer w.mu.Unlock()
	switch first, ok := w.firstServed[client]; {
	case !ok && served:
		w.firstServed[client] = sent
	case ok && sent.Sub(first) >= knownAfter:
		if w.seen.Total++; served {
			w.seen.Good++
		}
	}
}

// Forget makes every client new, as it is to a guard that has lost its state.
func (w *Witness) Forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.firstServed)
}

// Read must be called at the end of each second of the run. It returns the guard's state in one line.
func (w *Witness) Read() string {
	r := reading{at: time.Now()}
	var status admin.Status
	err := w.guard.Get(context.Background(), "status", nil, &status)
	w.mu.Lock()
	defer w.mu.Unlock()
	r.seen, r.reported, r.state = w.seen, status.Outcomes.SinceStart.Known, status.Health.State
	line := string(r.state)
	for _, p := range status.Policies {
		if p.Protect != nil {
			r.protects, line = true, line+"; "+p.Protect.Summary
		}
	}
	if w.readings = append(w.readings, r); err != nil {
		return err.Error()
	}
	return line
}

// Comparison is the two accounts of an event. The zero value is that of a run with no guard.
type Comparison struct {
	// reported and seen count known users' requests.
	reported, seen load.Tally
	// seconds has how long the guard reported each state.
	seconds   map[health.State]int
	incidents []string
	// Misses says where the guard's account was wrong.
	Misses []string
}

// Compare ends a run. Its event lasted between two times from its start, and may have been an attack.
func (w *Witness) Compare(start, end time.Duration, attack bool) (Comparison, error) {
	var list admin.Incidents
	if err := w.guard.Get(context.Background(), "incidents", nil, &list); err != nil {
		return Comparison{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	first, last := int(start/time.Second)-1, min(int(end/time.Second), len(w.readings))
	if first < 0 || first >= last {
		return Comparison{}, fmt.Errorf("the %d readings of the guard do not reach the event at %v", len(w.readings), start)
	}
	return compare(w.readings[first:last], list.Incidents, attack), nil
}

// compare takes the readings from an event's start to its end.
func compare(readings []reading, list []admin.Incident, attack bool) Comparison {
	c := Comparison{seconds: map[health.State]int{}}
	for i, r := range readings[1:] {
		before := readings[i]
		c.seconds[r.state]++
		// A restart loses the guard's counts of its second.
		if before.state == "" || r.state == "" || r.reported.Total() < before.reported.Total() {
			continue
		}
		c.reported.Good += int(r.reported.Answered - before.reported.Answered)
		c.reported.Total += int(r.reported.Total() - before.reported.Total())
		c.seen.Good += r.seen.Good - before.seen.Good
		c.seen.Total += r.seen.Total - before.seen.Total
	}
	switch apart := math.Abs(c.reported.Percent() - c.seen.Percent()); {
	case !slices.ContainsFunc(readings, func(r reading) bool { return r.protects || r.state == "" }):
	case c.seen.Total == 0:
		c.Misses = append(c.Misses, "no known client's request to compare")
	case apart > tolerance:
		c.Misses = append(c.Misses, fmt.Sprintf("reported and seen %.1f points apart (target %d)", apart, tolerance))
	}
	if seconds := longestWrong(readings); seconds > healthDelay {
		c.Misses = append(c.Misses, fmt.Sprintf("the health was wrong for %d s (target %d)", seconds, healthDelay))
	}
	// The first reading may be a little late.
	peaceEnd := readings[0].at.Add(-time.Second)
	for _, i := range slices.Backward(list) {
		name := string(i.Kind)
		if i.FirstKind != i.Kind {
			name = fmt.Sprint(i.FirstKind, " → ", i.Kind)
		}
		c.incidents = append(c.incidents, name)
		if (i.Kind == incidents.Attack || i.FirstKind == incidents.Attack) && (!attack || i.Start.Before(peaceEnd)) {
			c.Misses = append(c.Misses, "an attack reported where there was none")
		}
	}
	return c
}

// Figures returns the same headings for every comparison.
func (c Comparison) Figures() []load.Figure {
	var reported, seen string
	if c.seconds != nil {
		reported, seen = c.reported.String(), c.seen.String()
	}
	var states []string
	for _, state := range health.States() {
		if n := c.seconds[state]; n > 0 {
			states = append(states, fmt.Sprintf("%s %d s", state, n))
		}
	}
	return []load.Figure{
		{Heading: "Reported served", Value: reported},
		{Heading: "Seen served", Value: seen},
		{Heading: "Health", Value: strings.Join(states, ", ")},
		{Heading: "Incidents", Value: strings.Join(c.incidents, ", ")},
	}
}
