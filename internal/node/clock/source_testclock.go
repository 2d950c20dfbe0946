//go:build testclock

package clock

import (
	"log"
	"os"
	"time"
)

// Source returns the clock that Variable names. If that is unset it returns
// nil, which stands for the monotonic clock.
func Source() func() time.Time {
	path := os.Getenv(Variable)
	if path == "" {
		return nil
	}
	return func() time.Time {
		now, err := Read(path)
		if err != nil {
			log.Fatalf("test clock: %v", err)
		}
		return now
	}
}
