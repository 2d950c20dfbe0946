// Package attack decides from a policy's signals whether it is under attack,
// and how far adaptive limits fall. Times are Unix nanoseconds.
package attack

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/stats/hll"
	"github.com/ccguard/ccguard/internal/stats/tally"
)

const (
	// Tick is how often the signals are read. The requests signal does not wait for it.
	Tick = 250 * time.Millisecond
	// requestSteps makes the requests signal cover the last 95 to 100% of its window.
	requestSteps = 20
	// minResponses keeps a few slow or failed responses from starting the state.
	minResponses = 20
	// slowPercent is the share of responses beyond their 90th percentile.
	slowPercent = 10
	// The `when under_attack` rules are holding a flood back while they refuse
	// busyPercent of requests, and of what the requests signal allows, and minRefusals a second.
	busyPercent, minRefusals = 5, 5
	// minShed in ten seconds keeps a stray refusal by `protect` from counting as overload.
	minShed = 20
	// Each second, adaptive limits fall by a quarter or climb by five points:
	// quickly enough to save an origin, slowly enough not to knock it over again.
	fallFactor, climbPoints = 0.75, 5
)

// Monitor is safe for concurrent use.
type Monitor struct {
	signals config.UnderAttack
	floor   float64
	cpu     func() float64

	on        atomic.Bool
	percent   atomic.Int32
	due       atomic.Int64
	allowance atomic.Int64 // what the requests signal has left
	clients   *hll.Window

	// events is striped, so that a flood's cores do not all write to one cache line.
	// Only the requests outside the state are counted apart, since any one may start the state.
	events       tally.Tally
	calmRequests atomic.Int64 // since the signals were read

	mu                    sync.Mutex // guards what follows
	requests, shed        series
	slow, failed, refused ratio
	signal                string
	// calmSince is when a signal was last over, moved on by the time for which a flood was held back since.
	calmSince, lastRead int64
	share               float64
	adapted             int64
}

// New returns a monitor whose Percent falls no lower than floor. cpu may be nil.
func New(signals config.UnderAttack, floor int, cpu func() float64, now int64) *Monitor {
	m := &Monitor{signals: signals, floor: float64(floor), cpu: cpu, share: 100, adapted: now}
	m.percent.Store(100)
	m.allowance.Store(math.MaxInt64)
	if signals.Requests.Count > 0 {
		m.requests = newSeries(int64(signals.Requests.Window)/requestSteps, requestSteps)
	}
	if signals.Clients.Count > 0 {
		m.clients = hll.New(signals.Clients.Window, now)
	}
	m.shed = newSeries(int64(Tick), ratioSteps)
	if m.refused = newRatio(refused); m.WantsResponses() {
		m.slow, m.failed = newRatio(slow), newRatio(failed)
	}
	return m
}

// Inherit starts m in the state of the monitor that it replaces.
func (m *Monitor) Inherit(old *Monitor) {
	old.mu.Lock()
	defer old.mu.Unlock()
	m.signal, m.calmSince, m.share = old.signal, old.calmSince, max(old.share, m.floor)
	m.on.Store(old.On())
	m.percent.Store(int32(m.share))
}

// On reports whether the signals say that an attack is on.
func (m *Monitor) On() bool { return m.on.Load() }

// Percent returns how much of an adaptive limit is in force.
func (m *Monitor) Percent() int { return int(m.percent.Load()) }

// Signal names the signal that was last over, while the state is on.
func (m *Monitor) Signal() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.signal
}

// WantsResponses reports whether Response has any use.
func (m *Monitor) WantsResponses() bool { return m.signals.Latency > 0 || m.signals.Errors > 0 }

// Request counts a request from the client with the given hash, and reports
// whether that turned the state on or off.
func (m *Monitor) Request(now int64, client uint64) (changed bool) {
	changed = m.Advance(now)
	if m.clients != nil {
		m.clients.Add(client)
	}
	switch {
	case m.signals.Requests.Count == 0:
	case m.On():
		m.events.Add(requestUnderAttack)
	case m.calmRequests.Add(1) > m.allowance.Load():
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.alarm(now, "requests") != changed
	}
	return changed
}

