package protect

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
)

var epoch = time.Unix(1_900_000_000, 0).UnixNano()

func TestFewRequestsAreLateByTheirOwnBaseline(t *testing.T) {
	for name, draw := range map[string]func(*rand.Rand) float64{
		"steady":       func(r *rand.Rand) float64 { return 0.4 * math.Exp(0.3*r.NormFloat64()) },
		"hundredfold":  func(r *rand.Rand) float64 { return 0.1 * math.Pow(100, r.Float64()) },
		"cache misses": func(r *rand.Rand) float64 { return []float64{0.001, 0.001, 0.8}[r.IntN(3)] },
	} {
		var b baseline
		random, late := rand.New(rand.NewPCG(1, 2)), 0
		for i := range 1100 {
			took := draw(random)
			if i >= 100 && took > b.lateAfter() {
				late++
			}
			b.learn(took)
		}
		if late > 50 {
			t.Errorf("%s: %d of 1000 were late", name, late)
		}
	}
}

func TestOneStallHardlyMovesABaseline(t *testing.T) {
	var b baseline
	for range baselineSamples {
		b.learn(0.01)
	}
	if b.learn(5); b.lateAfter() > 0.1 || b.mean > 0.012 {
		t.Errorf("got %+v", b)
	}
}

func TestNoClientFillsTheClassesAndNoBotnetPushesOutOneInUse(t *testing.T) {
	var p profile
	search := kind("GET /search?")
	p.introduce(search, 1, 0.4, true)
	p.classOf(search).requests = 10
	for i := range uint64(600) {
		p.introduce(Kind{i + 1, i + 1}, 2, 0.001, true)
	}
	if len(p.classes) != clientsClasses+1 {
		t.Errorf("one client has made %d classes", len(p.classes)-1)
	}
	for i := range uint64(20_000) {
		p.introduce(Kind{i + 1000, i + 1000}, known.ID(i+3), 0.001, true)
	}
	if c := p.classOf(search); c.mean != 0.4 || len(p.classes) > mostClasses || len(p.madeFor) > mostClasses {
		t.Errorf("the search takes %v, among %d classes of %d clients", c.mean, len(p.classes), len(p.madeFor))
	}
}

func TestTheSmallestFlowsOfTheUpperRanksFitTheBudget(t *testing.T) {
	cases := []struct {
		rank  Rank
		asked float64
		bulk  bool
	}{{Stranger, 80, true}, {Stranger, 1.5, true}, {Stranger, 0.1, false}, {Known, 2, false}, {Known, 30, true}, {PassHolder, 1, false}, {Heavy, 0.01, true}}
	var fs flows
	var made []*flow
	for _, c := range cases {
		f := fs.of(new(class), c.rank, epoch)
		f.ask(c.asked)
		made = append(made, f)
	}
	fs.measure(epoch, conditions{budget: 4})
	for i, c := range cases {
		if made[i].bulk != c.bulk {
			t.Errorf("%v asking for %v: bulk is %t", c.rank, c.asked, made[i].bulk)
		}
	}
	if fs.measure(after(epoch, flowLife+1), conditions{budget: 4}); len(fs.active) != 0 {
		t.Errorf("%d idle flows are left", len(fs.active))
	}
}

