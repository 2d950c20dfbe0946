package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/node/admin"
)

func topCommand(h Host) *cobra.Command {
	var by string
	cmd := &cobra.Command{Use: "top", Short: "Show who or what has the most requests, refusals and time at the origin", Args: operands(0)}
	cmd.Flags().StringVar(&by, "by", "", "the `attribute` to rank: client (the default), path, kind, host, agent, network, asn, country or ja4")
	return adminCommand(h, cmd, 10, writeTop, func(ctx context.Context, c *adminCall, _ []string, reply *admin.Top) error {
		query := c.query()
		if by != "" {
			query.Set("by", by)
		}
		return c.client.Get(ctx, "top", query, reply)
	})
}

func writeTop(w io.Writer, top admin.Top) {
	by := cmp.Or(top.By, "client")
	list := func(heading string, talkers []admin.Talker, measure func(admin.Traffic) float64, show func(admin.Talker) string) {
		fmt.Fprintf(w, "%s\t%s\tSHARE\tNOTE\tPOLICY", strings.ToUpper(by), heading)
		if by == "client" {
			fmt.Fprint(w, "\tLAST PATH\tUSER AGENT")
		}
		for _, t := range talkers {
			fmt.Fprintf(w, "\n%s\t%s\t%s\t%s\t%s", cmp.Or(t.Value, "(none)"), show(t), share(measure(t.Traffic), measure(top.Total)), talkerNote(by, t), t.Policy)
			if by == "client" {
				fmt.Fprintf(w, "\t%.40s\t%s", cmp.Or(t.Path, "-"), cmp.Or(t.UserAgent, "-"))
			}
		}
		fmt.Fprintln(w)
	}
	count := func(t admin.Talker) string { return thousands(t.Count) }
	if len(top.ByRequests) > 0 {
		list("REQUESTS", top.ByRequests, func(t admin.Traffic) float64 { return float64(t.Requests) }, count)
	} else if top.Total.Requests > 0 {
		fmt.Fprintf(w, "No request in the last minute had a known %s. asn and country need geo_db; ja4 needs TLS in Caddy, or ja4_header.\n", by)
		return
	} else {
		fmt.Fprintln(w, "No requests in the last minute.")
	}
	if fmt.Fprintln(w); len(top.ByRefusals) > 0 {
		list("REFUSALS", top.ByRefusals, func(t admin.Traffic) float64 { return float64(t.Refused + t.WouldRefuse) }, count)
	} else {
		fmt.Fprintln(w, "No refusals in the last minute.")
	}
	if len(top.ByOriginTime) > 0 {
		fmt.Fprintln(w)
		list("ORIGIN TIME", top.ByOriginTime, func(t admin.Traffic) float64 { return t.OriginSeconds },
			func(t admin.Talker) string { return roundTime(t.OriginSeconds).String() })
	}
}

func share(part, whole float64) string {
	if whole == 0 {
		return "-"
	}
	if part < whole/100 {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", 100*part/whole)
}

func talkerNote(by string, t admin.Talker) string {
	var notes []string
	switch {
	case t.Known:
		notes = append(notes, "known")
	case t.Heavy:
		notes = append(notes, "heavy")
	case by != "client" && t.KnownRequests > 0:
		notes = append(notes, share(float64(t.KnownRequests), float64(t.Requests))+" known")
	}
	if t.WouldRefuse > 0 {
		notes = append(notes, thousands(t.WouldRefuse)+" refused in shadow only")
	}
	return cmp.Or(strings.Join(notes, ", "), "-")
}
