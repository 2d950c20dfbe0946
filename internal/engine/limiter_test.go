package engine_test

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestARuleByItselfGivesTheAnswersOfAnEvaluation(t *testing.T) {
	for _, policy := range []string{
		"rule r { sliding_window 300/10s }",
		"rule r { token_bucket 300/10s }",
		"rule r { sliding_log 300/10s }",
		"rule r { sliding_window 2003/1m }",
		"rule r { token_bucket 2003/1m }",
		"rule site { key global; sliding_window 5003/1m } rule r { sliding_window 2003/1m }",
		"rule site { key global; sliding_window 400/10s } rule r { sliding_window 300/20s; ban 5s }",
		"rule r { sliding_window 300/10s } rule one { match { client_ip 10.0.0.1 }; sliding_window 100/5s }",
		"rule r { token_bucket 300/20s } rule site { key global; token_bucket 400/10s }",
	} {
		// With quota headers, every request gets an evaluation.
		short, long, random := newRig(t, policy), newRig(t, "quota_headers legacy;"+policy), rand.New(rand.NewPCG(3, 4))
		for range 1500 {
			pause, client := time.Duration(random.Int64N(6e8)-1e7), random.IntN(3)
			short.pass(max(pause, 0))
			long.pass(max(pause, 0))
			if random.IntN(100) == 0 {
				short.Unban("", short.key(address(client).String()))
				long.Unban("", long.key(address(client).String()))
			}
			for range random.IntN(80) {
				if got, want := short.send(from(client)), long.send(from(client)); got.Verdict != want.Verdict || got.Rule != want.Rule || got.Wait != want.Wait {
					t.Fatalf("%s: got %v by %s for %v, want %v by %s for %v", policy, got.Verdict, got.Rule, got.Wait, want.Verdict, want.Rule, want.Wait)
				}
			}
		}
	}
}