func TestVerdicts(t *testing.T) {
	type votes struct {
		n, clients int
		vote
	}
	pages, assets := votes{20, 20, vote{cost: 0.04}}, votes{200, 20, vote{cost: 0.002}}
	for name, c := range map[string]struct {
		votes []votes
		want  verdict
	}{
		"none":                        {nil, undecided},
		"all on time":                 {[]votes{pages}, onTime},
		"a few late":                  {[]votes{pages, {2, 2, vote{cost: 0.04, late: true}}}, onTime},
		"many clients late":           {[]votes{pages, {8, 8, vote{cost: 0.04, late: true}}}, late},
		"assets served apart":         {[]votes{assets, {8, 8, vote{cost: 0.04, late: true}}}, late},
		"a backend of the flood's":    {[]votes{pages, pages, {2, 2, vote{cost: 0.04, late: true, bulk: true}}}, late},
		"one client's slow requests":  {[]votes{pages, {30, 1, vote{cost: 0.04, late: true, bulk: true}}}, doubtful},
		"one client's failures":       {[]votes{pages, {30, 1, vote{cost: 0.04, failed: true}}}, onTime},
		"several clients' failures":   {[]votes{pages, {3, 3, vote{cost: 0.04, failed: true}}}, failing},
		"a kind that often fails":     {[]votes{pages, {3, 3, vote{cost: 0.04, failed: true, failures: 0.5}}}, onTime},
		"long polls of no class, yet": {[]votes{pages, {30, 30, vote{cost: priorCost, late: true, unsure: true}}}, onTime},
	} {
		s := signal{at: after(epoch, shortestWindow)}
		for _, group := range c.votes {
			for i := range group.n {
				group.client = known.ID(1 + i%group.clients)
				s.add(epoch, group.vote)
			}
		}
		if got := s.verdict(after(epoch, shortestWindow), 8, false); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestTheLimitDoublesIsCutAndKeepsBelowItsCeiling(t *testing.T) {
	for _, c := range []struct{ cost, most float64 }{{0.04, 13}, {3, 5}} {
		l, now := newLimit(), epoch
		l.resume(1)
		s := sample{verdict: onTime, age: 600, waiting: true, loads: loads{sparse: 1, peak: 9}}
		round := func() {
			began := now
			for range int(l.value) {
				l.admitted(c.cost)
				l.ended(began, c.cost, c.cost)
			}
			now = after(now, 0.25)
			l.update(now, s)
		}
		for range 3 {
			round()
		}
		if l.value != 16 || l.congested {
			t.Fatalf("after three rounds: %+v", l)
		}
		s.verdict, s.bulk = late, 16
		if round(); l.value != 5 || !l.congested || l.budget > 2 {
			t.Fatalf("after a late one: %+v", l)
		}
		for s.verdict = onTime; after(now, 0.25) < l.ceiling.until; {
			round()
		}
		if l.value != c.most {
			t.Errorf("requests of %v s: the limit has reached %v below a ceiling of 16", c.cost, l.value)
		}
	}
}

func TestLongRequestsGetNoMorePlacesThanTheCoresCanUse(t *testing.T) {
	const cost = 2.3
	for _, c := range []struct{ cores, most float64 }{{1, 2}, {2, 4}, {64, 16}} {
		l, now := newLimit(), epoch
		l.resume(1)
		l.admitted(cost)
		s := sample{verdict: late, age: 600, waiting: true, bulk: 2}
		l.update(now, s)
		most := 0.0
		for s.verdict = onTime; secondsBetween(epoch, now) < 120 && most < 16; most = max(most, l.value) {
			began, took := now, cost*max(l.value/c.cores, 1)
			for range int(l.value) {
				l.admitted(cost)
				l.ended(began, cost, took)
			}
			now = after(now, took)
			l.update(now, s)
		}
		if most != c.most {
			t.Errorf("on %v cores the limit has reached %v, want %v", c.cores, most, c.most)
		}
	}
}

func TestASurgeThatIsNotHeldBackIsNoSlowerOrigin(t *testing.T) {
	for _, c := range []struct {
		asked  float64
		bulk   int
		slower bool
	}{{15, 12, false}, {15, 1, true}, {6, 12, true}} {
		l := newLimit()
		l.resume(5)
		s := sample{verdict: late, age: 600, delay: 1, keepsUp: true, bulk: c.bulk, loads: loads{asked: c.asked, delivered: 5, peak: 8}}
		for i := range 10 {
			l.update(after(epoch, 0.1*float64(i)), s)
		}
		if slower := l.tolerance > riseFactor; slower != c.slower {
			t.Errorf("%+v: the tolerance is %v", c, l.tolerance)
		}
	}
}

func TestLatenessWithNoQueueCutsNothing(t *testing.T) {
	l := newLimit()
	l.resume(4)
	if l.update(epoch, sample{verdict: late, age: 600, delay: standingDelay / 2, loads: loads{delivered: 4}}); l.congested {
		t.Errorf("got %+v", l)
	}
}

func TestRanksShareAndTheLeastBurdenGoesFirst(t *testing.T) {
	var q queue
	for i := range 100 {
		for _, rank := range []Rank{Known, PassHolder, Stranger} {
			q.add(&Request{Receipt: Receipt{rank: rank}, cost: 0.1, penalty: float64(i * 37 % 100)}, epoch)
		}
	}
	all := func(Rank) bool { return true }
	full := &byRank{of: [Ranks]int{Known: 2, PassHolder: 2, Stranger: 2}, all: 6}
	if q.next(epoch, full, 6, all) != nil || q.next(epoch, full, 6, func(Rank) bool { return false }) != nil {
		t.Fatal("a request passed the limit")
	}
	var served [Ranks]float64
	for range 50 {
		r := q.next(epoch, new(byRank), 4, all)
		if r.penalty != served[r.rank] {
			t.Fatalf("%v: penalty %v went before %v", r.rank, r.penalty, served[r.rank])
		}
		served[r.rank]++
	}
	if served != [Ranks]float64{Known: 32, PassHolder: 16, Stranger: 2} {
		t.Errorf("got %v", served)
	}
}

func TestFlightsAreCountedUntilTheyEndAndNotFoundAfter(t *testing.T) {
	var in inflight
	var receipts []Receipt
	for i := range 3 * sweepSize {
		f := in.start()
		f.cost, f.bulk, f.rank = 0.1, i%2 == 0, Known
		in.count(f, 1)
		receipts = append(receipts, f.Receipt)
	}
	if in.change(in.find(0, receipts[0].serial), reading, true); in.bulk.all != 3*sweepSize/2-1 || in.total != 3*sweepSize-1 || in.stalled.count != 1 {
		t.Errorf("got %+v", in.counts)
	}
	for range 3 {
		visited := 0
		if in.sweep(func(f *flight) { visited++; in.end(f) }); visited != sweepSize {
			t.Errorf("a sweep visited %d", visited)
		}
	}
	reused := in.start()
	if in.counts != (counts{}) || in.stalled.count != 0 || in.find(reused.slot, receipts[reused.slot].serial) != nil {
		t.Errorf("got %+v", in.counts)
	}
}

func TestAReceiptSurvivesItsText(t *testing.T) {
	want := Receipt{origin: 9, instance: 1, slot: 2, serial: 3, kind: Kind{4, 5}, ids: Identities{6, 7, 8}, rank: Heavy, page: true, unqueued: true}
	text := string(want.Append(nil))
	var got Receipt
	if err := got.Parse(text); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	want.rank = Ranks
	for _, bad := range []string{"", text[1:], text + "A", "\n" + text[1:], "*" + text[1:], string(want.Append(nil))} {
		if got.Parse(bad) == nil {
			t.Errorf("%q was read", bad)
		}
	}
}

func TestAHistoryWithImpossibleNumbersIsLeftOut(t *testing.T) {
	good := ClassHistory{Time: 0.02, Samples: 16, Unknown: 10}
	all := New(Settings{}, known.NewTable(1<<20, nil), func() int64 { return epoch })
	all.Restore("", History{Age: 100, Classes: map[uint64]ClassHistory{
		1: good, 2: {Time: 0.02, Samples: -1}, 3: {Time: 0.02, Samples: 16, Spread: 1000}, 4: {Time: 1, Samples: 16, Unknown: 1e308, Known: 1e308},
	}})
	if got := all.History("").Classes; len(got) != 1 || math.Abs(got[1].Unknown-good.Unknown) > 1e-6 {
		t.Errorf("got %+v", got)
	}
}

// Envoy's reports move to another replica when the one that got them is replaced.
func TestAFloodStaysHeldBackWhenReportsBeginToCome(t *testing.T) {
	synctest.Test(t, floodUntilReportsCome)
}

func floodUntilReportsCome(t *testing.T) {
	now := epoch
	o := newOrigin(0, Settings{Queue: time.Second}, known.NewTable(1<<20, func(known.Reputation) {}), func() int64 { return now })
	defer o.drain()
	search := kind("GET /search?")
	o.restore(History{Age: 600, Load: 2, Classes: map[uint64]ClassHistory{search.Fine: {Time: 0.4, Samples: baselineSamples, Unknown: 1}}})
	var waiting []*Request
	var bot known.ID
	// flood sends 100 searches in a second, and counts those that go on.
	flood := func() (admitted int) {
		for range 100 {
			now, bot, waiting = now+int64(10*time.Millisecond), bot+1, append(waiting, new(Request))
			o.Admit(&Arrival{Now: now, Kind: search, Identities: Identities{Address: bot}}, waiting[len(waiting)-1])
			waiting = slices.DeleteFunc(waiting, func(r *Request) bool {
				if secondsBetween(r.since, now) >= 1 {
					o.Wait(t.Context(), r, 1)
				}
				if r.outcome == Admitted {
					o.HandOver(r)
					admitted++
				}
				return r.outcome != Queued
			})
		}
		return admitted
	}
	for range 5 {
		flood()
	}
	before := flood()
	o.reportRemote(&Receipt{kind: search, rank: Known}, Report{Phase: Answered, Status: 200, Took: 400 * time.Millisecond})
	if after := flood() + flood(); before == 0 || after > 2*before+2 {
		t.Errorf("%d went on in a second without reports, and %d in the two after one came", before, after)
	}
}

func TestANewGuardChallengesASurgeOfPagesAndShedsNoSlowCalls(t *testing.T) {
	for _, page := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			now := epoch
			o := newOrigin(0, Settings{Queue: time.Second}, known.NewTable(1<<20, func(known.Reputation) {}), func() int64 { return now })
			defer o.drain()
			o.profile.introduce(kind("GET /healthz"), 1, 0.002, true)
			refused := false
			for client := range known.ID(120) {
				now += int64(25 * time.Millisecond)
				r := new(Request)
				o.Admit(&Arrival{Now: now, Kind: kind("GET /slow"), Page: page, Identities: Identities{Address: client + 2}}, r)
				refused = o.Wait(t.Context(), r, 1) != Admitted || refused
			}
			if refused != page {
				t.Errorf("pages %t: refused %t", page, refused)
			}
		})
	}
}

