package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// batchKeys keeps one script from holding up Redis for more than a few milliseconds.
const batchKeys = 256

// A subject is one key of one counter, and so one key in Redis.
type subject struct {
	counter *engine.Counter
	key     key.Key
}

// name puts all of a client's counters in one Cluster slot. A key's text is an
// address or a digest, so it holds no braces and nothing that a client wrote.
func (c *Cluster) name(of subject) string { return c.nameOf(of.key, of.counter.ID()) }

func (c *Cluster) nameOf(k key.Key, counter string) string {
	text := append(append(make([]byte, 0, 96), c.prefix...), '{')
	if k.IsDigest() {
		text, k = append(text, "enc-"...), c.engine.DigestKey().Encrypt(k)
	}
	return string(append(append(k.Append(text), "}:"...), counter...))
}

// pack appends numbers as the scripts read them.
func pack(row []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		row = binary.LittleEndian.AppendUint64(row, math.Float64bits(float64(n)))
	}
	return row
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// packShape appends what counters.lua must know to load a subject.
func packShape(row []byte, of subject, now int64, roomForQuotas bool) []byte {
	file, a, b := of.counter.Algorithm.(algo.Scripted).Script(now)
	return pack(row, algorithmNumbers[file], a, b, bit(of.key == key.Key{} || roomForQuotas && of.counter.Periodic != nil))
}

// A batch is one run of take.lua, merge.lua or renew.lua. Its items are whatever the caller
// needs to make sense of the reply.
type batch[Item any] struct {
	subjects []subject
	items    []Item
	row      []byte
	room     int
	// quotas has what was sent of each subject that is one.
	quotas []algo.PeriodCount
	// reply is the script's own part of it, or nil if the call failed.
	reply []int64
}

// A plan sorts work into batches: one for each client on a Cluster, and
// otherwise one for all.
type plan[Item any] struct {
	*session
	batches   []*batch[Item]
	bySlot    map[key.Key]*batch[Item]
	indexes   map[subject]int64
	quotaMode int64
}

func newPlan[Item any](s *session) *plan[Item] {
	return &plan[Item]{session: s, quotaMode: noteOwn, bySlot: map[key.Key]*batch[Item]{}, indexes: map[subject]int64{}}
}

// batchOf returns a subject's batch, and its index among the keys there.
func (p *plan[Item]) batchOf(of subject) (*batch[Item], int64) {
	var slot key.Key
	if p.clustered {
		slot = of.key
	}
	b := p.bySlot[slot]
	if b == nil {
		b = new(batch[Item])
		p.bySlot[slot], p.batches = b, append(p.batches, b)
	}
	index := p.indexes[of]
	if index == 0 {
		b.subjects = append(b.subjects, of)
		index = int64(len(b.subjects))
		p.indexes[of] = index
	}
	return b, index
}

// split starts new batches if the present ones are large. It must not come
// between the charges of one request.
func (p *plan[Item]) split() {
	if len(p.indexes) >= batchKeys {
		clear(p.bySlot)
		clear(p.indexes)
	}
}

var errReply = errors.New("a script's reply has the wrong form")

// execute runs the batches side by side, but for those whose master is down.
func (p *plan[Item]) execute(lua script, timeout time.Duration) {
	batches := p.batches
	if p.masters.down.Load() > 0 {
		batches = slices.DeleteFunc(slices.Clone(batches), func(b *batch[Item]) bool { return !p.reaches(p.name(b.subjects[0])) })
	}
	invocations, now, deadline := make([]invocation, len(batches)), p.now(), p.deadline()
	roomForQuotas := p.keys.roomForQuotas()
	for i, b := range batches {
		b.room = p.keys.reserve(len(b.subjects))
		keys, head := make([]string, len(b.subjects)), pack(make([]byte, 0, 16+32*len(b.subjects)), deadline, int64(b.room))
		for j, of := range b.subjects {
			keys[j], head = p.name(of), packShape(head, of, now, roomForQuotas)
		}
		for _, of := range b.subjects {
			if of.counter.Periodic != nil {
				count := of.counter.Open(of.key, p.engine.Now().UnixNano())
				head, b.quotas = packQuota(head, p.quotaMode, count), append(b.quotas, count)
			}
		}
		invocations[i] = invocation{keys, []string{rueidis.BinaryString(head), rueidis.BinaryString(b.row)}}
	}
	for i, result := range p.run(lua, timeout, invocations...) {
		b := batches[i]
		reply, err := result.AsIntSlice()
		expiries := len(reply) - 2*len(b.subjects)
		reports := expiries - reportLength*len(b.quotas)
		if err == nil && reports < 1 {
			err = errReply
		}
		if err != nil {
			p.keys.release(b.room, 0, nil, nil)
			p.trouble(invocations[i].keys[0], err)
			for _, of := range b.subjects {
				p.quotas.mark(of)
			}
			continue
		}
		b.reply = reply[1:reports]
		p.unshared.Add(p.keys.release(b.room, reply[0], b.subjects, reply[expiries:]))
		for j, of := range b.subjects {
			if of.counter.Periodic != nil {
				p.takeReport(of, b.quotas[0], p.quotaMode, reply[reports:], reply[expiries+2*j+1] < 0)
				b.quotas, reports = b.quotas[1:], reports+reportLength
			}
		}
	}
}

// deadline returns the time after which Redis must ignore a call, lest a server
// that was frozen count it when it thaws.
func (s *session) deadline() int64 { return s.now() + (s.timeout + backgroundTimeout).Microseconds() }

// probe makes an empty call to the slot of a key. Under `sync strict` the answer
// must come as fast as a request needs it.
func (s *session) probe(name string, timeout time.Duration) error {
	// The first round may have to connect and to load the script, and any one may be slow by chance.
	for range 1 + leastLate {
		began, head := time.Now(), pack(nil, s.deadline(), 0, algorithmNumbers["window.lua"], 1, 1, 0)
		err := s.run(s.scripts.take, timeout, invocation{[]string{name + ":probe"}, []string{string(head), ""}})[0].Error()
		if err != nil || !s.strict || time.Since(began) <= s.timeout {
			return err
		}
	}
	return context.DeadlineExceeded
}
