package protect

import "time"

// UsualTime returns the origin's time that a request of a kind takes in peace.
// That of a long poll is spent waiting for an event, and counts as little.
func (o *Origin) UsualTime(k Kind) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	c := o.profile.classOf(k)
	if c.waitsForEvents() {
		return time.Duration(after(0, o.profile.charge(c)))
	}
	return time.Duration(after(0, c.usual))
}
