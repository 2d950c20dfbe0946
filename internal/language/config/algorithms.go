package config

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Algorithm names a way of counting.
type Algorithm string

// The algorithms, by their names in the rule language.
const (
	SlidingWindow Algorithm = "sliding_window"
	SlidingLog    Algorithm = "sliding_log"
	TokenBucket   Algorithm = "token_bucket"
	LeakyBucket   Algorithm = "leaky_bucket"
	Sketch        Algorithm = "sketch"
	Distinct      Algorithm = "distinct"
	Concurrency   Algorithm = "concurrency"
	Quota         Algorithm = "quota"
)

// algorithmSettings is what the rule language knows of an algorithm. Package algo has the rest.
type algorithmSettings struct {
	name Algorithm
	// option is the setting that only this algorithm has, if any. hasOption
	// reports whether a rule sets it, and fill gives it its default.
	option    string
	hasOption func(*Rule) bool
	fill      func(*Rule)
	// validate checks the rate and the option.
	validate func(r *Rule, placeholders bool) error
	// An algorithm that holds requests cannot have count_status, and one that over-counts cannot ban.
	holds, overCounts bool
}

var algorithms = []algorithmSettings{{
	name: SlidingWindow, option: "buckets", hasOption: func(r *Rule) bool { return r.Buckets != 0 },
	fill: func(r *Rule) { r.Buckets = cmp.Or(r.Buckets, 10) },
	validate: func(r *Rule, _ bool) error {
		err := cmp.Or(r.validateRate(MaxCount), optional("buckets", r.Buckets, minBuckets, maxBuckets))
		if most := int(r.Rate.Window / minBucket); err == nil && r.Buckets > most {
			return fault("buckets", "a bucket must last at least %v; use at most %d for this window", minBucket, most)
		}
		return err
	},
}, {
	name: SlidingLog,
	validate: func(r *Rule, _ bool) error {
		if r.Rate.Count > MaxExactCount {
			return fault(string(SlidingLog), "sliding_log keeps a time for each request, so its count is at most %d; use sliding_window for more", MaxExactCount)
		}
		return r.validateRate(MaxExactCount)
	},
}, {
	name: TokenBucket, option: "burst", hasOption: func(r *Rule) bool { return r.Burst != 0 },
	fill: func(r *Rule) { r.Burst = cmp.Or(r.Burst, r.Rate.Count) },
	validate: func(r *Rule, _ bool) error {
		return cmp.Or(r.validateRate(MaxCount), optional("burst", r.Burst, 1, MaxCount))
	},
}, {
	name: LeakyBucket, holds: true, option: "queue", hasOption: func(r *Rule) bool { return r.Queue != 0 },
	fill: func(r *Rule) { r.Queue = cmp.Or(r.Queue, Duration(time.Second)) },
	validate: func(r *Rule, _ bool) error {
		return cmp.Or(r.validateRate(MaxCount), optional("queue", r.Queue, minQueue, maxQueue))
	},
}, {
	name: Sketch, overCounts: true, option: "size", hasOption: func(r *Rule) bool { return r.Size != 0 },
	fill: func(r *Rule) { r.Size = cmp.Or(r.Size, 1<<20) },
	validate: func(r *Rule, _ bool) error {
		return cmp.Or(r.validateRate(MaxCount), optional("size", r.Size, minSketch, maxSketch))
	},
}, {
	name: Distinct, option: "part", hasOption: func(r *Rule) bool { return r.Part != "" },
	validate: func(r *Rule, placeholders bool) error {
		return cmp.Or(r.validateRate(MaxExactCount), validateValuePart(string(Distinct), r.Part, placeholders))
	},
}, {
	name: Concurrency,
	validate: func(r *Rule, _ bool) error {
		switch {
		case r.Rate.Window != 0:
			return fault(string(Concurrency), "concurrency takes a count alone, such as 10, and not %q", r.Rate)
		case len(r.CountStatus) > 0:
			return fault("count_status", "concurrency counts a request before its status is known; remove count_status")
		}
		return between(string(Concurrency), string(Concurrency), r.Rate.Count, 1, MaxExactCount)
	},
}, {
	name: Quota, option: "timezone", hasOption: func(r *Rule) bool { return r.Timezone != "" },
	fill:     func(r *Rule) { r.Timezone = cmp.Or(r.Timezone, "UTC") },
	validate: func(r *Rule, _ bool) error { return r.validateQuota() },
}}

// settings returns the zero value for a name that is no algorithm's.
func (a Algorithm) settings() algorithmSettings {
	if i := slices.IndexFunc(algorithms, func(s algorithmSettings) bool { return s.name == a }); i >= 0 {
		return algorithms[i]
	}
	return algorithmSettings{}
}

// Algorithms returns all the names.
func Algorithms() (names []Algorithm) {
	for _, s := range algorithms {
		names = append(names, s.name)
	}
	return names
}

func algorithmList() string {
	var names []string
	for _, name := range Algorithms() {
		names = append(names, string(name))
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

func (r *Rule) validateRate(most int) error { return r.Rate.validate(string(r.Algorithm), most) }

// validateOptions refuses the options of other algorithms, which only JSON and Go can express.
func (r *Rule) validateOptions() error {
	for _, s := range algorithms {
		if s.name != r.Algorithm && s.option != "" && s.hasOption(r) {
			return fault(s.option, "%s belongs to %s alone; remove it or change the algorithm", s.option, s.name)
		}
	}
	return nil
}

func (r *Rule) validateAlgorithm(placeholders bool) error {
	switch s := r.Algorithm.settings(); {
	case r.Algorithm == "":
		return r.validateUncounted()
	case s.name == "":
		return fault("", "%.60q is not an algorithm; write %s", r.Algorithm, algorithmList())
	default:
		return s.validate(r, placeholders)
	}
}
