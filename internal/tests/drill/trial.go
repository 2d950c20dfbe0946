package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const (
	ruleFile = "recommended.conf"
	noRules  = "policy default {\n\tallow 0.0.0.0/0 ::/0\n}\n"
	// Visitors have the site to themselves for warmUp before an attack.
	warmUp = 2 * time.Second
	// edge is the window of the rules' `requests` signal.
	edge = 2 * time.Second
)

// trial is one scenario at one door, with programs and an origin of its own.
type trial struct {
	scenario scenario
	door     testbed.Kind
	seed     uint64
	length   time.Duration
	guarded  bool
}

func (t trial) String() string {
	if !t.guarded {
		return fmt.Sprintf("%s, %s, unprotected", t.scenario.name, t.door)
	}
	return fmt.Sprintf("%s, %s", t.scenario.name, t.door)
}

type result struct {
	loads, complete int
	median          time.Duration // of the complete loads
	refusals        int           // of visitors' requests, challenges included
	visitorsBanned  int
	botsBanned      int
	overloadedFor   time.Duration
	// offered is the load that was sent as a multiple of capacity: the attack's
	// while it sends, or else the visitors'. planned is what it should have been.
	offered, planned float64
}

func (t trial) run(bed testbed.T) result {
	rules := testbed.Example(bed, ruleFile)
	l := readLimits(bed, rules)
	if !t.guarded {
		rules = noRules
	}
	site := &origin{capacity: l.capacity}
	door := testbed.StartDoor(bed, t.door, testbed.DoorOptions{Rules: rules, Origin: testbed.StartOrigin(bed, site), Unreported: true})
	visitors := &crowd{addr: door.Addr, client: testbed.NewClient()}
	defer visitors.client.Close()

	var a attack
	if t.scenario.attack != nil {
		a = t.scenario.attack(l)
	}
	// Half of each pulse falls on either side of a window's edge.
	start := time.Now().Add(warmUp + a.on/2 + edge).Truncate(edge).Add(-a.on / 2)
	var r result
	var attacking sync.WaitGroup
	if a.rate > 0 {
		attacking.Go(func() {
			time.Sleep(time.Until(start))
			answered := a.run(door.Addr, start, t.length)
			r.planned = a.rate / l.capacity
			r.offered = r.planned * float64(answered) / float64(a.due(t.length))
		})
	}
	whole := warmUp + t.length
	visitors.run(planVisits(t.seed, t.scenario.visitors*l.capacity, whole), start.Add(-warmUp), whole)
	attacking.Wait()
	if a.rate == 0 {
		r.planned = t.scenario.visitors
		r.offered = float64(visitors.requests.Load()) / whole.Seconds() / l.capacity
	}

	var took []time.Duration
	for _, load := range visitors.loads {
		// A page that was done before the attack says nothing about it.
		if load.complete && load.start.Add(load.took).Before(start) {
			continue
		}
		r.loads++
		if load.complete {
			took = append(took, load.took)
		}
	}
	if r.complete = len(took); r.complete > 0 {
		slices.Sort(took)
		r.median = took[len(took)/2]
	}
	r.refusals = int(visitors.refusals.Load())
	r.visitorsBanned, r.botsBanned = countBans(bed, door)
	r.overloadedFor = site.overloadedFor(start)
	return r
}

// readLimits takes the origin's capacity, and the limit that crawlers stay
// under, from the rule file.
func readLimits(bed testbed.T, rules string) limits {
	cfg, err := rulefile.Parse(ruleFile, []byte(rules))
	if err != nil {
		bed.Fatalf("%v", err)
	}
	perSecond := func(name string) float64 {
		for _, rule := range cfg.Policies[0].Rules {
			if rule.Name == name {
				return float64(rule.Rate.Count) / rule.Rate.Window.Seconds()
			}
		}
		bed.Fatalf("%s has no rule %q", ruleFile, name)
		return 0
	}
	return limits{capacity: perSecond("site"), perClient: perSecond("client")}
}

func countBans(bed testbed.T, door *testbed.Door) (visitors, bots int) {
	answer := door.Ask(testbed.Request{Path: "/ccguard/bans?limit=1000"})
	var list admin.Bans
	if err := json.Unmarshal([]byte(answer.Body), &list); err != nil || answer.Status != http.StatusOK || list.Total != len(list.Bans) {
		bed.Fatalf("cannot list all bans: %d %.200s", answer.Status, answer.Body)
	}
	for _, ban := range list.Bans {
		if visitorNetwork.Contains(ban.Client) {
			visitors++
		}
	}
	return visitors, list.Total - visitors
}
