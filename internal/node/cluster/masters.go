package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

const (
	slots = 16384
	// surveyEvery is how often a node asks a healthy Cluster which slots go together.
	surveyEvery = 10 * time.Second
	// probeTimeouts lets a probe outlast the client's own timeout, after which
	// alone the client looks for a silent master's successor.
	probeTimeouts = 3
)

// A master stands for the slots of one server of a Cluster, and of the replica
// that takes over from it. It has a circuit breaker of its own.
type master struct {
	probe string // a key in one of its slots
	down  atomic.Bool
}

// A topology says which slots fail together. The client does the routing, so
// one that is out of date sends nothing astray.
type topology struct {
	masters []*master
	bySlot  [slots]*master
}

// masters is a session's view of a Cluster. It stays empty for any other Redis.
type masters struct {
	mu       sync.Mutex // orders the changes
	topology atomic.Pointer[topology]
	down     atomic.Int32 // how many are
	cause    string       // of the last to fail
}

func (s *session) slotOf(name string) uint16 {
	command := s.client.B().Get().Key(name).Build()
	return command.Slot()
}

// reaches reports whether a key's master is thought to be up.
func (s *session) reaches(name string) bool {
	return s.masters.down.Load() == 0 || !s.masters.topology.Load().bySlot[s.slotOf(name)].down.Load()
}

// trouble takes note of a call that failed. On a Cluster it opens the breaker of
// the key's master, and otherwise it ends the session.
func (s *session) trouble(name string, err error) {
	if !s.clustered {
		s.fail(err)
		return
	}
	// A slot that is being moved says so at once, and has run nothing. The next call may pass.
	if refusal, ok := rueidis.IsRedisErr(err); ok && refusal.IsTryAgain() || s.ctx.Err() != nil {
		return
	}
	s.masters.mu.Lock()
	defer s.masters.mu.Unlock()
	t := s.masters.topology.Load()
	if t.bySlot[s.slotOf(name)].down.Swap(true) {
		return
	}
	if s.masters.cause = describe(err); int(s.masters.down.Add(1)) == len(t.masters) {
		s.fail(err)
	} else {
		s.reportMasters()
	}
}

// reportMasters needs masters.mu.
func (s *session) reportMasters() {
	var cause string
	if down := s.masters.down.Load(); down > 0 {
		cause = fmt.Sprintf("%d of %d masters: %s", down, len(s.masters.topology.Load().masters), s.masters.cause)
	}
	s.breaker.report(s, cause)
}

// tendMasters probes those that are down, until the session ends.
func (s *session) tendMasters() {
	for surveyed, ticks := time.Now(), time.Tick(retryPause); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-ticks:
		}
		if s.masters.down.Load() > 0 {
			s.probeMasters(func(m *master) bool { return m.down.Load() })
		} else if time.Since(surveyed) >= surveyEvery {
			surveyed = time.Now()
			_, _ = s.survey() // the old topology will do
		}
	}
}

// probeMasters probes some masters side by side, and opens or closes their breakers.
func (s *session) probeMasters(pick func(*master) bool) {
	var probes sync.WaitGroup
	for _, m := range s.masters.topology.Load().masters {
		if !pick(m) {
			continue
		}
		probes.Go(func() {
			if err := s.probe(m.probe, probeTimeouts*s.options.ConnWriteTimeout); err != nil {
				s.trouble(m.probe, err)
				return
			}
			s.masters.mu.Lock()
			defer s.masters.mu.Unlock()
			if m.down.Swap(false) {
				s.masters.down.Add(-1)
				s.quotas.markAll()
				s.reportMasters()
			}
		})
	}
	probes.Wait()
}

// joinCluster learns the topology and the time, and which masters are up. Any one is enough.
func (s *session) joinCluster() error {
	server, err := s.survey()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, s.options.ConnWriteTimeout)
	defer cancel()
	before := s.engine.Now()
	clock, err := server.Do(ctx, server.B().Time().Build()).AsIntSlice()
	if err != nil || len(clock) != 2 {
		return errors.Join(err, errReply)
	}
	s.setClock(time.Unix(clock[0], clock[1]*int64(time.Microsecond)), before, s.engine.Now())
	s.probeMasters(func(*master) bool { return true })
	s.shareEvents()
	return s.ctx.Err()
}

// survey renews the topology unless a master is down, and returns the server that told it.
func (s *session) survey() (server rueidis.Client, err error) {
	err = rueidis.ErrNoAddr
	for _, server = range s.client.Nodes() {
		var t *topology
		if t, err = s.askTopology(server); err == nil {
			s.masters.mu.Lock()
			if s.masters.down.Load() == 0 {
				s.masters.topology.Store(t)
			}
			s.masters.mu.Unlock()
			break
		}
	}
	return server, err
}

func (s *session) askTopology(server rueidis.Client) (*topology, error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.options.ConnWriteTimeout)
	defer cancel()
	ranges, err := server.Do(ctx, server.B().ClusterSlots().Build()).ToArray()
	if err != nil {
		return nil, err
	}
	var owners [slots]string // the slots that nobody serves go together too
	for _, r := range ranges {
		first, last, owner, err := parseSlotRange(r)
		if err != nil {
			return nil, err
		}
		for slot := first; slot <= last; slot++ {
			owners[slot] = owner
		}
	}
	t, byOwner := new(topology), map[string]*master{}
	for slot, owner := range &owners {
		if byOwner[owner] == nil {
			byOwner[owner] = new(master)
			t.masters = append(t.masters, byOwner[owner])
		}
		t.bySlot[slot] = byOwner[owner]
	}
	// The numbers under 110,000 reach every slot. The bound is for a prefix that fixes the slot itself.
	for i, lacking := 0, len(t.masters); lacking > 0 && i < 8*slots; i++ {
		name := s.prefix + "{" + strconv.Itoa(i) + "}"
		if m := t.bySlot[s.slotOf(name)]; m.probe == "" {
			m.probe, lacking = name, lacking-1
		}
	}
	t.masters = slices.DeleteFunc(t.masters, func(m *master) bool { return m.probe == "" })
	return t, nil
}

// parseSlotRange reads an element of the reply to CLUSTER SLOTS: first, last, [host, port, id].
func parseSlotRange(r rueidis.RedisMessage) (first, last int64, owner string, err error) {
	fields, err := r.ToArray()
	if err != nil || len(fields) < 3 {
		return 0, 0, "", errReply
	}
	first, badFirst := fields[0].AsInt64()
	last, badLast := fields[1].AsInt64()
	server, badServer := fields[2].ToArray()
	if errors.Join(badFirst, badLast, badServer) != nil || first < 0 || last >= slots || len(server) < 3 {
		return 0, 0, "", errReply
	}
	owner, err = server[2].ToString()
	return first, last, owner, err
}
