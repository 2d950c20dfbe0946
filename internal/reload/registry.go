package reload

import "sync"

// Registry holds state by identity for as long as any generation uses it. The
// zero value is ready, and safe for concurrent use.
type Registry[T any] struct {
	// Retire, if set, is called with state that no generation uses any more.
	Retire func(T)

	mu      sync.Mutex
	entries map[string]*entry[T]
}

type entry[T any] struct {
	state T
	users int
}

// Share returns the state with the given identity, creating it if need be, and holds it until g is released.
func Share[T, P any](g *Generation[P], r *Registry[T], id string, create func() (T, error)) (T, error) {
	state, err := r.hold(id, create)
	if err == nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.releases = append(g.releases, func() { r.release(id) })
	}
	return state, err
}

func (r *Registry[T]) hold(id string, create func() (T, error)) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries[id] == nil {
		state, err := create()
		if err != nil {
			return state, err
		}
		if r.entries == nil {
			r.entries = map[string]*entry[T]{}
		}
		r.entries[id] = &entry[T]{state: state}
	}
	r.entries[id].users++
	return r.entries[id].state, nil
}

func (r *Registry[T]) release(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[id]
	if e.users--; e.users > 0 {
		return
	}
	delete(r.entries, id)
	if r.Retire != nil {
		r.Retire(e.state)
	}
}

// Each visits all the state, with the registry locked.
func (r *Registry[T]) Each(visit func(id string, state T)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, e := range r.entries {
		visit(id, e.state)
	}
}
