package incidents

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

func FuzzAStoredIncidentIsListedOrLogged(f *testing.F) {
	fixture, err := os.ReadFile("../../../testdata/formats/incident-v1.json")
	var head struct{ ID string }
	if err != nil || json.Unmarshal(fixture, &head) != nil {
		f.Fatal(err)
	}
	f.Add(fixture)
	f.Fuzz(func(t *testing.T, text []byte) {
		dir := t.TempDir()
		must(t, os.Mkdir(filepath.Join(dir, "incidents"), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, "incidents", head.ID+".json"), text, 0o600))
		r := start(t, dir)
		if _, err := json.Marshal(r.List()); err != nil || len(r.List()) == 0 && r.logs.Len() == 0 {
			t.Errorf("%d are listed and nothing is logged, or %v", len(r.List()), err)
		}
	})
}
