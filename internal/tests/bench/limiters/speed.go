package main

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/ccguard/ccguard/core"
)

const (
	million = 1_000_000
	// unlimited is a limit per minute that no run reaches.
	unlimited = 1_000_000_000
)

// contest times limiters by turns, each warmed with every key, and returns their medians on one and two cores.
func contest(limiters []limiter, limit, keys int) (medians [2][]float64) {
	warm, order := clients(keys, 1), clients(keys, 2)
	allow := make([]func(*client) bool, len(limiters))
	for i, l := range limiters {
		var done func()
		allow[i], done = l.open(limit)
		defer done()
		perCall(allow[i], warm, max(keys, 100_000), 1)
	}
	runtime.GC()
	var samples [2][][]float64
	for c := range samples {
		samples[c] = make([][]float64, len(limiters))
	}
	for range *rounds {
		for c := range samples {
			for i := range limiters {
				samples[c][i] = append(samples[c][i], perCall(allow[i], order, million, c+1))
			}
		}
	}
	for c := range samples {
		for _, s := range samples[c] {
			medians[c] = append(medians[c], median(s))
		}
	}
	return medians
}

func speed() {
	all := slices.Concat(ours, peers)
	fmt.Print("| ns per decision | Cores |")
	for _, l := range all {
		fmt.Printf(" %s |", l.name)
	}
	fmt.Println(" Fastest peer ÷ ours |\n|---|---|---|---|---|---|---|---|")
	for _, load := range []struct {
		name        string
		limit, keys int
	}{{"One hot key, refused", 100, 1}, {"One hot key, admitted", unlimited, 1}, {"1M keys, random order", 100, million}} {
		for c, ns := range contest(all, load.limit, load.keys) {
			fmt.Printf("| %s | %d |", load.name, c+1)
			for _, n := range ns {
				fmt.Printf(" %.0f |", n)
			}
			best := slices.Min(ns[len(ours):])
			fmt.Printf(" %.2f, %.2f |\n", best/ns[0], best/ns[1])
		}
	}
}

func windows(n int, key string) limiter {
	return limiter{open: func(limit int) (func(*client) bool, func()) {
		rules := make([]core.Rule, n)
		for i := range rules {
			rules[i] = core.Rule{Name: fmt.Sprint("r", i), Key: []string{key}, Limit: core.SlidingWindow(limit, time.Duration(i+1)*time.Minute)}
		}
		return guarded(1<<30, rules...), func() {}
	}}
}

func ruleScaling() {
	counts := []int{1, 2, 5, 10}
	var limiters []limiter
	for _, n := range counts {
		limiters = append(limiters, windows(n, "client_ip"))
	}
	hot, spread := contest(limiters, unlimited, 1)[0], contest(limiters, unlimited, million/4)[0]
	fmt.Println("| Rules, all admitting | One hot key, ns | 250,000 keys, ns |\n|---|---|---|")
	for i, n := range counts {
		fmt.Printf("| %d | %.0f | %.0f |\n", n, hot[i], spread[i])
	}
}

func keyScaling() {
	fmt.Println("| Keys | ns per decision | Bytes per key |\n|---|---|---|")
	for _, keys := range []int{million, 3 * million, 10 * million} {
		order, before := make([]client, million), heap()
		allow := guarded(1<<30, core.Rule{Name: "r", Limit: core.SlidingWindow(100, time.Hour)})
		for i := range keys {
			allow(&client{addr: address(i)})
		}
		bytes := (heap() - before) / float64(keys)
		var samples []float64
		for round := range *rounds {
			for i := range order {
				order[i].addr = address((round*million + i) % keys)
			}
			samples = append(samples, perCall(allow, order, million, 1))
		}
		fmt.Printf("| %dM | %.0f | %.1f |\n", keys/million, median(samples), bytes)
	}
}

// globalKey sets a site-wide rule beside the same rule on one client's key.
func globalKey() {
	limiters := []limiter{windows(1, "global"), windows(1, "client_ip")}
	fmt.Println("| ns per decision | Cores | `key global` | One client's key |\n|---|---|---|---|")
	for name, limit := range []int{100, unlimited} {
		for c, ns := range contest(limiters, limit, 1) {
			fmt.Printf("| %s | %d | %.0f | %.0f |\n", []string{"Refused", "Admitted"}[name], c+1, ns[0], ns[1])
		}
	}
}
