package e2e

import (
	"context"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/browser"
)

// The browsers' address must not be a trusted proxy's, which has a reserve.
const roomRules = `trusted_proxies 127.0.0.9
policy default {
	challenge {
		difficulty 8
	}
	protect {
		max_concurrency 1
		queue 100ms
	}
}`

// A fullSite has one place, which a test can occupy.
type fullSite struct {
	*visitorSite
	entered, leave chan struct{}
}

func startFullSite(t *testing.T, door testbed.Kind) fullSite {
	s := fullSite{&visitorSite{door: string(door)}, make(chan struct{}), make(chan struct{})}
	origin := testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/occupy" {
			s.entered <- struct{}{}
			<-s.leave
		}
		// Only successes make a client known, and these visitors are to stay strangers.
		s.ServeHTTP(notFound{w}, r)
	}))
	d := testbed.StartDoor(t, door, testbed.DoorOptions{Rules: roomRules, Origin: origin, EditEnvoy: testbed.PatientEnvoy})
	_, s.port, _ = net.SplitHostPort(d.Addr)
	return s
}

type notFound struct{ http.ResponseWriter }

func (w notFound) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusNotFound)
	return w.ResponseWriter.Write(p)
}

// occupy takes the place until free is called.
func (s fullSite) occupy(t *testing.T) (free func()) {
	var request sync.WaitGroup
	testbed.Eventually(t, "a free place", func() bool {
		ended := make(chan struct{})
		request.Go(func() {
			defer close(ended)
			client := testbed.NewClient()
			defer client.Close()
			_, _ = client.Do("127.0.0.1:"+s.port, testbed.Request{Path: "/occupy", Peer: "127.0.0.2"}) // only its arrival matters
		})
		select {
		case <-s.entered:
			return true
		case <-ended:
			return false
		}
	})
	free = sync.OnceFunc(func() {
		s.leave <- struct{}{}
		request.Wait()
	})
	t.Cleanup(free)
	// Behind a proxy, places count only once it has reported on a request.
	testbed.Eventually(t, "a refusal", func() bool {
		return s.do(t, testbed.Request{Path: "/probe", Peer: "127.0.0.2"}).Status == http.StatusTooManyRequests
	})
	return free
}

func TestTheWaitingRoomLetsBrowsersIn(t *testing.T) {
	t.Parallel()
	for name, start := range browser.Windows {
		t.Run(name, func(t *testing.T) {
			window := start(t)
			for _, door := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe, testbed.ExtProcServe} {
				for story, tell := range map[string]func(visitor, fullSite){"link": visitor.waitsInLine, "form": visitor.waitsWithAForm} {
					t.Run(string(door)+"/"+story, func(t *testing.T) {
						s := startFullSite(t, door)
						v := visitor{t, window, s.visitorSite, name == "Firefox"}
						v.must(v.Forget())
						tell(v, s)
					})
				}
			}
		})
	}
}

func (v visitor) waitsInLine(s fullSite) {
	v.from("other.localhost", "0")
	free := s.occupy(v.t)
	v.leaveBy(follow(v.url("shop.localhost", "/article")))
	v.await("You are in line")
	v.await("Expected wait: about")
	v.looksRight("room")
	free()
	v.await(challengeOrigin)
	v.expect("Sec-Fetch-Site", v.arrivedOnce("shop.localhost", "/article").Header.Get("Sec-Fetch-Site"), "cross-site")
}

func (v visitor) waitsWithAForm(s fullSite) {
	v.from("shop.test", "0")
	free := s.occupy(v.t)
	v.leaveBy(submit("/order", 0))
	testbed.Eventually(v.t, "the waiting room", func() bool { return !v.Answer(true) && v.reads("You are in line") })
	free()
	v.confirm()
	v.expect("the form", v.arrivedOnce("shop.test", "/order").form, submitted)
}

func TestTheWaitingRoomNeedsNoScripts(t *testing.T) {
	t.Parallel()
	for name, start := range browser.Windows {
		t.Run(name, func(t *testing.T) {
			window := start(t)
			if err := window.DisableScripts(); err != nil {
				t.Fatal(err)
			}
			for door, fragment := range map[testbed.Kind]string{testbed.Caddy: "#section", testbed.EnvoyServe: "", testbed.ExtProcServe: ""} {
				t.Run(string(door), func(t *testing.T) {
					s := startFullSite(t, door)
					v, free := visitor{t, window, s.visitorSite, name == "Firefox"}, s.occupy(t)
					v.must(v.Forget())
					v.visit(v.url("shop.test", "/article?a=1"+fragment))
					v.await("Without JavaScript you wait in line")
					v.await("This page reloads in")
					v.looksRight("no-scripts")
					free()
					v.await(challengeOrigin)
					arrival := v.arrivedOnce("shop.test", "/article")
					if cookies := arrival.Cookies(); len(cookies) != 1 || cookies[0].Name != challenge.TicketName || arrival.URL.RawQuery != "a=1" {
						t.Errorf("%s came with the cookies %v", arrival.URL, cookies)
					}
				})
			}
		})
	}
}

func TestATextBrowserKeepsItsTicket(t *testing.T) {
	t.Parallel()
	for _, door := range []testbed.Kind{testbed.Caddy, testbed.EnvoyServe, testbed.ExtProcServe, testbed.NginxHop} {
		t.Run(string(door), func(t *testing.T) {
			s, dir := startFullSite(t, door), t.TempDir()
			config := testbed.WriteFile(t, filepath.Join(dir, "lynx.cfg"), "HTTP_PROTOCOL:1.1\nPERSISTENT_COOKIES:TRUE\nACCEPT_ALL_COOKIES:TRUE\nCOOKIE_FILE:"+dir+"/jar\nCOOKIE_SAVE_FILE:"+dir+"/jar\n")
			lynx := func() string {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				out, _ := exec.CommandContext(ctx, testbed.Program(t, "lynx"), "-cfg", config, "-dump", "-width=200", s.url("127.0.0.1", "/article")).Output() // it fails on a 429
				return string(out)
			}
			free := s.occupy(t)
			shown := lynx()
			if !strings.Contains(shown, "you keep your place") || strings.Contains(shown, "Done") {
				t.Fatalf("Lynx does not show how to wait, or shows more:\n%s", shown)
			}
			free()
			testbed.Eventually(t, "the page", func() bool { return strings.Contains(lynx(), challengeOrigin) })
			if _, err := s.arrived("127.0.0.1", "/article")[0].Cookie(challenge.TicketName); err != nil {
				t.Error(err)
			}
		})
	}
}
