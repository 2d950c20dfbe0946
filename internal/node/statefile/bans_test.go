package statefile

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/engine"
)

func (p *process) expectSameAfterAKill() {
	p.t.Helper()
	next := p.killed()
	must(p.t, next.Err())
	if got, want := next.engine.Records(), p.engine.Records(); describe(got) != describe(want) {
		p.t.Fatalf("%d records came back, and differ from the %d that there were", len(got), len(want))
	}
}

func TestAKillLeavesTheLastWordOnEachKey(t *testing.T) {
	p, random := start(t, t.TempDir()), rand.New(rand.NewPCG(5, 6))
	for range 25 {
		for range 10 {
			i, length := random.IntN(8), time.Duration(1+random.IntN(100))*time.Second
			switch p.now = p.now.Add(5 * time.Second); random.IntN(3) {
			case 0:
				p.ban(i, i+1, length)
			case 1:
				p.engine.Restore(engine.Ban{Key: client(i), Rule: "r", Until: p.now.Add(length), Forget: p.now.Add(length + time.Minute)})
			default:
				p.engine.Unban("", client(i))
			}
		}
		must(t, p.Sync())
		p.expectSameAfterAKill()
	}
}

func TestAKillDuringACopyLosesNothingOldOrNew(t *testing.T) {
	const bans = copyBytes / 30
	p := start(t, t.TempDir())
	p.ban(0, bans, time.Hour)
	must(t, p.Sync())
	p.bans.copy = new(progress)
	steps := 0
	for ; p.bans.copy != nil; steps++ {
		p.ban(bans+100*steps, bans+100*(steps+1), time.Hour)
		p.engine.Unban("", client(steps<<8).Widen(120))
		must(t, p.bans.step(p.file))
		p.expectSameAfterAKill()
	}
	if steps < 2 {
		t.Error("the copy was one transaction")
	}
}

func TestTheFileFollowsTheCeilingUnderAFloodOfBans(t *testing.T) {
	const ceiling = 64 << 20
	p := start(t, t.TempDir())
	for round := range 20 {
		p.ban(round*40_000, (round+1)*40_000, time.Hour)
		must(t, p.Sync())
	}
	if size, u := len(read(t, p.path)), p.engine.Usage(); size > ceiling || u.Ceiling != ceiling || u.Evictions == 0 {
		t.Errorf("the file has %d bytes, at %+v", size, u)
	}
}

func TestDamageToAJournalIsNoticedBeforeAnythingIsRestored(t *testing.T) {
	p := start(t, t.TempDir())
	p.ban(0, 1000, time.Hour)
	must(t, p.Sync())
	var last []byte
	must(t, p.file.db.View(func(tx *bolt.Tx) error {
		_, block := tx.Bucket(bansJournal).Cursor().Last()
		last = bytes.Clone(block[len(block)-16:])
		return nil
	}))
	next := start(t, p.folderWith(bytes.ReplaceAll(read(t, p.path), last, make([]byte, 16))))
	if n := len(next.engine.Records()); n != 0 {
		t.Errorf("%d bans were restored", n)
	}
	next.expectOneComplaint("checksum")
}

// The file must never change. Its journal has a fifth ban, and then the unban of that.
func TestFormat1WithAJournalOfBansStillOpens(t *testing.T) {
	start(t, folderWith(t, read(t, "../../../testdata/formats/state-v1-banlog.db"))).expectSample()
}
