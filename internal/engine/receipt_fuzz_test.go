package engine_test

import (
	"testing"

	"github.com/ccguard/ccguard/internal/engine"
)

// FuzzReceipt covers the parts of count_status, concurrency and protect, which a proxy sends back as one text.
func FuzzReceipt(f *testing.F) {
	const policy = "protect; rule a {sliding_log 5/1m; count_status 401; cost 2}; rule b {concurrency 3}"
	req, d := get(1), engine.Decision{Place: new(engine.Place)}
	newRig(f, policy).p.Decide(&req, &d)
	f.Add(string(d.Place.Append(d.Receipt.Append(nil))), 401)
	f.Fuzz(func(t *testing.T, text string, status int) {
		var receipt engine.Receipt
		if receipt.Parse(text) != nil {
			return
		}
		if written := string(receipt.Append(nil)); new(engine.Receipt).Parse(written) != nil {
			t.Errorf("%q is written as %q, which cannot be read", text, written)
		}
		r := newRig(t, policy)
		for _, pending := range []bool{true, false} {
			r.p.Observe(&receipt, nil, engine.Response{Status: status, Pending: pending})
		}
	})
}
