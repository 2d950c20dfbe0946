package cluster

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
)

const (
	// maxEntries bounds the entries in Redis. Those that expire first make room.
	maxEntries = 250_000
	// pageLength is the most entries that one call reads or writes.
	pageLength = 256
	// maxNotices bounds the bans that wait to be written. Any more are offered
	// later, from the engine's list. Operators' actions have as much room again.
	maxNotices = 8192
)

// An eventLog is a node's side of events.lua. Every node applies the entries in the
// event log's order, so all end up alike. A node reads to the end before it writes
// what it has kept through an outage, so it knows of the unbans that it missed.
type eventLog struct {
	engine  *engine.Engine
	keys    []string
	node    string
	options Options

	mu       sync.Mutex
	inbox    []notice
	overflow bool

	// Only the goroutine of the sessions uses the rest.
	outbox    []notice
	modes     []notice // the last of each policy, in order
	epoch     string
	cursor    int64
	joining   bool // the next call creates the event log if there is none
	current   bool // has read to the end since joining
	behind    bool // the last page that it read was full
	mustOffer bool // must write again all the bans and modes that it knows
	// crossed means that others' entries may have overtaken this node's own, which
	// must then be applied again in their turn.
	crossed bool
}

func newEventLog(e *engine.Engine, prefix string, o Options) *eventLog {
	l := &eventLog{engine: e, node: rand.Text()[:10], options: o}
	// "ledger" is the stored name of the event log.
	for _, name := range []string{"meta", "entries", "order", "expiry"} {
		l.keys = append(l.keys, prefix+"{ledger}:"+name)
	}
	return l
}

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
		l.inbox = append(l.inbox, notice{event, l.engine.Now()})
	} else {
		l.overflow = true
	}
	return true
}

func (l *eventLog) rejoin() { l.joining, l.current = true, false }

// busy reports whether there is more to do than to look for news.
func (l *eventLog) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.current || l.behind || l.mustOffer || len(l.inbox)+len(l.outbox) > 0
}

// nextPage returns the notices to write now.
func (l *eventLog) nextPage() []notice {
	if !l.current {
		return nil
	}
	if len(l.outbox) == 0 {
		l.emptyInbox()
	}
	if len(l.outbox) == 0 && l.mustOffer {
		l.outbox, l.mustOffer = slices.Clone(l.modes), false
		for _, b := range l.engine.Bans() {
			l.outbox = append(l.outbox, notice{Event: engine.Event{Kind: engine.EventBanned, Policy: b.Policy, Key: b.Key, Ban: b}})
		}
	}
	return l.outbox[:min(len(l.outbox), pageLength)]
}

func (l *eventLog) emptyInbox() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outbox, l.inbox = l.inbox, nil
	l.mustOffer, l.overflow = l.mustOffer || l.overflow, false
}

// An eventsReply is what events.lua returns.
type eventsReply struct {
	now           time.Time
	epoch, secret string
	cursor        int64
	texts         []string
	wrote         bool
}

func parseEventsReply(result rueidis.RedisResult) (r eventsReply, err error) {
	fields, err := result.ToArray()
	if err != nil || len(fields) != 6 {
		return r, cmp.Or(err, errReply)
	}
	var micros int64
	var errs [6]error
	micros, errs[0] = fields[0].AsInt64()
	r.epoch, errs[1] = fields[1].ToString()
	r.secret, errs[2] = fields[2].ToString()
	r.cursor, errs[3] = fields[3].AsInt64()
	r.texts, errs[4] = fields[4].AsStrSlice()
	r.wrote, errs[5] = fields[5].AsBool()
	r.now = time.UnixMicro(micros)
	return r, errors.Join(errs[:]...)
}

// exchange writes a page of the event log and reads one. It is also the heartbeat,
// and what sets the clock. Writing a page twice does no harm.
func (s *session) exchange() error {
	l := s.events
	page, before := l.nextPage(), s.engine.Now()
	args := []string{"", "", l.epoch, strconv.FormatInt(l.cursor, 10), strconv.Itoa(pageLength), strconv.Itoa(maxEntries)}
	if l.joining {
		args[0], args[1] = rand.Text(), string(l.options.Secret)
	}
	for i := range page {
		if err := s.prepare(&page[i]); err != nil {
			return err
		}
		args = append(args, page[i].arguments(l.node, before, s.clockOffset())...)
	}
	r, err := parseEventsReply(s.run(s.scripts.events, invocation{l.keys, args})[0])
	if err != nil {
		return err
	}
	s.setClock(r.now, before, s.engine.Now())
	if r.epoch == "" {
		l.rejoin()
		return nil
	}
	if r.epoch != l.epoch {
		s.keys.reset()
	}
	s.keys.advance(r.now.UnixMicro(), s.ceiling())
	l.mustOffer = l.mustOffer || r.epoch != l.epoch || r.cursor < l.cursor
	l.epoch, l.cursor, l.joining = r.epoch, r.cursor, false
	if r.wrote {
		l.outbox = l.outbox[len(page):]
	}
	if l.options.OnSecret != nil && r.secret != "" && r.secret != string(l.options.Secret) {
		l.options.Secret = []byte(r.secret)
		l.options.OnSecret([]byte(r.secret))
	}
	for _, text := range r.texts {
		s.apply(text)
	}
	if l.behind = len(r.texts) == pageLength; !l.behind {
		l.current = true
		l.crossed = l.crossed && l.busy()
	}
	return nil
}

func (c *Cluster) ceiling() int64 {
	if g := c.engine.Current(); g != nil {
		return g.Config().Ceiling()
	}
	return new(config.Config).Ceiling()
}
