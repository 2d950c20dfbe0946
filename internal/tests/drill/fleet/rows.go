//go:build linux

package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/drill/origin"
	"github.com/ccguard/ccguard/internal/tests/gateway"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func recommended(t testbed.T) string { return load.Rules(testbed.Example(t, "recommended.conf")) }

func startThreeReplicas(t testbed.T) []*testbed.Replica {
	return testbed.StartReplicas(t, 3, recommended(t)+"\nredis "+testbed.StartRedis(t).URL())
}

func startEnvoy(t testbed.T, kind testbed.Kind, replicas []*testbed.Replica, origins ...*testbed.Origin) string {
	addr := testbed.FreeAddr(t)
	testbed.StartEnvoy(t, testbed.WithVerdictHeader(t, kind, testbed.FleetEnvoyConfig(t, kind, addr, replicas, origins...)), addr)
	return addr
}

// attackThroughTwoEnvoys calls meanwhile when the attack begins.
func attackThroughTwoEnvoys(t testbed.T, kind testbed.Kind, meanwhile func([]*testbed.Replica)) *load.Result {
	o := origin.New(load.FleetAttack.Origin, *seed)
	server, replicas := testbed.StartOrigin(t, o), startThreeReplicas(t)
	s := newSite(t, 0, startEnvoy(t, kind, replicas, server), startEnvoy(t, kind, replicas, server))
	var disturbing sync.WaitGroup
	defer disturbing.Wait()
	disturbing.Go(func() {
		time.Sleep(load.FleetAttack.EventStart())
		meanwhile(replicas)
	})
	return load.FleetAttack.Run(s, o, *seed)
}

func balanced(t testbed.T, kind testbed.Kind) outcome {
	result := attackThroughTwoEnvoys(t, kind, func([]*testbed.Replica) {})
	return outcome{result: result, misses: result.Misses()}
}

// replaced gives each replica its drain of five seconds, so all three are new before the attack ends.
func replaced(t testbed.T, kind testbed.Kind) outcome {
	result := attackThroughTwoEnvoys(t, kind, func(replicas []*testbed.Replica) {
		for _, r := range replicas {
			time.Sleep(time.Second)
			r.Replace()
		}
	})
	worst := result.WorstKnown(5 * time.Second)
	misses := slices.DeleteFunc(result.Misses(), func(m load.Miss) bool { return m.Target != load.KnownServed && m.Target != load.LoadSent })
	if worst.Percent() < 90 {
		misses = append(misses, load.Miss{Target: "worst five seconds", Got: worst.Percent(), Want: 90})
	}
	return outcome{result, fmt.Sprint("worst 5 s: ", worst), misses}
}

func manyOrigins(t testbed.T, kind testbed.Kind) outcome {
	scenarios := append([]*load.Scenario{load.SmallestAttack}, slices.Repeat([]*load.Scenario{load.Neighbour}, 19)...)
	var origins []*origin.Origin
	var servers []*testbed.Origin
	for i, s := range scenarios {
		origins = append(origins, origin.New(s.Origin, *seed))
		servers = append(servers, testbed.StartOrigin(t, origins[i]))
	}
	addr := startEnvoy(t, kind, testbed.StartReplicas(t, 1, recommended(t)), servers...)
	sites, results := make([]*site, len(scenarios)), make([]*load.Result, len(scenarios))
	var running sync.WaitGroup
	for i, s := range scenarios {
		sites[i] = newSite(t, i, addr)
		running.Go(func() { results[i] = s.Run(sites[i], origins[i], *seed+uint64(i)) })
	}
	running.Wait()

	var answered, hindered int64
	for _, s := range sites[1:] {
		answered, hindered = answered+s.answered.Load(), hindered+s.hindered.Load()
	}
	if answered == 0 || sites[0].hindered.Load() == 0 {
		t.Fatalf("the neighbours had %d answers, and %d of the attack's had a verdict, so this measures nothing", answered, sites[0].hindered.Load())
	}
	misses := results[0].Misses()
	if hindered > 0 {
		misses = append(misses, load.Miss{Target: "neighbours held or refused", Got: float64(hindered)})
	}
	return outcome{results[0], fmt.Sprintf("neighbours held or refused: %d of %d", hindered, answered), misses}
}

func throughGateway(t testbed.T) outcome {
	o := origin.New(load.FleetAttack.Origin, *seed)
	addr := gateway.Start(t, startThreeReplicas(t), gateway.PlainProxy,
		gateway.Backend("origin", testbed.StartOrigin(t, o).Addr), gateway.Route("site", "origin", "/"))
	client := testbed.NewClient()
	defer client.Close()
	testbed.Eventually(t, "the route", func() bool {
		r, _ := client.Do(addr, testbed.Request{}) // an error leaves no header
		_, cost := origin.Receipt(r.Header)
		return cost > 0
	})
	result := load.FleetAttack.Run(newSite(t, 0, addr), o, *seed)
	return outcome{result: result, misses: result.Misses()}
}
