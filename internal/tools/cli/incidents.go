package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/stats/marks"
)

func incidentsCommand(h Host) *cobra.Command {
	var id string
	cmd := &cobra.Command{Use: "incidents [ID]", Short: "List attacks, crowds and outages, or give the account of one with a rule to paste"}
	cmd.Args = func(cmd *cobra.Command, args []string) error { return operands(min(len(args), 1))(cmd, args) }
	show := func(w io.Writer, list admin.Incidents) {
		if id != "" && len(list.Incidents) == 1 {
			writeIncident(w, &list.Incidents[0])
		} else {
			writeIncidents(w, list)
		}
	}
	return adminCommand(h, cmd, incidents.Kept, show, func(ctx context.Context, c *adminCall, args []string, reply *admin.Incidents) error {
		query := c.query()
		id = strings.Join(args, "")
		query.Set("id", id)
		return c.client.Get(ctx, "incidents", query, reply)
	})
}

func writeIncidents(w io.Writer, list admin.Incidents) {
	if list.Total == 0 {
		fmt.Fprintln(w, "No incident is on record.")
		return
	}
	fmt.Fprintln(w, "ID\tKIND\tSTART (UTC)\tLENGTH\tPEAK/S\tADMITTED\tREFUSED\tKNOWN SERVED\tRULE\tPOLICY")
	for _, i := range list.Incidents {
		length, known, rule := i.Length().String(), "-", "-"
		if i.State != incidents.Ended {
			length += ", " + strings.ReplaceAll(string(i.State), "_", " ")
		}
		if share, all := i.ServedShare(); all > 0 {
			known = marks.Percent(share)
		}
		if i.Rule != nil {
			rule = "proposed"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", i.ID, i.Kind, i.Start.UTC().Format(time.DateTime), length,
			thousands(int(i.Peak)), thousands(i.Admitted), thousands(i.Refused), known, rule, i.Policy)
	}
	if more := list.Total - len(list.Incidents); more > 0 {
		fmt.Fprintf(w, "And %d more; raise --limit.\n", more)
	}
}

func writeIncident(w io.Writer, i *admin.Incident) {
	fmt.Fprintln(w, i.Summary)
	if len(i.Marks) > 0 {
		fmt.Fprintf(w, "\nWhat sets it apart, from samples of %s requests during it and %s before:\n", thousands(i.SampledDuring), thousands(i.SampledBefore))
		fmt.Fprintln(w, "ATTACK\tORDINARY\tMATCHER")
	}
	for _, m := range i.Marks {
		fmt.Fprintf(w, "%s\t%s\t%s\n", marks.Percent(m.Attack), marks.Percent(m.Ordinary), m.Matcher)
	}
	if i.Rule == nil {
		fmt.Fprintf(w, "\nNo rule is proposed: %s.\n%s\n", i.NoRule, i.Next)
		return
	}
	fmt.Fprintf(w, "\nThis rule fits %s of the attack, %s of ordinary requests and %s of ordinary page loads. To apply it, paste it into the policy and reload.\n\n",
		marks.Percent(i.Rule.Attack), marks.Percent(i.Rule.Ordinary), marks.Percent(i.Rule.OrdinaryPages))
	fmt.Fprint(w, strings.ReplaceAll(i.Rule.Text, "\t", "    ")) // w takes a tab for a column
}
