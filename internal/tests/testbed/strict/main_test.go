package main

import (
	"strings"
	"testing"
)

func TestOnlyASkippedTestIsAnError(t *testing.T) {
	const ran = `{"Action":"start","Package":"a"}
{"Action":"output","Package":"a","Test":"TestA","Output":"said by the test\n"}
`
	for _, c := range []struct {
		name, ending string
		shown, fails bool
	}{
		{"passed", `{"Action":"pass","Package":"a","Test":"TestA"}`, false, false},
		{"failed", `{"Action":"fail","Package":"a","Test":"TestA"}`, true, false},
		{"crashed", `{"Action":"fail","Package":"a"}`, true, false},
		{"skipped", `{"Action":"skip","Package":"a","Test":"TestA"}`, true, true},
		{"a package without tests", `{"Action":"skip","Package":"b"}`, false, false},
	} {
		var out strings.Builder
		err := report(strings.NewReader(ran+c.ending), &out)
		if shown := strings.Contains(out.String(), "said by the test"); shown != c.shown || (err != nil) != c.fails {
			t.Errorf("%s: printed %q, error %v", c.name, out.String(), err)
		}
	}
}
