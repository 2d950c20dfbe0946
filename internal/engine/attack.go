package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ccguard/ccguard/internal/defences/attack"
	"github.com/ccguard/ccguard/internal/reload"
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
	e.setMode(policy, m)
	e.emit(Event{Kind: EventMode, Policy: policy, Mode: m, Remote: remote})
	return nil
}

func (e *Engine) setMode(policy string, m Mode) {
	e.setting.Lock()
	defer e.setting.Unlock()
	if policy == "" {
		e.mode.Store(uint32(m))
	}
	e.states.Each(func(name string, s *policyState) {
		if policy == "" || name == policy {
			s.mode.Store(uint32(m))
		}
	})
}

// attachMonitor gives a policy the monitor that it had before a reload or, if
// its settings changed, a new one in the same state.
func (p *Policy) attachMonitor(g *Generation) {
	// A shadow's floor must not slow the recovery of a real limit.
	e, signals, floor := p.engine, p.config.AttackSettings(), cmp.Or(p.lowestFloor(false), p.lowestFloor(true), 100)
	p.monitor, _ = reload.Share(g, &e.monitors, fmt.Sprintf("%q %v %d", p.id(), signals, floor), func() (*attack.Monitor, error) {
		m := attack.New(signals, floor, e.options.CPU, e.now())
		for _, old := range e.policies(p.Name()) {
			if old.monitor != nil {
				m.Inherit(old.monitor)
			}
		}
		return m, nil
	})
}

// lowestFloor returns the least `adaptive` of the shadow rules or of the others, or 0.
func (p *Policy) lowestFloor(shadow bool) (floor int) {
	for _, r := range p.config.Rules {
		if percent := r.Adaptive; percent > 0 && r.Shadow == shadow {
			floor = min(cmp.Or(floor, percent), percent)
		}
	}
	return floor
}

func (p *Policy) underAttack() bool {
	mode := Mode(p.mode.Load())
	return mode == On || mode == Auto && p.monitor != nil && p.monitor.On()
}

// adaptivePercent returns how much of an adaptive limit is in force, before the
// rule's floor. With no signals to go by, `attack on` means the floor.
func (p *Policy) adaptivePercent() int {
	switch mode := Mode(p.mode.Load()); {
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
