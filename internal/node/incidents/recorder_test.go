package incidents

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/rulefile"
	"github.com/ccguard/ccguard/internal/requests/request"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const rules = "under_attack {\nrequests 200/s\ncalm 10s\n}\nrule site {\nkey global\nsliding_window 100/s\nwhen under_attack\n}\n"

type rig struct {
	*Recorder
	t    *testing.T
	now  time.Time
	sent int
	told []Incident
	logs *observer.ObservedLogs
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, stateDir string) *rig {
	sink, logs := observer.New(zap.InfoLevel)
	r := &rig{t: t, now: testbed.Epoch, logs: logs}
	r.Recorder = NewRecorder(engine.New(engine.Options{Now: func() time.Time { return r.now }}), zap.New(sink), func(i Incident) { r.told = append(r.told, i) })
	r.load("default", rules)
	r.Use(stateDir)
	r.Observe()
	return r
}

func (r *rig) load(policy, lines string) {
	cfg, err := rulefile.Parse("rules.conf", []byte("policy "+policy+" {\n"+lines+"}\n"))
	must(r.t, err)
	g, err := r.engine.Stage(cfg)
	must(r.t, err)
	g.Commit()
}

func (r *rig) send(target string) engine.Verdict {
	var d engine.Decision
	r.sent++
	r.engine.Current().Default().Decide(&request.Request{Peer: netip.AddrFrom4([4]byte{10, byte(r.sent >> 8), byte(r.sent), 1}), Method: "GET", Target: target}, &d)
	return d.Verdict
}

// run sends 40 visitors' requests a second, and a flood of searches. It returns how many were refused.
func (r *rig) run(seconds, flood int) (refused uint64) {
	for range 4 * seconds {
		for n := range 10 + flood/4 {
			target := "/search"
			if n < 10 {
				target = fmt.Sprint("/article/", r.sent)
			}
			if r.send(target).Refuses() {
				refused++
			}
		}
		r.now = r.now.Add(250 * time.Millisecond)
		r.engine.Maintain()
		r.Observe()
		r.Save()
	}
	return refused
}

func (r *rig) force(mode engine.Mode) {
	must(r.t, r.engine.SetAttack("", mode, false))
	r.Observe()
}

func TestAnAttackLeavesItsAccountAndARuleThatWorks(t *testing.T) {
	dir := t.TempDir()
	r := start(t, dir)
	if r.run(20, 0); len(r.List()) != 0 {
		t.Fatalf("in peace: %+v", r.List())
	}
	before := r.sent
	refused := r.run(10, 4000)
	if i := r.List()[0]; i.State != Running || i.Rule == nil || len(r.told) != 1 {
		t.Fatalf("during the attack: %+v", i)
	}
	for r.List()[0].State == Running {
		refused += r.run(1, 0)
	}
	i := r.List()[0]
	if unseen := r.sent - before - int(i.Admitted+i.Refused); i.Refused != refused || unseen < 0 || unseen > 40 || i.Peak != 4040 || i.Usual != 40 || i.Signal != "requests" {
		t.Errorf("%d were sent and %d refused, but the account is %+v", r.sent-before, refused, i)
	}
	if i.Start.Sub(testbed.Epoch) != 20250*time.Millisecond || i.Length() < 20*time.Second || i.Length() > 23*time.Second {
		t.Errorf("it ran from %v for %v", i.Start, i.Length())
	}
	if len(i.Marks) != 1 || i.Marks[0].Matcher != "path /search*" || i.Rule.Attack < 0.98 || i.Rule.Ordinary != 0 {
		t.Errorf("the marks are %+v, and the rule %+v", i.Marks, i.Rule)
	}
	if len(r.told) != 2 || r.told[0].State != Running || !reflect.DeepEqual(r.told[1], i) {
		t.Errorf("announced %+v", r.told)
	}
	if again := start(t, dir); !reflect.DeepEqual(again.List(), r.List()) || len(again.told) != 0 {
		t.Errorf("after a restart: %+v", again.List())
	}

	r.load("default", rules+i.Rule.Text)
	inPeace := r.send("/search")
	r.force(engine.On)
	if search, article := r.send("/search"), r.send("/article/1"); inPeace != engine.Allow || search != engine.Denied || article != engine.Allow {
		t.Errorf("the pasted rule gives a search %v in peace and %v in an attack, and an article %v", inPeace, search, article)
	}
}

func TestAProposalThatIsPastedAsGivenKeepsProtect(t *testing.T) {
	directive := func(lines string) *config.Policy {
		d, err := rulefile.ParseDirective(caddyfile.NewTestDispenser("ccguard {\n" + lines + "}"))
		must(t, err)
		d.Inline.Name = config.DefaultPolicy
		return d.Inline
	}
	for _, lines := range []string{"", "error_routes\n", "protect\n", "protect {\nqueue 2s\n}\n"} {
		r := start(t, t.TempDir())
		g, err := r.engine.Stage(&config.Config{Policies: []config.Policy{*directive(lines)}})
		must(t, err)
		g.Commit()
		r.run(20, 0)
		r.force(engine.On)
		r.run(7, 400)
		text, queue := r.List()[0].Rule.Text, directive(lines).Protect.Queue
		for _, pasted := range []string{lines + text, text + lines, "protect\n" + lines + text} {
			if x := directive(pasted).Protect; x == nil || x.Queue != queue {
				t.Errorf("protect is %+v in %s", x, pasted)
			}
		}
	}
}

