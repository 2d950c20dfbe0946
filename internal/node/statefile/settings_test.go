package statefile

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
)

const formats = "../../../testdata/formats/"

var newFile = flag.Bool("new-file", false, "write the fixture of a new format, which must have none yet")

func (p *process) mode() engine.Mode { return p.engine.Current().Default().Stats().Mode }

// The files must never change.
func TestFormat2StillOpens(t *testing.T) {
	dir := t.TempDir()
	if *newFile {
		must(t, os.CopyFS(formats+"state-v2", os.DirFS(filepath.Dir(fullProcess(t).path))))
	}
	must(t, os.CopyFS(dir, os.DirFS(formats+"state-v2")))
	p := start(t, dir)
	p.expectSample()
	p.expectUsed(10)
	if c := p.engine.Known().Look(sampleReputation.ID, p.now.UnixNano()); c.KnownFor != time.Minute || p.mode() != engine.On {
		t.Errorf("the known client is %+v, and the mode %v", c, p.mode())
	}
}

func TestAnUpgradeKeepsEverythingAndLeavesNoPlainDigest(t *testing.T) {
	digest := sampleBans[3].Key.Pack()
	for _, name := range []string{"state-v1.db", "state-v1-banlog.db", "state-v1-known.db", "state-v1-quotas.db"} {
		old := read(t, formats+name)
		f, before, err := readFile(filepath.Join(folderWith(t, old), fileName))
		must(t, err)
		f.close()
		plain := [][]byte{digest[:16], []byte(sampleBans[3].Key.String()), sampleSecret}
		for _, reputation := range before.known {
			plain = append(plain, reputation.Append(nil)[:12])
		}

		upgraded := start(t, folderWith(t, old))
		p := upgraded.afterKill(0)
		for _, text := range plain {
			if bytes.Contains(read(t, upgraded.path), text) {
				t.Errorf("%s still has %q", name, text)
			}
		}
		after := p.onDisk()
		if describe(after.bans) != describe(upgraded.engine.Records()) || len(after.bans) < len(upgraded.engine.Bans()) || !bytes.Equal(p.stored, before.Secret) {
			t.Errorf("%s had %+v, and has %+v", name, before, after)
		}
		for _, reputation := range before.known {
			if p.engine.Known().Look(reputation.ID, p.now.UnixNano()).KnownFor == 0 {
				t.Errorf("%s: %+v is forgotten", name, reputation)
			}
		}
		switch name {
		case "state-v1-quotas.db":
			p.expectUsed(10, 0, 4)
		case "state-v1.db", "state-v1-banlog.db":
			p.expectSample()
		}
	}
}

func TestAFileWaitsUntouchedForItsKey(t *testing.T) {
	owner := fullProcess(t)
	data, right := read(t, owner.path), read(t, filepath.Join(filepath.Dir(owner.path), keyName))
	for _, wrong := range [][]byte{nil, []byte("no hex"), bytes.Repeat([]byte("a"), 64)} {
		dir := folderWith(t, data)
		if wrong != nil {
			must(t, os.WriteFile(filepath.Join(dir, keyName), wrong, 0o600))
		}
		p := start(t, dir)
		if p.expectOneComplaint(keyName); !bytes.Equal(read(t, p.path), data) {
			t.Error("the file was changed")
		}
		must(t, os.WriteFile(filepath.Join(dir, keyName), append(bytes.TrimSpace(right), " \r\n"...), 0o600))
		p.expectOnDisk(len(sampleBans) + 3)
		p.expectUsed(10)
	}
}

func TestTheAttackModeAndTheDigestKeySurviveKills(t *testing.T) {
	p := start(t, t.TempDir())
	id := p.engine.DigestKey().ID()
	for _, order := range []struct {
		policy string
		mode   engine.Mode
	}{{"", engine.On}, {"default", engine.Off}, {"", engine.Auto}, {"default", engine.On}} {
		must(t, p.engine.SetAttack(order.policy, order.mode, false))
		for range 2 {
			must(t, p.Sync())
			if p = p.afterKill(0); p.mode() != order.mode || p.engine.DigestKey().ID() != id {
				t.Fatalf("after %+v the mode is %v, and the key %s for %s", order, p.mode(), p.engine.DigestKey().ID(), id)
			}
		}
	}
}

func TestAnIdleNodeWritesNothing(t *testing.T) {
	p := fullProcess(t).afterKill(0)
	must(t, p.Sync())
	before := read(t, p.path)
	for range 12 {
		p.now = p.now.Add(copyEvery / 2)
		if must(t, p.Sync()); p.now.Sub(epoch) < time.Hour && !bytes.Equal(read(t, p.path), before) {
			t.Fatalf("it wrote after %v", p.now.Sub(epoch))
		}
	}
}

func TestADeletedKeyIsWrittenAgain(t *testing.T) {
	p := start(t, t.TempDir())
	p.ban(0, 2, time.Hour)
	must(t, os.Remove(filepath.Join(filepath.Dir(p.path), keyName)))
	p.expectOnDisk(2)
}
