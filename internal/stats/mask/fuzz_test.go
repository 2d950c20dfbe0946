package mask

import (
	"strings"
	"testing"
)

func FuzzATokenIsHiddenWhereverItStands(f *testing.F) {
	f.Add("/hooks", "a.json;jsessionid=1")
	f.Fuzz(func(t *testing.T, before, after string) {
		const token, room = "x7Kq9Zr2Lm4Tp8Vw", 64
		got := AppendPath(make([]byte, 0, room), before+"/"+token+"/"+after)
		if len(got) > room || strings.Contains(string(got), token) && !strings.Contains(before+after, token) {
			t.Errorf("%q and %q give %q", before, after, got)
		}
	})
}
