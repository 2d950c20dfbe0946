package cluster

import (
	"maps"
	"slices"
	"sync"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
)

// What a call does with the node's count of a quota, as quota.lua numbers it.
const (
	// noteOwn files what the call itself counts under the node's ID.
	noteOwn = iota
	// addOwn also counts the node's requests that Redis lacks.
	addOwn
	// restoreAll also brings back the other nodes' that Redis has lost.
	restoreAll
)

const (
	// reportLength is that of a quota's part of a reply.
	reportLength = 4
	// maxDirty bounds the keys that wait to be written back. Past it, all are.
	maxDirty = 1 << 16
)

// writeBack has the quotas of which Redis may lack some of what this node knows.
// The counts stay in the engine's table, and writing one twice does no harm.
type writeBack struct {
	// sending keeps a write from overtaking a request that is in its count already.
	// Senders hold it for reading.
	sending sync.RWMutex

	mu    sync.Mutex
	dirty map[subject]bool
	all   bool

	// Only the goroutine of the sessions uses the rest. A dirty key waits for two polls
	// of the event log, since it may be an unban that has cleared it in Redis.
	waiting map[subject]bool
	due     []subject
	unread  int // parts of the table, while all are written
}

// mark passes over all but quotas.
func (w *writeBack) mark(of subject) {
	if of.counter.Periodic == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dirty == nil {
		w.dirty = map[subject]bool{}
	}
	if len(w.dirty) < maxDirty {
		w.dirty[of] = true
	} else {
		w.all = true
	}
}

func (w *writeBack) markAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.all = true
}

// ripen is called as often as the event log is polled.
func (w *writeBack) ripen() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.due) == 0 {
		w.due, w.waiting, w.dirty = slices.Collect(maps.Keys(w.waiting)), w.dirty, nil
	}
}

// next returns a round's work, and whether that leaves any.
func (w *writeBack) next(e *engine.Engine) (some []subject, backlog bool) {
	w.mu.Lock()
	if w.all && w.unread == 0 {
		w.all, w.unread = false, engine.QuotaParts
	}
	w.mu.Unlock()
	if w.unread > 0 {
		quotas, now := e.Quotas(), e.Now().UnixNano()
		for ; w.unread > 0 && len(w.due) < batchKeys; w.unread-- {
			quotas.Each(w.unread-1, func(c *engine.Counter, count algo.PeriodCount) {
				if count.End == c.Periodic.End(now) {
					w.due = append(w.due, subject{c, count.Key})
				}
			})
		}
	}
	n := min(len(w.due), batchKeys)
	some, w.due = w.due[:n], w.due[n:]
	return some, w.unread+len(w.due) > 0
}

// writeQuotas writes some back, and reports whether more are due.
func (s *session) writeQuotas() (backlog bool) {
	// Counts under their former names would be added to what is written here.
	if s.upgrade.scanning() || !s.events.current && s.reaches(s.events.keys[0]) {
		return false
	}
	some, backlog := s.quotas.next(s.engine)
	if len(some) == 0 {
		return backlog
	}
	p := newPlan[struct{}](s)
	p.quotaMode = restoreAll
	for _, of := range some {
		p.batchOf(of)
	}
	s.quotas.sending.Lock()
	defer s.quotas.sending.Unlock()
	p.execute(s.scripts.merge, s.senderTimeout())
	return backlog
}

// packQuota appends the arguments of quota.settle.
func packQuota(head []byte, mode int64, c algo.PeriodCount) []byte {
	return pack(head, mode, int64(c.End), int64(c.Used), int64(c.Own), int64(c.Acked), int64(c.ID))
}

// takeReport takes in what quota.report has said of a count that was sent.
func (s *session) takeReport(of subject, sent algo.PeriodCount, mode int64, reply []int64, noRoom bool) {
	report := algo.Report{Sent: sent, Lost: reply[0] == 2, Total: reply[1], Share: reply[2], Added: reply[3], Restored: mode == restoreAll}
	if reply[0] != 0 {
		of.counter.Merge(of.key, algo.View{Report: &report}, s.engine.Now().UnixNano(), s.clockOffset())
	}
	// A request that Redis has counted, and this node not yet, can hide one of the reverse kind. So a write that added any is repeated.
	behind := report.Share-max(report.Added, 0) < int64(sent.Own) && (mode != addOwn || reply[0] == 0)
	if !noRoom && (behind || (report.Lost || sent.Lost) && !report.Restored) {
		s.quotas.mark(of)
	}
}
