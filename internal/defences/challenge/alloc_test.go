//go:build !race

package challenge

import (
	"net/http"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/requests/request"
)

func TestServingAndCheckingAllocateNothing(t *testing.T) {
	headers := http.Header{"Cookie": {earn(signer, host, easy).cookie()}, "Accept-Language": {"zh-CN,zh;q=0.9"}}
	var page []byte
	allocations := testing.AllocsPerRun(100, func() {
		r := request.Request{Host: host, Headers: headers}
		page = signer.AppendPage(page[:0], &r, start, easy, time.Hour)
		if _, ok := signer.Pass(&r, start, easy); !ok {
			t.Fatal("no pass")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
