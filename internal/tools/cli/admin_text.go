package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/admin"
)

// These functions write tab-separated columns. The API has already escaped clients' text.

func thousands[N int | uint64](n N) string { return humanize.Comma(int64(n)) }

func writeStatus(w io.Writer, s admin.Status) {
	for _, p := range s.Policies {
		writeHealth(w, p)
		fmt.Fprintf(w, "  %s admitted and %s refused since the start; distinct clients in the last minute: %s\n",
			thousands(p.Admitted), thousands(p.Refused), thousands(p.DistinctClients))
		writeRefusals(w, p)
		if p.Protect != nil {
			writeProtect(w, p.Protect)
		}
		fmt.Fprintln(w)
	}
	if len(s.Policies) > 1 {
		fmt.Fprintf(w, "in all\t%s admitted and %s refused\n", thousands(s.Admitted), thousands(s.Refused))
	}
	if last := s.LastMinute; last.Responses > 0 {
		fmt.Fprintf(w, "origin\t%s of %s answers in the last minute were 5xx\n", thousands(last.ServerErrors), thousands(last.Responses))
	}
	m := s.Memory
	fmt.Fprintf(w, "memory\t%s of %s; keys: %s; evicted: %s\n",
		humanize.IBytes(uint64(m.Bytes)), humanize.IBytes(uint64(m.Ceiling)), thousands(m.Keys), thousands(m.Evictions))
	fmt.Fprintf(w, "bans\t%s\n", thousands(s.Bans))
	if s.HeldRequests > 0 {
		fmt.Fprintf(w, "held\t%s\n", english.Plural(s.HeldRequests, "request", ""))
	}
	for _, warning := range s.Warnings {
		fmt.Fprintf(w, "warning\t%s\n", warning)
	}
	if s.StateError != "" {
		fmt.Fprintf(w, "state\tbans are NOT being saved: %s\n", s.StateError)
	}
	if r := s.Redis; r != nil && r.Up {
		fmt.Fprintf(w, "redis\tup, sync %s\n", r.Sync)
	} else if r != nil {
		fmt.Fprintf(w, "redis\tDOWN since %s: %s\n", r.Since.Format(time.RFC3339), cmp.Or(r.Error, "connecting"))
	}
}

func writeRefusals(w io.Writer, p admin.PolicyStatus) {
	heading := "  RULE\tLIMIT\tREFUSED\n"
	line := func(name, limit string, shadow bool, r admin.Refusals) {
		refused := thousands(r.Refused)
		if shadow {
			refused = thousands(r.WouldRefuse) + " in shadow"
		}
		fmt.Fprintf(w, "%s  %s\t%s\t%s\n", heading, name, limit, refused)
		heading = ""
	}
	for _, r := range p.Rules {
		line(r.Name, limitInForce(r), r.Shadow, admin.Refusals{Refused: r.Refused, WouldRefuse: r.WouldRefuse})
	}
	for i, r := range []admin.Refusals{p.DenyLists, p.ManualBans} {
		if r != (admin.Refusals{}) {
			line([]string{"(deny lists)", "(manual bans)"}[i], "-", r.Refused == 0, r)
		}
	}
}

func attackState(p admin.PolicyStatus) string {
	state := "not in the attack state"
	if p.UnderAttack {
		state = "UNDER ATTACK"
	}
	switch {
	case p.AttackMode != "auto":
		return fmt.Sprintf("%s (forced %s, until `attack auto`)", state, p.AttackMode)
	case p.AttackSignal != "":
		return fmt.Sprintf("%s (signal: %s)", state, p.AttackSignal)
	}
	return state
}

func limitInForce(r admin.RuleStatus) string {
	var parts []string
	add := func(applies bool, part string) {
		if applies {
			parts = append(parts, part)
		}
	}
	add(r.Algorithm != "", fmt.Sprint(r.Algorithm, " ", r.Rate))
	add(r.AdaptedRate.Count > 0, "now "+r.AdaptedRate.String())
	add(r.Action == config.ActionChallenge || r.Action == config.ActionDeny, r.Action)
	add(r.When != "", "when "+r.When)
	add(r.Saturated, "SATURATED")
	return strings.Join(parts, ", ")
}

