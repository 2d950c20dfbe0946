package engine_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// Counter ids and keys are stored, and passes are in browsers, so none of these values may change.

func TestCounterIDsAreThoseOfTheRelease(t *testing.T) {
	r := newRig(t, "challenge { per_pass 300/1m } rule a { sliding_window 100/1m } rule b { sliding_window 100/1m { buckets 60 }; prefix 24 48 }"+
		"rule c { sliding_log 5/10s; key header:X-Key host; count_status 401 4xx } rule d { token_bucket 20/s { burst 500 }; key global; action challenge }"+
		"rule e { leaky_bucket 4/s; key cookie:id query:q } rule f { sketch 9/1h; key fingerprint method } rule g { distinct 7/1d path }")
	var got []string
	for counter := range r.Counters() {
		got = append(got, counter.ID())
	}
	want := strings.Fields("cebad3e1651f95b6 db75fb649f2c02a8 13295233017bed12 cd752c33c43f1713 d69ec698ebaa505c 690e0b3088ca7988 046b5bd8d1de3113 e23408fbc7ebfbbf")
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

const releasedReceipt = "2;8295b49492d1cc1d,10.0.1.2,0,1;9b38ee4a3da5b44f,10.0.1.0/24,0,1;ba64a7739d6d5484,global,0,1;086aa6dff18fda56,key:ca0545e4f6fcbe4bf8836745eb00a591,0,1;0b2cdbe02dd70207,key:de996c5591be9efe010bbb115b80d119,0,1;d599a27c6d7508f4,key:a275fe4c5716bb88ce0f83a8b11ab4e5,0,1"

func TestKeysAreThoseOfTheRelease(t *testing.T) {
	var policy string
	for i, k := range []string{"client_ip", "client_ip; prefix 24 48", "global", "header:X-Key host", "cookie:id query:q path method", "fingerprint header:Absent client_ip"} {
		policy += "rule " + string(rune('a'+i)) + " { key " + k + "; sliding_log 1/1m; count_status 404 }"
	}
	r, req := newRig(t, policy), get(258, "X-Key", "secret", "Cookie", "a=b; id=7", "User-Agent", "Mozilla/5.0")
	req.Target = "/A/../B?q=x+y"
	d := r.send(req)
	if got := string(d.Receipt.Append(nil)); got != releasedReceipt {
		t.Fatalf("got %q", got)
	}
	var receipt engine.Receipt
	if err := receipt.Parse(releasedReceipt); err != nil {
		t.Fatal(err)
	}
	r.p.Observe(&receipt, nil, engine.Response{Status: 404, Latency: -1})
	r.answers(req, engine.Reject, time.Minute)
}

func TestAPassOfTheReleaseIsAccepted(t *testing.T) {
	for _, domain := range []string{"", "domain example.com", "domain example.org"} {
		acceptsAPassOfTheRelease(newRig(t, "challenge { difficulty 4; "+domain+" } rule page { action challenge }"))
	}
}

func acceptsAPassOfTheRelease(r *rig) {
	r.SetSecret([]byte("the secret of the release"))
	const pass = "040001ba610a74a00972a96dff1c4f9a8ca456f9389d4b3d37f81a22afa61a0b0000000000000002"
	r.answers(request.Request{Peer: address(1), Host: "example.com"}, engine.Challenge, 0)
	r.answers(get(1, "Cookie", "ccguard_pass="+pass), engine.Allow, 0)
}
