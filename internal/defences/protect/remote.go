package protect

const (
	// reportGap is the seconds for which a remote request stays in flight without news.
	// It is over twice the interval of the shipped Envoy config's reports.
	reportGap = 0.6
	// A proxy is taken not to report once requests have gone unheard of for longestSilence seconds.
	longestSilence = 2
	// Reports are unreliable when more than lossyShare of them are lost, late, or sent to another node.
	lossyShare = 0.1
)

// reports is how well a proxy tells of the requests that it was let to send.
type reports struct {
	// missing means that none come, or that none has yet. overdue means that they have been expected in vain.
	missing, overdue bool
	heardAt          int64
	// lost is the share of requests that ended without news.
	lost float64
}

const lossGain = 1.0 / 32

func (r *reports) hear(now int64) { r.missing, r.overdue, r.heardAt = false, false, now }

func (r *reports) found() { r.lost -= r.lost * lossGain }

// miss notes a request of which nothing was heard.
func (r *reports) miss(began, now int64) {
	r.lost += (1 - r.lost) * lossGain
	if r.heardAt < began && secondsBetween(r.heardAt, now) >= longestSilence {
		r.missing, r.overdue = true, true
	}
}

// HandOver says that an admitted request goes on in a proxy, which will report by its Receipt.
// If reports are unreliable, it stays in flight only for as long as it is expected to take.
func (o *Origin) HandOver(r *Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if f := o.inflight.find(r.slot, r.serial); f != nil {
		if f.remote, f.expires = true, after(o.now(), f.cost); o.reports.lost < lossyShare {
			f.expires = after(f.expires, reportGap)
		} else if o.reports.overdue && f.bulk {
			f.expires = max(f.expires, after(f.began, 2*priorCost))
		}
	}
	o.reports.missing = o.reports.missing || o.reports.heardAt == 0
	if o.reports.overdue { // a flood's kind can be told from the others, if not what it costs
		o.profile.introduce(r.kind, r.ids.Address, leastCharge, false)
	}
}

func (o *Origin) reportRemote(rc *Receipt, news Report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.now()
	// When reports begin to come in a flood, what was held back must not all go on while the limit is sought.
	o.limit.congested = o.limit.congested || o.reports.missing && o.limit.overloaded
	o.reports.hear(now)
	f := o.inflight.find(rc.slot, rc.serial)
	if rc.instance != o.id || f == nil {
		o.reportStray(rc, news, now)
		o.advance(now)
		return
	}
	if f.heardAt == 0 {
		o.reports.found()
	}
	if f.stall == sending && news.Phase == Working {
		f.began = now
	}
	f.heardAt, f.expires = now, after(now, 2*reportGap)
	took := news.Took.Seconds()
	if took <= 0 {
		took = f.age(now)
	}
	o.report(f, news, took, now)
	o.advance(now)
	o.dispatch(now)
}

// reportStray takes in a request that is not in flight here: another node admitted it,
// or its report is late. It shows as well as any how the origin fares.
func (o *Origin) reportStray(rc *Receipt, news Report, now int64) {
	took := news.Took.Seconds()
	if news.Phase != Answered && news.Phase != Abandoned {
		return
	}
	c := o.profile.classOf(rc.kind)
	flow := o.flows.of(c, rc.rank, now)
	f := flight{Receipt: *rc, flow: flow, cost: o.profile.expect(flow), began: after(now, -took)}
	f.charged, f.free = min(took, mostCharge), flow.baseline().long()
	if !news.Endless {
		o.conclude(&f, news, took, now)
	}
	if news.Phase != Answered || took <= 0 {
		return
	}
	if c != &o.profile.other {
		f.lateAfter = flow.baseline().lateAfter()
	}
	delivered := flow.delivered
	o.answer(&f, news.Status, took, now)
	flow.delivered = delivered // it has been counted where it expired
}
