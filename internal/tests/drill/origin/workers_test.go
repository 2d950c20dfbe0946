package origin

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkersEndRequestsInTheirOwnWay(t *testing.T) {
	const ms = time.Millisecond
	costs := []time.Duration{100 * ms, 100 * ms, 100 * ms, 10 * ms}
	for spec, want := range map[Spec][]time.Duration{
		{Workers: 2}:                  {100 * ms, 100 * ms, 200 * ms, 110 * ms},
		{Workers: 2, SharesCPU: true}: {155 * ms, 155 * ms, 155 * ms, 20 * ms},
		{Workers: 8, SharesCPU: true}: costs,
	} {
		synctest.Test(t, func(t *testing.T) {
			o, start, took := New(spec, 1), time.Now(), make([]time.Duration, len(costs))
			var all sync.WaitGroup
			for i, cost := range costs {
				all.Go(func() {
					o.workers.work(t.Context(), cost)
					took[i] = time.Since(start).Round(time.Microsecond)
				})
				synctest.Wait()
			}
			if all.Wait(); !slices.Equal(took, want) {
				t.Errorf("%v took %v, want %v", spec, took, want)
			}
		})
	}
}

func TestAbandonedWorkFillsTheBacklogAndIsFinished(t *testing.T) {
	for _, spec := range []Spec{{Workers: 1}, {Workers: 1, SharesCPU: true}} {
		synctest.Test(t, func(t *testing.T) {
			gone, hangUp := context.WithCancel(t.Context())
			hangUp()
			o, taken := New(spec, 1), 0
			for range 2 * backlog {
				if o.workers.work(gone, time.Second) {
					taken++
				}
			}
			time.Sleep((backlog+1)*time.Second - time.Millisecond)
			before := o.Pending()
			time.Sleep(2 * time.Millisecond)
			if taken != backlog+1 || before == 0 || o.Pending() != 0 {
				t.Errorf("%v took %d; %d were pending before their end, and %d after", spec, taken, before, o.Pending())
			}
		})
	}
}
