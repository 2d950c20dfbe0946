package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// pin keeps this process, and so the proxies that it starts, to one core. It
// returns another for the application.
func pin() (core string, err error) {
	self, err := procfs.Self()
	if err != nil {
		return "", err
	}
	status, err := self.NewStatus()
	if err != nil {
		return "", err
	}
	cores := status.CpusAllowedList
	if len(cores) < 2 {
		return "", fmt.Errorf("the drill needs two cores, and has %d", len(cores))
	}
	pinning := exec.Command("taskset", "--all-tasks", "--pid", "--cpu-list", fmt.Sprint(cores[len(cores)-1]), strconv.Itoa(self.PID))
	if output, err := pinning.CombinedOutput(); err != nil {
		return "", fmt.Errorf("taskset: %w: %s", err, output)
	}
	return fmt.Sprint(cores[0]), nil
}

// host runs an application's programs on one core, until the trial ends.
type host struct {
	testbed.T
	core string
}

func (h host) must(err error) {
	if err != nil {
		h.Fatalf("%v", err)
	}
}

// installed returns the path of something that the install script provides.
func (h host) installed(name string) string {
	path := filepath.Join(testbed.Root(h), "bin", "apps", name)
	if _, err := os.Stat(path); err != nil {
		h.Fatalf("%v; `make drill-apps` provides it", err)
	}
	return path
}

func (h host) testdata(name string) string {
	return filepath.Join(testbed.Root(h), "internal", "tests", "drill", "apps", "testdata", name)
}

// cached returns a folder that fill has filled, in this run or in an earlier one with the same recipe.
func (h host) cached(name, recipe string, fill func(dir string)) string {
	digest := sha256.Sum256([]byte(recipe))
	dir := filepath.Join(h.installed("."), fmt.Sprintf("%s-%x", name, digest[:4]))
	if _, err := os.Stat(dir); err != nil {
		h.Logf("Generating the %s, once", name)
		partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
		h.must(err)
		defer os.RemoveAll(partial)
		fill(partial)
		h.must(os.Rename(partial, dir))
	}
	return dir
}

// debianEnv lets the unpacked programs find the libraries that the machine lacks.
func (h host) debianEnv() string {
	dirs, err := filepath.Glob(filepath.Join(h.installed("debian"), "usr", "lib", "*-linux-*"))
	h.must(err)
	return "LD_LIBRARY_PATH=" + strings.Join(dirs, ":")
}

func (h host) start(c testbed.Command) *testbed.Process {
	c.Path, c.Args = "taskset", append([]string{"--cpu-list", h.core, c.Path}, c.Args...)
	p := testbed.Start(h, c)
	h.Cleanup(func() {
		if !p.Running() {
			return
		}
		// Workers outlive a killed parent, and a living one would replace them.
		workers := h.descendants(p.PID())
		p.Signal(os.Kill)
		for _, pid := range workers {
			if worker, err := os.FindProcess(pid); err == nil {
				_ = worker.Kill() // it may have ended
			}
		}
	})
	return p
}

func (h host) descendants(pid int) []int {
	all, err := procfs.AllProcs()
	h.must(err)
	children := map[int][]int{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	found := slices.Clone(children[pid])
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

func (h host) awaitSocket(path string) {
	testbed.Eventually(h, path, func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

// nginxConfig buffers neither bodies nor answers, like Caddy's php_fastcgi. Its
// buffers would be a defence of their own.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 8192; }
http {
	access_log off;
	client_body_temp_path temp; fastcgi_temp_path temp; proxy_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
	types { text/css css; text/javascript js; image/png png; image/x-icon ico; }
	keepalive_timeout 1h;
	server {
		listen %s;
		root %q;
		location ~ \.(css|js|png|ico)$ {}
		location / {
			fastcgi_pass "unix:%s";
			fastcgi_request_buffering off;
			fastcgi_buffering off;
			fastcgi_param REQUEST_METHOD $request_method;
			fastcgi_param REQUEST_URI $request_uri;
			fastcgi_param QUERY_STRING $query_string;
			fastcgi_param CONTENT_TYPE $content_type;
			fastcgi_param CONTENT_LENGTH $content_length;
			fastcgi_param SERVER_PROTOCOL $server_protocol;
			fastcgi_param SERVER_NAME $host;
			fastcgi_param REMOTE_ADDR $remote_addr;
			%s
		}
	}
}
`

// serveFastCGI gives a FastCGI application and its static files an HTTP address.
func (h host) serveFastCGI(socket, root, params string) (addr string) {
	h.awaitSocket(socket)
	addr, dir := testbed.FreeAddr(h), h.TempDir()
	config := testbed.WriteFile(h, filepath.Join(dir, "nginx.conf"), fmt.Sprintf(nginxConfig, addr, root, socket, params))
	h.start(testbed.Command{Path: testbed.Program(h, "nginx"), Args: []string{"-e", "stderr", "-p", dir, "-c", config}, Listens: []string{addr}})
	return addr
}
