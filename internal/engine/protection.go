package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/reload"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Every origin reserves builtInShare for each of: the trusted proxy's own
// requests, such as health checks; ACME challenges; /robots.txt; and verified crawlers.
const builtInReserves, builtInShare = 4, 0.03

// protection is a policy's `protect`, compiled.
type protection struct {
	*origins
	settings protect.Settings
	// rule stands for it in decisions and statistics.
	rule     *rule
	session  []request.Part
	reserves []*match.Set
	// seed makes IDs. It follows from the policy's name, since they are stored and shared.
	seed key.Seed
}

// origins are what is learnt under a policy's name, across reloads.
type origins struct {
	*protect.Origins
	reportsMissing atomic.Bool // as last announced
	// busy means that at the last look it had requests or a limit, and so needs the next.
	busy atomic.Bool
}

func (p *Policy) compileProtection(g *Generation) error {
	cfg := p.config.Protect.WithDefaults()
	x := &protection{
		settings: protect.Settings{MaxConcurrency: cfg.MaxConcurrency, Queue: time.Duration(cfg.Queue), Shadow: cfg.Shadow || p.config.Shadow},
		rule:     &rule{policy: p, config: config.Rule{Name: config.ProtectRule}, stats: p.traffic.Rule(config.ProtectRule)},
	}
	sum := sha256.Sum256([]byte("ccguard client 1\x00" + p.Name()))
	for i := range x.seed {
		x.seed[i] = binary.BigEndian.Uint64(sum[8*i:])
	}
	for _, word := range cfg.Session {
		part, err := request.ParsePart(word)
		if err != nil {
			return err
		}
		x.session = append(x.session, part)
	}
	for range builtInReserves {
		x.settings.Reserves = append(x.settings.Reserves, builtInShare)
	}
	for _, reserve := range cfg.Reserves {
		set, err := match.CompileExemption(reserve.Match, p.lists)
		if err != nil {
			return err
		}
		x.reserves = append(x.reserves, set)
		x.settings.Reserves = append(x.settings.Reserves, reserve.Percent/100)
	}
	x.origins, _ = reload.Share(g, &p.engine.origins, p.Name(), func() (*origins, error) {
		return &origins{Origins: protect.New(x.settings, p.engine.known, p.engine.now)}, nil
	})
	p.protection = x
	return nil
}

func (x *protection) id(k key.Key) known.ID { return known.ID(max(x.seed.Hash(k), 1)) }

// arrival describes a request. Reserves and networks matter only if it may be refused.
func (p *Policy) arrival(q *query, mayRefuse bool) protect.Arrival {
	x, r := p.protection, q.request
	path := r.Path()
	a := protect.Arrival{Now: q.now, Kind: protect.KindOf(r.Method, path, r.HasQuery()), Identities: p.identities(q), Page: r.OpensPage()}
	crawlers := p.engine.options.Crawlers
	if !mayRefuse {
		crawlers.Note(r.Agent(), *q.addr)
		return a
	}
	a.Network, a.Ticket = x.id(key.Network(*q.addr, 24, 48)), p.shownTicket(q)
	if asn := r.ASN(); asn != "" {
		var digits [16]byte
		copy(digits[:], asn)
		a.ASN = x.id(key.FromDigest(digits))
	}
	for i, matches := range [builtInReserves]bool{
		!p.blames(q), strings.HasPrefix(path, "/.well-known/acme-challenge/"), path == "/robots.txt", crawlers.Verified(r.Agent(), *q.addr) != 0,
	} {
		if matches {
			a.Reserves |= 1 << i
		}
	}
	for i, set := range x.reserves {
		if set.Matches(r, *q.addr) {
			a.Reserves |= 1 << (builtInReserves + i)
		}
	}
	return a
}

// Origin returns what the policy's `protect` has learnt, or nil if it has none.
func (p *Policy) Origin() *protect.Origins {
	if p.protection == nil {
		return nil
	}
	return p.protection.Origins
}

// Known returns the clients of all policies that have `protect`.
func (e *Engine) Known() *known.Table { return e.known }

func (p *Policy) maintainProtection() {
	x := p.protection
	status := x.Status()
	x.busy.Store(status.InFlight+status.Waiting > 0 || status.Limiting)
	if missing := status.ReportsMissing; x.reportsMissing.Swap(missing) != missing {
		p.engine.emit(Event{Kind: EventReportsMissing, Policy: p.Name(), On: missing})
	}
}
