package statefile

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/defences/protect"
	"github.com/ccguard/ccguard/internal/language/config"
)

var sampleHistory = protect.History{Age: 60, Pages: 2, Following: 1, Classes: map[uint64]protect.ClassHistory{
	7: {Time: 1, Spread: 0.25, Samples: 30, Unknown: 1, Known: 4, Pages: 2},
}}

// visit gives each of some clients two successful answers, the second of them now.
func (p *process) visit(from, to int, apart time.Duration) {
	for i := from; i < to; i++ {
		p.engine.Known().Succeed(known.ID(i+1), p.now.Add(-apart).UnixNano())
		p.engine.Known().Succeed(known.ID(i+1), p.now.UnixNano())
	}
}

func (p *process) knownClients() map[known.ID]known.Reputation {
	all := map[known.ID]known.Reputation{}
	p.engine.Known().Each(p.now.UnixNano(), func(s known.Reputation) { all[s.ID] = s })
	return all
}

func (p *process) origin() *protect.Origins { return p.engine.Current().Policies()[0].Origin() }

func (p *process) expectHistory(want protect.History) {
	p.t.Helper()
	got := p.origin().Histories()[""]
	describe := func(h protect.History) string {
		text := fmt.Sprint(h.Age, h.Pages, h.Following, len(h.Classes))
		for digest, c := range h.Classes {
			text += fmt.Sprintf(" %d: %.3f s, spread %.3f, %.3f a second, %.3f pages", digest, c.Time, c.Spread, c.Unknown+c.Known, c.Pages)
		}
		return text
	}
	if describe(got) != describe(want) {
		p.t.Errorf("the history is %+v, want %+v", got, want)
	}
}

// killed returns the process that would start from the file as it is.
func (p *process) killed() *process {
	p.t.Helper()
	return startAt(p.t, p.copyFolder(), p.now)
}

func TestKnownClientsSurviveAKill(t *testing.T) {
	p := start(t, t.TempDir())
	for _, last := range []int{0, 10, 20, 20_000} {
		p.visit(0, last, time.Minute)
		must(t, p.Sync())
		if got, want := p.killed().knownClients(), p.knownClients(); len(want) != last || !reflect.DeepEqual(got, want) {
			t.Errorf("of %d clients, %d are known before and %d after, or their reputation differs", last, len(want), len(got))
		}
	}
}

func TestKnownClientsTakeLittleRoomAndLeaveWhenTheyLapse(t *testing.T) {
	const clients = 50_000
	p := start(t, t.TempDir())
	for round := range 30 {
		from := round % 5 * clients / 5
		p.now = p.now.Add(20 * time.Minute)
		p.visit(from, from+clients/5, time.Minute)
		must(t, p.Sync())
	}
	if size := len(read(t, p.path)); size > 100*clients {
		t.Errorf("%d clients take %d bytes", clients, size)
	}
	p.now = p.now.Add(known.Life + time.Second)
	must(t, p.Sync())
	if n := len(p.onDisk().known); n != 0 {
		t.Errorf("the file still has %d", n)
	}
}

func TestKnownClientsAreStoredInTrueTime(t *testing.T) {
	p := start(t, t.TempDir())
	p.visit(0, 1, time.Minute)
	must(t, p.Sync())
	p.engine.FollowWallClock(p.now.Add(-time.Hour))
	p.Rewrite()
	must(t, p.Sync())
	if got, want := p.onDisk().known[0].Seen, epoch.Add(-time.Hour).Unix(); int64(got) != want {
		t.Errorf("seen at %d, want %d", got, want)
	}
}

func TestHistoryIsSavedAsSoonAsThereIsOne(t *testing.T) {
	p := start(t, t.TempDir())
	must(t, p.Sync())
	if n := len(p.onDisk().origins); n != 0 {
		t.Fatalf("%d histories before anything was learnt", n)
	}
	p.origin().Restore("", sampleHistory)
	must(t, p.Sync())
	p.killed().expectHistory(sampleHistory)

	expectSaved := func(after time.Duration) {
		t.Helper()
		if got := p.onDisk().origins[0].Saved.Sub(epoch); got != after {
			t.Errorf("saved after %v, want %v", got, after)
		}
	}
	// An idle origin writes nothing, and a busy one once a minute and at the end.
	p.now = epoch.Add(2 * saveHistoryEvery)
	must(t, p.Sync())
	expectSaved(0)
	p.answer("api")
	must(t, p.Sync())
	expectSaved(2 * saveHistoryEvery)
	p.now = p.now.Add(saveHistoryEvery / 2)
	p.answer("api")
	must(t, p.Sync())
	expectSaved(2 * saveHistoryEvery)
	p.Close()
	expectSaved(2*saveHistoryEvery + saveHistoryEvery/2)
	if _, ok := p.killed().origin().Histories()["api"]; !ok {
		t.Error("the history of a named origin is lost")
	}
}

// answer has an origin serve a request.
func (p *process) answer(origin string) {
	o, r := p.origin().Named(origin), new(protect.Request)
	o.Admit(&protect.Arrival{Now: p.now.UnixNano(), Kind: protect.Kind{Fine: 7, Coarse: 7}, Identities: protect.Identities{Address: 1}}, r)
	o.Report(r, protect.Report{Phase: protect.Answered, Status: 200})
}

func TestHistoryReturnsWithItsPolicy(t *testing.T) {
	p := start(t, t.TempDir())
	p.origin().Restore("", sampleHistory)
	must(t, p.Sync())
	for _, policy := range []config.Policy{{Name: "default"}, {Name: "default", Protect: &config.Protect{}}} {
		old := p.engine.Current()
		g, err := p.engine.Stage(&config.Config{Policies: []config.Policy{policy}})
		must(t, err)
		g.Commit()
		old.Release()
		p.RestoreOrigins()
		must(t, p.Sync())
	}
	p.expectHistory(sampleHistory)
}

// The file must never change: ccguard has written it, and every later version must open it.
func TestFormat1WithKnownClientsStillOpens(t *testing.T) {
	p := start(t, folderWith(t, read(t, "../../../testdata/formats/state-v1-known.db")))
	p.expectSample()
	p.expectHistory(sampleHistory)
	seen := uint32(epoch.Unix())
	want := map[known.ID]known.Reputation{1: {ID: 1, Since: seen - 60, Seen: seen}, 1 << 63: {ID: 1 << 63, Since: seen - 3600, Seen: seen - 5, Usual: 1.5}}
	if got := p.knownClients(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestOneOriginsLessonLeavesTheOthersUnwritten(t *testing.T) {
	p := start(t, t.TempDir())
	for i := range 20 {
		p.origins.stored[originName{Policy: fmt.Sprint("idle", i)}] = history{originName: originName{Policy: fmt.Sprint("idle", i)}, Saved: epoch, History: sampleHistory}
	}
	p.origins.rewrite()
	must(t, p.Sync())
	p.now = p.now.Add(saveHistoryEvery)
	p.origin().Restore("", sampleHistory)
	if blocks, all := p.origins.collect(); all || len(blocks) != 1 {
		t.Errorf("%d histories are written for the lesson of one", len(blocks))
	}
}