func writeAttack(w io.Writer, s admin.Status) {
	for _, p := range s.Policies {
		fmt.Fprintf(w, "policy %s: %s\n", p.Name, attackState(p))
	}
}

func writeBans(w io.Writer, list admin.Bans) {
	if list.Total == 0 {
		fmt.Fprintln(w, "Nobody is banned.")
		return
	}
	writeBanTable(w, list.Bans)
	if more := list.Total - len(list.Bans); more > 0 {
		fmt.Fprintf(w, "... and %s more; raise --limit to see them\n", thousands(more))
	}
}

func writeBanTable(w io.Writer, bans []admin.Ban) {
	fmt.Fprint(w, "KEY\tPOLICY\tRULE\tENDS IN\tREPEAT\tCLIENT\n")
	for _, b := range bans {
		client := "-"
		if b.Client.IsValid() {
			client = b.Client.String()
		}
		if b.Void {
			b.Policy += " (not loaded: void)"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\n", b.Key, cmp.Or(b.Policy, "(all)"), cmp.Or(b.Rule, "(manual)"), timeLeft(b), b.Repeat, client)
	}
}

func timeLeft(b admin.Ban) string {
	left := time.Duration(b.SecondsLeft) * time.Second
	if left%time.Minute == 0 {
		return config.Duration(left).String()
	}
	return left.String()
}

func writeBan(w io.Writer, b admin.Ban) {
	scope, cause := "every policy", "manually"
	if b.Policy != "" {
		scope = "policy " + b.Policy
	}
	if b.Void {
		scope += " (not loaded, so the ban is void)"
	}
	if b.Rule != "" {
		cause = "by rule " + b.Rule
	}
	fmt.Fprintf(w, "%s is banned %s from %s for %s, until %s.\n", b.Key, cause, scope, timeLeft(b), b.Until.Format(time.RFC3339))
}

func writeUnbanned(w io.Writer, u admin.Unbanned) {
	fmt.Fprintf(w, "Lifted %s of %s, and cleared its counts and strikes.\n", english.Plural(u.Lifted, "ban", ""), u.Key)
	writeLifted(w, u)
	for _, warning := range u.Warnings {
		fmt.Fprintln(w, warning)
	}
}

// writeLifted lists the bans of an unban, unless there is only the one that it names.
func writeLifted(w io.Writer, u admin.Unbanned) {
	if liftsOthers(u) {
		writeBanTable(w, u.Bans)
	}
	if more := u.Lifted - len(u.Bans); more > 0 && len(u.Bans) > 0 {
		fmt.Fprintf(w, "... and %s more\n", thousands(more))
	}
}

func liftsOthers(u admin.Unbanned) bool {
	return len(u.Bans) > 1 || len(u.Bans) == 1 && u.Bans[0].Key != u.Key
}

func writeWhy(w io.Writer, why admin.Why) {
	for _, b := range why.Bans {
		writeBan(w, b)
	}
	if len(why.Bans)+len(why.Policies) == 0 {
		fmt.Fprintf(w, "No ban concerns %s. Look up one address, or use --rule and --key, to see how it stands with lists and rules.\n", why.Key)
	}
	client := why.Key.String()
	if why.Address.IsValid() {
		client = why.Address.String()
	}
	for _, p := range why.Policies {
		standing := p.Standing
		if standing == "allowed" || standing == "denied" {
			standing += " by a list"
		}
		if standing == "unknown" {
			standing = "not refused for its address"
		}
		if p.Shadow {
			standing += ", in shadow"
		}
		fmt.Fprintf(w, "policy %s: %s is %s\n", p.Name, client, standing)
		for _, caveat := range p.Caveats {
			fmt.Fprintf(w, "  note: %s\n", caveat)
		}
		for _, r := range p.Rules {
			fmt.Fprintf(w, "  %s\t%s\n", r.Name, r.Summary)
		}
		if x := p.Protect; x != nil {
			fmt.Fprintf(w, "  protect\t%s\n\t%s\n\t%s\n", x.Summary, x.Origin.Summary, originFigures(x.Origin))
		}
	}
}
