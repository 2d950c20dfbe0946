package protect

import (
	"cmp"
	"net/http"
	"time"
)

// Phase is how far an admitted request has come.
type Phase uint8

// The phases. A request ends with one of the last three.
const (
	// Sending waits for the client's body, or for anything else but the origin.
	Sending Phase = iota
	// Waiting is with the origin.
	Waiting
	// Responding has its response's header, and will be reported as Answered later.
	Responding
	Answered
	// Abandoned lost its client, or failed by its client's fault.
	Abandoned
	// Withdrawn never went to the origin.
	Withdrawn
)

// Report is news of an admitted request.
type Report struct {
	Phase  Phase
	Status int
	// Took is how long the origin has had the whole request. It is negative if it answered sooner.
	Took time.Duration
}

// Report takes in news of a request that goes on in this process.
func (o *Origin) Report(l *Lease, r Report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.now()
	if l.outcome == Queued {
		o.leaveQueue(l)
		return
	}
	if r.Phase == Waiting && l.serial != 0 { // its time starts over, and it may have lost its place meanwhile
		limited := false
		if p := o.places.find(l.place, l.serial); p != nil {
			limited, p.limited = p.limited, false
			o.endPlace(l.place)
		}
		o.takePlace(l, now, limited)
		return
	}
	o.report(&l.Receipt, r, now)
}

// HandOver says that an admitted request goes on in a proxy, which will report by its Receipt.
func (o *Origin) HandOver(l *Lease) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if p := o.places.find(l.place, l.serial); p != nil {
		p.remote, p.expires = true, after(p.began, p.cost)+int64(reportGap)
		if !l.hasBody {
			p.sentAt = o.now()
		}
		o.awaitReport(p, o.profile.classOf(l.kind))
	}
	// Nobody is held before the proxy has shown that it reports, to this process or to an earlier one.
	o.reports.missing = o.reports.missing || o.reports.heardAt == 0 && len(o.profile.classes) == 0
}

// ReportRemote takes in news of a request that goes on in a proxy.
func (o *Origin) ReportRemote(rc *Receipt, r Report) {
	if rc.instance != o.instance {
		o.ReportForeign()
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.now()
	delete(o.profile.unreported.kinds, rc.kind.Coarse)
	c, p := o.profile.classOf(rc.kind), o.places.find(rc.place, rc.serial)
	o.noteEnd(c, p, r, now)
	if o.reports.progress = o.reports.progress || r.Phase < Answered; !o.reports.progress {
		o.hearEnd(c, p, r.Took, now)
	}
	if p != nil {
		p.heard, p.expires = true, now+int64(reportGap)
		o.reports.hear(now)
		if r.Phase == Waiting { // a proxy need not say for how long
			p.sentAt = cmp.Or(p.sentAt, now)
			r.Took = max(r.Took, time.Duration(now-p.sentAt))
		}
	}
	o.report(rc, r, now)
}

// ReportForeign takes in a report on another process's request. That took no place
// here, and only shows that the proxy reports. After a restart, these come first.
func (o *Origin) ReportForeign() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.reports.heardAt == 0 && !o.reports.overdue {
		o.reports.hear(o.now())
	}
}

func overloadStatus(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

func (o *Origin) report(rc *Receipt, r Report, now int64) {
	took, failed := r.Took.Seconds(), overloadStatus(r.Status)
	p := o.places.find(rc.place, rc.serial)
	// A slow reader must not keep its kind from being learnt. Only the first such report finds the place.
	answered := r.Phase == Answered || r.Phase == Responding && p != nil
	if p != nil {
		late := took > p.lateAfter
		switch r.Phase {
		case Waiting:
			p.sending = false
			if o.places.park(p, false); late {
				o.judge(p, true)
			}
		case Sending:
			p.sending, p.expires = true, p.began+int64(longestLease)
		case Abandoned:
			// Most origins work on. If the place ended now, such clients would meet no limit.
			if late {
				o.judge(p, true)
			}
			cost := p.cost * o.surge.stretch
			if p.unusual && !o.profile.young() { // it may have only looked cheap, and nobody will tell
				cost = max(cost, suspectCost)
			}
			p.judged, p.expires = true, after(p.began, cost)
		case Responding, Answered:
			o.judge(p, late || failed || o.slowing(rc, p, took))
			if p.guessed && took < p.cost && !failed {
				o.addDemand(now, max(took, 0)-p.cost)
			}
			o.endPlace(rc.place)
		case Withdrawn:
			o.endPlace(rc.place)
		}
	}
	if answered && !failed {
		o.learn(rc, now, took, r.Status < http.StatusBadRequest)
	}
	o.advance(now)
	if o.surge.limiting {
		o.limit.advance(now)
	}
	o.dispatch(now)
}

// slowing holds a doubling limit to a young class's fastest answers. By the time
// that it showed in their lenient late time, the limit would be far too high.
func (o *Origin) slowing(rc *Receipt, p *place, took float64) bool {
	c := o.profile.classOf(rc.kind)
	return p.limited && o.limit.cutFrom == 0 && c.samples == 0 && c.guesses > 0 && took > leastLateFactor*c.usual+lateSlack
}

func (o *Origin) learn(rc *Receipt, now int64, took float64, success bool) {
	if took >= 0 {
		if c := o.profile.classOf(rc.kind); c != &o.profile.unfamiliar && !c.waitsForEvents() {
			o.observeInPeriod(c, now, took)
		}
		o.profile.observe(rc.kind, now, took, success)
	}
	if !success || !o.peaceful() {
		return
	}
	for _, id := range rc.ids.all() {
		if id != 0 {
			o.clients.Succeed(id, now)
		}
	}
}
