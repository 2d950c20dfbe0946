package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/defences/protect"
)

const (
	// shareOriginsEvery is the least time between two writes of a policy's histories.
	shareOriginsEvery = 5 * time.Second
	// historyByteTime spaces them further where they are large, to 50 KB a second.
	historyByteTime = 20 * time.Microsecond
	// historyLife is how long the history of an origin stays after its last change.
	historyLife = 30 * 24 * time.Hour
	// longestWarmUp is how long a node that cannot read Redis says that it is not warm.
	longestWarmUp = 3 * time.Second
)

// A storedHistory is a field of a policy's hash, under its origin's name. Any
// node's replaces the last: they all watch the same origin.
type storedHistory struct {
	// Saved is in Redis's Unix seconds.
	Saved   int64           `json:"saved"`
	History json.RawMessage `json:"history"`
}

// sharedOrigins gives a new node what the others have learnt of each origin.
type sharedOrigins struct {
	began time.Time
	warm  atomic.Bool
	// Only the goroutine of the sessions uses the rest. A policy whose histories are unread has nil.
	looked   time.Time
	policies map[*protect.Origins]*sharing
}

// sharing is how far Redis is with one policy.
type sharing struct {
	session *session
	due     time.Time
	lessons uint64
	// sums are of the histories that Redis is known to have had, by origin. Writing
	// one again could replace a newer one.
	sums map[string]uint32
}

// Warm reports whether the node has read the fleet's known clients and origins, or has waited long enough.
func (c *Cluster) Warm() bool {
	return c.origins.warm.Load() || time.Since(c.origins.began) > longestWarmUp
}

// shareOrigins reads the histories of each policy that is new here, and writes those that are due.
func (s *session) shareOrigins(closing bool) {
	g, shared := s.engine.Current(), &s.origins
	if g == nil || !closing && shared.warm.Load() && time.Since(shared.looked) < pollEvery {
		return
	}
	shared.looked = time.Now()
	policies := map[*protect.Origins]*sharing{}
	for _, p := range g.Policies() {
		origins := p.Origin()
		if origins == nil {
			continue
		}
		state := shared.policies[origins]
		if state == nil || state.session != s || closing || !s.engine.Now().Before(state.due) && origins.Lessons() != state.lessons {
			if name := fmt.Sprintf("%s{origins:%.8x}", s.prefix, sha256.Sum256([]byte(p.Name()))); s.reaches(name) {
				var err error
				if state, err = s.exchangeHistories(name, origins, state); err != nil {
					s.trouble(name, err)
				}
			}
		}
		policies[origins] = state
	}
	shared.policies = policies
	if s.ctx.Err() == nil && !s.known.backlog {
		shared.warm.Store(true)
	}
}

// exchangeHistories reads once in each session, since Redis may have lost what it had.
func (s *session) exchangeHistories(name string, origins *protect.Origins, state *sharing) (_ *sharing, err error) {
	if state == nil || state.session != s {
		if state, err = s.readHistories(name, origins); err != nil {
			return nil, err
		}
	}
	lessons, size := origins.Lessons(), 0
	write := s.client.B().Hset().Key(name).FieldValue()
	for origin, h := range origins.Histories() {
		// Only a number that is not finite fails, and such a history is better lost.
		text, err := json.Marshal(h)
		if sum := crc32.ChecksumIEEE(text); err == nil && sum != state.sums[origin] {
			field, _ := json.Marshal(storedHistory{s.now() / 1e6, text}) // of valid JSON
			write, state.sums[origin], size = write.FieldValue(origin, string(field)), sum, size+len(field)
		}
	}
	state.lessons, state.due = lessons, s.engine.Now().Add(max(shareOriginsEvery, time.Duration(size)*historyByteTime))
	if size == 0 {
		return state, nil
	}
	expire := s.client.B().Pexpire().Key(name).Milliseconds(historyLife.Milliseconds())
	for _, result := range s.do([]rueidis.Completed{write.Build(), expire.Build()}, s.options.ConnWriteTimeout) {
		if err := result.Error(); err != nil {
			return nil, err
		}
	}
	return state, nil
}

// readHistories restores the origins that have learnt nothing yet, and deletes the histories that have expired.
func (s *session) readHistories(name string, origins *protect.Origins) (*sharing, error) {
	fields, err := s.do([]rueidis.Completed{s.client.B().Hgetall().Key(name).Build()}, s.options.ConnWriteTimeout)[0].AsStrMap()
	if err != nil {
		return nil, err
	}
	state := &sharing{session: s, sums: map[string]uint32{}}
	var expired []string
	for origin, text := range fields {
		var stored storedHistory
		var h protect.History
		if json.Unmarshal([]byte(text), &stored) != nil || json.Unmarshal(stored.History, &h) != nil {
			continue // the next write replaces it
		}
		if time.UnixMicro(s.now()).Sub(time.Unix(stored.Saved, 0)) > historyLife {
			expired = append(expired, origin)
			continue
		}
		origins.Restore(origin, h)
	}
	// What this node has by now is no news where Redis has a history too.
	for origin, h := range origins.Histories() {
		if text, err := json.Marshal(h); err == nil && fields[origin] != "" {
			state.sums[origin] = crc32.ChecksumIEEE(text)
		}
	}
	if expired != nil {
		err = s.do([]rueidis.Completed{s.client.B().Hdel().Key(name).Field(expired...).Build()}, s.options.ConnWriteTimeout)[0].Error()
	}
	return state, err
}
