package dist

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/gateway"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// What is shipped listens on these. All of 127.0.0.0/8 reaches a listener on every interface.
const (
	hopAddr, grpcAddr, adminAddr = "127.0.0.1:8081", "127.0.0.1:9191", "127.0.0.1:9192"
	otherInterface               = "127.0.0.2"
)

var chosen = flag.Bool("dist", false, "run these tests, which need root and what `make test-dist` provides")

// TestMain moves to a network that has only loopback, and to a PID namespace, whose end ends every container.
func TestMain(m *testing.M) {
	if flag.Parse(); !*chosen {
		return
	}
	if os.Getpid() != 1 {
		unshare, err := exec.LookPath("unshare")
		if err == nil {
			err = syscall.Exec(unshare, append([]string{unshare, "--net", "--pid", "--mount-proc", "--kill-child"}, os.Args...), os.Environ())
		}
		log.Fatal(err)
	}
	if err := gateway.RaiseLoopback(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// try runs a program in the repository's top folder. An error comes with all that it wrote.
func try(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.Command(testbed.Program(t, program), args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = testbed.Root(t), &stderr
	out, err := cmd.Output()
	if err != nil {
		return string(out) + stderr.String(), err
	}
	return string(out), nil
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := try(t, program, args...)
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return out
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func decode[T any, Text string | []byte](t *testing.T, text Text) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

// shipped returns the file in dist/ for this machine that has the extension.
func shipped(t *testing.T, extension string) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(testbed.Root(t), "dist", "ccguard_*_linux_"+runtime.GOARCH+extension))
	if len(files) != 1 {
		t.Fatalf("dist/ has %d files %s for this machine", len(files), extension)
	}
	return files[0]
}

func TestEveryFileHasItsChecksum(t *testing.T) {
	checked := run(t, "sh", "-c", "cd dist && LC_ALL=C sha256sum --check SHA256SUMS")
	for _, extension := range []string{".deb", ".rpm", ".oci.tar", ".tar.gz"} {
		if name := filepath.Base(shipped(t, extension)); !strings.Contains(checked, name+": OK") {
			t.Errorf("%s has none", name)
		}
	}
}