func TestANewGuardsFirstRefusalSendsNoQueueToTheOrigin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := epoch
		o := newOrigin(0, Settings{Queue: time.Second}, known.NewTable(1<<20, func(known.Reputation) {}), func() int64 { return now })
		defer o.drain()
		o.profile.introduce(kind("GET /healthz"), 1, 0.002, true)
		requests := make([]Request, 400)
		for i := range requests {
			now += int64(2 * time.Millisecond)
			o.Admit(&Arrival{Now: now, Kind: kind("GET /search"), Page: i%2 == 0, Identities: Identities{Address: known.ID(i + 2)}}, &requests[i])
		}
		for i := range requests {
			o.Wait(t.Context(), &requests[i], 1)
		}
		if most := surgeFactor*priorLoad + 1; o.inflight.working > most {
			t.Errorf("%d requests went on, want at most %d", o.inflight.working, most)
		}
	})
}

func TestTheTimesOfAQueueAreNeitherACostNorProofOfRoom(t *testing.T) {
	o := newOrigin(0, Settings{Queue: time.Second}, known.NewTable(1<<20, func(known.Reputation) {}), func() int64 { return epoch })
	call := kind("GET /api")
	o.profile.introduce(call, 1, 1, false)
	requests := make([]Request, 8)
	for i := range requests {
		o.Pass(&Arrival{Now: epoch, Kind: call, Identities: Identities{Address: known.ID(i + 2)}}, &requests[i])
	}
	last := &requests[len(requests)-1]
	o.signal.lateAt = epoch
	if o.Report(last, Report{Phase: Answered, Status: 200, Took: time.Second}); o.backlog.proven != 0 || last.flow.cost != 0 {
		t.Errorf("an answer from the queue proves room for %d, and a cost of %v", o.backlog.proven, last.flow.cost)
	}
	if last.flow.measure(0.01); last.flow.cost != 0.01 {
		t.Errorf("the first that did not queue took 0.01 s, and the cost is %v", last.flow.cost)
	}
}

