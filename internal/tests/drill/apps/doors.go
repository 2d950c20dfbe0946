package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// door is what stands in front of the application.
type door struct {
	name string
	// kind is empty for the control, whose users go straight to the application.
	kind    testbed.Kind
	options testbed.DoorOptions
}

// protectAlone is what `ccguard serve` runs without a rule file, in which the
// drill could not name its listeners and its trusted proxy.
const protectAlone = "policy default {\n\tprotect\n}\n"

var doors = []door{
	{name: "none"},
	{name: "caddy", kind: testbed.Caddy, options: testbed.DoorOptions{Site: "ccguard"}},
	{name: "envoy", kind: testbed.EnvoyServe, options: testbed.DoorOptions{Rules: protectAlone}},
	{name: "ext_proc", kind: testbed.ExtProcServe, options: testbed.DoorOptions{Rules: protectAlone}},
}

func (d door) guarded() bool { return d.kind != "" }

// start returns the addresses of the site, and of the guard's admin listener if there is one.
func (d door) start(t testbed.T, application string) (addr, admin string) {
	if !d.guarded() {
		return application, ""
	}
	d.options.Origin, d.options.Unreported = &testbed.Origin{Addr: application}, true
	started := testbed.StartDoor(t, d.kind, d.options)
	return started.Addr, started.Admin
}

// guardStatus says in one line what `protect` is doing.
func guardStatus(client *testbed.Client, admin string) string {
	response, err := client.Do(admin, testbed.Request{Path: "/ccguard/status"})
	if err != nil {
		return err.Error()
	}
	var status struct {
		Policies []struct{ Protect struct{ Summary string } }
	}
	if err := json.Unmarshal([]byte(response.Body), &status); err != nil {
		return fmt.Sprintf("status %d: %v", response.Status, err)
	}
	var summaries []string
	for _, policy := range status.Policies {
		summaries = append(summaries, policy.Protect.Summary)
	}
	return strings.Join(summaries, "; ")
}
