package load

import "time"

// Event returns when the scenario's event starts and ends, from the start of a run.
func (s *Scenario) Event() (start, end time.Duration) { return s.window() }
