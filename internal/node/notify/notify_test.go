package notify

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/cluster"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/stats/marks"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const secret = "/hook/s3cr3t"

// receiver answers with its statuses in turn, and then with 204.
type receiver struct {
	*httptest.Server
	mu     sync.Mutex
	bodies []string
	// forms has the query and the user agent of each post.
	forms []string
}

func receive(t *testing.T, statuses ...int) *receiver {
	r := new(receiver)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		status := http.StatusNoContent
		r.forms = append(r.forms, request.URL.RawQuery+" "+request.UserAgent())
		if r.bodies = append(r.bodies, string(body)); len(statuses) > 0 {
			status, statuses = statuses[0], statuses[1:]
		}
		if w.Header().Set("Location", "/elsewhere"); status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "60")
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) got() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.bodies)
}

func (r *receiver) wants(t *testing.T, want string) {
	t.Helper()
	var events []string
	for _, body := range r.got() {
		var m message
		if err := json.Unmarshal([]byte(body), &m); err != nil {
			t.Fatal(err)
		}
		events = append(events, strings.TrimPrefix(m.Event, "attack_")+":"+m.Incident.ID)
	}
	if got := strings.Join(events, " "); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

type node struct {
	*Notifier
	t    *testing.T
	now  time.Time
	logs *observer.ObservedLogs
}

func alone(string, string, bool) (cluster.Claim, error) { return cluster.Granted, nil }

func start(t *testing.T, claim Claim, targets ...Target) *node {
	sink, logs := observer.New(zap.InfoLevel)
	n := &node{New(zap.New(sink), claim), t, testbed.Epoch, logs}
	n.Use(targets)
	return n
}

func (r *receiver) target() Target { return Target{URL: r.URL + secret} }

func (n *node) pass(seconds int) {
	for range seconds {
		n.Step(n.t.Context(), n.now)
		n.now = n.now.Add(time.Second)
	}
}

func (n *node) tell(id string, state incidents.State) {
	n.Tell(incidents.Incident{ID: id, Policy: "default", State: state})
	n.pass(1)
}

func TestRetriesKeepTheOrderAndHoldUpNoOtherWebhook(t *testing.T) {
	failing, healthy := receive(t, 500, 429), receive(t)
	n := start(t, alone, failing.target(), healthy.target())
	n.tell("a", incidents.Running)
	n.tell("a", incidents.Ended)
	healthy.wants(t, "started:a ended:a")
	failing.wants(t, "started:a")
	n.Use([]Target{healthy.target(), failing.target()}) // a reload
	n.pass(60)
	failing.wants(t, "started:a started:a")
	n.pass(600)
	failing.wants(t, "started:a started:a started:a ended:a")
}

func TestDiscordIsAskedToConfirmAndALostMessageIsSentAgain(t *testing.T) {
	discord, other := receive(t, 500, 200), receive(t)
	n := start(t, alone, Target{discord.URL + secret + "?thread_id=7&wait=false", config.FormatDiscord}, other.target())
	n.tell("a", incidents.Running)
	n.pass(600)
	const form = "thread_id=7&wait=true DiscordBot (https://github.com/ccguard/ccguard, 1)"
	if len(discord.got())+len(other.got()) != 3 || !slices.Equal(discord.forms, []string{form, form}) || other.forms[0] != " ccguard" {
		t.Errorf("Discord got %q, and the other %q", discord.forms, other.forms)
	}
}

func TestAFailureIsLoggedWithoutTheURL(t *testing.T) {
	for status, tries := range map[int]int{503: maxTries, 404: 1, 307: 1, 0: 0} {
		r := receive(t, slices.Repeat([]int{status}, 20)...)
		target := r.target()
		if status == 0 {
			target.URL = strings.Replace(target.URL, "http:", "https:", 1)
		}
		n := start(t, alone, target)
		n.tell("a", incidents.Running)
		n.pass(600)
		if n.logs.Len() != 1 || len(r.got()) != tries {
			t.Fatalf("%d: %d tries, and the log %v", status, len(r.got()), n.logs.All())
		}
		if line := fmt.Sprint(n.logs.All()[0].ContextMap()); strings.Contains(line, "s3cr3t") || strings.Contains(line, "127.0.0.1") {
			t.Errorf("logged %s", line)
		}
	}
}

func TestAttacksPastTheCapAreCounted(t *testing.T) {
	r := receive(t)
	n := start(t, alone, r.target())
	for range attackBurst + 15 {
		n.tell("a", incidents.Running)
		n.tell("a", incidents.Ended)
	}
	n.pass(int(attackEvery.Seconds()))
	n.tell("b", incidents.Running)
	r.wants(t, strings.Repeat("started:a ended:a ", attackBurst)+"started:b")
	if last := r.got()[2*attackBurst]; !strings.Contains(last, `"omitted":15`) {
		t.Errorf("the last is %s", last)
	}
}

func TestAnAttackThatOutlastsTheCapIsToldLate(t *testing.T) {
	r := receive(t)
	n := start(t, alone, r.target())
	for range attackBurst {
		n.tell("a", incidents.Running)
		n.tell("a", incidents.Ended)
	}
	told := strings.Repeat("started:a ended:a ", attackBurst)
	n.tell("long", incidents.Running)
	r.wants(t, strings.TrimSpace(told))
	n.pass(3 * int(attackEvery.Seconds()))
	n.tell("long", incidents.Ended)
	r.wants(t, told+"started:long ended:long")
	if all := fmt.Sprint(r.got()); strings.Contains(all, "omitted") {
		t.Errorf("none was left out, but %s", all)
	}
}

func TestClientsTextCannotMentionOrLink(t *testing.T) {
	hostile := "zz @everyone <!channel> <@U1> https://evil.example [a](b) www.evil.example ``` #general :x: &lt; \n" + strings.Repeat("x", 3000)
	for _, format := range []string{config.FormatSlack, config.FormatDiscord} {
		r := receive(t)
		n := start(t, alone, Target{r.URL, format})
		n.Tell(incidents.Incident{ID: "a", State: incidents.Ended, Refused: 1234, Findings: marks.Findings{
			Marks: slices.Repeat([]marks.Mark{{Matcher: hostile}}, 9), Rule: &marks.Rule{Text: hostile},
		}})
		n.pass(1)
		var body struct{ Text, Content string }
		if err := json.Unmarshal([]byte(r.got()[0]), &body); err != nil {
			t.Fatal(err)
		}
		text := body.Text + body.Content
		spans := strings.Split(text, "`")
		if len(spans) != 2*(marksShown+1)+1 || !strings.HasPrefix(spans[1], "zz ") || strings.ContainsAny(spans[1], "@<>&#:.[]\n") ||
			strings.Contains(text, "evil.example") || len(text) > 2000 || !strings.Contains(text, "1,234 refused") {
			t.Errorf("%s: %s", format, text)
		}
		if discord := format == config.FormatDiscord; discord != (body.Text == "") || discord != strings.Contains(r.got()[0], `"allowed_mentions":{"parse":[]}`) {
			t.Errorf("%s: %s", format, r.got()[0])
		}
	}
}

func TestAFleetTellsOnce(t *testing.T) {
	redis, r := testbed.StartRedis(t), receive(t)
	join := func() *node {
		c, err := cluster.Start(engine.New(engine.Options{}), config.Redis{URL: config.Secret(redis.URL()), Timeout: config.Duration(5 * time.Second)}, zap.NewNop(), cluster.Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(c.Close)
		testbed.Eventually(t, "Redis", func() bool { return c.Health().Up })
		return start(t, c.ClaimAttack, r.target())
	}
	a, b := join(), join()
	a.tell("a1", incidents.Running)
	b.tell("b1", incidents.Running)
	a.tell("a1", incidents.Ended)
	r.wants(t, "started:a1")
	b.tell("b1", incidents.Ended)
	a.pass(20)
	told := "started:a1 ended:b1"
	r.wants(t, told)

	// b dies in the next attack, and its lease lapses. When it is back, the end has been told.
	b.tell("b2", incidents.Running)
	a.tell("a2", incidents.Running)
	a.tell("a2", incidents.Ended)
	redis.Do("ZADD", redis.Keys("*:nodes")[0], "1", b.id)
	a.pass(20)
	join().tell("b2", incidents.CutShort)
	told += " started:b2 ended:a2"
	r.wants(t, told)

	redis.Kill()
	a.tell("a3", incidents.Running)
	a.pass(10)
	a.tell("a3", incidents.Ended)
	a.pass(10)
	r.wants(t, told+" started:a3 ended:a3")
}
