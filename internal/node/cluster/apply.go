package cluster

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/engine"
)

// prepare does what must happen before the other nodes hear of a notice. An
// unban clears the counts in Redis, and again here, where they may have come back.
func (s *session) prepare(n *notice) error {
	if n.Kind == engine.EventMode {
		s.events.noteMode(n.Policy, n.Mode)
	}
	if n.Kind != engine.EventUnbanned {
		return nil
	}
	for some := range slices.Chunk(s.unwatch(n.Event), roundKeys) {
		some = slices.DeleteFunc(some, func(of subject) bool { return !s.reaches(s.name(of)) })
		commands := make([]rueidis.Completed, len(some))
		for i, of := range some {
			commands[i] = s.client.B().Del().Key(s.name(of)).Build()
		}
		for i, result := range s.do(commands, s.options.ConnWriteTimeout) {
			if err := result.Error(); err != nil {
				s.trouble(s.name(some[i]), err)
			}
			some[i].counter.Forget(some[i].key)
		}
	}
	return s.ctx.Err()
}

// unwatch drops the unsent counts that an unban clears, and returns their subjects.
func (s *session) unwatch(unban engine.Event) (subjects []subject) {
	s.absorb()
	for counter, k := range s.engine.Unbanned(unban) {
		if counter.Shared != nil || s.strict && counter.Leasing != nil {
			subjects = append(subjects, subject{counter, k})
			delete(s.watches, subject{counter, k})
		}
	}
	return subjects
}

// apply passes over an entry that it cannot read, which a later version may have written.
func (s *session) apply(text string) {
	l := s.events
	var e entry
	if json.Unmarshal([]byte(text), &e) != nil {
		return
	}
	cipher := s.engine.DigestKey()
	if kind, encrypted := strings.CutSuffix(e.Kind, "/"+cipher.ID()); encrypted {
		e.Kind, e.Key = kind, cipher.Decrypt(e.Key)
	} else if e.Key.IsDigest() && (e.Kind == banEntry || e.Kind == unbanEntry) {
		former := e
		former.Node = l.node
		l.outbox = append(l.outbox, notice{former: &former})
	}
	if l.crossed = l.crossed || e.Node != l.node; !l.crossed {
		return
	}
	switch mode, modeErr := engine.ParseMode(e.Mode); {
	case e.Kind == banEntry:
		s.engine.Restore(e.ban(s.clockOffset()))
	case e.Kind == unbanEntry:
		unban := engine.Event{Policy: e.Policy, Rule: e.Rule, Key: e.Key, Remote: true}
		unban.Lifted = s.engine.Lift(unban)
		s.unwatch(unban)
		l.withhold(unban.Lifted, localTime(e.At, s.clockOffset()))
	case e.Kind == modeEntry && modeErr == nil:
		l.noteMode(e.Policy, mode)
		_ = s.engine.SetAttack(e.Policy, mode, true) // this node need not have the policy
	}
}

func (l *eventLog) noteMode(policy string, mode engine.Mode) {
	l.modes = slices.DeleteFunc(l.modes, func(n notice) bool { return policy == "" || n.Policy == policy })
	l.modes = append(l.modes, notice{Event: engine.Event{Kind: engine.EventMode, Policy: policy, Mode: mode}})
}

// withhold drops the unsent notices of bans that a later unban has lifted.
func (l *eventLog) withhold(lifted []engine.Ban, at time.Time) {
	gone := map[engine.Ban]bool{}
	for _, b := range lifted {
		gone[engine.Ban{Policy: b.Policy, Key: b.Key}] = true
	}
	void := func(n notice) bool {
		return n.Kind == engine.EventBanned && n.at.Before(at) && gone[engine.Ban{Policy: n.Policy, Key: n.Key}]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox, l.outbox = slices.DeleteFunc(l.inbox, void), slices.DeleteFunc(l.outbox, void)
	l.unconfirmed = slices.DeleteFunc(l.unconfirmed, void)
}
