package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ccguard/ccguard/internal/node/admin"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

func TestTheDemoShowsALimitAndAnAttack(t *testing.T) {
	site, dashboard, client := testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.NewClient()
	defer client.Close()
	_, control := start(t, site, dashboard, 6*time.Second)
	expect := func(addr string, r testbed.Request, status int) string {
		t.Helper()
		got, err := client.Do(addr, r)
		if err != nil || got.Status != status {
			t.Fatalf("%s: got %d %q, error %v; want %d", r.Path, got.Status, got.Body, err, status)
		}
		return got.Body
	}

	for range 5 {
		expect(site, testbed.Request{Path: "/login"}, http.StatusOK)
	}
	// Only the simulated clients can name their addresses.
	expect(site, testbed.Request{Path: "/login", Client: "198.51.100.1"}, http.StatusTooManyRequests)

	attack := testbed.Request{Method: http.MethodPost, Path: "/attack", Header: http.Header{"Sec-Fetch-Site": {"cross-site"}}}
	expect(control, attack, http.StatusForbidden)
	attack.Header = nil
	report := expect(control, attack, http.StatusOK)
	var all, served int
	// The drill has the targets. This leaves room for a busy machine.
	if _, err := fmt.Sscanf(report[strings.LastIndex(report, "\n\n")+2:], "Of the users' %d requests, %d", &all, &served); err != nil || served < 3*users || served < all*3/4 {
		t.Errorf("the users were not served (error %v):\n%s", err, report)
	}
	var status admin.Status
	if err := (admin.Client{Address: dashboard}).Get(t.Context(), "status", nil, &status); err != nil {
		t.Fatal(err)
	}
	if o := status.Outcomes.SinceStart; o.Known.Answered < users || o.Others.Refused < 100 {
		t.Errorf("the dashboard has %+v after:\n%s", o, report)
	}
}
