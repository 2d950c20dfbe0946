//go:build !race

package sim

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/node"
	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/requests/match"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
)

// witness is a guard that notes each request, and who really sent it.
type witness struct {
	mu          sync.Mutex
	users, bots []*request.Request
	admin.Incidents
}

func (w *witness) guard(t *testing.T, stateDir string, origin http.Handler) http.Handler {
	cfg, err := rulefile.Parse("rules.conf", []byte("trusted_proxies 127.0.0.1\n"+load.Rules("policy default {\nprotect\n}\n")))
	if err != nil {
		t.Fatal(err)
	}
	n := node.New(node.Options{DefaultStateDir: stateDir, Now: time.Now})
	t.Cleanup(func() {
		defer n.Close(context.Background())
		reply := httptest.NewRecorder()
		n.API().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/ccguard/incidents", nil))
		if err := json.Unmarshal(reply.Body.Bytes(), &w.Incidents); err != nil {
			t.Error(err)
		}
	})
	if _, err := n.Replace(nil, cfg); err != nil {
		t.Fatal(err)
	}
	site := n.Guard("").Middleware(origin)
	return http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		seen := &request.Request{Peer: netip.MustParseAddrPort(r.RemoteAddr).Addr(), Method: r.Method, Target: r.RequestURI, Headers: r.Header.Clone()}
		w.mu.Lock()
		if load.IsAttack(r.Context()) {
			w.bots = append(w.bots, seen)
		} else {
			w.users = append(w.users, seen)
		}
		w.mu.Unlock()
		site.ServeHTTP(reply, r)
	})
}

func TestAnAttackWithAMarkIsDeniedAndNoOtherIs(t *testing.T) {
	for name, marked := range map[string]bool{
		"flood": true, "crawler": true, "guessing and scanning": true, "search": true, "search as an asset": true,
		"1,000 solvers": true, "40 behave first": true, "sending slowly": true,
		"every route": false, "crowd": false, "pulse": false, "churn": false, "random tokens": false, "10,000 solvers, dropping": false,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var w witness
			at := slices.IndexFunc(load.Scenarios, func(s *load.Scenario) bool { return s.Name == name })
			if at < 0 {
				t.Fatal("there is no such scenario")
			}
			Run(t, load.Scenarios[at], *seed, w.guard)
			if w.Total != 1 {
				t.Fatalf("%d incidents", w.Total)
			}
			i := w.Incidents.Incidents[0]
			if i.Known.Served == 0 || i.Refused == 0 || marked != (i.Rule != nil && strings.Contains(i.Rule.Text, "action deny")) {
				t.Fatalf("got %+v with the rule %+v", i, i.Rule)
			}
			if !marked {
				// Calls cannot be challenged, and visitors need not be.
				if want := name != "random tokens" && name != "crowd"; want != (i.Rule != nil) {
					t.Errorf("a challenge is wanted: %t; got %+v, %s", want, i.Rule, i.NoRule)
				} else if want {
					t.Logf("%q, estimated at %.3f", i.Rule.Text, i.Rule.Shares)
				}
				return
			}
			cfg, err := rulefile.Parse("pasted.conf", []byte("policy default {\n"+i.Rule.Text+"}\n"))
			if err != nil {
				t.Fatal(err)
			}
			set, err := match.Compile(cfg.Policies[0].Rules[0].Match, nil)
			if err != nil {
				t.Fatal(err)
			}
			bots, users := fitting(set, w.bots), fitting(set, w.users)
			if t.Logf("%q, estimated at %.3f, fits %.2f%% of the bots' requests and %.2f%% of the users'", i.Rule.Text, i.Rule.Shares, 100*bots, 100*users); bots < 0.9 || users >= 0.01 {
				t.Error("want 90% and under 1%")
			}
		})
	}
}

func fitting(set *match.Set, requests []*request.Request) (share float64) {
	for _, r := range requests {
		if set.Matches(r, r.Peer) {
			share++
		}
	}
	return share / float64(max(len(requests), 1))
}
