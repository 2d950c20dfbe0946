package cluster

import (
	"slices"
	"time"

	"github.com/ccguard/ccguard/internal/defences/ban"
	"github.com/ccguard/ccguard/internal/engine"
)

const (
	// maxNotices bounds the bans that wait to be written. Any more are offered
	// later, from the engine's list. Operators' actions have as much room again.
	maxNotices = 8192
	// confirmAfter is when a notice that was written has surely reached the other
	// nodes and the replicas. Until then, it is written again after any trouble.
	confirmAfter = 10 * time.Second
)

// post reports whether the event is one for the event log.
func (l *eventLog) post(event engine.Event) bool {
	room := 2 * maxNotices
	switch {
	case event.Remote || event.Shadow:
		return false
	case event.Kind == engine.EventBanned:
		room = maxNotices
	case event.Kind != engine.EventUnbanned && event.Kind != engine.EventMode:
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.inbox) < room {
		l.inbox = append(l.inbox, notice{Event: event, at: l.engine.Now()})
	} else {
		l.overflow = true
	}
	return true
}

// busy reports whether there is more to do than to look for news.
func (l *eventLog) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.current || l.behind || l.refill.due() || l.unoffered > 0 || len(l.inbox)+len(l.outbox) > 0
}

// nextPage returns the notices to write now.
func (l *eventLog) nextPage() []notice {
	if !l.current {
		return nil
	}
	if len(l.outbox) == 0 {
		l.emptyInbox()
		l.offer()
	}
	return l.outbox[:min(len(l.outbox), pageLength)]
}

func (l *eventLog) emptyInbox() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outbox, l.inbox = l.inbox, nil
	l.refill.wanted, l.overflow = l.refill.wanted || l.overflow, false
}

// offer adds the next part of a refill to the outbox, so that new bans never wait for all of it.
func (l *eventLog) offer() {
	if l.unoffered == 0 && l.refill.begin() {
		l.outbox, l.unoffered = append(l.outbox, l.modes...), ban.Parts
	}
	now := l.engine.Now()
	for enough := len(l.outbox) + pageLength; l.unoffered > 0 && len(l.outbox) < enough; {
		l.unoffered--
		l.engine.EachRecord(l.unoffered, func(b engine.Ban) {
			if b.Until.After(now) {
				l.outbox = append(l.outbox, notice{Event: engine.Event{Kind: engine.EventBanned, Policy: b.Policy, Key: b.Key, Ban: b}})
			}
		})
	}
}

// wrote takes a page out of the outbox, and keeps its new bans and unbans until they are confirmed.
func (l *eventLog) wrote(page []notice) {
	for _, n := range page {
		if !n.at.IsZero() && n.Kind != engine.EventMode {
			l.unconfirmed = append(l.unconfirmed, n)
			l.wroteAt = l.engine.Now()
		}
	}
	l.outbox = l.outbox[len(page):]
}

// confirm forgets the notices that Redis has kept for long enough, and those beyond the bound.
func (l *eventLog) confirm() {
	now := l.engine.Now()
	if now.Sub(l.wroteAt) > confirmAfter {
		l.unconfirmed = nil
	}
	l.unconfirmed = l.unconfirmed[max(len(l.unconfirmed)-maxNotices, 0):]
	for len(l.unconfirmed) > 0 && l.wroteAt.Sub(l.unconfirmed[0].at) > confirmAfter {
		l.unconfirmed = l.unconfirmed[1:]
	}
}

// rejoin follows any trouble: the node reads to the end before it writes, and
// writes again what may have been lost.
func (l *eventLog) rejoin() {
	l.joining, l.current = true, false
	l.outbox, l.unconfirmed = slices.Concat(l.unconfirmed, l.outbox), nil
}
