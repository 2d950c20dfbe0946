package admin

import (
	"cmp"
	"fmt"
	"net/url"
	"time"

	"github.com/ccguard/ccguard/internal/stats/history"
)

// History answers GET history. Its points run up to now, and start no earlier than the process.
type History struct {
	StepSeconds int     `json:"step_seconds"`
	Points      []Point `json:"points"`
}

// Point counts each request of the Seconds from Start on, once.
type Point struct {
	Start    time.Time `json:"start"`
	Seconds  float64   `json:"seconds"`
	Admitted uint64    `json:"admitted"`
	Refused  uint64    `json:"refused"`
	// Responses are the origin's, where `protect` or an attack signal watches them.
	Responses    uint64 `json:"responses"`
	ServerErrors uint64 `json:"server_errors"`
	UnderAttack  bool   `json:"under_attack"`
}

var spans = map[string]history.Span{"hour": history.Hour, "day": history.Day}

func (b Backend) history(query url.Values) (History, error) {
	if _, err := b.policies(query.Get("policy")); err != nil {
		return History{}, err
	}
	span, ok := spans[cmp.Or(query.Get("span"), "hour")]
	if !ok {
		return History{}, fmt.Errorf("span cannot be %.20q; it is hour or day", query.Get("span"))
	}
	h := History{StepSeconds: seconds(span.Step())}
	for _, p := range b.History.Points(query.Get("policy"), span) {
		h.Points = append(h.Points, b.point(p))
	}
	return h, nil
}

func (b Backend) point(p history.Point) Point {
	return Point{
		Start: time.Unix(0, p.Start).Add(b.Engine.WallOffset()).UTC().Truncate(time.Millisecond), Seconds: p.Length.Round(time.Millisecond).Seconds(),
		Admitted: p.Admitted, Refused: p.Refused, Responses: p.Responses, ServerErrors: p.ServerErrors, UnderAttack: p.UnderAttack,
	}
}

// lastMinute adds up the steps that began in it.
func (b Backend) lastMinute(policy string) Point {
	points := b.History.Points(policy, history.Hour)
	points = points[max(len(points)-int(time.Minute/history.Hour.Step()), 0):]
	sum := points[0]
	for _, p := range points[1:] {
		sum.Add(p.Counts)
		sum.Length += p.Length
	}
	return b.point(sum)
}
