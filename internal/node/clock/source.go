//go:build !testclock

package clock

import "time"

// Source returns nil, which stands for the monotonic clock.
func Source() func() time.Time { return nil }
