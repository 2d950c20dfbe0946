package statefile

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ccguard/ccguard/internal/defences/known"
	"github.com/ccguard/ccguard/internal/engine"
)

func boltFile(t *testing.T, bucket, name, value string) []byte {
	path := filepath.Join(t.TempDir(), "db")
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucket([]byte(bucket))
		must(t, err)
		return b.Put([]byte(name), []byte(value))
	}))
	must(t, db.Close())
	return read(t, path)
}

// goodFile returns a process that has ended, and all the bans that its file ever held.
func goodFile(t *testing.T) (p *process, bans string) {
	p = start(t, t.TempDir())
	for i := 0; i < 400; i += 10 { // each write is a block, and many blocks need branch pages
		p.ban(i, i+10, time.Hour)
		must(t, p.Sync())
	}
	bans = describe(p.engine.Records())
	for i := 300; i < 400; i++ {
		p.engine.Unban("", client(i))
	}
	p.Close()
	return p, bans
}

// withBranches returns a copy of a file in which every branch page is spoilt.
func withBranches(good []byte, spoil func(page []byte)) []byte {
	data := bytes.Clone(good)
	for page := range slices.Chunk(data, os.Getpagesize()) {
		if u16(page, 8) == branchKind {
			spoil(page)
		}
	}
	return data
}

func TestUnreadableFileIsKeptUntilMovedAway(t *testing.T) {
	owner, _ := goodFile(t)
	good := read(t, owner.path)
	released := read(t, "../../../testdata/formats/state-v1.db")
	page := os.Getpagesize()
	for name, tc := range map[string]struct {
		data  []byte
		cause string
	}{
		"text":               {[]byte("not a database\n"), "damaged"},
		"zeros":              {make([]byte, 8*page), "damaged"},
		"cut short":          {good[:5*page], "damaged"},
		"data pages zeroed":  {slices.Concat(good[:2*page], make([]byte, len(good)-2*page)), "damaged"},
		"a changed address":  {bytes.ReplaceAll(released, []byte(`"192.0.2.1"`), []byte(`"0.0.0.0/0"`)), "checksum"},
		"a branch to itself": {withBranches(good, func(p []byte) { copy(p[headerSize+8:], p[:8]) }), "two uses"},
		"an endless page":    {withBranches(good, func(p []byte) { copy(p[12:], "\xff\xff\xff\xff") }), "two uses"},
		"another program's":  {boltFile(t, "songs", "a", "b"), "not a ccguard state file"},
		"a newer format":     {boltFile(t, "meta", "format", "3"), "newer ccguard"},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, owner.folderWith(tc.data))
			p.expectOneComplaint(tc.cause)
			if !bytes.Equal(read(t, p.path), tc.data) {
				t.Error("the file was changed")
			}
			must(t, os.Rename(p.path, p.path+".bad"))
			p.expectOnDisk(3)
		})
	}
}

func TestRandomDamageNeverCrashesOrInventsABan(t *testing.T) {
	owner, bans := goodFile(t)
	good := read(t, owner.path)
	page := os.Getpagesize()
	used := len(bytes.TrimRight(good, "\x00"))/page + 1
	random, noticed := rand.New(rand.NewPCG(1, 2)), 0
	for range 90 {
		data := bytes.Clone(good)
		at := random.IntN(used)*page + random.IntN(1<<random.IntN(12)) // mostly in the pages' headers
		for i := range 1 + random.IntN(16) {
			data[at+i] = byte(random.Uint32())
		}
		f, held, err := readFile(filepath.Join(owner.folderWith(data), fileName))
		if err != nil {
			noticed++
			continue
		}
		must(t, f.writeMeta([]byte("{}")))
		f.close()
		for line := range strings.Lines(describe(held.bans)) {
			if !strings.Contains(bans, strings.TrimSpace(line)) {
				t.Fatalf("damage at %d made the ban %s", at, line)
			}
		}
	}
	if noticed < 30 {
		t.Errorf("only %d damaged files were noticed", noticed)
	}
}

func TestWhatBboltWritesIsNeverTakenForDamage(t *testing.T) {
	p, random := start(t, t.TempDir()), rand.New(rand.NewPCG(3, 4))
	for range 20 {
		from := random.IntN(4000)
		p.ban(from, from+random.IntN(300), time.Hour)
		p.engine.Unban("", client(random.IntN(4000)).Widen(116+random.IntN(8)))
		p.expectOnDisk(len(p.engine.Records()))
	}
}

// fullProcess has something in each part of its file.
func fullProcess(t *testing.T) *process {
	p := start(t, t.TempDir())
	p.SetSecret(sampleSecret)
	for _, b := range sampleBans {
		p.engine.Restore(b)
	}
	p.use(0, 10)
	p.engine.Known().Merge(sampleReputation, p.now.UnixNano())
	must(t, p.engine.SetAttack("default", engine.On, false))
	p.Close()
	return p
}

var sampleReputation = known.Reputation{ID: 0x0123456789abcdef, Since: uint32(epoch.Unix()) - 60, Seen: uint32(epoch.Unix())}

func TestAFlippedBitInAnyNameIsDamage(t *testing.T) {
	p := fullProcess(t)
	files := map[string][]byte{"version 2": read(t, p.path)}
	for _, name := range []string{"state-v1-banlog.db", "state-v1-known.db", "state-v1-quotas.db"} {
		files[name] = read(t, "../../../testdata/formats/"+name)
	}
	for file, good := range files {
		for i, name := range []string{"banlog", "known", "quotas", "origins", "meta", "format", "secret", "settings"} {
			flipped := []byte(name)
			flipped[len(name)-1] ^= 1 << (i % 5)
			data := bytes.ReplaceAll(good, []byte(name), flipped)
			if bytes.Equal(data, good) {
				continue
			}
			if f, _, err := readFile(filepath.Join(p.folderWith(data), fileName)); !errors.Is(err, errDamaged) {
				t.Errorf("%s with %s for %s: %v", file, flipped, name, err)
				f.close()
			}
		}
	}
}

func TestAFlippedBitInAPagesHeadLosesNothingUnnoticed(t *testing.T) {
	p := fullProcess(t)
	good := read(t, p.path)
	path := filepath.Join(p.folderWith(good), fileName)
	page := os.Getpagesize()
	for start := 2 * page; start < len(bytes.TrimRight(good, "\x00")); start += page {
		for at := start + 8; at < start+96; at++ {
			data := bytes.Clone(good)
			data[at] ^= 1 << (at % 2)
			must(t, os.WriteFile(path, data, 0o600))
			f, held, err := readFile(path)
			if err != nil {
				continue
			}
			if f.close(); len(held.bans) != len(sampleBans) || len(held.known) != 1 || held.quotas != 1 || held.Secret == nil {
				t.Errorf("a flip at %d of page %d left %+v", at-start, start/page, held)
			}
		}
	}
}
