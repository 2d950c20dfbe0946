// Package testbed runs real programs on loopback for tests, the drill and the
// benchmarks: an origin, Caddy, ccguard serve, Envoy, nginx, Traefik and Chromium.
// Whatever it starts ends with the test that started it.
package testbed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// patience bounds every wait for a real process. It is long because a busy
// machine is not a failure.
const patience = 60 * time.Second

// T is the part of testing.TB that this package needs. Run supplies one to
// plain programs.
type T interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Failed() bool
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Root returns the repository's top folder, which must be the working folder
// or above it.
func Root(t T) string {
	t.Helper()
	dir, err := os.Getwd()
	must(t, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "internal", "tests", "testbed")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("run this inside a ccguard checkout")
		}
		dir = filepath.Dir(dir)
	}
}

// Program returns the path of a program, and skips the test if it is missing.
// "caddy" and "ccguard" are the builds in bin/test, or in $CCGUARD_BIN. "envoy"
// is $ENVOY if that is set. Any other is on PATH or in bin.
func Program(t T, name string) string {
	t.Helper()
	path := findProgram(t, name)
	if path == "" {
		t.Skipf("%s is missing; `make test` provides it", name)
	}
	return path
}

// HasProgram is for the programs that `make test` cannot provide everywhere.
func HasProgram(t T, name string) bool { return findProgram(t, name) != "" }

func findProgram(t T, name string) string {
	t.Helper()
	bin := filepath.Join(Root(t), "bin")
	places := []string{name, filepath.Join(bin, name)}
	switch {
	case name == "caddy" || name == "ccguard":
		dir := os.Getenv("CCGUARD_BIN")
		if dir == "" {
			dir = filepath.Join(bin, "test")
		}
		places = []string{filepath.Join(dir, name)}
	case name == "envoy" && os.Getenv("ENVOY") != "":
		places = []string{os.Getenv("ENVOY")}
	}
	for _, place := range places {
		if path, err := exec.LookPath(place); err == nil {
			return path
		}
	}
	return ""
}

// Ports come from below the range that the kernel gives to outgoing
// connections, so none is taken between our choice and a program's bind.
const (
	firstPort = 11000
	portCount = 10000
)

// FreeAddr returns a loopback address, "127.0.0.1:port", that stays reserved
// until the test ends, also against other test processes: they all hold a
// listener on the port's twin, portCount higher, as their claim.
func FreeAddr(t T) string {
	t.Helper()
	defer holdForks()() // a child would keep the probe open until it executes its program
	var last error
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		claim, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port+portCount))
		if err != nil {
			last = err
			continue
		}
		addr := fmt.Sprintf("127.0.0.1:%d", port)
		probe, err := net.Listen("tcp", addr)
		if err != nil {
			last = errors.Join(err, claim.Close())
			continue
		}
		must(t, probe.Close())
		t.Cleanup(func() { _ = claim.Close() })
		return addr
	}
	t.Fatalf("no free port: %v", last)
	return ""
}

// Eventually polls until done returns true, and fails the test if that takes
// too long. The message reads "waiting for <what>".
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// WriteFile puts text at path atomically, so that a program which watches the
// file never reads half of it. It returns path.
func WriteFile(t T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path+".next", []byte(text), 0o600))
	must(t, os.Rename(path+".next", path))
	return path
}

// Example returns the text of a file in testdata/examples.
func Example(t T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), "testdata", "examples", name))
	must(t, err)
	return string(text)
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
