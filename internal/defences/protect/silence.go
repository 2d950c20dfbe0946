package protect

import "time"

// Requests go unheard of for so long before a proxy is taken not to report. A
// short silence is a busy proxy, and in overload a long one is the origin's backlog.
const longestSilence, longestSilenceInOverload = 2 * time.Second, 10 * time.Second

// reports is whether and how a proxy tells of the requests that it was let to send.
type reports struct {
	// missing suspends all limits. overdue means that reports have been expected in vain.
	missing, overdue bool
	heardAt          int64
	// progress means that it tells of requests in progress, as Envoy does. nginx tells only of their ends.
	progress bool
}

func (r *reports) hear(now int64) { r.missing, r.overdue, r.heardAt = false, false, now }

// miss notes a request of which nothing was heard. That alone is only a lost report.
func (o *Origin) miss(p *place, now int64) {
	r, silence := &o.reports, longestSilence
	if p.guessed && r.heardAt != 0 && !r.progress {
		o.noteSilent(p, now)
		return
	}
	if c := o.profile.classOf(p.kind); !o.surge.limiting {
		c.ends = min(c.ends, 0)
	}
	if o.surge.overloaded && !r.progress {
		silence = longestSilenceInOverload
	}
	if r.heardAt < p.began && time.Duration(now-r.heardAt) >= silence {
		r.missing, r.overdue = true, true
	}
}

// ends counts a class's requests in a row, in peace, whose end was reported before they would have been late.
type ends int8

const (
	// lingering means that the last one went on after its answer began, as a stream does.
	lingering ends = -1
	prompt    ends = 16
)

// noteEnd learns from a report how a class's requests end. p is nil if its place has expired.
func (o *Origin) noteEnd(c *class, p *place, r Report, now int64) {
	switch {
	case r.Phase != Answered && r.Phase != Responding, o.surge.limiting, c == &o.profile.unfamiliar, r.Took.Seconds() > c.lateAfter:
	case p != nil && r.Phase == Answered && now <= after(p.began, p.lateAfter):
		c.ends = min(c.ends+1, prompt)
	default:
		c.ends = lingering
	}
}

// presumedAtOrigin reports whether silence is taken to mean that the origin still works
// on a remote request. It may as well be a stream or a lost report. So this is for a class
// that has had neither and, if no more will be told, for an overload and a surge's own requests.
func (o *Origin) presumedAtOrigin(p *place) bool {
	suspect := o.surge.overloaded || p.unusual && (o.surge.limiting && !o.profile.young() || o.startedUnderLoad(p))
	return p.sentAt != 0 && (p.ends == prompt || p.ends != lingering && suspect && !o.reports.progress)
}

// startedUnderLoad is for a stranger's request in a surge, before anything has been learnt.
// No answer that is due can show then whether its silence is a backlog.
func (o *Origin) startedUnderLoad(p *place) bool {
	return o.surge.limiting && o.profile.young() && !p.introduced
}

// hearEnd takes in the only report on a request. p is nil if its place has expired.
func (o *Origin) hearEnd(c *class, p *place, took time.Duration, now int64) {
	late := took.Seconds() > o.profile.lateAfter(c)*o.surge.stretch
	switch {
	case p != nil && !late:
		o.profile.unreported.awaitedSince = 0
	case p == nil && took >= reportGap: // the origin has outlasted the place
		o.reports.hear(now)
		// In overload its silence has counted already. In peace, one of no class is likely a long poll.
		if late && !o.surge.overloaded && !c.waitsForEvents() && (c != &o.profile.unfamiliar || o.surge.limiting) {
			o.judge(&place{began: now - int64(took), cost: o.profile.cost(c), underLimit: true}, true)
		}
	}
}
