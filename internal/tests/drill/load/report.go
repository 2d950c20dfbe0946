package load

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Figure is one column of the drill's table. Its value is empty if the
// scenario has no such figure.
type Figure struct{ Heading, Value string }

func (t Tally) String() string { return fmt.Sprintf("%.1f%% of %d", t.Percent(), t.Total) }

func (t Tally) lost() float64 { return float64(t.Total-t.Good) / float64(max(t.Total, 1)) }

func (m medians) String() string {
	return fmt.Sprintf("%.0f → %.0f ms", milliseconds(m.peace), milliseconds(m.event))
}

// Figures returns the same headings for every result.
func (r *Result) Figures() []Figure {
	s := r.Scenario
	var worst, bare, minutes, stretches, banned string
	if kind := slices.MinFunc(knownKinds, func(a, b Kind) int {
		return cmp.Compare(r.event[b].lost(), r.event[a].lost())
	}); r.event[kind].Good < r.event[kind].Total {
		worst = fmt.Sprintf("%s %d/%d", kind, r.event[kind].Good, r.event[kind].Total)
	}
	if r.Bare != nil {
		bare = r.Bare.event.shares()
		if kind, points := r.belowBare(); points > 0 {
			bare += fmt.Sprintf("; %s −%.0f", kind, points)
		}
	}
	if r.stretches != nil {
		stretches = fmt.Sprintf("%.1f/%.1f%%", r.worstStretch(knownKinds), r.worstStretch(newcomerKinds))
	}
	if s.Long && !s.SimulatedOnly && s.lineUp == 0 {
		minutes = r.first.shares() + " → " + r.last.shares()
	}
	if r.banned >= 0 {
		banned = fmt.Sprint(r.banned)
	}
	return []Figure{
		{"Origin", s.Origin.String()},
		{"Load", fmt.Sprintf("%.2f×", r.load)},
		{"Known", r.Known().String()},
		{"Worst", worst},
		{"New", r.event.sum(newcomerKinds).String()},
		{"Long-lived", r.event.sum(longLivedKinds).String()},
		{"Page", r.pages.String()},
		{"Call", r.calls.String()},
		{"Useful", fmt.Sprintf("%.0f%%", r.useful)},
		{"Peace", fmt.Sprintf("%d, %d", r.refusedInPeace, r.heldInPeace)},
		{"After", fmt.Sprint(r.refusedAfter)},
		{"Challenged", fmt.Sprintf("%.1f%%", r.challenged.Percent())},
		{"Worst five minutes", stretches},
		{"Waiting room", r.roomSummary()},
		{"Banned", banned},
		{"Bare", bare},
		{"First and last minute", minutes},
	}
}

// shares gives those of known clients, newcomers and long-lived connections.
func (t tallies) shares() string {
	return fmt.Sprintf("%.0f/%.0f/%.0f%%", t.sum(knownKinds).Percent(), t.sum(newcomerKinds).Percent(), t.sum(longLivedKinds).Percent())
}

// String gives every figure on one line.
func (r *Result) String() string {
	line := fmt.Sprintf("%-25s", r.Scenario.Name)
	for _, f := range r.Figures() {
		if f.Value != "" {
			line += " | " + strings.ToLower(f.Heading) + " " + f.Value
		}
	}
	return line
}

// Timeline gives a line for each second: how the actions that began in it
// ended, what became of its requests, and the state at its end.
func (r *Result) Timeline() string {
	bySecond := make([]tallies, len(r.seconds))
	for i := range bySecond {
		bySecond[i] = tallies{}
	}
	for _, a := range r.actions {
		bySecond[min(int(a.at/time.Second), len(bySecond)-1)].add(a)
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "second\tknown\tnew\tlong-lived\trefused\theld\tbots served\tat origin\tfailed\tguard")
	start, _ := r.Scenario.window()
	for i, s := range r.seconds {
		fmt.Fprintf(w, "%d\t", i-int(start/time.Second))
		var failed []string
		for _, kinds := range [][]Kind{knownKinds, newcomerKinds, longLivedKinds} {
			sum := bySecond[i].sum(kinds)
			fmt.Fprintf(w, "%d/%d\t", sum.Good, sum.Total)
			for _, kind := range kinds {
				if t := bySecond[i][kind]; t.Good < t.Total {
					failed = append(failed, string(kind))
				}
			}
		}
		if len(failed) > 4 {
			failed = []string{fmt.Sprint(len(failed), " kinds")}
		}
		fmt.Fprintf(w, "%d\t%d\t%d/%d\t%d\t%s\t%s\n", s.refused, s.held, s.botsServed, s.botsSent, s.pending, strings.Join(failed, ","), s.note)
	}
	w.Flush()
	return text.String()
}
