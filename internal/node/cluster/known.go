package cluster

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/engine"
)

const (
	// maxKnown bounds the known clients in Redis. The older half stays, so that no flood displaces it.
	maxKnown = 250_000
	// maxReputations bounds those that wait to be written. Any more are offered later, from the engine's table.
	maxReputations = 16384
	// shareKnownEvery is the longest that reputation waits to be written, or fetched.
	shareKnownEvery = 500 * time.Millisecond
)

// knownClients is a node's side of known.lua. Reputations merge in any order, and
// any number of times.
type knownClients struct {
	keys []string

	mu       sync.Mutex
	inbox    []known.Reputation
	overflow bool

	// Only the goroutine of the sessions uses the rest.
	outbox  []known.Reputation
	epoch   string
	cursor  int64
	backlog bool // there is more to read or write
	shared  time.Time
	refill  refill
}

// PublishReputation passes a known client on to the other nodes. It does not block.
func (c *Cluster) PublishReputation(reputation known.Reputation) {
	k := &c.known
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.inbox) < maxReputations {
		k.inbox = append(k.inbox, reputation)
	} else {
		k.overflow = true
	}
}

// nextPage returns the reputations to write now.
func (k *knownClients) nextPage(e *engine.Engine) []known.Reputation {
	if len(k.outbox) == 0 {
		k.mu.Lock()
		k.outbox, k.inbox = k.inbox, nil
		k.refill.wanted, k.overflow = k.refill.wanted || k.overflow, false
		k.mu.Unlock()
		if k.refill.begin() {
			e.Known().Each(e.Now().UnixNano(), func(s known.Reputation) { k.outbox = append(k.outbox, s) })
		}
	}
	return k.outbox[:min(len(k.outbox), pageLength)]
}

// protects reports whether the node has any use for known clients.
func (c *Cluster) protects() bool {
	g := c.engine.Current()
	return g != nil && slices.ContainsFunc(g.Policies(), func(p *engine.Policy) bool { return p.Origin() != nil })
}

// shareKnown writes a page of known clients and reads one, if that is due. It reports whether more are.
func (s *session) shareKnown(closing bool) (backlog bool) {
	k := &s.known
	if !k.backlog && time.Since(k.shared) < shareKnownEvery && !closing || !s.protects() || !s.reaches(k.keys[0]) {
		return false
	}
	k.shared, k.backlog = time.Now(), false
	if err := s.exchangeKnown(); err != nil {
		s.trouble(k.keys[0], err)
	}
	return k.backlog
}

func (s *session) exchangeKnown() error {
	k, offset, cipher := &s.known, s.clockOffset(), s.engine.DigestKey()
	page := k.nextPage(s.engine)
	var row []byte
	for _, reputation := range page {
		if !reputation.Address { // so that addresses outlast the loss of the key
			reputation.ID = known.ID(cipher.Encrypt64(uint64(reputation.ID)))
		}
		row = reputation.Shifted(offset).Append(row)
	}
	fields, err := s.run(s.scripts.known, s.options.ConnWriteTimeout, invocation{k.keys, []string{
		k.epoch, strconv.FormatInt(k.cursor, 10), strconv.Itoa(pageLength), strconv.Itoa(maxKnown),
		strconv.FormatInt(known.Life.Milliseconds(), 10), rueidis.BinaryString(row),
	}})[0].ToArray()
	if err != nil || len(fields) != 3 {
		return cmp.Or(err, errReply)
	}
	epoch, badEpoch := fields[0].ToString()
	cursor, badCursor := fields[1].AsInt64()
	news, badNews := fields[2].AsBytes()
	if err := errors.Join(badEpoch, badCursor, badNews); err != nil {
		return err
	}
	k.refill.wanted = k.refill.wanted || epoch != k.epoch || cursor < k.cursor
	k.epoch, k.cursor, k.outbox = epoch, cursor, k.outbox[len(page):]
	k.backlog = len(news) == pageLength*known.ReputationBytes || len(k.outbox) > 0
	for reputation := range known.Reputations(news) {
		if !reputation.Address {
			reputation.ID = known.ID(cipher.Decrypt64(uint64(reputation.ID)))
		}
		s.learn(reputation)
	}
	return nil
}

// learn takes in a reputation whose times are Redis's.
func (s *session) learn(reputation known.Reputation) {
	reputation = reputation.Shifted(-s.clockOffset())
	if s.engine.Known().Merge(reputation, s.engine.Now().UnixNano()) && s.onReputation != nil {
		s.onReputation(reputation)
	}
}
