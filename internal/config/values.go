package config

import (
	"net/netip"
	"time"
)

// Rate is a count per window, written "100/1m".
type Rate struct {
	Count  int
	Window time.Duration
}

// Duration is a length of time, written "500ms", "10m" or "1d".
type Duration time.Duration

// Size is a number of bytes, written "64MiB".
type Size int64

// Prefixes is a list of networks.
type Prefixes []netip.Prefix

// Secret is a value, or "{env.NAME}", that must never appear in output.
type Secret string