func TestAResumedLoadOutlastsTheFirstTick(t *testing.T) {
	l := newLimit()
	l.resume(40)
	if l.update(1e18, sample{age: 600}); l.budget != headroom*40 {
		t.Errorf("the budget is %v", l.budget)
	}
}

func TestSharedCoresShowInTheTimesOfSeveralKinds(t *testing.T) {
	for name, c := range map[string]struct {
		usual      float64
		now        [2]float64
		perSecond  int
		long, want bool
	}{
		"as ever":                    {1, [2]float64{1, 1}, 20, true, false},
		"three to a core":            {1, [2]float64{3, 3}, 20, true, true},
		"one kind is slower":         {1, [2]float64{1, 60}, 20, true, false},
		"baselines that are high":    {0.5, [2]float64{1.5, 1.5}, 20, true, true},
		"too few answers to tell":    {1, [2]float64{2.5, 2.5}, 2, true, false},
		"nothing long to hold back":  {1, [2]float64{3, 3}, 20, false, false},
		"a little slower than usual": {1, [2]float64{1.5, 1.5}, 20, true, false},
	} {
		var got cores
		flows := []*flow{{class: new(class)}, {class: new(class)}}
		play := func(seconds int, factors [2]float64, calm bool) {
			for range seconds * c.perSecond {
				for i, f := range flows {
					f.stretch.add(factors[i]*0.002, 0.002)
				}
				got.advance(flows, 1/float64(c.perSecond), 30, calm, c.long)
			}
		}
		play(60, [2]float64{c.usual, c.usual}, true)
		if play(2, c.now, false); got.saturated != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAnOriginThatHasJustRecoveredIsNotTakenToBeSlower(t *testing.T) {
	for recovers, slower := range map[bool]bool{false: true, true: false} {
		l, now := newLimit(), epoch
		play := func(seconds int, v verdict, delay float64) {
			for range 10 * seconds {
				now = after(now, 0.1)
				l.update(now, sample{verdict: v, delay: delay, age: 600, keepsUp: true, loads: loads{asked: 4, delivered: 4, peak: 4}})
			}
		}
		if play(1, late, 1); recovers {
			play(12, onTime, 0)
		}
		if play(3, late, 1); l.tolerance > 2 != slower {
			t.Errorf("recovered %t: the tolerance is %v", recovers, l.tolerance)
		}
	}
}
