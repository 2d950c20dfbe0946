package clients

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// A program runs in a home of its own, with none of the user's settings.
type program struct{ path, home string }

func newProgram(t *testing.T, name string) program {
	return program{testbed.Program(t, name), t.TempDir()}
}

func (p program) run(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), p.path, args...)
	cmd.Dir, cmd.Env = p.home, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.home, "XDG_RUNTIME_DIR=" + p.home}
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", p.path, strings.Join(args, " "), err, out, &complaints)
	}
	return strings.TrimSpace(string(out))
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s has %.40q (%v), want %.40q", path, got, err, want)
	}
}

// git begins every command with a request that gets a 401.
func git(t *testing.T, addr string) visit {
	p, remote := newProgram(t, "git"), "http://git:"+password+"@"+addr+"/git/project.git"
	p.run(t, "init", "--initial-branch=main")
	return func(t *testing.T) {
		text, clone := rand.Text(), t.TempDir()
		testbed.WriteFile(t, filepath.Join(p.home, "file"), text)
		p.run(t, "add", "file")
		p.run(t, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", text)
		p.run(t, "push", remote, "main")
		for range 10 {
			p.run(t, "ls-remote", remote)
		}
		p.run(t, "clone", remote, clone)
		expectFile(t, filepath.Join(clone, "file"), text)
	}
}

// rclone sends a folder of files that a scanner would ask for, and fetches it back.
func rclone(t *testing.T, addr string) visit {
	p := newProgram(t, "rclone")
	flags := []string{
		"--webdav-url", "http://" + addr + "/dav", "--webdav-user", "sync", "--webdav-pass", p.run(t, "obscure", password),
		"--retries", "1", "--low-level-retries", "1",
	}
	return func(t *testing.T) {
		text, from, to := rand.Text(), t.TempDir(), t.TempDir()
		testbed.WriteFile(t, filepath.Join(from, ".env"), text)
		for i := range 12 {
			testbed.WriteFile(t, filepath.Join(from, fmt.Sprint(i, ".php")), text)
		}
		folder := ":webdav:backups/" + strings.ToLower(text)
		p.run(t, append([]string{"copy", "--no-traverse", from, folder}, flags...)...)
		p.run(t, append([]string{"sync", folder, to}, flags...)...)
		expectFile(t, filepath.Join(to, ".env"), text)
	}
}

// skopeo gets a 401 first, and then asks for each blob in the hope of a 404.
func skopeo(t *testing.T, addr string) visit {
	p := newProgram(t, "skopeo")
	return func(t *testing.T) {
		text, pulled := rand.Text(), t.TempDir()
		image, layer := "docker://"+addr+"/app:"+text, testbed.WriteFile(t, filepath.Join(p.home, "layer.tar"), text)
		p.run(t, "--insecure-policy", "copy", "--dest-tls-verify=false", "--dest-creds", "ci:"+password, "tarball:"+layer, image)
		p.run(t, "--insecure-policy", "copy", "--src-tls-verify=false", "--src-creds", "ci:"+password, image, "dir:"+pulled)
		if _, err := os.Stat(filepath.Join(pulled, "manifest.json")); err != nil {
			t.Error(err)
		}
	}
}

func pip(t *testing.T, addr string) visit {
	p := newProgram(t, "pip")
	return func(t *testing.T) {
		to := t.TempDir()
		p.run(t, "download", "--isolated", "--disable-pip-version-check", "--no-cache-dir", "--retries", "0",
			"--index-url", "http://"+addr+"/simple/", "--dest", to, "sample")
		if _, err := os.Stat(filepath.Join(to, wheelName)); err != nil {
			t.Error(err)
		}
	}
}

func resumedDownload(t *testing.T, addr string) visit {
	p := newProgram(t, "curl")
	return func(t *testing.T) {
		file, url := filepath.Join(t.TempDir(), "big.iso"), "http://"+addr+"/files/big.iso"
		p.run(t, "--fail", "--range", "0-99999", "--output", file, url)
		p.run(t, "--fail", "--continue-at", "-", "--output", file, url)
		expectFile(t, file, download)
	}
}

// feedReader is never answered with anything but 304.
func feedReader(t *testing.T, addr string) visit {
	p := newProgram(t, "curl")
	return func(t *testing.T) {
		got := p.run(t, "--time-cond", published.Format(http.TimeFormat), "--write-out", "%{http_code}", "http://"+addr+"/feed.xml")
		if got != "304" {
			t.Errorf("got %s, want 304", got)
		}
	}
}
