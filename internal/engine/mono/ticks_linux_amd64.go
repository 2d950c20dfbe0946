package mono

import (
	"os"
	"slices"
	"strings"
)

// Linux lists the counter as a clock source only while it is steady and the same on every core.
var hasCounter = func() bool {
	sources, _ := os.ReadFile("/sys/devices/system/clocksource/clocksource0/available_clocksource")
	return slices.Contains(strings.Fields(string(sources)), "tsc")
}()

func ticks() uint64
