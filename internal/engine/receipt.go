package engine

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// Receipt says what to count once an admitted request's response is known. It may be copied.
type Receipt struct {
	// watched means that the attack signals want the response.
	watched bool
	// The first debits need no allocation.
	n     int
	first [2]debit
	rest  []debit
}

// A debit is a count that depends on the response's status.
type debit struct {
	counter string
	key     key.Key
	value   uint32
}

// Wanted reports whether the response should be passed to Observe.
func (rc *Receipt) Wanted() bool { return rc.watched || rc.n > 0 }

func (rc *Receipt) add(d debit) {
	if rc.n < len(rc.first) {
		rc.first[rc.n] = d
	} else {
		rc.rest = append(slices.Clip(rc.rest[:rc.n-len(rc.first)]), d)
	}
	rc.n++
}

func (rc *Receipt) at(i int) *debit {
	if i < len(rc.first) {
		return &rc.first[i]
	}
	return &rc.rest[i-len(rc.first)]
}

// receiptTag starts a receipt's text, and names its format.
const receiptTag = "1"

// Append appends the receipt as printable ASCII, which any node with the same rules can Parse.
func (rc *Receipt) Append(dst []byte) []byte {
	dst = append(dst, receiptTag...)
	for i := range rc.n {
		d := rc.at(i)
		dst = append(append(append(dst, ';'), d.counter...), ',')
		dst = append(d.key.Append(dst), ',')
		dst = strconv.AppendUint(dst, uint64(d.value), 16)
	}
	return dst
}

var errReceipt = errors.New("malformed receipt")

// Parse reads what Append wrote.
func (rc *Receipt) Parse(text string) error {
	*rc = Receipt{watched: true}
	fields := strings.SplitN(text, ";", config.MaxPolicyRules+1)
	if fields[0] != receiptTag {
		return errReceipt
	}
	for _, field := range fields[1:] {
		counter, rest, _ := strings.Cut(field, ",")
		keyText, valueText, _ := strings.Cut(rest, ",")
		k, keyErr := key.Parse(keyText)
		value, valueErr := strconv.ParseUint(valueText, 16, 32)
		if keyErr != nil || valueErr != nil {
			return errReceipt
		}
		rc.add(debit{counter, k, uint32(value)})
	}
	return nil
}

// Observe takes in the origin's response to an admitted request. A negative latency is unknown.
func (p *Policy) Observe(rc *Receipt, status int, latency time.Duration) {
	now := p.engine.now()
	if p.monitor != nil && rc.watched {
		p.advanceAttack(now)
		p.monitor.Response(status, latency)
	}
	for i := range rc.n {
		d := rc.at(i)
		for _, r := range p.rules {
			if r.counts(status) && r.counter.id == d.counter {
				r.debit(d, now)
			}
		}
	}
}

func (r *rule) debit(d *debit, now int64) {
	e := r.policy.engine
	c := check{rule: r, meter: r, limit: r.limitNow(), hash: r.counter.hash(d.key), value: d.value}
	c.shard = e.table.Shard(c.hash)
	c.shard.Lock(now)
	c.count(now)
	c.shard.Unlock()
	if fleet := e.fleet.Load(); fleet != nil && r.counter.Shared() {
		r.counter.report(*fleet, d.key, c.hash, now, 1)
	}
}
