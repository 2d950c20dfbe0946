package statefile

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/ccguard/ccguard/internal/engine"
)

// FuzzDamage writes over a part of a released file, since random bytes would never get past its first page.
func FuzzDamage(f *testing.F) {
	files := []string{"state-v1.db", "state-v1-banlog.db", "state-v1-known.db", "state-v1-quotas.db", "state-v2/" + fileName}
	for i := range files {
		f.Add(uint8(i), uint32(2*os.Getpagesize()+16), []byte{0xff})
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint32, damage []byte) {
		const formats = "../../../testdata/formats/"
		dir, data := t.TempDir(), read(t, formats+files[int(which)%len(files)])
		must(t, os.CopyFS(dir, os.DirFS(formats+"state-v2"))) // for its key
		copy(data[int(at)%len(data):], damage)
		must(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
		if p := start(t, dir); p.Err() != nil && p.logs.Len() == 0 {
			t.Errorf("%v, and nothing was logged", p.Err())
		}
	})
}

func FuzzUnpackReadsWhatPackWrites(f *testing.F) {
	f.Add(pack(nil, engine.Ban{Policy: "default", Rule: "r", Key: client(1), Level: 2, Until: epoch, Forget: epoch}))
	f.Fuzz(func(t *testing.T, block []byte) {
		_ = unpack(block, func(b engine.Ban) { // an error only ends the visits
			var again engine.Ban
			if err := unpack(pack(nil, b), func(b engine.Ban) { again = b }); err != nil || !reflect.DeepEqual(again, b) {
				t.Errorf("%+v became %+v (%v)", b, again, err)
			}
		})
	})
}
