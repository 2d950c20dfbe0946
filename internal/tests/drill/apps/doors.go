package main

import "github.com/ccguard/ccguard/internal/tests/testbed"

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
