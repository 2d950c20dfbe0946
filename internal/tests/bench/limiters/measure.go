package main

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"
)

func address(i int) netip.Addr {
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], uint32(i)*2654435761) // an odd factor, so no two are equal
	return netip.AddrFrom4(b)
}

// clients returns n different ones, in an order given by the seed.
func clients(n int, seed uint64) []client {
	all := make([]client, n)
	for i, id := range rand.New(rand.NewPCG(seed, 0)).Perm(n) {
		all[i] = client{address(id), address(id).String()}
	}
	return all
}

// perCall returns the wall time per decision when the given cores share the calls.
func perCall(allow func(*client) bool, order []client, calls, cores int) float64 {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	var wg sync.WaitGroup
	began := time.Now()
	for core := range cores {
		wg.Go(func() {
			at := len(order) * core / cores
			for range calls / cores {
				allow(&order[at])
				if at++; at == len(order) {
					at = 0
				}
			}
		})
	}
	wg.Wait()
	return float64(time.Since(began)) / float64(calls)
}

func median(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func memStats() (m runtime.MemStats) {
	runtime.GC()
	runtime.GC() // empties sync.Pools
	runtime.ReadMemStats(&m)
	return m
}

func heap() float64 { return float64(memStats().HeapAlloc) }
