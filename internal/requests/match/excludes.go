package match

import (
	"reflect"
	"slices"

	"github.com/ccguard/ccguard/internal/requests/request"
)

// Excludes reports whether the set's `listed` lines rule out every request whose
// parts have the given values, which are normalised. A nil Set excludes none.
func (s *Set) Excludes(values map[request.Part]string) bool {
	return s != nil && !slices.ContainsFunc(s.anyOf, func(c conditions) bool { return !c.excludes(values) })
}

func (c *conditions) excludes(values map[request.Part]string) bool {
	return slices.ContainsFunc(c.values, func(l listed) bool {
		v, known := values[l.part]
		return known && !l.values.Contains(v)
	}) || slices.ContainsFunc(c.not, func(not conditions) bool { return not.holdsFor(values) })
}

// holdsFor reports whether the values alone meet all of the conditions.
func (c conditions) holdsFor(values map[request.Part]string) bool {
	if len(c.values) == 0 || len(c.not) > 0 || slices.ContainsFunc(c.values, func(l listed) bool { return !l.values.Contains(values[l.part]) }) {
		return false
	}
	c.values, c.not = nil, nil
	return reflect.ValueOf(c).IsZero()
}
