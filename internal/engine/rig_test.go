package engine_test

import (
	"encoding/binary"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// A rig is an engine with one policy, on a clock that the test moves.
type rig struct {
	*engine.Engine
	t   testing.TB
	p   *engine.Policy
	now time.Time
	cpu float64

	mu     sync.Mutex
	events []engine.Event
}

// newRig loads policy lines, in which ";" ends a line and braces need no line of their own.
func newRig(t testing.TB, policy string, global ...string) *rig {
	t.Helper()
	r := &rig{t: t, now: time.Unix(1_900_000_020, 0)} // a whole minute
	r.Engine = engine.New(engine.Options{
		Now:   func() time.Time { return r.now },
		Grace: -1,
		CPU:   func() float64 { return r.cpu },
		OnEvent: func(e engine.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, e)
		},
	})
	r.load(policy, global...)
	return r
}

func (r *rig) stage(policy string, global ...string) (*engine.Generation, error) {
	text := strings.Join(global, ";") + ";policy default {" + policy + "}"
	cfg, err := rulefile.Parse("test.conf", []byte(strings.NewReplacer(";", "\n", "{", "{\n", "}", "\n}\n").Replace(text)))
	if err != nil {
		return nil, err
	}
	return r.Stage(cfg)
}

func (r *rig) load(policy string, global ...string) {
	r.t.Helper()
	g, err := r.stage(policy, global...)
	if err != nil {
		r.t.Fatal(err)
	}
	if old := r.Current(); old != nil {
		defer old.Release()
	}
	g.Commit()
	r.p = g.Default()
}

func (r *rig) pass(d time.Duration) { r.now = r.now.Add(d) }

func address(i int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, 10<<24+uint32(i))))
}

// get returns a request of the numbered client, with headers as name and value.
func get(client int, header ...string) request.Request {
	h := http.Header{}
	for pair := range slices.Chunk(header, 2) {
		h.Add(pair[0], pair[1])
	}
	return request.Request{Peer: address(client), Method: http.MethodGet, Host: "example.com", Target: "/", Headers: h}
}

func from(client int) request.Request { return request.Request{Peer: address(client)} }

func (r *rig) send(req request.Request) (d engine.Decision) {
	r.p.Decide(&req, &d)
	return d
}

func (r *rig) admitted(req request.Request, tries int) (n int) {
	for range tries {
		if !r.send(req).Verdict.Refuses() {
			n++
		}
	}
	return n
}

func (r *rig) admits(req request.Request, tries, want int) {
	r.t.Helper()
	if n := r.admitted(req, tries); n != want {
		r.t.Fatalf("%d of %d were admitted, want %d", n, tries, want)
	}
}

func (r *rig) answers(req request.Request, verdict engine.Verdict, wait time.Duration) engine.Decision {
	r.t.Helper()
	d := r.send(req)
	if d.Verdict != verdict || d.Wait != wait {
		r.t.Fatalf("got %v for %v, want %v for %v", d.Verdict, d.Wait, verdict, wait)
	}
	return d
}

func (r *rig) eventsOf(kind engine.EventKind) []engine.Event {
	return slices.DeleteFunc(slices.Clone(r.events), func(e engine.Event) bool { return e.Kind != kind })
}
