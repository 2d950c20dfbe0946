package node

import (
	"context"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/node/cpu"
	"github.com/ccguard/ccguard/internal/stats/top"
)

const (
	maintainEvery = 250 * time.Millisecond
	refreshEvery  = time.Second
	sampleEvery   = time.Second
	// saveEvery leaves most of the promised second for the write itself.
	saveEvery = 250 * time.Millisecond
	// saveRetry spares a failing disk.
	saveRetry = 2 * time.Second
	// The process returns its garbage to the system when it has been quiet for quietEvery, after serving manyPolicies.
	quietEvery, manyPolicies = 10 * time.Second, 100
)

// workers are the node's goroutines. Each job has its own, so that a hung disk
// or log pipe stops no other.
type workers struct {
	running sync.WaitGroup
	stop    context.CancelFunc
	// revision is the one whose certificates are watched.
	revision atomic.Pointer[Revision]
}

func (n *Node) startWorkers() {
	if n.workers != nil {
		n.workers.revision.Store(n.revisions[0])
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &workers{stop: stop}
	w.revision.Store(n.revisions[0])
	n.workers = w
	every := func(interval time.Duration, job func()) {
		w.running.Go(func() {
			for ticks := time.Tick(interval); ; {
				select {
				case <-ticks:
					job()
				case <-ctx.Done():
					return
				}
			}
		})
	}

	w.running.Go(func() { n.events.run(ctx) })
	every(maintainEvery, n.engine.Maintain)
	every(maintainEvery, n.followWallClock)
	every(maintainEvery, n.history.Keep)
	every(maintainEvery, n.incidents.Observe)
	every(maintainEvery, func() { n.notifier.Step(ctx, n.engine.Now()) })
	every(saveEvery, n.incidents.Save)
	every(refreshEvery, func() {
		n.engine.RefreshLists()
		n.refreshCertificates(w.revision.Load().tls)
	})
	every(refreshEvery, n.engine.RefreshGeo)
	every(quietEvery, n.memoryReturner())
	started := time.Now()
	every(sampleEvery, func() { _ = n.meter.Sample(time.Since(started)) }) // see warnIfCPUUnreadable
	var retry time.Time
	every(saveEvery, func() {
		if time.Now().After(retry) && n.save() != nil { // the store logs why
			retry = time.Now().Add(saveRetry)
		}
	})
}

// memoryReturner returns a job for a node of many sites. Go lets garbage grow as large
// as their statistics, and takes minutes to collect it once nothing allocates. So the job
// collects it when the node falls quiet, and again when the rankings have expired.
func (n *Node) memoryReturner() func() {
	served, quiet := 0, time.Duration(0)
	return func() {
		g, since, before := n.engine.Current(), n.engine.Now().Add(-quietEvery), served
		if g == nil {
			return
		}
		for _, p := range g.Policies() {
			if !p.Idle(since) {
				served++
			}
		}
		if quiet += quietEvery; served > before {
			quiet = 0
		} else if served < manyPolicies || len(g.Policies()) < manyPolicies || quiet > top.Span {
			served = 0
		} else if quiet == quietEvery || quiet == top.Span {
			debug.FreeOSMemory()
		}
	}
}

func (n *Node) stopWorkers() {
	if n.workers != nil {
		n.workers.stop()
		n.workers.running.Wait()
		n.workers = nil
	}
}

func (n *Node) refreshCertificates(c *certificates) {
	if c == nil {
		return
	}
	if changed, err := c.refresh(); err != nil {
		n.events.sampled.Error("certificates not renewed", zap.Error(err))
	} else if changed {
		n.events.sampled.Info("certificates renewed")
	}
}

func (n *Node) warnIfCPUUnreadable(g *engine.Generation) {
	for _, p := range g.Policies() {
		if p.Config().AttackSettings().CPU == 0 {
			continue
		}
		if err := cpu.NewMeter(os.DirFS("/")).Sample(0); err != nil {
			n.events.log.Warn("the cpu signal will never be over", zap.String("policy", p.Name()), zap.Error(err))
		}
		return
	}
}
