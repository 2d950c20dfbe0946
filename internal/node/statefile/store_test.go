package statefile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
)

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// process is an engine with its store, as one run of ccguard has.
type process struct {
	*Store
	t      *testing.T
	now    time.Time
	stored []byte
	logs   *observer.ObservedLogs
}

func start(t *testing.T, dir string) *process {
	t.Helper()
	return startAt(t, dir, epoch)
}

func startAt(t *testing.T, dir string, now time.Time) *process {
	t.Helper()
	return startWith(t, dir, now, plan)
}

func startWith(t *testing.T, dir string, now time.Time, rules ...config.Rule) *process {
	t.Helper()
	p := &process{t: t, now: now}
	e := engine.New(engine.Options{Now: func() time.Time { return p.now }, OnEvent: func(ev engine.Event) {
		if p.Store != nil {
			p.Note(ev)
		}
	}, OnReputation: func(s known.Reputation) {
		p.NoteReputation(s)
	}, OnQuota: func(c *engine.Counter, k key.Key, cleared bool) {
		p.NoteQuota(c, k, cleared)
	}})
	g, err := e.Stage(&config.Config{Policies: []config.Policy{{Name: "default", Protect: &config.Protect{}, Rules: rules}}})
	must(t, err)
	g.Commit()
	core, logs := observer.New(zap.InfoLevel)
	p.logs = logs
	p.Store, p.stored = Open(dir, e, zap.New(core))
	t.Cleanup(p.Close)
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func client(i int) key.Key {
	return key.Network(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 32, 64)
}

func (p *process) ban(from, to int, d time.Duration) {
	p.t.Helper()
	for i := from; i < to; i++ {
		_, err := p.engine.Ban("", client(i), d)
		must(p.t, err)
	}
}

// held is all that a file has.
type held struct {
	contents
	bans   []engine.Ban
	known  []known.Reputation
	quotas int
}

func readFile(path string) (f *file, h held, err error) {
	bans := map[banName]engine.Ban{}
	f, h.contents, err = openFile(path, func(tx *bolt.Tx, cipher *key.Cipher) error {
		return errors.Join(
			replayBans(tx, cipher, epoch, nil, func(b engine.Ban) { bans[banName{b.Policy, b.Key}] = b }),
			quotasJournal.decrypted(tx, cipher, func(block []byte) error {
				h.quotas += len(block) / quotaBytes
				return nil
			}),
			knownJournal.decrypted(tx, cipher, func(block []byte) error {
				h.known = slices.AppendSeq(h.known, known.Reputations(block))
				return nil
			}))
	})
	h.bans = slices.Collect(maps.Values(bans))
	return f, h, err
}

func (p *process) onDisk() held {
	p.t.Helper()
	f, h, err := readFile(filepath.Join(p.copyFolder(), fileName))
	must(p.t, err)
	f.close()
	return h
}

func (p *process) expectOnDisk(n int) {
	p.t.Helper()
	must(p.t, p.Sync())
	if got := len(p.onDisk().bans); got != n {
		p.t.Errorf("the file has %d bans, want %d", got, n)
	}
}

// expectOneComplaint checks that a store which cannot write says why, once, however often it tries.
func (p *process) expectOneComplaint(cause string) {
	p.t.Helper()
	for i := range 3 {
		p.ban(9000+i, 9001+i, time.Hour)
		if err := p.Sync(); err == nil || !strings.Contains(err.Error(), cause) {
			p.t.Fatalf("Sync returned %v, want %q", err, cause)
		}
	}
	if lines := p.logs.All(); len(lines) != 1 || !strings.Contains(fmt.Sprint(lines[0].ContextMap()), cause) {
		p.t.Fatalf("want one line with %q, got %v", cause, lines)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func folderWith(t *testing.T, data []byte) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
	return dir
}

// copyFolder returns a folder with what is on disk now, which is what a kill -9 would leave.
func (p *process) copyFolder() string { return p.folderWith(read(p.t, p.path)) }

// folderWith returns a folder with the process's key and another file.
func (p *process) folderWith(data []byte) string {
	dir := folderWith(p.t, data)
	must(p.t, os.WriteFile(filepath.Join(dir, keyName), read(p.t, filepath.Join(filepath.Dir(p.path), keyName)), 0o600))
	return dir
}

func describe(bans []engine.Ban) string {
	var lines []string
	for _, b := range bans {
		lines = append(lines, fmt.Sprintf("%q %v %v %q %v %d %v", b.Policy, b.Key, b.Client, b.Rule, b.Until.Sub(epoch), b.Level, b.Forget.Sub(epoch)))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// The contents of testdata/formats/state-v1.db.
var (
	sampleSecret = []byte("0123456789abcdef0123456789abcdef")
	sampleBans   = []engine.Ban{
		{Key: key.FromPrefix(netip.MustParsePrefix("198.51.100.0/24")), Until: epoch.Add(time.Hour), Forget: epoch.Add(time.Hour)},
		{
			Policy: "default", Rule: "login", Key: key.FromPrefix(netip.MustParsePrefix("192.0.2.1/32")), Client: netip.MustParseAddr("192.0.2.1"),
			Until: epoch.Add(40 * time.Minute), Level: 2, Forget: epoch.Add(25 * time.Hour),
		},
		{
			Policy: "example.com /login", Rule: "ended", Key: key.FromPrefix(netip.MustParsePrefix("2001:db8::/64")), Client: netip.MustParseAddr("2001:db8::7"),
			Until: epoch.Add(-time.Minute), Level: 1, Forget: epoch.Add(23 * time.Hour),
		},
		{
			Policy: "default", Rule: "api", Key: key.FromDigest([16]byte{1, 2, 3, 15: 16}), Client: netip.MustParseAddr("203.0.113.9"),
			Until: epoch.Add(10 * time.Minute), Forget: epoch.Add(24 * time.Hour),
		},
	}
)

func (p *process) expectSample() {
	p.t.Helper()
	must(p.t, p.Err())
	if got, want := describe(p.engine.Records()), describe(sampleBans); got != want || !bytes.Equal(p.stored, sampleSecret) {
		p.t.Errorf("got secret %q and\n%s\nwant\n%s", p.stored, got, want)
	}
}

func TestBansLevelsAndSecretSurviveARestart(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	p := start(t, dir)
	must(t, p.Sync())
	p.SetSecret(sampleSecret)
	for _, b := range sampleBans {
		p.engine.Restore(b)
	}
	p.Close()
	if info, err := os.Stat(p.path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file holds a secret, yet: %v, %v", info, err)
	}
	start(t, dir).expectSample()
}

func TestFormat1StillOpens(t *testing.T) {
	start(t, folderWith(t, read(t, "../../../testdata/formats/state-v1.db"))).expectSample()
}

func TestUnbanAndLapseRemoveRecords(t *testing.T) {
	p := start(t, t.TempDir())
	p.expectOnDisk(0)
	p.ban(0, 5, time.Minute)
	p.ban(5, 8, time.Hour)
	p.expectOnDisk(8)
	p.engine.Unban("", client(7))
	p.expectOnDisk(7)
	p.now = p.now.Add(copyEvery)
	p.expectOnDisk(2)
}

func TestMoreBansThanTheQueueHoldsAreAllSaved(t *testing.T) {
	p := start(t, t.TempDir())
	must(t, p.Sync())
	const bans = maxPending / 30
	p.ban(0, bans, time.Hour)
	if n := p.bans.pending.bytes; n > maxPending+100 {
		t.Errorf("%d bytes are queued", n)
	}
	p.expectOnDisk(bans)
}

func TestFileStopsGrowingUnderPassingBans(t *testing.T) {
	p := start(t, t.TempDir())
	var sizes []int
	for round := range 12 {
		p.ban(round*300, (round+1)*300, time.Minute)
		must(t, p.Sync())
		p.now = p.now.Add(copyEvery)
		sizes = append(sizes, len(read(t, p.path)))
	}
	if sizes[11] > sizes[3] {
		t.Errorf("sizes: %v", sizes)
	}
}

func TestUnusableFolder(t *testing.T) {
	blocker := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(blocker, nil, 0o600))
	p := start(t, filepath.Join(blocker, "state"))
	p.expectOneComplaint("not a directory")
	must(t, os.Remove(blocker))
	p.expectOnDisk(3)
}

func TestLockedFileIsTakenOverWhenFreed(t *testing.T) {
	dir := t.TempDir()
	first := start(t, dir)
	first.ban(0, 2, time.Hour)
	second := start(t, dir)
	second.expectOneComplaint("another process")
	first.Close()
	second.expectOnDisk(5)
	if n := len(second.engine.Bans()); n != 5 {
		t.Errorf("%d bans are in force, want those of both", n)
	}
}

func TestDeletedFileIsWrittenAgain(t *testing.T) {
	p := start(t, t.TempDir())
	p.SetSecret(sampleSecret)
	p.ban(0, 2, time.Hour)
	must(t, p.Sync())
	must(t, os.Remove(p.path))
	p.expectOnDisk(2)
	if got := p.onDisk().Secret; !bytes.Equal(got, sampleSecret) {
		t.Errorf("the secret is %q", got)
	}
}

func TestFileCutShortWhileOpen(t *testing.T) {
	p := start(t, t.TempDir())
	p.ban(0, 500, time.Hour)
	must(t, p.Sync())
	must(t, os.Truncate(p.path, 100))
	p.expectOneComplaint("damaged")
}
