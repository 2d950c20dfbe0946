package cli

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/node/incidents"
)

func TestIncidentsListsAttacksAndTellsOfOne(t *testing.T) {
	list := []incidents.Incident{{ID: "later", Policy: "api", State: incidents.CutShort}, {}}
	list[0].NoRule = "none is safe"
	if text, err := os.ReadFile("../../../testdata/formats/incident-v1.json"); err != nil || json.Unmarshal(text, &list[1]) != nil {
		t.Fatal("the fixture cannot be read:", err)
	}
	server := httptest.NewServer(admin.NewAPI(admin.Backend{Engine: engine.New(engine.Options{}), Incidents: func() []incidents.Incident { return list }}))
	defer server.Close()
	for line, wants := range map[string][]string{
		"incidents":                            {"0s, cut short", "20260314-092653 2026-03-14 09:26:53 2m8s 2,210 6,120 130,400 - proposed default"},
		"incidents --limit 1":                  {"And 1 more"},
		"incidents --policy default --limit 1": {"20260314-092653"},
		"incidents --policy typo":              {`"typo"; loaded: none`},
		"incidents 20260314-092653":            {"had room for over 99%", "98% 0.4% path /search", "5.0% of ordinary page loads", "action deny"},
		"incidents later":                      {"when ccguard stopped", "No rule is proposed: none is safe."},
		"incidents 7":                          {`no incident "7"`},
		"incidents a b":                        {"usage: ccguard incidents [ID]"},
	} {
		for _, want := range wants {
			if got := steer(Host{Admin: server.Listener.Addr().String()}, line); !strings.Contains(got, want) {
				t.Errorf("%s: want %q in %s", line, want, got)
			}
		}
	}
}
