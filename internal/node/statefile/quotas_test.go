package statefile

import (
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/request"
)

var plan = config.Rule{Name: "plan", Algorithm: config.Quota, Rate: config.Rate{Count: 100, Window: config.Month, Calendar: true}, Timezone: "Europe/Berlin"}

func (p *process) use(i, requests int) {
	network, _ := client(i).Prefix()
	for range requests {
		p.engine.Current().Default().Decide(&request.Request{Peer: network.Addr()}, new(engine.Decision))
	}
}

// expectUsed checks the counts of the first clients.
func (p *process) expectUsed(want ...int) {
	p.t.Helper()
	for i, n := range want {
		network, _ := client(i).Prefix()
		if got := p.engine.Current().Default().Explain(network.Addr()).Rules[0].Used; got != n {
			p.t.Errorf("client %d has used %d, want %d", i, got, n)
		}
	}
}

// afterKill starts a process on what is on disk now.
func (p *process) afterKill(later time.Duration) *process {
	p.t.Helper()
	return startAt(p.t, p.copyFolder(), p.now.Add(later))
}

func TestQuotasSurviveKillsUntilTheirPeriodEnds(t *testing.T) {
	p := start(t, t.TempDir())
	must(t, p.Sync())
	for i := range 3 {
		p.use(i, 10*(i+1))
	}
	must(t, p.Sync())
	p.engine.Lift(engine.Event{Rule: p.engine.Current().Default().Config().Rules[0].Name, Key: client(1)})
	p.engine.Lift(engine.Event{Rule: p.engine.Current().Default().Config().Rules[0].Name, Key: client(2)})
	p.use(2, 4)
	must(t, p.Sync())

	// Each process copies what it has restored, and drops the rest.
	for range 3 {
		p = p.afterKill(10 * 24 * time.Hour)
		p.expectUsed(10, 0, 4)
		must(t, p.Sync())
	}
	p.afterKill(23*time.Hour-time.Second).expectUsed(10, 0, 4)
	p.afterKill(23*time.Hour).expectUsed(0, 0, 0)
}

func TestMoreChangedQuotasThanCanWaitAreAllSaved(t *testing.T) {
	p := start(t, t.TempDir())
	must(t, p.Sync())
	for i := maxUnsaved + 2; i >= 0; i-- {
		p.use(i, 1)
	}
	must(t, p.Sync())
	p.afterKill(0).expectUsed(1, 1, 1)
}

// The file must never change. Its journal has 10, 20 and 30 requests of three
// clients, then an unban of the last two, and 4 more of the last.
func TestFormat1WithQuotasStillOpens(t *testing.T) {
	start(t, folderWith(t, read(t, "../../../testdata/formats/state-v1-quotas.db"))).expectUsed(10, 0, 4)
}

func TestAStartWithTheWrongDateErasesNoQuota(t *testing.T) {
	for _, by := range []time.Duration{40 * config.Day, 400 * config.Day, -40 * config.Day, -4000 * config.Day} {
		p := start(t, t.TempDir())
		p.use(0, 40)
		must(t, p.Sync())
		p = p.afterKill(by)
		p.use(0, 1)
		p.engine.Maintain()
		p.Close()
		p.afterKill(-by).expectUsed(40)
	}
}

func TestAStartWithoutTheRuleErasesNoQuota(t *testing.T) {
	p := start(t, t.TempDir())
	p.use(0, 40)
	p.use(1, 5)
	must(t, p.Sync())
	p.engine.Lift(engine.Event{Rule: plan.Name, Key: client(1)})
	must(t, p.Sync())
	p = startWith(t, p.copyFolder(), p.now)
	must(t, p.Sync())
	p.afterKill(0).expectUsed(40, 0)

	g, err := p.engine.Stage(&config.Config{Policies: []config.Policy{{Name: "default", Rules: []config.Rule{plan}}}})
	must(t, err)
	g.Commit()
	p.RestoreQuotas()
	p.expectUsed(40, 0)
}
