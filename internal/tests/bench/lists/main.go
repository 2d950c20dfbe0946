// Command lists times a lookup among a million prefixes beside an ordinary
// decision, and prints a Markdown table.
package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/requests/request"
)

const (
	million = 1_000_000
	rounds  = 5
)

var random = rand.New(rand.NewPCG(1, 2))

// network4 draws mostly single addresses, as block lists have them.
func network4() netip.Prefix {
	var a [4]byte
	binary.BigEndian.PutUint32(a[:], random.Uint32())
	return netip.PrefixFrom(netip.AddrFrom4(a), []int{32, 32, 32, 32, 32, 28, 24, 22}[random.IntN(8)])
}

// network6 draws from 4,000 providers' /32s, of very unequal size, in five registries' blocks.
func network6() netip.Prefix {
	provider := uint32(random.IntN(1 + random.IntN(1+random.IntN(4000))))
	var a [16]byte
	binary.BigEndian.PutUint32(a[:], []uint32{0x20010000, 0x24000000, 0x26000000, 0x28000000, 0x2a000000}[provider%5]|provider*40503%(1<<18))
	binary.BigEndian.PutUint64(a[4:], random.Uint64())
	return netip.PrefixFrom(netip.AddrFrom16(a), []int{48, 56, 64, 64, 64, 128}[random.IntN(6)])
}

func main() {
	fmt.Printf("\n### A list of a million prefixes\n\nHalf the clients are listed. The decision is one `sliding_window` with no list. Medians of %d interleaved rounds.\n\n", rounds)
	fmt.Println("| Family | Clients | Lookup, ns | Decision, ns | Lookup in decisions |\n|---|--:|--:|--:|--:|")
	compare("IPv4", network4)
	compare("IPv6", network6)
}

func compare(family string, draw func() netip.Prefix) {
	prefixes, clients := make([]netip.Prefix, million), make([]netip.Addr, million)
	for i := range prefixes {
		prefixes[i] = draw()
		if clients[i] = prefixes[i].Addr(); i%2 == 1 {
			clients[i] = draw().Addr()
		}
	}
	list := lists.NewAddresses(nil, prefixes)
	for _, crowd := range [][]netip.Addr{clients[:1], clients} {
		decide := decider(len(crowd))
		var lookups, decisions []float64
		for range rounds {
			lookups = append(lookups, perCall(crowd, func(a netip.Addr) uint8 { return uint8(list.Lookup(a)) }))
			decisions = append(decisions, perCall(crowd, decide))
		}
		lookup, decision := median(lookups), median(decisions)
		fmt.Printf("| %s | %d | %.0f | %.0f | %.2f |\n", family, len(crowd), lookup, decision, lookup/decision)
	}
}

// decider returns a policy whose limit admits all that a crowd of that size will send.
func decider(crowd int) func(netip.Addr) uint8 {
	rate := config.Rate{Count: 100 * million / crowd, Window: time.Minute}
	g, err := engine.New(engine.Options{}).Stage(&config.Config{Policies: []config.Policy{{
		Name: "default", Rules: []config.Rule{{Name: "clients", Algorithm: config.SlidingWindow, Rate: rate}},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	g.Commit()
	policy, r, d := g.Default(), new(request.Request), new(engine.Decision)
	return func(a netip.Addr) uint8 {
		*r = request.Request{Peer: a}
		policy.Decide(r, d)
		return uint8(d.Verdict)
	}
}

// perCall returns nanoseconds. Each client depends on the last answer, whose
// top bit is never set, so that calls cannot overlap in the CPU.
func perCall(crowd []netip.Addr, call func(netip.Addr) uint8) float64 {
	start, next := time.Now(), 0
	for range million {
		if next += 1 + int(call(crowd[next])>>7); next >= len(crowd) {
			next = 0
		}
	}
	return float64(time.Since(start)) / million
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2]
}
