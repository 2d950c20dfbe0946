// Package reload replaces one configuration with the next. A new one is
// compiled beside the old, shares with it the state that both have, and can be
// dropped without a trace until the old one is released.
package reload

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ccguard/ccguard/internal/language/config"
)

// Loader keeps track of generations, whose compiled policies are of type P. It is safe for concurrent use.
type Loader[P any] struct {
	compile func(*Generation[P], *config.Policy) (P, error)
	apply   func([]P, Memory)
	current atomic.Pointer[Generation[P]]

	mu        sync.Mutex       // guards committed, and the calls to apply
	committed []*Generation[P] // oldest first
}

// NewLoader returns a loader with nothing in force. It calls compile for each
// valid policy of a generation, and apply with the policies in force whenever those may have changed.
func NewLoader[P any](compile func(*Generation[P], *config.Policy) (P, error), apply func([]P, Memory)) *Loader[P] {
	return &Loader[P]{compile: compile, apply: apply}
}

// Current returns the generation in force, or nil.
func (l *Loader[P]) Current() *Generation[P] { return l.current.Load() }

// Commit puts the generation in force.
func (g *Generation[P]) Commit() {
	l := g.loader
	l.mu.Lock()
	defer l.mu.Unlock()
	l.committed = append(l.committed, g)
	l.follow()
}

// Release drops the state that no other generation shares. If g was in force,
// the one committed before it is again. Requests still inside g's policies are safe.
func (g *Generation[P]) Release() {
	l := g.loader
	l.mu.Lock()
	defer l.mu.Unlock()
	l.committed = slices.DeleteFunc(l.committed, func(other *Generation[P]) bool { return other == g })
	g.releaseState()
	l.follow()
}

// follow puts the last committed generation in force.
func (l *Loader[P]) follow() {
	if len(l.committed) == 0 {
		l.current.Store(nil)
		return
	}
	g := l.committed[len(l.committed)-1]
	memory := g.memory()
	// A lower ceiling waits until the reload can no longer fail, since evictions cannot be undone.
	for _, live := range l.committed {
		theirs := live.memory()
		memory.Ceiling, memory.Bans = max(memory.Ceiling, theirs.Ceiling), max(memory.Bans, theirs.Bans)
	}
	l.current.Store(g)
	l.apply(g.Policies(), memory)
}