// Overload counts a request that `protect` turned away, and reports whether the state turned on or off.
func (m *Monitor) Overload(now int64) (changed bool) {
	changed = m.Advance(now)
	m.events.Add(shed)
	return changed
}

// Decided notes whether a `when under_attack` rule refused a request.
func (m *Monitor) Decided(refused bool) {
	if m.On() {
		m.refused.add(&m.events, refused)
	}
}

// Response counts an answer from the origin. A negative latency is unknown.
func (m *Monitor) Response(status int, latency time.Duration) {
	if !m.WantsResponses() {
		return
	}
	if latency >= 0 {
		m.slow.add(&m.events, latency > time.Duration(m.signals.Latency))
	}
	if status > 0 {
		m.failed.add(&m.events, status >= 500)
	}
}

// Advance reads the signals if that is due, and reports whether the state turned on or off.
func (m *Monitor) Advance(now int64) (changed bool) {
	if now < m.due.Load() {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if now < m.due.Load() {
		return false
	}
	m.roll(now)
	signal := m.over()
	switch {
	case signal != "":
		changed = m.alarm(now, signal)
	case !m.On():
	case m.holdsFloodBack():
		// This stops the count to `calm` but does not restart it, or a burst now and then would do.
		m.calmSince = min(m.calmSince+min(now-m.lastRead, int64(time.Second)), now)
	case now-m.calmSince >= int64(m.signals.Calm):
		m.on.Store(false)
		m.signal, changed = "", true
	}
	m.lastRead = now
	m.adapt(now, signal != "")
	return changed
}

func (m *Monitor) holdsFloodBack() bool {
	refused := m.refused.hits.lastSecond()
	usual := float64(refused + m.refused.misses.lastSecond())
	if allowed := m.signals.Requests; allowed.Count > 0 {
		usual = max(usual, float64(allowed.Count)/allowed.Window.Seconds())
	}
	return refused >= minRefusals && float64(100*refused) >= busyPercent*usual
}

func (m *Monitor) roll(now int64) {
	due := now - now%int64(Tick) + int64(Tick)
	if step := m.requests.step; step > 0 {
		m.requests.counts[0] += m.calmRequests.Swap(0)
		m.requests.collect(&m.events, requestUnderAttack)
		m.requests.advance(now)
		m.allowance.Store(int64(m.signals.Requests.Count) - m.requests.sum())
		due = min(due, now-now%step+step)
	}
	if m.clients != nil {
		m.clients.Advance(now)
	}
	m.shed.collect(&m.events, shed)
	m.shed.advance(now)
	if m.WantsResponses() {
		m.slow.advance(&m.events, now)
		m.failed.advance(&m.events, now)
	}
	m.refused.advance(&m.events, now)
	m.due.Store(due)
}

// over names a signal that is over its value, if any is.
func (m *Monitor) over() string {
	s := &m.signals
	switch {
	case m.shed.lastSecond() > 0 && m.shed.sum() >= minShed:
		return "overload"
	case m.allowance.Load() < 0:
		return "requests"
	case m.clients != nil && m.clients.Estimate() > s.Clients.Count:
		return "clients"
	case s.Latency > 0 && m.slow.percent(minResponses) > slowPercent:
		return "latency"
	case s.Errors > 0 && m.failed.percent(minResponses) > s.Errors:
		return "errors"
	case s.CPU > 0 && m.cpu != nil && m.cpu() > s.CPU:
		return "cpu"
	}
	return ""
}

func (m *Monitor) alarm(now int64, signal string) (changed bool) {
	m.signal, m.calmSince = signal, now
	return !m.on.Swap(true)
}

// adapt takes a step for each second that has passed, but only one downward:
// nothing is known of the seconds in between.
func (m *Monitor) adapt(now int64, over bool) {
	seconds := (now - m.adapted) / int64(time.Second)
	if seconds < 1 {
		return
	}
	m.adapted += seconds * int64(time.Second)
	if over {
		m.share = max(m.share*fallFactor, m.floor)
	} else {
		m.share = min(m.share+float64(seconds)*climbPoints, 100)
	}
	m.percent.Store(int32(m.share))
}
