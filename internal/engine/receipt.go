package engine

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/limits/table"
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
	// place is the text of one that was handed over, in a receipt that was parsed.
	place string
}

// A debit is a count that depends on the response's status or, in a receipt that was parsed, a Lease.
type debit struct {
	counter string
	key     key.Key
	// value is a digest, the same on every node. The node that counts it hashes it with a seed of its own.
	value uint64
	cost  uint32
	// leasedAt is 0, or the Unix second in which the Lease whose id is value was handed over.
	leasedAt uint32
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
const receiptTag = "2"

// Append appends the receipt as printable ASCII, which any node with the same rules can Parse.
// Each debit is ";counter,key,value,cost", with its numbers in hex.
func (rc *Receipt) Append(dst []byte) []byte {
	dst = append(dst, receiptTag...)
	for i := range rc.n {
		d := rc.at(i)
		dst = append(append(append(dst, ';'), d.counter...), ',')
		dst = strconv.AppendUint(append(d.key.Append(dst), ','), d.value, 16)
		dst = strconv.AppendUint(append(dst, ','), uint64(d.cost), 16)
	}
	return dst
}

// placeTag starts the text of a place.
const placeTag = "~"

// Append leaves the end of the place to a report, or else to its expiry, and
// appends what that report needs. It follows a Receipt's text.
func (pl *Place) Append(dst []byte) []byte {
	if pl.Leased() {
		dst = pl.appendLeases(dst)
	}
	if !pl.Held() {
		return dst
	}
	pl.origin.HandOver(&pl.request)
	pl.origin = nil
	return pl.request.Append(append(dst, ";"+placeTag...))
}

var errReceipt = errors.New("malformed receipt")

// Parse reads what Append wrote.
func (rc *Receipt) Parse(text string) error {
	*rc = Receipt{watched: true}
	fields := strings.SplitN(text, ";", config.MaxPolicyRules+2)
	if fields[0] != receiptTag {
		return errReceipt
	}
	for _, field := range fields[1:] {
		counter, rest, _ := strings.Cut(field, ",")
		if place, ok := strings.CutPrefix(counter, placeTag); ok {
			rc.place = place
			continue
		}
		keyText, rest, _ := strings.Cut(rest, ",")
		k, keyErr := key.Parse(keyText)
		if text, ok := strings.CutPrefix(counter, concurrencyTag); ok {
			d, err := parseLease(text, k)
			if cmp.Or(keyErr, err) != nil {
				return errReceipt
			}
			rc.add(d)
			continue
		}
		valueText, costText, _ := strings.Cut(rest, ",")
		value, valueErr := strconv.ParseUint(valueText, 16, 64)
		cost, costErr := strconv.ParseUint(costText, 16, 30)
		if cmp.Or(keyErr, valueErr, costErr) != nil || cost == 0 {
			return errReceipt
		}
		rc.add(debit{counter: counter, key: k, value: value, cost: uint32(cost)})
	}
	return nil
}

// Observe takes in the origin's response to an admitted request. Its place is nil if the receipt was parsed.
func (p *Policy) Observe(rc *Receipt, place *Place, response Response) {
	if rc.n > 0 {
		p.observeLeases(rc, response.Pending)
	}
	var remote protect.Receipt
	if rc.place != "" && p.protection != nil && remote.Parse(rc.place) == nil {
		report := response.forProtect()
		report.Endless = response.endless()
		p.protection.ReportRemote(&remote, report)
	}
	if response.Pending {
		return
	}
	place.respond(response)
	now, status := p.engine.now(), response.Status
	if status != StatusClientGone && (p.protection != nil || p.monitor != nil && p.monitor.WantsResponses()) {
		p.traffic.Response(status)
	}
	if p.monitor != nil && rc.watched {
		p.advanceAttack(now)
		p.monitor.Response(status, response.Latency)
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
	c, hash := r.counter, r.counter.Hash(d.key)
	c.With(hash, now, func(ref table.Ref) {
		c.Add(ref, r.limit(), algo.Cost{N: int(d.cost), Value: d.value})
		c.Changed(ref, d.key)
	})
	if fleet := r.policy.engine.Fleet(); fleet != nil && c.Shared != nil {
		fleet.Counted(c, d.key, hash, now, int(d.cost))
	}
}
