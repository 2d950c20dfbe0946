package testbed

import (
	"path/filepath"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/node/clock"
)

// Epoch is where a Clock starts: a midnight, and so the edge of every usual window.
var Epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// Clock is a time that stands still until it is moved, shared by the test and
// the programs that were started with it.
type Clock struct {
	t    T
	path string
	mu   sync.Mutex
	now  time.Time
}

// NewClock returns a clock at Epoch.
func NewClock(t T) *Clock {
	t.Helper()
	c := &Clock{t: t, path: filepath.Join(t.TempDir(), "clock")}
	c.Set(Epoch)
	return c
}

// Now returns the clock's time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// Set moves the clock. Every program sees the new time once Set returns.
func (c *Clock) Set(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !now.Equal(c.now) {
		must(c.t, clock.Write(c.path, now))
		c.now = now
	}
}

// Advance moves the clock by d.
func (c *Clock) Advance(d time.Duration) { c.Set(c.Now().Add(d)) }

// Env returns the environment that puts a program on this clock. A nil Clock
// leaves it on the real one.
func (c *Clock) Env() []string {
	if c == nil {
		return nil
	}
	return []string{clock.Variable + "=" + c.path}
}
