package engine

import (
	"github.com/ccguard/ccguard/internal/stats/traffic"
)

// Verdicts is a count for each Verdict.
type Verdicts [verdictCount]uint64

// Stats is a policy at one moment. Policies of one name share their counts, Clients and Mode.
type Stats struct {
	// Rules starts with the decisions that name no rule: plain allows, lists and manual bans.
	Rules []RuleStats
	// Protect counts the decisions that name `protect`. It is nil without it.
	Protect *RuleStats
	// All counts every decision, also those of rules that are no longer loaded.
	All RuleStats
	traffic.Totals
	// Clients estimates the distinct addresses of the last minute.
	Clients     int
	UnderAttack bool
	Mode        Mode
	// Signal is the one that was last over, while the signals say attack.
	Signal string
}

// RuleStats counts the decisions that named a rule. Each decision is in one
// count: a request that a shadow would have refused is in Shadow, not in Verdicts[Allow].
type RuleStats struct {
	Name             string
	Verdicts, Shadow Verdicts
	// Limit is the rate's count as `adaptive` has it now, or 0 without an algorithm.
	Limit     int
	Saturated bool
}

// Stats returns counts that go on across reloads.
func (p *Policy) Stats() Stats {
	s := Stats{Rules: []RuleStats{ruleStats("", p.noRule.Count)}, Clients: p.traffic.Clients(p.engine.now()), UnderAttack: p.underAttack(), Mode: Mode(p.mode.Load())}
	s.All = ruleStats("", p.traffic.Count)
	if s.Totals = p.traffic.Totals(); p.monitor != nil {
		s.Signal = p.monitor.Signal()
	}
	for _, r := range p.rules {
		rs := ruleStats(r.config.Name, r.stats.Count)
		if r.counter != nil {
			rs.Limit, rs.Saturated = r.limit().Count, r.counter.saturated.Load()
		}
		s.Rules = append(s.Rules, rs)
	}
	if p.protection != nil {
		s.Protect = new(ruleStats(p.protection.rule.config.Name, p.protection.rule.stats.Count))
	}
	return s
}

func ruleStats(name string, count func(outcome int) uint64) RuleStats {
	s := RuleStats{Name: name}
	for v := range verdictCount {
		s.Verdicts[v], s.Shadow[v] = count(int(v)), count(int(verdictCount+v))
	}
	return s
}

// Usage is the engine's size at one moment.
type Usage struct {
	// Bytes is all per-client state: the table, sketches, bans and known clients.
	Bytes, Ceiling int64
	// Keys counts a client once for each rule that remembers it.
	Keys int
	// Evictions counts unexpired keys and bans that were given up for room.
	Evictions uint64
	// Bans are those in force, and Held the requests that wait in queues.
	Bans, Held int
}

// Usage walks over the bans and the table's shards.
func (e *Engine) Usage() Usage {
	now, t := e.now(), e.store.Usage()
	u := Usage{Bytes: t.Bytes + e.sketches.Load() + e.bans.Bytes() + e.known.Bytes(), Keys: t.Keys, Evictions: t.Evicted + e.bans.Evicted(), Held: e.queue.Len(now)}
	if g := e.Current(); g != nil {
		u.Ceiling = g.Config().Ceiling()
	}
	_, u.Bans = e.bans.First(now, 0, nil)
	return u
}
