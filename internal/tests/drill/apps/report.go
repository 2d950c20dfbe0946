package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
)

// The targets, in percent of known users' actions: from the start of the attack, and after settling.
const (
	targetFromStart, targetSettled = 95, 99
	settling                       = 10 * time.Second
)

// tally sums up some actions.
type tally struct {
	all, complete, refused, challenged int
	// times has patience for each failure.
	times        []time.Duration
	firstFailure error
}

func known(a *action) bool     { return !a.newcomer }
func newcomer(a *action) bool  { return a.newcomer }
func expensive(a *action) bool { return a.expensive }
func anybody(*action) bool     { return true }

// tally counts the chosen actions that start in a span of the run.
func (t *trial) tally(from, to time.Duration, chosen func(*action) bool) (sum tally) {
	for _, a := range t.actions {
		if a.at < from || a.at >= to || !chosen(a) {
			continue
		}
		sum.all++
		if a.err == nil && a.took <= patience {
			sum.complete++
			sum.times = append(sum.times, a.took)
		} else {
			sum.times = append(sum.times, patience)
			sum.firstFailure = cmp.Or(sum.firstFailure, a.err)
		}
		if a.refused.Load() {
			sum.refused++
		}
		if a.challenged.Load() {
			sum.challenged++
		}
	}
	return sum
}

func (t *trial) underAttack(after time.Duration, chosen func(*action) bool) tally {
	return t.tally(t.peace+after, t.peace+t.length, chosen)
}

func (s tally) reaches(percent int) bool { return 100*s.complete >= percent*s.all }

// String rounds down, so that no miss looks like the target.
func (s tally) String() string {
	if s.all == 0 {
		return "–"
	}
	return fmt.Sprintf("%g%% of %d", math.Floor(1000*float64(s.complete)/float64(s.all))/10, s.all)
}

// bots counts the bots' requests that were sent in a span of the run.
func (t *trial) bots(from, to time.Duration) (sent, admitted, served int) {
	for _, r := range t.botRequests {
		if at := r.sent.Sub(t.start); at < from || at >= to {
			continue
		}
		sent++
		if !r.refused {
			admitted++
		}
		if r.served {
			served++
		}
	}
	return sent, admitted, served
}

// verdict holds a guard to the targets. The control must miss them, or the attack proves nothing.
func (t *trial) verdict() (text string, ok bool) {
	fromStart := t.underAttack(0, known)
	met := fromStart.reaches(targetFromStart) && t.underAttack(settling, known).reaches(targetSettled)
	switch {
	case fromStart.all == 0:
		return "**no actions**", false
	case t.truth.Misses != nil && met:
		return "**" + strings.Join(t.truth.Misses, "; ") + "**", false
	case t.truth.Misses != nil:
		return "**missed; " + strings.Join(t.truth.Misses, "; ") + "**", false
	case t.door.guarded() && met:
		return "met", true
	case t.door.guarded():
		return "**missed**", false
	case met:
		return "**harmless**", false
	}
	return "down", true
}

const tableHead = `| Attack | Door | Load | Users' load | Known | Known after 10 s | Known, expensive | New | Median ms: peace → known, new | Peace | Refused, challenged in peace | Bots admitted | Reported served | Seen served | Health | Incidents | Result |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|---|---|---|`

func (t *trial) row() string {
	peace, users, newcomers := t.tally(0, t.peace, anybody), t.underAttack(0, known), t.underAttack(0, newcomer)
	costly := t.underAttack(0, expensive)
	sent, admitted, _ := t.bots(t.peace, t.peace+t.length)
	verdict, _ := t.verdict()
	var reported string
	for _, f := range t.truth.Figures() {
		reported += cmp.Or(f.Value, "–") + " | "
	}
	return fmt.Sprintf("| %s | %s | %s | %.0f%% | %v | %v | %d of %d | %v | %d → %d, %d | %v | %d, %d | %d of %d | %s%s |",
		t.attack.name, t.door.name, t.attackLoad, 100*t.usersLoad,
		users, t.underAttack(settling, known), costly.complete, costly.all, newcomers,
		median(peace.times).Milliseconds(), median(users.times).Milliseconds(), median(newcomers.times).Milliseconds(),
		peace, peace.refused, peace.challenged, admitted, sent, reported, verdict)
}

// timeline has a line for what started in each second. The attack starts at 0.
func (t *trial) timeline(w io.Writer) {
	for second := range int((t.peace + t.length + time.Second - 1) / time.Second) {
		from := time.Duration(second) * time.Second
		to := from + time.Second
		users, newcomers, all := t.tally(from, to, known), t.tally(from, to, newcomer), t.tally(from, to, anybody)
		sent, admitted, served := t.bots(from, to)
		fmt.Fprintf(w, "%4.0f s  known %2d/%-2d %4d ms  new %d/%d  refused %2d challenged %d  bots %3d admitted %3d served %3d",
			(from - t.peace).Seconds(), users.complete, users.all, median(users.times).Milliseconds(),
			newcomers.complete, newcomers.all, all.refused, all.challenged, sent, admitted, served)
		if second < len(t.statuses) {
			fmt.Fprint(w, "  | ", t.statuses[second])
		}
		if all.firstFailure != nil {
			first, _, _ := strings.Cut(all.firstFailure.Error(), "\n")
			fmt.Fprint(w, "  ! ", first)
		}
		fmt.Fprintln(w)
	}
}