func TestAnIncidentCutShortIsKeptAndItsEndToldOnce(t *testing.T) {
	dir := t.TempDir()
	killed := start(t, dir)
	killed.run(10, 0)
	killed.run(8, 400)
	next := start(t, dir)
	if list := next.List(); len(list) != 1 || list[0].State != CutShort || list[0].Length() < 5*time.Second || list[0].Refused == 0 || list[0].Rule == nil || len(next.told) != 1 {
		t.Fatalf("kept %+v, and announced %d", list, len(next.told))
	}
	next.Use("")
	if third := start(t, dir); len(third.told) != 0 || third.List()[0].State != CutShort {
		t.Errorf("announced again: %+v", third.told)
	}
}

func TestAReloadEndsAnIncidentOnlyWithItsPolicy(t *testing.T) {
	r := start(t, "")
	r.run(2, 400)
	r.load("default", rules+"deny 192.0.2.1\n")
	if r.run(2, 400); len(r.told) != 1 {
		t.Fatalf("announced %+v", r.told)
	}
	r.load("other", "")
	if r.Observe(); len(r.List()) != 1 || r.List()[0].State != Ended {
		t.Errorf("got %+v", r.List())
	}
}

func TestOnlyTheLastHundredAreKept(t *testing.T) {
	dir := t.TempDir()
	r := start(t, dir)
	for n := range Kept + 5 {
		r.force(engine.On)
		if r.force(engine.Auto); n == 3 {
			r.Save()
		}
	}
	r.Save()
	files, _ := os.ReadDir(filepath.Join(dir, folder))
	if list := r.List(); len(files) != Kept || len(list) != Kept || list[0].ID != r.told[len(r.told)-1].ID || list[0].Signal != forced {
		t.Errorf("%d files and %d incidents, the newest %+v", len(files), len(list), list[0])
	}
}

func TestTheFirstFormatOpensBesideDamagedFiles(t *testing.T) {
	fixture, err := os.ReadFile(filepath.Join(testbed.Root(t), "testdata/formats/incident-v1.json"))
	must(t, err)
	dir, whole := t.TempDir(), string(fixture)
	files := map[string]string{
		"20260314-092653": whole, "cut": whole[:200], "empty": "", "misnamed": whole,
		"newer": `{"version": 2, "id": "newer"}`,
	}
	for id, text := range files {
		testbed.WriteFile(t, filepath.Join(dir, folder, id+extension), text)
	}
	r := start(t, dir)
	r.Save()
	if left, _ := os.ReadDir(filepath.Join(dir, folder)); len(r.List()) != 1 || r.logs.Len() != 4 || len(left) != len(files) {
		t.Fatalf("read %+v, logged %v and left %v", r.List(), r.logs.All(), left)
	}
	if again, _ := json.MarshalIndent(stored{version, r.List()[0]}, "", "\t"); strings.Replace(string(again), "\t\"kind\": \"attack\",\n", "", 1) != strings.TrimSpace(whole) {
		t.Errorf("it was read as %s", again)
	}
}

func TestAFailingDiskIsLoggedOnceAndCaughtUpWith(t *testing.T) {
	dir := t.TempDir()
	r := start(t, dir)
	obstacle := testbed.WriteFile(t, filepath.Join(dir, folder), "a file where the folder should be")
	r.run(3, 400)
	r.force(engine.Off)
	r.Save()
	must(t, os.Remove(obstacle))
	r.Save()
	if list := start(t, dir).List(); r.logs.Len() != 1 || len(list) != 1 || list[0].State != Ended {
		t.Errorf("logged %v, and saved %+v", r.logs.All(), list)
	}
}

func TestTrafficThatNoSignalWatchedIsNotTakenForOrdinary(t *testing.T) {
	r := start(t, "")
	r.load("default", "")
	r.run(600, 0)
	r.run(5, 1000)
	r.load("default", rules)
	r.run(30, 0)
	r.run(10, 1000)
	if i := r.List()[0]; i.Usual < 35 || i.Usual > 41 || i.Rule == nil {
		t.Errorf("after a reload has added the signals: %+v", i)
	}
}

func TestScrapersThatComeAndGoAreOneIncident(t *testing.T) {
	r := start(t, "")
	r.load("default", "protect\nrule r {\nmatch {\npath /search\n}\naction deny\n}\n")
	r.run(10, 0)
	for range 20 {
		r.run(6, 200)
		r.run(6, 0)
		r.now = r.now.Add(5 * time.Minute)
		r.run(1, 0)
	}
	// Only the second visit shows that they come back.
	if list := r.List(); len(list) != 2 || len(r.told) != 3 || list[0].Kind != Attack || list[0].Length() < 90*time.Minute || list[1].Length() > 12*time.Second {
		t.Fatalf("announced %d times: %+v", len(r.told), list)
	}
	r.now = r.now.Add(time.Hour)
	if r.run(1, 0); r.List()[0].State != Ended {
		t.Errorf("an hour later: %+v", r.List()[0])
	}
}
