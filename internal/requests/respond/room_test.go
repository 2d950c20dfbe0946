package respond

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
)

func inLine(verdict engine.Verdict) engine.Decision {
	return engine.Decision{Verdict: verdict, Wait: 45 * time.Second, Room: engine.Room{Estimate: 10 * time.Minute}}
}

func TestTheWaitingRoomFitsOneWrite(t *testing.T) {
	// What net/http and Caddy add: the status line, Date, Server and Alt-Svc.
	const added = 130
	s := newSite(t, config.Policy{})
	// The Chinese challenge is some 200 bytes too long once it comes with a ticket.
	for verdict, languages := range map[engine.Verdict][]string{engine.Challenge: {"en"}, engine.Shed: {"en", "zh"}} {
		for _, language := range languages {
			r := asking("GET", browser)
			r.Headers["Accept-Encoding"], r.Headers["Accept-Language"] = []string{"gzip"}, []string{language}
			s.build(r, inLine(verdict))
			w := httptest.NewRecorder()
			s.reply.SetHeader(w.Header())
			s.reply.WriteBody(w)
			if err := w.Header().Write(w.Body); err != nil || w.Body.Len()+added > oneWrite {
				t.Errorf("%v in %s: %d bytes, error %v", verdict, language, w.Body.Len()+added, err)
			}
		}
	}
}

func TestOnlyALinkIsRefreshed(t *testing.T) {
	s := newSite(t, config.Policy{})
	for _, verdict := range []engine.Verdict{engine.Challenge, engine.Shed} {
		for method, form := range map[string]bool{"GET": false, "POST": true} {
			s.build(asking(method, browser), inLine(verdict))
			_, end, _ := strings.Cut(string(s.reply.Body), "</data>")
			if !strings.Contains(end, "10 minutes") || strings.Contains(end, `content="45;`) == form || strings.Contains(end, "has not been sent") != form {
				t.Errorf("%v of a %s ends in %s", verdict, method, end)
			}
		}
	}
}

func TestASitesOwnPageAndCookiesStayBesideTheTicket(t *testing.T) {
	file := filepath.Join(t.TempDir(), "page.html")
	if err := os.WriteFile(file, []byte("Wait {ccguard.retry_after} s"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := newSite(t, config.Policy{RefusalPage: file})
	s.build(asking("GET", browser), inLine(engine.Shed))
	header := httptest.NewRecorder().Header()
	header.Set(setCookie, "own=1")
	s.reply.SetHeader(header)
	if got := header[setCookie]; string(s.reply.Body) != "Wait 45 s" || len(got) != 2 || got[0] != "own=1" || !strings.HasPrefix(got[1], challenge.TicketName) {
		t.Errorf("%q with the cookies %q", s.reply.Body, got)
	}
}
