package ban

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ccguard/ccguard/internal/requests/key"
)

// Parts is the number of parts in which a list can be copied, one after another.
const Parts = shardCount

// Each calls visit, with a lock held, for every real record that is not yet forgotten.
func (l *List) Each(now int64, visit func(Ban)) {
	for part := range Parts {
		l.EachIn(part, now, visit)
	}
}

// EachIn is Each for one part. A key is always in the same one.
func (l *List) EachIn(part int, now int64, visit func(Ban)) {
	l.shards[part].read(func(entries []entry) {
		for i := range entries {
			if e := &entries[i]; e.forget > now && !e.scope.shadow {
				visit(e.export(e.subject))
			}
		}
	})
}

func (sh *shard) read(use func([]entry)) {
	sh.mu.RLock()
	defer sh.mu.RUnlock()
	use(sh.entries)
}

// First returns the first n of the bans in force that match, and how many match.
// A nil match takes all. Manual bans come first, since a flood must not bury
// them, and then those that end last.
func (l *List) First(now int64, n int, match func(policy string, k key.Key) bool) (first []Ban, total int) {
	var best []entry
	var last *entry // nothing after it is among the first n
	trim := func() {
		slices.SortFunc(best, func(a, b entry) int { return a.compare(&b) })
		if len(best) > n {
			best, last = best[:n], new(best[n-1])
		}
	}
	for i := range l.shards {
		l.shards[i].read(func(entries []entry) {
			for j := range entries {
				e := &entries[j]
				if e.until <= now || e.scope.shadow || match != nil && !match(e.scope.policy, e.key) {
					continue
				}
				if total++; n > 0 && (last == nil || e.compare(last) < 0) {
					best = append(best, *e)
				}
			}
		})
		if len(best) > 2*n {
			trim()
		}
	}
	trim()
	for _, e := range best {
		first = append(first, e.export(e.subject))
	}
	return first, total
}

func (e *entry) compare(other *entry) int {
	switch {
	case e.rule != other.rule && e.manual():
		return -1
	case e.rule != other.rule && other.manual():
		return 1
	case e.until != other.until:
		return cmp.Compare(other.until, e.until)
	}
	return cmp.Or(e.key.Compare(other.key), strings.Compare(e.scope.policy, other.scope.policy))
}

// Compare orders bans as First does.
func Compare(a, b Ban) int {
	x, y := entry{subject{&Scope{policy: a.Policy}, a.Key}, recordOf(a)}, entry{subject{&Scope{policy: b.Policy}, b.Key}, recordOf(b)}
	return x.compare(&y)
}
