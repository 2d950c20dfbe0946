// Package bypath picks a request's policy from a list such as "web, /api/=api".
// Envoy's routes cannot make that choice: //api/ misses the route of /api/,
// unless Envoy rewrites the paths that the origin gets.
package bypath

import (
	"strings"

	"github.com/ccguard/ccguard/core"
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
	if !t.Decision().Allowed() || spelt == view.Policy || samePolicy(guard, spelt, view.Policy) {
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

// samePolicy reports whether two names lead to one policy. An empty or unknown name leads to the guard's own.
func samePolicy(guard *core.Guard, a, b string) bool {
	s := (*selector.Selector)(guard)
	first, second := s.Lookup(a), s.Lookup(b)
	if a == "" || first == nil {
		first = s.Policy()
	}
	if b == "" || second == nil {
		second = s.Policy()
	}
	return first == second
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
