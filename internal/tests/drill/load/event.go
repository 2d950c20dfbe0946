package load

import "time"

// Event returns when the scenario's event starts and ends, from the start of a run.
func (s *Scenario) Event() (start, end time.Duration) { return s.window() }

// Attacked reports whether the event is an attack.
func (s *Scenario) Attacked() bool { return s.floods != nil }
