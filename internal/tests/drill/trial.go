package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/tests/drill/load"
	"github.com/ccguard/ccguard/internal/tests/drill/origin"
	"github.com/ccguard/ccguard/internal/tests/drill/truth"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/mockdns"
)

// noProxy is the door of users who go straight to the origin.
const noProxy testbed.Kind = "bare origin"

// trial is one scenario at one door, with programs and an origin of its own.
type trial struct {
	scenario *load.Scenario
	door     testbed.Kind
	rules    string // empty for the scenario's recipe
	// bare is the same with no proxy, if the targets are relative to that.
	bare  *trial
	start time.Duration

	result *load.Result
	truth  truth.Comparison
	err    error
}

func (t *trial) String() string {
	if t.err != nil {
		return fmt.Sprintf("%-14s %s: %v", t.door, t.scenario.Name, t.err)
	}
	line := fmt.Sprintf("%-14s %v", t.door, t.result)
	for _, f := range t.truth.Figures() {
		if f.Value != "" {
			line += " | " + strings.ToLower(f.Heading) + " " + f.Value
		}
	}
	return line
}

func (t *trial) run(seed uint64) {
	t.err = testbed.Run(func(bed testbed.T) {
		o := origin.New(t.scenario.Origin, seed)
		server := testbed.StartOrigin(bed, o)
		s := &site{bed: bed, connections: &connections{addr: server.Addr}}
		defer s.closeIdle()
		if t.door == noProxy {
			t.result = t.scenario.Run(s, o, seed)
			return
		}
		var files map[string]string
		if t.rules == "" {
			t.rules, files = load.Rules(testbed.Example(bed, t.scenario.Recipe)), load.RecipeFiles()
		}
		if t.scenario.SearchEngine {
			dns := mockdns.Start(bed)
			for address, host := range load.SearchEngineHosts() {
				dns.Name(address, host, address)
			}
			t.rules += "\nresolver " + dns.Addr
		}
		s.door = testbed.StartDoor(bed, t.door, testbed.DoorOptions{
			Rules: t.rules, Files: files, Origin: server, Unreported: true,
			EditEnvoy: func(config string) string { return allowWebSockets(bed, config) },
		})
		s.addr, s.buffersBodies = s.door.Addr, s.door.Nginx != nil
		s.witness = truth.New(s.door.Admin)
		t.result = t.scenario.Run(s, o, seed)
		start, end := t.scenario.Event()
		var err error
		if t.truth, err = s.witness.Compare(start, end, t.scenario.Attacked()); err != nil {
			bed.Fatalf("%v", err)
		}
		t.result.CountBans(s.banned)
	})
}

// allowWebSockets adds the line without which Envoy refuses every upgrade.
func allowWebSockets(bed testbed.T, config string) string {
	if strings.Contains(config, "upgrade_configs:") {
		return config
	}
	return testbed.InsertYAML(bed, config, "typed_config", "upgrade_configs: [{ upgrade_type: websocket }]")
}

// site is a door, as the scenarios see it.
type site struct {
	*connections
	bed testbed.T
	// These are nil at the bare origin, which has no restart and no bans.
	door    *testbed.Door
	witness *truth.Witness
}

func (s *site) Do(ctx context.Context, r *load.Request) load.Response {
	response := s.connections.Do(ctx, r)
	if s.witness != nil && !load.IsAttack(ctx) && !response.Sent.IsZero() {
		s.witness.Saw(cmp.Or(r.Header.Get("Authorization"), r.Client.String()), response.Sent, response.Status, response.Err)
	}
	return response
}

func (s *site) Restart(keepState bool) {
	s.door.Guard.Kill()
	if !keepState {
		s.witness.Forget()
		if err := os.RemoveAll(s.door.StateDir); err != nil {
			s.bed.Fatalf("%v", err)
		}
	}
	s.door.Restart()
	s.closeIdle()
}

// Latency allows for proxies that share their cores. The simulation sees shorter holds.
func (s *site) Latency() time.Duration { return 250 * time.Millisecond }

func (s *site) Note() string {
	if s.witness == nil {
		return ""
	}
	return s.witness.Read()
}

func (s *site) banned(client netip.Addr) bool {
	answer := s.door.Ask(testbed.Request{Path: "/ccguard/why?address=" + client.String()})
	var why admin.Why
	if err := json.Unmarshal([]byte(answer.Body), &why); err != nil || answer.Status != http.StatusOK {
		s.bed.Fatalf("asking whether %s is banned: %d %.200s", client, answer.Status, answer.Body)
	}
	return len(why.Bans) > 0
}
