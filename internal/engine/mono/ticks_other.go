//go:build !linux || !amd64

package mono

const hasCounter = false

func ticks() uint64 { return 0 }
