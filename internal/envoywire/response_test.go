package envoywire

import (
	"strings"
	"testing"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/requests/respond"
)

func TestResponsesAreWhatTheGeneratedCodeReads(t *testing.T) {
	header := []respond.Field{{Name: "Retry-After", Value: "7"}}
	const headerJSON = `[{"header": {"key": "retry-after", "value": "7"}, "appendAction": "OVERWRITE_IF_EXISTS_OR_ADD"}]`
	huge := strings.Repeat("x", 3<<20)
	denial := func(body string) string {
		return `{"status": {"code": 7}, "deniedResponse": {"status": {"code": 403}, "body": "` + body + `"}, "dynamicMetadata": {}}`
	}
	for name, c := range map[string]struct {
		message []byte
		want    string
	}{
		"plain": {[]byte(Allow), `{"status": {}}`},
		"admitted": {
			AppendResponse(nil, &core.Reply{Header: header}, &Metadata{Verdict: "allow", Shadow: "reject", Policy: "p", Receipt: []byte("r")}),
			`{"status": {}, "okResponse": {"responseHeadersToAdd": ` + headerJSON + `},
				"dynamicMetadata": {"verdict": "allow", "shadow": "reject", "policy": "p", "receipt": "r"}}`,
		},
		"refused": {
			AppendResponse(nil, &core.Reply{Status: 429, Header: header, Body: []byte("请稍候")}, &Metadata{Verdict: "reject", Rule: "login"}),
			`{"status": {"code": 7}, "deniedResponse": {"status": {"code": 429}, "headers": ` + headerJSON + `, "body": "请稍候"},
				"dynamicMetadata": {"verdict": "reject", "rule": "login"}}`,
		},
		"huge body":      {AppendResponse(nil, &core.Reply{Status: 403, Body: []byte(huge)}, &Metadata{}), denial(huge)},
		"body not UTF-8": {AppendResponse(nil, &core.Reply{Status: 403, Body: []byte("caf\xe9")}, &Metadata{}), denial("caf\uFFFD")},
	} {
		var got, want authv3.CheckResponse
		if err := protojson.Unmarshal([]byte(c.want), &want); err != nil {
			t.Fatal(err)
		}
		if err := proto.Unmarshal(c.message, &got); err != nil || !proto.Equal(&got, &want) {
			t.Errorf("%s: error %v, got %.500s", name, err, got.String())
		}
	}
}
