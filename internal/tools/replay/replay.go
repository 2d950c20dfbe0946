// Package replay runs rules over access logs, with the real engine and the
// log's own clock, and reports whom they would have refused. It opens no
// connection of its own and writes no state.
package replay

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

// Rules is a loaded rule file.
type Rules struct {
	Name   string
	Config *config.Config
	// Download, if set, fills the lists that have URLs.
	Download func([]*lists.List) error
}

// Options say what to replay.
type Options struct {
	Rules Rules
	// Compare, if set, is run over the same requests.
	Compare *Rules
	// Policy is chosen from both. Empty means the default or only one.
	Policy string
	// OnDecision, if set, gets every decision of Rules, and may end the run with an error.
	OnDecision func(*accesslog.Entry, Decision) error
}

// session is one run over the logs.
type session struct {
	Options
	first, second *side
	clients       *clients
	paths, agents busiest
	timeline      timeline
	coverage      coverage
	comparison    Comparison
	from, to      time.Time
}

// Run replays the sources. Its memory does not depend on their length.
func Run(o Options, sources []accesslog.Source) (*Report, error) {
	s := &session{Options: o, clients: newClients(), paths: newBusiest(), agents: newBusiest(), coverage: coverage{}}
	stats, err := accesslog.Read(sources, s.play)
	if err != nil {
		return nil, err
	}
	return s.report(sources, stats), nil
}

// start builds the engines, whose clocks must begin at the first request.
func (s *session) start(at time.Time) (err error) {
	s.from = at
	if s.first, err = newSide(s.Rules, s.Policy, at); err == nil && s.Compare != nil {
		s.second, err = newSide(*s.Compare, s.Policy, at)
	}
	return err
}

func (s *session) play(e *accesslog.Entry) error {
	if s.first == nil {
		if err := s.start(e.Time); err != nil {
			return err
		}
	}
	s.to = e.Time
	s.coverage[e.Holds]++
	if e.Holds&accesslog.Address == 0 {
		// Pooled, these strangers would be refused for each other's requests.
		e.PeerName = noAddress
		e.Peer = accesslog.StandIn(fmt.Sprint(e.Source, e.Line))
	}

	d := s.first.play(e)
	o := outcome{rule: ruleOf(d), refused: d.Verdict.Refuses(), shadowed: d.Shadow.Refuses()}
	if s.second != nil {
		other := s.second.play(e)
		o.compared, o.refusedByOther, o.shadowedByOther = true, other.Verdict.Refuses(), other.Shadow.Refuses()
		s.comparison.add(o)
	}
	s.timeline.add(e.Time, o)
	s.clients.add(d.Client, e, o)
	path, _, _ := strings.Cut(e.Target, "?")
	s.paths.add(cmp.Or(path, accesslog.JunkEndpoint), o)
	if e.Holds&accesslog.UserAgent != 0 {
		s.agents.add(e.UserAgent, o)
	}
	if s.OnDecision != nil {
		return s.OnDecision(e, d)
	}
	return nil
}

// outcome is what became of one request.
type outcome struct {
	rule              string
	refused, shadowed bool
	// compared is set when there are other rules.
	compared, refusedByOther, shadowedByOther bool
}

func (o outcome) onlyFirst() bool  { return o.compared && o.refused && !o.refusedByOther }
func (o outcome) onlySecond() bool { return o.refusedByOther && !o.refused }

func (s *session) report(sources []accesslog.Source, stats accesslog.Stats) *Report {
	r := &Report{
		Log:      Log{Stats: stats, From: s.from, To: s.to, Clients: s.clients.distinct(), Exact: s.clients.table.Complete()},
		Result:   s.first.result(s.coverage, sources[0].Layout),
		Paths:    s.paths.top(),
		Agents:   s.agents.top(),
		Timeline: s.timeline.Timeline,
	}
	r.Clients, r.pageClients, r.MoreClients = s.clients.hardestHit()
	r.Log.ProxyWarnings = s.clients.proxyWarnings()
	for _, source := range sources {
		r.Log.Files = append(r.Log.Files, source.Name)
	}
	if s.second != nil {
		r.Compare = &s.comparison
		r.Compare.Result = s.second.result(s.coverage, sources[0].Layout)
		r.Compare.Clients, r.Compare.pageClients, r.Compare.MoreClients = s.clients.treatedDifferently()
	}
	return r
}
