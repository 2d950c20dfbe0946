package engine_test

import (
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/defences/challenge"
	"github.com/ccguard/ccguard/internal/engine"
)

func TestAPassIsHeldToPerPassByRealRulesAlone(t *testing.T) {
	r := newRig(t, "challenge { difficulty 4; per_pass 10/1m } rule trial { shadow; action challenge }"+
		"rule page { match { path / }; action challenge } rule cap { sliding_log 35/1m }")
	page := get(1)
	r.answers(page, engine.Challenge, 0)
	cookie, err := challenge.Solve(r.Signer().AppendPage(nil, &page, r.now, 4, time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	page = get(1, "Cookie", cookie.Name+"="+cookie.Value)
	image := page
	image.Target = "/image"
	r.admits(image, 20, 20)
	r.admits(page, 10, 10)
	if d := r.send(page); d.Verdict != engine.Challenge || d.Rule != "page" {
		t.Errorf("past per_pass the verdict is %v by %s", d.Verdict, d.Rule)
	}
	r.admits(image, 20, 5) // a reject rule still applies
}
