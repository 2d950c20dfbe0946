//go:build linux

// Package gateway runs the real Envoy Gateway on this machine, with its resources in a file.
// `make test-gateway` builds it, and runs the manual's snippets there.
package gateway

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const isolated = "CCGUARD_ISOLATED"

// Isolate runs this program again with a network of its own, which has only loopback, and exits as
// that does. There it returns. Envoy Gateway listens on fixed ports of every interface.
func Isolate() error {
	if os.Getenv(isolated) != "" {
		return RaiseLoopback()
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolated+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		// The end of a PID namespace ends the Envoy that Envoy Gateway has started.
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// RaiseLoopback makes a new network namespace usable.
func RaiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// Snippet returns the manual's YAML that has the given text.
func Snippet(t testbed.T, text string) string { return testbed.ManualYAML(t, "envoy.md", text) }

// Ref returns a reference to a Backend.
func Ref(name string) string {
	return "{ group: gateway.envoyproxy.io, kind: Backend, name: " + name + " }"
}

// Backend stands for a Service and its pods, since a file can hold no EndpointSlice.
func Backend(name string, addrs ...string) string {
	var endpoints []string
	for _, addr := range addrs {
		host, port, _ := net.SplitHostPort(addr)
		endpoints = append(endpoints, "{ ip: { address: "+host+", port: "+port+" } }")
	}
	return fmt.Sprintf("apiVersion: gateway.envoyproxy.io/v1alpha1\nkind: Backend\nmetadata: { name: %s }\nspec: { endpoints: [%s] }\n", name, strings.Join(endpoints, ", "))
}

// Route returns an HTTPRoute to a Backend, with a rule for each prefix of paths.
func Route(name, backend string, prefixes ...string) string {
	text := "apiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata: { name: " + name + " }\nspec:\n  parentRefs: [{ name: site }]\n  rules:\n"
	for _, prefix := range prefixes {
		text += fmt.Sprintf("    - { matches: [{ path: { value: %s } }], backendRefs: [%s], timeouts: { request: 0s } }\n", prefix, Ref(backend))
	}
	return text
}

// envoyVersion names the folder in which Envoy Gateway looks before it downloads an Envoy.
const envoyVersion = "1.40.0"

const site = `apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: { name: envoy }
spec: { controllerName: gateway.envoyproxy.io/gatewayclass-controller }
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: { name: site }
spec:
  gatewayClassName: envoy
  infrastructure: { parametersRef: { group: gateway.envoyproxy.io, kind: EnvoyProxy, name: ccguard } }
  listeners: [{ name: http, protocol: HTTP, port: %s }]
`

const settings = `apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyGateway
gateway: { controllerName: gateway.envoyproxy.io/gatewayclass-controller }
provider:
  type: Custom
  custom:
    resource: { type: File, file: { paths: [%[1]s/resources] } }
    infrastructure:
      type: Host
      host: { configHome: %[1]s/config, dataHome: %[1]s/data, stateHome: %[1]s/state, runtimeDir: %[1]s/run }
extensionApis: { enableBackend: true, enableLua: true }
`

// PlainProxy is an EnvoyProxy that sets nothing.
const PlainProxy = "apiVersion: gateway.envoyproxy.io/v1alpha1\nkind: EnvoyProxy\nmetadata: { name: ccguard }\nspec:\n"

// Start runs the Gateway "site" with the manual's policy for the replicas, an EnvoyProxy
// and more resources. It returns the site's address. Only one can run at a time.
func Start(t testbed.T, replicas []*testbed.Replica, proxy string, resources ...string) (addr string) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%v", err)
		}
	}
	dir, addr, program := t.TempDir(), testbed.FreeAddr(t), testbed.Program(t, "envoy-gateway")
	_, port, _ := net.SplitHostPort(addr)
	var guards []string
	for _, r := range replicas {
		guards = append(guards, r.ExtAuthz)
	}
	testbed.WriteFile(t, filepath.Join(dir, "resources", "all.yaml"), strings.Join(append([]string{
		fmt.Sprintf(site, port),
		proxy + "  concurrency: 1\n  telemetry: { accessLog: { disable: true } }\n  provider: { type: Host, host: { envoyVersion: " + envoyVersion + " } }\n",
		Backend("ccguard", guards...),
		strings.Replace(Snippet(t, "kind: EnvoyExtensionPolicy"), "{ name: ccguard, port: 9191 }", Ref("ccguard"), 1),
	}, resources...), "---\n"))
	envoy := filepath.Join(dir, "data", "envoy-versions", envoyVersion, "bin", "envoy")
	must(errors.Join(os.MkdirAll(filepath.Dir(envoy), 0o700), os.Symlink(testbed.Program(t, "envoy"), envoy)))

	if out, err := exec.Command(program, "certgen", "--local", "--config-home", filepath.Join(dir, "config")).CombinedOutput(); err != nil {
		t.Fatalf("certgen: %v\n%s", err, out)
	}
	config := testbed.WriteFile(t, filepath.Join(dir, "envoy-gateway.yaml"), fmt.Sprintf(settings, dir))
	p := testbed.Start(t, testbed.Command{Path: program, Args: []string{"server", "--config-path", config}, Listens: []string{addr}})
	t.Cleanup(func() { _ = p.Stop() }) // which stops its Envoy
	return addr
}
