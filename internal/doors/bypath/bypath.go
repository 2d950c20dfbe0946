// Package bypath picks a request's policy from a list such as "web, /api/=api".
// Envoy's routes cannot make that choice: //api/ misses the route of /api/,
// unless Envoy rewrites the paths that the origin gets.
package bypath

import (
	"strings"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Admit is guard.Admit for a request whose Policy may be a list. It leaves there the name that it chose.
//
// Origins differ on what /api/../login means, so a path that leads to one policy
// as it is spelt, and to another once it is resolved, must pass both.
func Admit(guard *core.Guard, view *core.Request) *core.Ticket {
	list, r := view.Policy, (*request.Request)(view)
	if !strings.Contains(list, "=") {
		return guard.Admit(view)
	}
	resolved := r.Path()
	if strings.Contains(resolved, `\`) {
		resolved = request.Clean(strings.ReplaceAll(resolved, `\`, "/"))
	}
	view.Policy = choose(list, resolved)
	t, spelt := guard.Admit(view), choose(list, r.DecodedPath())
	if !t.Decision().Allowed() || spelt == view.Policy || deciding(guard, spelt) == deciding(guard, view.Policy) {
		return t
	}
	other := *view
	other.Policy = spelt
	second := guard.Admit(&other)
	if !second.Decision().Allowed() {
		t, second, view.Policy = second, t, spelt
	}
	second.Finish()
	return t
}

// deciding returns the policy of that name, or else the guard's own.
func deciding(guard *core.Guard, name string) *engine.Policy {
	s := (*selector.Selector)(guard)
	if p := s.Lookup(name); name != "" && p != nil {
		return p
	}
	return s.Policy()
}

// choose returns the name with the longest prefix of path. A bare name has the empty prefix.
func choose(list, path string) (policy string) {
	longest := -1
	for entry := range strings.SplitSeq(list, ",") {
		prefix, name, ok := strings.Cut(entry, "=")
		if !ok {
			prefix, name = "", entry
		}
		prefix = strings.TrimSpace(prefix)
		if n := len(prefix); n > longest && n <= len(path) && strings.EqualFold(path[:n], prefix) {
			policy, longest = strings.TrimSpace(name), n
		}
	}
	return policy
}
