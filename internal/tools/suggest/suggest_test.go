package suggest

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/replay"
)

func suggestFor(t *testing.T, tr *traffic, trusted ...netip.Prefix) (Suggestion, *config.Config) {
	t.Helper()
	s, err := Run(tr.log(), trusted)
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := rulefile.Parse("suggested.conf", []byte(s.File))
	if err != nil {
		t.Fatalf("%v in\n%s", err, s.File)
	}
	return s, cfg
}

// refusals replays the traffic, and returns how many honest requests were
// refused, and what percentage of the attack.
func refusals(t *testing.T, tr *traffic, cfg *config.Config) (honest, attackPercent int) {
	t.Helper()
	attack, refused := 0, 0
	_, err := replay.Run(replay.Options{Rules: replay.Rules{Config: cfg}, OnDecision: func(e *accesslog.Entry, d replay.Decision) error {
		switch hostile := tr.hits[e.Line-1].attack; {
		case hostile && d.Verdict.Refuses():
			refused++
			fallthrough
		case hostile:
			attack++
		case d.Verdict.Refuses():
			honest++
		}
		return nil
	}}, tr.log())
	if err != nil {
		t.Fatal(err)
	}
	return honest, 100 * refused / max(attack, 1)
}

func TestProxies(t *testing.T) {
	behind := func(forwards bool, edge func(client string) string) *traffic {
		tr := newTraffic(1)
		tr.readers(60, 30, 0, hour)
		for i, h := range tr.hits {
			if tr.hits[i].client = edge(h.client); forwards {
				tr.hits[i].forwarded = h.client
			}
		}
		return tr
	}
	at := func(address string) func(string) string { return func(string) string { return address } }
	for _, c := range []struct {
		name             string
		traffic          *traffic
		given            config.Prefixes
		warning, trusted string
	}{
		{"none", behind(false, strings.Clone), nil, "", ""},
		{"unknown", behind(false, at("203.0.113.1")), nil, "as a proxy or CDN would: 203.0.113.1.", ""},
		{"public", behind(true, at("203.0.113.1")), nil, "run suggest again with --trusted-proxies", ""},
		{"named", behind(true, at("203.0.113.1")), config.Prefixes{netip.MustParsePrefix("203.0.113.0/24")}, "", "203.0.113.0/24"},
		{"private", behind(true, at("10.0.0.1")), nil, "", "private_ranges"},
		{"Cloudflare", behind(false, func(c string) string { return "162.158" + c[len("198.18"):] }), nil, "100% of the requests come from the addresses of Cloudflare", ""},
	} {
		s, _ := suggestFor(t, c.traffic, c.given...)
		_, trusted, _ := strings.Cut(s.File, "\ntrusted_proxies ")
		trusted, _, _ = strings.Cut(trusted, "\n")
		warned := strings.Join(s.Warnings, " ")
		if !strings.Contains(warned, c.warning) || (c.warning == "") != (warned == "") || trusted != c.trusted {
			t.Errorf("%s:\n%s", c.name, s.File)
		}
	}
}

func TestAttackersTextStaysInComments(t *testing.T) {
	t.Setenv("RULES", "\nmemory 2MiB\n")
	for _, path := range []string{`/{$RULES}`, `/{$OPEN`, `/a\x0a}\x0amemory\x092MiB`, `/a%0amemory%202MiB`, `/*`, `/a\x22b\x5c`, "/`", `/\x1b[2J`, "/" + strings.Repeat("a", 300)} {
		tr := newTraffic(1)
		tr.run(script{clients: 1, to: 600, perPeriod: 100, endpoint: "POST " + path, attack: true})
		s, cfg := suggestFor(t, tr)
		if cfg.Memory != 0 || len(cfg.Policies[0].Rules) != 5 || strings.Contains(s.File, "\x1b") || !strings.Contains(s.File, "100 requests, nearly all alike") {
			t.Errorf("%s:\n%s", path, s.File)
		}
	}
}

func TestAnyPlainPathMakesAValidRule(t *testing.T) {
	for _, path := range []string{"/", "/spike", "/~a/_b.php", "/a/", "/" + strings.Repeat("a", 150)} {
		tr := newTraffic(1)
		tr.run(script{clients: 1, to: 600, perPeriod: 100, endpoint: "POST " + path, attack: true})
		s, cfg := suggestFor(t, tr)
		if _, percent := refusals(t, tr, cfg); percent != 100-targetFloor {
			t.Errorf("%s: %d%% refused by\n%s", path, percent, s.File)
		}
	}
}

func TestTheSitesOwnJobIsShownAndNotLimited(t *testing.T) {
	for agent, own := range map[string]bool{"WordPress/6.7; https://example.com": true, "WordPress/6.7; https://other.example": false, "{$HOME}": false} {
		tr := newTraffic(1)
		tr.readers(60, 30, 0, hour)
		tr.run(script{clients: 2, to: hour, perPeriod: 80, endpoint: "POST /jobs.php", status: 401, agent: agent, attack: true})
		s, cfg := suggestFor(t, tr)
		honest, percent := refusals(t, tr, cfg)
		if honest > 0 || (percent == 0) != own || strings.Contains(s.File, "\t# rule target1-jobs.php {") != own || strings.Contains(s.File, "# #") ||
			!strings.Contains(s.File, `198.18.0.61 made`) || !strings.Contains(s.File, `with the agent "`+inert(agent)+`"`) || cfg.Policies[0].Protect == nil {
			t.Errorf("%s: %d%% refused by\n%s", agent, percent, s.File)
		}
		if _, after, found := strings.Cut(s.File, "\t# rule "); found {
			on := strings.TrimSuffix(s.File, "\t# rule "+after) + "rule " + strings.ReplaceAll(after, "# ", "")
			if cfg, err := rulefile.Parse("suggested.conf", []byte(on)); err != nil || len(cfg.Policies[0].Rules) != 6 {
				t.Errorf("without its #: %v", err)
			}
		}
	}
}

func TestOneBusyVisitCostsARegularOnlyThatVisit(t *testing.T) {
	for _, assets := range []int{0, 10} {
		tr := newTraffic(1)
		for visit := range 40 {
			requests := 400
			if visit == 20 {
				requests = 5000
			}
			for i := range requests {
				endpoint := fmt.Sprint("GET /notes/", i)
				if i < assets {
					endpoint += ".css"
				}
				tr.hits = append(tr.hits, hit{second: 1200*visit + 590*i/requests, client: "192.0.2.1", endpoint: endpoint, status: 200, attack: visit == 20})
			}
		}
		s, cfg := suggestFor(t, tr)
		if honest, _ := refusals(t, tr, cfg); honest > 0 || !strings.Contains(s.File, "Of 40 visits, 39 were ordinary") {
			t.Errorf("%d assets: %d refusals from\n%s", assets, honest, s.File)
		}
	}
}
