package engine

import "github.com/ccguard/ccguard/internal/stats/sample"

// UnderAttack reports whether the attack state is on, by a signal or by the operator's word.
func (p *Policy) UnderAttack() bool { return p.underAttack() }

// Monitored reports whether the policy has attack signals.
func (p *Policy) Monitored() bool { return p.monitor != nil }

// AwaitsOrigin reports whether `protect` had requests in flight, or a limit, when it was last maintained.
func (p *Policy) AwaitsOrigin() bool { return p.protection != nil && p.protection.busy.Load() }

// TakeSample returns a sample of the requests under the policy's name since the last call.
// Nothing is sampled before the first.
func (p *Policy) TakeSample() []sample.Weighted { return p.samples.Take() }
