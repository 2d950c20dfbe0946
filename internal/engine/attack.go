package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ccguard/ccguard/internal/defences/attack"
)

// Mode is the operator's word on the attack state.
type Mode uint32

// The modes. Auto leaves it to the signals.
const (
	Auto Mode = iota
	On
	Off
)

var modeNames = []string{"auto", "on", "off"}

func (m Mode) String() string { return modeNames[m] }

// ParseMode reads what String writes.
func ParseMode(s string) (Mode, error) {
	if i := slices.Index(modeNames, s); i >= 0 {
		return Mode(i), nil
	}
	return Auto, fmt.Errorf("the attack mode cannot be %.20q; use on, off or auto", s)
}

// SetAttack sets the mode of a policy or, if that is empty, of all present and future ones.
func (e *Engine) SetAttack(policy string, m Mode, remote bool) error {
	if err := e.checkPolicy(policy); err != nil {
		return err
	}
	e.mu.Lock()
	if policy == "" {
		e.mode = m
	}
	for name, l := range e.ledgers {
		if policy == "" || name == policy {
			l.state.mode.Store(uint32(m))
		}
	}
	e.mu.Unlock()
	e.emit(Event{Kind: EventMode, Policy: policy, Mode: m, Remote: remote})
	return nil
}

// attachMonitor gives a policy the monitor that it had before a reload or, if
// its settings changed, a new one in the same state. The engine's lock is held.
func (g *Generation) attachMonitor(p *Policy, policyID string) {
	// A shadow's floor must not slow the recovery of a real limit.
	e, signals, floor := g.engine, p.config.AttackSettings(), cmp.Or(p.lowestFloor(false), p.lowestFloor(true), 100)
	p.monitor, _ = share(g, &e.monitors, fmt.Sprintf("%q %v %d", policyID, signals, floor), func() (*attack.Monitor, error) {
		m := attack.New(signals, floor, e.options.CPU, e.now())
		for _, old := range e.predecessors(p) {
			if old.monitor != nil {
				m.Inherit(old.monitor)
			}
		}
		return m, nil
	}, nil)
}

// lowestFloor returns the least `adaptive` of the shadow rules or of the others, or 0.
func (p *Policy) lowestFloor(shadow bool) (floor int) {
	for _, r := range p.rules {
		if percent := r.config.Adaptive; percent > 0 && r.config.Shadow == shadow {
			floor = min(cmp.Or(floor, percent), percent)
		}
	}
	return floor
}

func (p *Policy) mode() Mode { return Mode(p.ledger.mode.Load()) }

func (p *Policy) underAttack() bool {
	mode := p.mode()
	return mode == On || mode == Auto && p.monitor != nil && p.monitor.On()
}

// adaptivePercent returns how much of an adaptive limit is in force, before the
// rule's floor. With no signals to go by, `attack on` means the floor.
func (p *Policy) adaptivePercent() int {
	switch mode := p.mode(); {
	case mode != Off && p.monitor != nil:
		return p.monitor.Percent()
	case mode == On:
		return 0
	}
	return 100
}

func (p *Policy) advanceAttack(now int64) {
	if p.monitor.Advance(now) {
		p.announceAttack()
	}
}

func (p *Policy) announceAttack() {
	p.engine.emit(Event{Kind: EventAttack, Policy: p.Name(), On: p.monitor.On(), Signal: p.monitor.Signal()})
}
