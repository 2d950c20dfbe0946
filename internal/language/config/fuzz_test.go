package config

import (
	"encoding/json"
	"testing"
)

// FuzzJSON is for the form that Caddy hands over, in which each value has a parser of its own.
func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"memory":"1.5GiB","resolver":"::1","trusted_proxy_groups":[{"networks":["private_ranges"],"header":"X-A"}],"policies":[{"name":"p","rules":[
		{"name":"a","algorithm":"sliding_log","rate":"5/1.5d","count_status":["4xx"],"ban":{"duration":"1h30m"}},
		{"name":"b","algorithm":"quota","rate":"9/month","match":[{"not":[{"crawler":["*"]}]}]}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var c, back Config
		if json.Unmarshal(text, &c) != nil || c.Validate() != nil {
			return
		}
		written, err := json.Marshal(c)
		if err != nil || json.Unmarshal(written, &back) != nil || back.Validate() != nil {
			t.Fatalf("%s is valid, but not as %s (%v)", text, written, err)
		}
		if again, err := json.Marshal(back); err != nil || string(again) != string(written) {
			t.Errorf("%s became %s (%v)", written, again, err)
		}
	})
}
