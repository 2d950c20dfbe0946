package download

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ccguard/ccguard/internal/requests/lists"
)

func FuzzAStoredCopyIsTakenWholeOrNotAtAll(f *testing.F) {
	f.Add([]byte("{\"etag\":\"a\"}\n192.0.2.1\n"))
	path := filepath.Join(f.TempDir(), "copy")
	f.Fuzz(func(t *testing.T, stored []byte) {
		library := new(lists.Library)
		if _, err := library.Members("http://127.0.0.1:1/never-asked"); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, stored, 0o600); err != nil {
			t.Fatal(err)
		}
		_, _, err := restore(path, library.All()[0])
		if entries, _ := library.All()[0].Size(); (entries > 0) != (err == nil) {
			t.Errorf("%d entries, and the error %v", entries, err)
		}
	})
}
