package config

import "time"

// The limits of the language. The engine's layouts rely on them.
const (
	// MaxCount bounds a rate's count and a burst.
	MaxCount = 1_000_000_000
	// MaxExactCount bounds sliding_log, distinct and concurrency, which keep an entry per request or value.
	MaxExactCount = 10_000
	// MaxPolicyRules bounds the rules of one policy, so that a set of them is one word.
	MaxPolicyRules = 64
	// MaxRules and MaxPolicies bound one configuration.
	MaxRules    = 2000
	MaxPolicies = 2000

	minWindow, maxWindow       = Duration(10 * time.Millisecond), Duration(31 * day)
	minBuckets, maxBuckets     = 2, 120
	minBucket                  = time.Millisecond
	minQueue, maxQueue         = Duration(time.Millisecond), Duration(time.Minute)
	minSketch, maxSketch       = Size(64 << 10), Size(1 << 30)
	minMemory, maxMemory       = Size(1 << 20), Size(64 << 30)
	minTerm, maxTerm           = Duration(time.Second), Duration(365 * day) // of a ban or a pass
	minLatency, maxLatency     = Duration(time.Millisecond), Duration(10 * time.Minute)
	minCalm, maxCalm           = Duration(time.Second), Duration(day)
	minTimeout, maxTimeout     = Duration(time.Millisecond), Duration(time.Minute)
	maxConcurrency             = 1_000_000
	maxCosts                   = 64
	maxStrikes                 = 1000
	maxDifficulty              = 28
	maxName, maxInlineName     = 64, 200
	maxKeyParts, maxMatchDepth = 8, 8
)
