package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/stats/health"
	"github.com/ccguard/ccguard/internal/stats/marks"
)

func writeHealth(w io.Writer, p admin.PolicyStatus) {
	fmt.Fprintf(w, "policy %s: %s", p.Name, p.Health.Headline)
	if p.UnderAttack || p.AttackMode != "auto" {
		fmt.Fprintf(w, "; %s", attackState(p))
	}
	fmt.Fprintf(w, "\n  %s\n", p.Health.Reason)
	if p.Health.Next != "" {
		fmt.Fprintf(w, "  Next: %s\n", p.Health.Next)
	}
	if p.Outcomes != nil {
		writeServed(w, "known users", p.Outcomes.LastMinute.Known)
		writeServed(w, "others", p.Outcomes.LastMinute.Others)
	}
}

func writeServed(w io.Writer, who string, c health.Counts) {
	if c.Total() > 0 {
		fmt.Fprintf(w, "  %s: %s served, of %s in the last minute%s\n", who, marks.Percent(c.Served()), thousands(c.Total()), c.Unserved())
	}
}

func writeProtect(w io.Writer, p *admin.ProtectStatus) {
	fmt.Fprintf(w, "  protect: %s\n    %s\n", p.Summary, originFigures(p))
	fmt.Fprint(w, "    RANK\tADMITTED\tHELD\tSHED\tCHALLENGED\n")
	for _, r := range p.Ranks {
		fmt.Fprintf(w, "    %s\t%s\t%s\t%s\t%s\n", r.Rank, thousands(r.Served), thousands(r.Held), thousands(r.Shed), thousands(r.Challenged))
	}
}

func originFigures(p *admin.ProtectStatus) string {
	limit := "no limit"
	if p.InForce {
		limit = fmt.Sprintf("limit %g, in force", p.Limit)
	} else if p.Limit > 0 {
		limit = fmt.Sprintf("limit %g, not in force", p.Limit)
	}
	if p.MaxConcurrency > 0 {
		limit += fmt.Sprintf(", never over %d", p.MaxConcurrency)
	}
	text := fmt.Sprintf("%s; %d in flight, %d waiting", limit, p.InFlight, p.Waiting)
	if p.OriginSeconds > 0 {
		text += fmt.Sprintf("; the origin takes %v, usually %v", roundTime(p.OriginSeconds), roundTime(p.UsualSeconds))
	}
	return text
}

func roundTime(seconds float64) time.Duration {
	d := time.Duration(seconds * float64(time.Second))
	if d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}
