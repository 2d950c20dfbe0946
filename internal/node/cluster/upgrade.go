package cluster

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/requests/key"
)

// scanPage keeps one step of a scan from holding up Redis for more than a millisecond or so.
const scanPage = 1000

// upgrade moves what releases without a DigestKey have stored: counts under a plain digest or under
// an inline rule's former ID, and known clients. Session.apply does the same for bans. Each
// node does it once, so the last to be upgraded moves what the others wrote until then.
//
// Only the goroutine of the sessions uses it.
type upgrade struct {
	wanted, begun, done bool
	// servers are yet to be scanned, the first from cursor on. After them cursor is in the known clients.
	servers []string
	cursor  uint64
	// taken are counts that have left their old names, and may not have reached the new.
	taken []invocation
}

func (u *upgrade) scanning() bool { return u.wanted && !u.done }

// migrate takes one step, and reports whether more are due.
func (s *session) migrate() (backlog bool) {
	u := &s.upgrade
	if !u.scanning() || s.masters.down.Load() > 0 {
		return false
	}
	if !u.begun {
		u.begun, u.servers = true, slices.Collect(maps.Keys(s.client.Nodes()))
	}
	var err error
	switch {
	case len(u.taken) > 0:
		if err = firstError(s.run(s.scripts.move, s.options.ConnWriteTimeout, u.taken...)); err == nil {
			u.taken = nil
		}
	case len(u.servers) > 0:
		err = s.takeCounts()
	default:
		err = s.takeKnown()
	}
	if err != nil && !s.clustered {
		s.fail(err)
	} else if err != nil && len(u.servers) > 0 { // which may have left the Cluster
		u.begun, u.cursor = false, 0
	}
	return err == nil && !u.done
}

func firstError(results []rueidis.RedisResult) error {
	for _, r := range results {
		if err := r.Error(); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) scan(server rueidis.Client, command rueidis.Completed) (rueidis.ScanEntry, error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.options.ConnWriteTimeout)
	defer cancel()
	return server.Do(ctx, command).AsScanEntry()
}

func (s *session) takeCounts() (err error) {
	u := &s.upgrade
	server := s.client.Nodes()[u.servers[0]]
	if server == nil {
		u.begun, u.cursor = false, 0
		return nil
	}
	page, err := s.scan(server, server.B().Scan().Cursor(u.cursor).Count(scanPage).Build())
	if err != nil {
		return err
	}
	renamed, quotas := map[string]string{}, s.engine.Quotas().ByID
	for c := range s.engine.Counters() {
		renamed[c.FormerID()] = c.ID()
	}
	var takes, puts []invocation
	for _, name := range page.Elements {
		rest, ours := strings.CutPrefix(name, s.prefix+"{")
		text, id, _ := strings.Cut(rest, "}:")
		k, badKey := key.Parse(text)
		if to := renamed[id]; to != "" && to != id {
			id = to
		} else if !k.IsDigest() {
			continue
		}
		if !ours || badKey != nil {
			continue
		}
		move := "0"
		if quotas[id] != nil {
			move = strconv.Itoa(1 + rand.IntN(1<<30)) //nolint:gosec // It only has to differ from the nodes' IDs.
		}
		takes, puts = append(takes, invocation{keys: []string{name}}), append(puts, invocation{[]string{s.nameOf(k, id)}, []string{move}})
	}
	for i, result := range s.run(s.scripts.move, s.options.ConnWriteTimeout, takes...) {
		if contents, failed := result.AsStrSlice(); failed != nil {
			err = failed
		} else {
			u.taken = append(u.taken, invocation{puts[i].keys, append(puts[i].args, contents...)})
		}
	}
	if err != nil {
		return err
	}
	if u.cursor = page.Cursor; u.cursor == 0 {
		u.servers = u.servers[1:]
	}
	return nil
}

func (s *session) takeKnown() error {
	u, clients := &s.upgrade, s.prefix+"{known}:clients"
	if u.done = !s.protects(); u.done {
		return nil
	}
	page, err := s.scan(s.client, s.client.B().Hscan().Key(clients).Cursor(u.cursor).Count(scanPage).Build())
	if err != nil {
		return err
	}
	for pair := range slices.Chunk(page.Elements, 2) {
		if record := strings.Join(pair, ""); len(pair[0]) == 8 && len(record) == known.ReputationBytes {
			for reputation := range known.Reputations([]byte(record)) {
				s.learn(reputation)
			}
			s.known.refill.wanted = true
		}
	}
	if u.cursor = page.Cursor; u.cursor != 0 {
		return nil
	}
	err = firstError(s.do([]rueidis.Completed{s.client.B().Unlink().Key(clients, s.prefix+"{known}:order").Build()}, s.options.ConnWriteTimeout))
	u.done = err == nil
	return err
}
