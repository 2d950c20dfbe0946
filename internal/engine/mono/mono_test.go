package mono

import (
	"testing"
	"time"
)

// staysTrue reads until the given time has passed, and holds each reading between two of the system's.
func staysTrue(t *testing.T, length int64) {
	t.Helper()
	const tolerance = int64(20 * time.Microsecond)
	for end := system() + length; system() < end; {
		if before, now, after := system(), Now(), system(); now < before-tolerance || now > after+tolerance {
			t.Fatalf("read %d between %d and %d", now, before, after)
		}
	}
}

func TestNowFollowsTheSystemClockThroughCalibrationAndAJump(t *testing.T) {
	staysTrue(t, 3*baseline)
	// To Now, a counter that jumps looks like an offset that does.
	for _, jump := range []time.Duration{time.Hour, -time.Hour, 2 * time.Millisecond} {
		offset.Add(int64(jump))
		staysTrue(t, int64(span))
	}
}
