package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/ccguard/ccguard/internal/node/admin"
)

func writeProtect(w io.Writer, p *admin.ProtectStatus) {
	fmt.Fprintf(w, "  protect: %s\n    %s\n", p.Summary, originFigures(p))
	fmt.Fprint(w, "    RANK\tSERVED\tHELD\tSHED\tCHALLENGED\n")
	for _, r := range p.Ranks {
		fmt.Fprintf(w, "    %s\t%s\t%s\t%s\t%s\n", r.Rank, thousands(r.Served), thousands(r.Held), thousands(r.Shed), thousands(r.Challenged))
	}
}

func originFigures(p *admin.ProtectStatus) string {
	limit := "no limit needed yet"
	if p.InForce {
		limit = fmt.Sprintf("limit %g, in force", p.Limit)
	} else if p.Limit > 0 {
		limit = fmt.Sprintf("limit %g, not in force", p.Limit)
	}
	if p.MaxConcurrency > 0 {
		limit += fmt.Sprintf(", never over %d", p.MaxConcurrency)
	}
	text := fmt.Sprintf("%s; %d under way, %d waiting", limit, p.UnderWay, p.Waiting)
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
