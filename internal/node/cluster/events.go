package cluster

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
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
	outbox      []notice
	modes       []notice // the last of each policy, in order
	epoch       string
	cursor      int64
	joining     bool // the next call creates the event log if there is none
	current     bool // has read to the end since joining
	behind      bool // the last page that it read was full
	refill      refill
	unoffered   int // parts of the ban list, in the refill that is in flight
	unconfirmed []notice
	wroteAt     time.Time // the last of those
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

// An eventsReply is what events.lua returns.
type eventsReply struct {
	now                       time.Time
	epoch, secret             string
	keyID, asked, plainSecret string
	cursor                    int64
	texts                     []string
	wrote                     bool
}

func parseEventsReply(result rueidis.RedisResult) (r eventsReply, err error) {
	fields, err := result.ToArray()
	if err != nil || len(fields) != 9 {
		return r, cmp.Or(err, errReply)
	}
	var micros int64
	var errs [9]error
	micros, errs[0] = fields[0].AsInt64()
	r.epoch, errs[1] = fields[1].ToString()
	r.secret, errs[2] = fields[2].ToString()
	r.cursor, errs[3] = fields[3].AsInt64()
	r.texts, errs[4] = fields[4].AsStrSlice()
	r.wrote, errs[5] = fields[5].AsBool()
	r.keyID, errs[6] = fields[6].ToString()
	r.asked, errs[7] = fields[7].ToString()
	r.plainSecret, errs[8] = fields[8].ToString()
	r.now = time.UnixMicro(micros)
	return r, errors.Join(errs[:]...)
}

// shareEvents reports whether there was an exchange.
func (s *session) shareEvents() bool {
	if name := s.events.keys[0]; s.reaches(name) {
		err := s.exchange()
		if err == nil {
			return true
		}
		s.trouble(name, err)
	}
	s.events.rejoin()
	s.followClock()
	return false
}

// exchange writes a page of the event log and reads one. It is also the heartbeat,
// and what sets the clock. Writing a page twice does no harm.
func (s *session) exchange() error {
	l := s.events
	if l.joining {
		if err := s.agreeOnKey(); err != nil {
			return err
		}
	}
	page, before := l.nextPage(), s.engine.Now()
	args := []string{"", "", l.epoch, strconv.FormatInt(l.cursor, 10), strconv.Itoa(pageLength), strconv.Itoa(maxEntries)}
	if l.joining {
		args[0] = rand.Text()
		if k := s.engine.DigestKey(); l.options.Secret != nil {
			args[1] = k.ID() + string(k.Seal(l.options.Secret))
		}
	}
	for i := range page {
		if err := s.prepare(&page[i]); err != nil {
			return err
		}
		args = append(args, page[i].arguments(l.node, s.engine.DigestKey().Cipher, before, s.clockOffset())...)
	}
	r, err := parseEventsReply(s.run(s.scripts.events, s.options.ConnWriteTimeout, invocation{l.keys, args})[0])
	if err != nil {
		return err
	}
	s.setClock(r.now, before, s.engine.Now())
	if r.epoch == "" {
		l.rejoin()
		return nil
	}
	if r.wrote {
		l.wrote(page)
	}
	s.followEpoch(r)
	if r.keyID != s.engine.DigestKey().ID() {
		s.keyChanged()
		return nil
	}
	if err := s.followSecret(r); err != nil {
		l.cursor = 0
		return err
	}
	for _, text := range r.texts {
		s.apply(text)
	}
	if l.behind = len(r.texts) == pageLength; !l.behind {
		l.confirm()
		l.current = true
		l.crossed = l.crossed && l.busy()
	}
	if h := &s.handover; r.asked != h.asked || s.passphrase() != h.passphrase {
		h.asked = r.asked
		return s.agreeOnKey()
	}
	return nil
}

// followSecret takes up the fleet's secret. It seals one that an earlier release has left in clear.
func (s *session) followSecret(r eventsReply) error {
	o, k, meta := &s.events.options, s.engine.DigestKey(), s.events.keys[0]
	if o.OnSecret == nil {
		return nil
	}
	secret, _ := k.Open([]byte(r.secret)) // there may be none yet
	if r.plainSecret != "" {
		secret = []byte(r.plainSecret)
		if err := firstError(s.do([]rueidis.Completed{
			s.client.B().Hset().Key(meta).FieldValue().FieldValue("secret:"+k.ID(), string(k.Seal(secret))).Build(),
			s.client.B().Hdel().Key(meta).Field("secret").Build(),
		}, s.options.ConnWriteTimeout)); err != nil {
			return err
		}
	}
	if len(secret) > 0 && !bytes.Equal(secret, o.Secret) {
		o.Secret = secret
		o.OnSecret(secret)
	}
	return nil
}

// followEpoch takes up a reply's position, and starts a refill if Redis may lack what this node knows.
func (s *session) followEpoch(r eventsReply) {
	l := s.events
	// What follows the dot counts repairs. The rest changes when Redis may have lost everything.
	was, _, _ := strings.Cut(l.epoch, ".")
	if is, _, _ := strings.Cut(r.epoch, "."); is != was {
		s.keys.reset()
	}
	if r.epoch != l.epoch || r.cursor < l.cursor {
		if l.epoch != "" {
			s.losses.Add(1)
			s.log.Warn("redis has lost bans, which are being written again; if this repeats, raise its maxmemory")
		}
		l.refill.wanted = true
		s.quotas.markAll()
		l.rejoin()
	}
	l.epoch, l.cursor, l.joining = r.epoch, r.cursor, false
}

func (c *Cluster) ceiling() int64 {
	if g := c.engine.Current(); g != nil {
		return g.Config().Ceiling()
	}
	return new(config.Config).Ceiling()
}
