package replay

import "time"

// maxSteps leaves each step of the timeline a few pixels of a page.
const maxSteps = 300

// stepSeconds are the lengths that a step can have. Each divides the next, and
// after the last they double.
var stepSeconds = [...]int64{1, 2, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 24 * 3600}

// Timeline counts requests in steps of equal length.
type Timeline struct {
	Start       time.Time `json:"start"`
	StepSeconds int64     `json:"step_seconds"`
	Steps       []Step    `json:"steps"`
}

// Step counts the requests of one stretch of time.
type Step struct {
	Requests        int64 `json:"requests"`
	Refused         int64 `json:"refused"`
	Shadowed        int64 `json:"shadowed"`
	RefusedByOther  int64 `json:"refused_by_other"`
	ShadowedByOther int64 `json:"shadowed_by_other,omitempty"`
}

// timeline builds a Timeline from requests in order, lengthening its steps as the log goes on.
type timeline struct {
	Timeline
	coarseness int
}

func (t *timeline) add(at time.Time, o outcome) {
	if t.Steps == nil {
		t.Start, t.StepSeconds = at.Truncate(time.Second), stepSeconds[0]
	}
	for t.index(at.Unix()) >= maxSteps {
		t.coarsen()
	}
	s := t.step(at.Unix())
	s.Requests++
	if o.refused {
		s.Refused++
	} else if o.shadowed {
		s.Shadowed++
	}
	if o.refusedByOther {
		s.RefusedByOther++
	} else if o.shadowedByOther {
		s.ShadowedByOther++
	}
}

func (t *timeline) index(second int64) int64 { return (second - t.Start.Unix()) / t.StepSeconds }

func (t *timeline) step(second int64) *Step {
	i := t.index(second)
	for int64(len(t.Steps)) <= i {
		t.Steps = append(t.Steps, Step{})
	}
	return &t.Steps[i]
}

func (t *timeline) coarsen() {
	old := t.Timeline
	t.StepSeconds *= 2
	if t.coarseness++; t.coarseness < len(stepSeconds) {
		t.StepSeconds = stepSeconds[t.coarseness]
	}
	t.Start, t.Steps = time.Unix(old.Start.Unix()/t.StepSeconds*t.StepSeconds, 0).UTC(), nil
	for i, from := range old.Steps {
		to := t.step(old.at(i).Unix())
		to.Requests += from.Requests
		to.Refused += from.Refused
		to.Shadowed += from.Shadowed
		to.RefusedByOther += from.RefusedByOther
		to.ShadowedByOther += from.ShadowedByOther
	}
}

// at returns when step i starts.
func (t Timeline) at(i int) time.Time {
	return time.Unix(t.Start.Unix()+int64(i)*t.StepSeconds, 0).UTC()
}
