package forwardauth

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/engine/selector"
	"github.com/ccguard/ccguard/internal/language/rulefile"
)

const (
	oneMiss = "rule misses {\nsliding_log 1/1h\ncount_status 404\n}"
	queue   = "rule queue {\nleaky_bucket 1/1s {\nqueue 10s\n}\n}"

	described = "X-Forwarded-Method: GET\r\nX-Forwarded-Uri: /\r\nX-Forwarded-For: 192.0.2.1\r\n"
	plainCall = "GET / HTTP/1.1\r\n" + described + "\r\n"
	nginxCall = "GET /nginx/check/ HTTP/1.1\r\nCcguard-Max-Wait: 1100ms\r\n" + described + "\r\n"
)

type rig struct {
	*Server
	t      testing.TB
	logs   *observer.ObservedLogs
	events []engine.Event
}

func newRig(t testing.TB, policy string) *rig {
	cfg, err := rulefile.Parse("test.conf", []byte("policy default {\n"+policy+"\n}"))
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t}
	s := selector.Owning(engine.New(engine.Options{Now: time.Now, OnEvent: func(e engine.Event) {
		if e.Kind == engine.EventUnreported {
			r.events = append(r.events, e)
		}
	}}))
	if err := s.Reload(cfg); err != nil {
		t.Fatal(err)
	}
	log, logs := observer.New(zap.InfoLevel)
	r.Server, r.logs = NewServer((*core.Guard)(s), zap.New(log)), logs
	t.Cleanup(func() { r.Shutdown(context.Background()) })
	return r
}

// proxy is one connection to the server.
type proxy struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func (r *rig) dial() proxy {
	near, far := net.Pipe()
	r.t.Cleanup(func() { near.Close() })
	r.start(far)
	return proxy{near, r.t, bufio.NewReader(near)}
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (p proxy) send(call string) { go func() { _, _ = io.WriteString(p, call) }() }

func (p proxy) receive() answer {
	p.t.Helper()
	resp, err := http.ReadResponse(p.in, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return answer{resp.StatusCode, resp.Header, string(body)}
}

func (p proxy) ask(call string) answer {
	p.t.Helper()
	p.send(call)
	return p.receive()
}

func TestACallThatCannotBeReadIsAnsweredWithItsFault(t *testing.T) {
	r := newRig(t, oneMiss)
	refusal := "GET /nginx/refusal/ HTTP/1.1\r\n" + described + "Ccguard-Refusal: %s\r\n\r\n"
	for call, want := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n": "X-Forwarded-For",
		strings.Replace(plainCall, "192.0.2.1", "192.0.2.1, somebody", 1):    "X-Forwarded-For",
		strings.Replace(plainCall, "X-Forwarded-Uri", "X-Original-Uri", 1):   "X-Forwarded-Uri",
		strings.Replace(nginxCall, "1100ms", "1100", 1):                      "Ccguard-Max-Wait",
		fmt.Sprintf(refusal, ""):                                             "cause",
		fmt.Sprintf(refusal, "0,1,false,"):                                   "cause",
		"GET / HTTP/1.1\r\nCookie: " + strings.Repeat("x", longestHead+5000): "too long",
	} {
		if got := r.dial().ask(call); got.status < http.StatusBadRequest || got.status == http.StatusUnauthorized || !strings.Contains(got.body, want) {
			t.Errorf("%.100q: %+v, want a word of %s", call, got, want)
		}
	}
}

func TestAConnectionServesCallAfterCallWhateverTheirBodies(t *testing.T) {
	p := newRig(t, "rule thrice {\nsliding_log 3/1h\n}").dial()
	smuggling := fmt.Sprintf("POST / HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s", described, len(plainCall), plainCall)
	long := strings.Replace(plainCall, "\r\n", "\r\nCookie: "+strings.Repeat("x", 2*keptBytes)+"\r\n", 1)
	p.send(smuggling + long + plainCall + plainCall)
	for i, want := range []int{200, 200, 200, 429} {
		if got := p.receive(); got.status != want {
			t.Fatalf("call %d: %+v", i, got)
		}
	}
}

func TestAnUnknownPolicyIsLoggedAndTheDefaultDecides(t *testing.T) {
	r := newRig(t, "rule none {\naction deny\n}")
	for range 2 {
		got := r.dial().ask(strings.Replace(plainCall, "/", "/shop", 1))
		if got.status != http.StatusForbidden || r.logs.FilterField(zap.String("policy", "shop")).Len() != 1 {
			t.Errorf("%+v, and the log %v", got, r.logs.All())
		}
	}
}

func TestAProxyThatNeverReportsIsToldOfOnce(t *testing.T) {
	r := newRig(t, "protect {\nmax_concurrency 1\n}\nunder_attack {\nlatency 1s\n}\nrule plain {\nsliding_log 9/1h\n}\n"+oneMiss)
	p := r.dial()
	for range 3 {
		if got := p.ask(plainCall); got.status != http.StatusOK || got.header.Get(verdictHeader) != "" {
			t.Errorf("%+v", got)
		}
	}
	var told []string
	for _, e := range r.events {
		told = append(told, e.Rule)
	}
	if got := strings.Join(told, " "); got != "protect under_attack misses" {
		t.Errorf("told of %q", got)
	}
}

func TestAWaitEndsInTimeForNginxOrWhenTheProxyHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, queue)
		r.dial().ask(nginxCall)
		leaving := r.dial()
		leaving.send(nginxCall)
		synctest.Wait()
		if got := r.dial().ask(nginxCall); got.header.Get(verdictHeader) != "reject" {
			t.Errorf("a wait of 2 s: %+v", got)
		}
		leaving.Close()
		synctest.Wait()
		p, began := r.dial(), time.Now()
		for _, turn := range []time.Duration{time.Second, 2 * time.Second} {
			if got := p.ask(nginxCall); got.header.Get(verdictHeader) != "delay" || time.Since(began) != turn {
				t.Errorf("after %v: %+v", time.Since(began), got)
			}
		}
	})
}

func TestShutdownAnswersHeldCallsUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, queue)
		idle, soon, late := r.dial(), r.dial(), r.dial()
		idle.ask(plainCall)
		for _, p := range []proxy{soon, late} {
			p.send(plainCall)
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		go r.Shutdown(ctx)
		if _, err := idle.in.ReadByte(); err == nil || ctx.Err() != nil {
			t.Errorf("an idle connection: %v, %v", err, ctx.Err())
		}
		if got := soon.receive(); got.status != http.StatusOK {
			t.Errorf("%+v", got)
		}
		if text, _ := io.ReadAll(late); strings.Contains(string(text), "200") {
			t.Errorf("past the deadline: %q", text)
		}
	})
}

func TestOnlyAWholeReportWithItsSignatureCounts(t *testing.T) {
	r := newRig(t, oneMiss)
	p := r.dial()
	receipt := p.ask(nginxCall).header.Get(receiptHeader)
	const header = "<190>Jan  2 15:04:05 edge ccguard: "
	for line, want := range map[string]error{
		"":                                errReport,
		header + "404|0.001|" + receipt:   errReport,
		header + "40x|-|-|" + receipt:     errReport,
		header + "404|soon|-|" + receipt:  errReport,
		header + "404|-|-|":               errSignature,
		header + "404|-|-|" + receipt[1:]: errSignature,
		header + "404|-|-|" + strings.Replace(receipt, "192.0.2.1", "192.0.2.2", 1):              errSignature,
		header + "404|-|-|" + newRig(t, oneMiss).dial().ask(nginxCall).header.Get(receiptHeader): errSignature,
	} {
		if err := r.report(line); !errors.Is(err, want) {
			t.Errorf("%q: %v, want %v", line, err, want)
		}
	}
	if got := p.ask(nginxCall); got.status != http.StatusNoContent {
		t.Errorf("one of them counted: %+v", got)
	}
	if err := r.report(header + "404|0.001|0.002|" + receipt); err != nil || p.ask(nginxCall).status != http.StatusUnauthorized {
		t.Errorf("a true report did not count: %v", err)
	}
}

func TestReportsForAnEarlierSecretLetProtectLimitAtOnce(t *testing.T) {
	const rules = "protect {\nmax_concurrency 1\nqueue 10ms\n}"
	for told, want := range map[bool]int{false: http.StatusNoContent, true: http.StatusUnauthorized} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, rules)
			if earlier := newRig(t, rules).dial().ask(nginxCall).header.Get(receiptHeader); told {
				_ = r.report("ccguard: 200|0.1|0.1|" + earlier) // which is not believed
			}
			p := r.dial()
			p.ask(nginxCall)
			if got := p.ask(nginxCall); got.status != want {
				t.Errorf("told %t: %+v", told, got)
			}
		})
	}
}

func TestLatencyIsThatOfTheLastUpstream(t *testing.T) {
	for fields, want := range map[[3]string]core.Response{
		{"200", "0.012", "3.000"}:                       {Status: 200, Latency: 12 * time.Millisecond},
		{"200", "-, 0.004 : 0.120", "1.0, 0.004 : 0.2"}: {Status: 200, Latency: 120 * time.Millisecond},
		{"504", "-, -", "0.001, 60.000"}:                {Status: 504, Latency: time.Minute},
		{"404", "", ""}:                                 {Status: 404},
		{"408", "", ""}:                                 {Status: 408, Latency: -1},
		{"000", "", ""}:                                 {Status: 499, Latency: -1},
	} {
		if got, err := parseResponse(fields[0], fields[1], fields[2]); got != want || err != nil {
			t.Errorf("%q: %+v, %v", fields, got, err)
		}
	}
}

// FuzzCall holds that no call makes the door panic, nor goes unanswered.
func FuzzCall(f *testing.F) {
	f.Add(plainCall)
	f.Add(nginxCall)
	f.Add("POST /nginx/refusal/ HTTP/1.0\r\nCcguard-Refusal: 3,0,true,x\r\nAccept: text/html\r\nTransfer-Encoding: chunked\r\n" + described)
	f.Fuzz(func(t *testing.T, call string) {
		r := newRig(t, "cors *\nprotect\n"+oneMiss)
		p := r.dial()
		p.send(call + "\r\n\r\n")
		if line, err := p.in.ReadString('\n'); err != nil || !strings.HasPrefix(line, "HTTP/1.1 ") || strings.Contains(line, "500") {
			t.Errorf("%q, %v, and the log %v", line, err, r.logs.All())
		}
	})
}
