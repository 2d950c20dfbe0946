package replay

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// The summary is shorter than the page.
const listedInText, sharesInText = 10, 5

// WriteText writes the summary for a terminal.
func (r *Report) WriteText(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s\n%s %s from %s %s, %s\n", r.Log.Sources(), humanize.Comma(r.Log.Requests), english.PluralWord(int(r.Log.Requests), "request", ""),
		r.Log.ClientCount(), english.PluralWord(int(r.Log.Clients), "client", ""), r.Log.Period())
	r.writeResult(w, &r.Result)
	if r.Compare != nil {
		r.writeResult(w, &r.Compare.Result)
		r.writeComparison(w)
	} else if len(r.Clients) > 0 {
		fmt.Fprint(w, "\nHIT HARDEST\tREQUESTS\tREFUSED\tIN SHADOW\tBY\tASKED FOR\n")
		for _, c := range r.Clients[:min(len(r.Clients), listedInText)] {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", c.Client, humanize.Comma(c.Requests), humanize.Comma(c.Refused), humanize.Comma(c.Shadowed), c.By(), askedFor(c))
		}
		writeCut(w, r.Clients, r.MoreClients)
	}
	writeShares(w, "BUSIEST PATHS", r.Paths)
	writeShares(w, "BUSIEST USER AGENTS", r.Agents)
	if warnings := r.Warnings(); len(warnings) > 0 {
		fmt.Fprintf(w, "\nWARNINGS\n%s\n", strings.Join(warnings, "\n"))
	}
	return w.Flush()
}

func (r *Report) writeResult(w io.Writer, res *Result) {
	fmt.Fprintf(w, "\n%s, policy %s: %s refused (%s)\n%s\n", res.Config, res.Policy, humanize.Comma(res.Refused), r.Log.Share(res.Refused), res.Verdicts.Breakdown())
	if res.Shadowed > 0 {
		fmt.Fprintf(w, "Shadow rules would refuse %s more (%s).\n", humanize.Comma(res.Shadowed), r.Log.Share(res.Shadowed))
	}
	if res.Attacks > 0 {
		fmt.Fprintf(w, "The attack state started %s.\n", english.Plural(int(res.Attacks), "time", ""))
	}
	if len(res.Rules) > 0 {
		fmt.Fprint(w, "\nRULE\tLIMIT\tREFUSED\tIN SHADOW\tDELAYED\tBANS\tTERMS\n")
	}
	for _, rule := range res.Rules {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", rule.Name, rule.Limit,
			humanize.Comma(rule.Refused), humanize.Comma(rule.Shadowed), humanize.Comma(rule.Delayed), rule.BanCount(), rule.Terms)
	}
}

func (r *Report) writeComparison(w io.Writer) {
	c := r.Compare
	if len(c.Clients) == 0 {
		fmt.Fprint(w, "\nBoth refuse the same requests.\n")
		return
	}
	fmt.Fprintf(w, "\nRefused by both: %s. Only by %s: %s. Only by %s: %s.\n",
		humanize.Comma(c.Both), r.Config, humanize.Comma(c.OnlyFirst), c.Config, humanize.Comma(c.OnlySecond))
	fmt.Fprint(w, "\nTREATED DIFFERENTLY\tREQUESTS\tREFUSED BY FIRST\tBY SECOND\tBY ONE ONLY\tASKED FOR\n")
	for _, client := range c.Clients[:min(len(c.Clients), listedInText)] {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", client.Client, humanize.Comma(client.Requests),
			humanize.Comma(client.Refused), humanize.Comma(client.RefusedByOther), humanize.Comma(client.Differing), askedFor(client))
	}
	writeCut(w, c.Clients, c.MoreClients)
}

func writeCut(w io.Writer, few []Client, more int64) {
	if len(few) > listedInText {
		fmt.Fprintln(w, cutNote(listedInText, few, more))
	}
}

// writeShares puts the text last, since it may be long.
func writeShares(w io.Writer, title string, shares []Share) {
	if len(shares) > 0 {
		fmt.Fprintf(w, "\nREQUESTS\tREFUSED\tIN SHADOW\t%s\n", title)
	}
	for _, s := range shares[:min(len(shares), sharesInText)] {
		fmt.Fprintf(w, "%s\t%s\t%s\t\"%s\"\n", humanize.Comma(s.Requests), humanize.Comma(s.Refused), humanize.Comma(s.Shadowed), s.Text)
	}
}

// askedFor quotes the commonest endpoints, so that none can pass for two.
func askedFor(c Client) string {
	var parts []string
	for _, asked := range c.AskedFor[:min(len(c.AskedFor), 2)] {
		parts = append(parts, fmt.Sprintf(`"%s" ×%s`, asked.Text, humanize.Comma(asked.Count)))
	}
	if len(c.AskedFor) > len(parts) {
		parts = append(parts, "…")
	}
	return strings.Join(parts, ", ")
}
