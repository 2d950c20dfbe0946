package load

import (
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/origin"
)

const (
	halfHour = 30 * time.Minute
	day      = 24 * time.Hour
	// quietLoad is what users take of an ordinary site.
	quietLoad = 0.125
)

// small is an origin whose requests are few and expensive, so that hours of them can be simulated.
var small = origin.Spec{Workers: 4, Threads: 8, SharesCPU: true, Scale: 2}

func with(s origin.Spec, change func(*origin.Spec)) origin.Spec {
	change(&s)
	return s
}

// scrapers use each address once.
func scrapers(load float64, creeps bool) []flood {
	return []flood{{load: load, routes: routes(origin.Commit, origin.Search), creeps: creeps}}
}

func minute(name string, o origin.Spec, floods ...flood) *Scenario {
	return &Scenario{Name: name, Origin: o, SimulatedOnly: true, peace: 2 * time.Minute, length: time.Minute, floods: floods}
}

// expensive is an attack on a route that takes seconds, and that users ask for too.
func expensive(name string, o origin.Spec, route *origin.Route, load float64) *Scenario {
	return &Scenario{
		Name: name, Origin: o, SimulatedOnly: true, load: quietLoad, peace: 10 * time.Minute, length: 10 * time.Minute, exports: route,
		floods: []flood{{load: load, bots: 2000, routes: routes(route)}},
	}
}

// hours is half an hour of visits that come and go, and then an event.
func hours(name string, o origin.Spec, length time.Duration, floods []flood) *Scenario {
	return &Scenario{Name: name, Origin: o, SimulatedOnly: true, Long: length > 2*time.Hour, load: quietLoad, visits: true, peace: halfHour, length: length, floods: floods}
}

func (s *Scenario) and(change func(*Scenario)) *Scenario {
	change(s)
	return s
}

// briefly leaves little time to learn, and none to make up for a bad start.
func briefly(s *Scenario) { s.peace, s.length = 30*time.Second, time.Minute }

func calm(name string, o origin.Spec, change func(*Scenario)) *Scenario {
	return minute(name, o).and(change)
}

var (
	held     = origin.Spec{Workers: 4, Threads: 4, SharesCPU: true, HeldByClients: true}
	failFast = origin.Spec{Workers: 16, Scale: 2, FailsFast: true}
	cached   = origin.Spec{Workers: 8, Caches: true}
)

// realLife is origins as they are, and events that last.
var realLife = []*Scenario{
	minute("header first", with(cpu(4), func(s *origin.Spec) { s.EarlyHeader = true }), flood{load: 5, bots: 2000, routes: searches}),
	minute("more workers than cores", origin.Spec{Workers: 1, Threads: 4, SharesCPU: true}, flood{load: 5, bots: 2000, routes: searches}),
	minute("one worker", pool(1), flood{load: 5, bots: 2000, routes: searches}),
	minute("just too much", pool(8), flood{load: 1.2, bots: 2000, routes: searches}),
	minute("just too much, in pages", cpu(4), flood{load: 1.2, routes: pages}),
	minute("failing fast", failFast, flood{load: 3, bots: 2000, routes: searches}),
	minute("slow bodies", held, flood{load: 0.1, bots: 200, routes: routes(origin.Form), edit: sendSlowly}),
	minute("slow uploads", held, flood{load: 0.1, bots: 200, routes: routes(origin.Form), edit: uploadSlowly}),
	minute("slow readers", held, flood{load: 0.005, bots: 200, routes: routes(origin.Download), edit: readSlowly}),
	minute("assets apart", with(pool(4), func(s *origin.Spec) { s.AssetsApart = true }), flood{load: 5, bots: 2000, routes: searches}),
	minute("cache misses", cached, flood{load: 3, bots: 2000, routes: routes(origin.Miss)}),
	minute("cache misses of one address", cached, flood{load: 1.5, bots: 1, routes: routes(origin.Miss)}).and(func(s *Scenario) {
		s.behaving = &flood{load: 0.002, bots: 1, routes: routes(origin.Item)}
	}),
	minute("varied times", with(pool(8), func(s *origin.Spec) { s.Varied = true }), flood{load: 5, bots: 2000, routes: routes(origin.Commit)}),
	minute("two backends", with(pool(8), func(s *origin.Spec) { s.SecondBackend = true }), flood{load: 1.25, bots: 2000, routes: searches}),
	expensive("exports", origin.Spec{Workers: 1, Threads: 4, SharesCPU: true}, origin.Snapshot, 5),
	expensive("exports, header first", origin.Spec{Workers: 2, SharesCPU: true, EarlyHeader: true}, origin.Snapshot, 10),
	expensive("work of 15 s", pool(8), origin.Archive, 3),
	expensive("exports, for a minute", origin.Spec{Workers: 1, Threads: 8, SharesCPU: true}, origin.Snapshot, 5).and(briefly),
	expensive("exports, short requests first", origin.Spec{Workers: 1, Threads: 4, SharesCPU: true, ShortFirst: true}, origin.Snapshot, 5),
	expensive("work of 15 s, on one core", origin.Spec{Workers: 1, Threads: 4, SharesCPU: true}, origin.Archive, 5).and(briefly),

	hours("growing over ten minutes", small, 10*time.Minute, scrapers(3, true)),
	hours("growing over an hour", small, time.Hour, scrapers(3, true)),
	hours("growing over four hours", small, 4*time.Hour, scrapers(2, true)),
	hours("growing over a day", small, day, scrapers(2, true)).and(func(s *Scenario) { s.daily = true }),
	hours("growing, failing fast", failFast, 10*time.Minute, scrapers(2, true)).and(func(s *Scenario) { s.peace = 5 * time.Minute }),
	hours("growing, on shared cores", with(cpu(2), func(s *origin.Spec) { s.Scale = 2 }), time.Hour, scrapers(2, true)),
	hours("growing, from known addresses", small, 15*time.Minute, []flood{{load: 2, bots: 100, routes: routes(origin.Commit, origin.Search), creeps: true}}),
	hours("always there", small, 15*time.Minute, scrapers(1.1, false)).and(func(s *Scenario) { s.behaving = &scrapers(0.55, false)[0] }),
	hours("nearly idle", pool(4), 20*time.Minute, []flood{{load: 5, routes: routes(origin.Report)}}).and(func(s *Scenario) { s.idle = true }),

	hours("a day", small, day, nil).and(func(s *Scenario) { s.daily, s.load = true, 0.5 }),
	hours("over half of the capacity", small, halfHour, nil).and(func(s *Scenario) { s.load, s.peace = 0.6, time.Minute }),
	calm("launch", pool(64), func(s *Scenario) { s.load, s.crowd, s.peace, s.length = 0.03, 0.33, time.Minute, usualLength }),
	calm("cache flush", cached, func(s *Scenario) { s.flush = 3 * time.Second }),
	calm("origin's restart", pool(8), func(s *Scenario) { s.pause, s.pauseEvery = 3*time.Second, time.Minute }),
	calm("busy machine", cpu(4), func(s *Scenario) { s.pause, s.pauseEvery = 300*time.Millisecond, 600*time.Millisecond }),
	calm("guard's restart", pool(8), func(s *Scenario) { s.restart = withState }),
	calm("varied times, no attack", with(pool(8), func(s *origin.Spec) { s.Varied = true }), func(*Scenario) {}),
	calm("slow calls, seven times as many", origin.Spec{Workers: 256, Scale: 1}, func(s *Scenario) {
		s.load, s.exports, s.exporters, s.peace = 0.004, origin.Archive, 7, 5*time.Minute
	}),
}
