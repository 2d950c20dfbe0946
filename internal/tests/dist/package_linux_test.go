package dist

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// boot leaves systemd nothing to start but its journal, and forgets a ccguard that this machine has.
const boot = `rm -rf /etc/ccguard /etc/systemd/system/* /usr/lib/systemd/system/*.wants /usr/lib/systemd/system-generators
systemctl add-wants sysinit.target systemd-journald.socket systemd-journald.service
exec /usr/lib/systemd/systemd --unit=multi-user.target`

// machine is systemd in a container, which sees this machine's programs through overlays and so cannot change them.
type machine struct{ container }

func startMachine(t *testing.T, packages string) machine {
	s := newSpec(t, t.TempDir())
	must(t, os.Chmod(s.Root.Path, 0o755))
	for _, name := range []string{"bin", "lib", "lib64", "sbin"} {
		must(t, os.Symlink("usr/"+name, filepath.Join(s.Root.Path, name)))
	}
	for i, m := range s.Mounts {
		if m.Type == "cgroup" { // its namespace shows only the container's own
			s.Mounts[i].Options = []string{"rw"}
		}
	}
	for _, dir := range []string{"/usr", "/etc", "/var/lib/dpkg"} {
		upper := t.TempDir()
		must(t, os.Chmod(upper, 0o755))
		s.Mounts = append(s.Mounts, mount{dir, "overlay", "overlay", []string{"lowerdir=" + dir, "upperdir=" + upper, "workdir=" + t.TempDir()}})
	}
	for _, dir := range []string{"/run", "/tmp", "/var/tmp", "/var/log", "/root"} {
		s.Mounts = append(s.Mounts, mount{dir, "tmpfs", "tmpfs", nil})
	}
	s.Mounts = append(s.Mounts, bind(packages, "/packages", "ro"))
	s.Linux.Namespaces = append(s.Linux.Namespaces, namespace{"cgroup"})
	capabilities := strings.Fields("CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_KILL CAP_MKNOD CAP_SETGID CAP_SETPCAP CAP_SETUID CAP_SYS_ADMIN CAP_SYS_CHROOT CAP_SYS_PTRACE")
	s.Process.Capabilities = map[string][]string{"bounding": capabilities, "effective": capabilities, "permitted": capabilities}
	s.Root.Readonly, s.Process.NoNewPrivileges = false, false
	s.Process.Args, s.Process.Env = []string{"sh", "-ec", boot}, append(s.Process.Env, "container=runc")

	m := machine{startContainer(t, s)}
	testbed.Eventually(t, "systemd", func() bool {
		_, err := m.try("systemctl", "is-active", "multi-user.target")
		return err == nil || !m.Running()
	})
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := m.try("journalctl", "--lines", "40")
			t.Log(journal)
		}
	})
	return m
}

func (m machine) sh(script string) string {
	m.t.Helper()
	return strings.TrimSpace(m.run("sh", "-ec", script))
}

func (m machine) expect(script, want string) {
	m.t.Helper()
	if got := m.sh(script); got != want {
		m.t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

// buildPackages returns a folder with the shipped package, and a later one in which both rule files have changed.
func buildPackages(t *testing.T, format string) (dir string) {
	dir = t.TempDir()
	run(t, "cp", shipped(t, "."+format), filepath.Join(dir, "shipped."+format))
	config := read(t, filepath.Join(testbed.Root(t), "deploy", "package", "nfpm.yaml"))
	for _, file := range []string{"deploy/ccguard.conf", "testdata/examples/recommended.conf"} {
		changed := testbed.WriteFile(t, filepath.Join(dir, file), read(t, filepath.Join(testbed.Root(t), file))+"# of the later version\n")
		config = strings.Replace(config, file, changed, 1)
	}
	t.Setenv("ARCH", runtime.GOARCH)
	t.Setenv("PACKAGE_VERSION", "9999")
	run(t, "nfpm", "package", "--config", testbed.WriteFile(t, filepath.Join(dir, "nfpm.yaml"), config), "--target", filepath.Join(dir, "later."+format))
	return dir
}

func TestAPackagesLife(t *testing.T) {
	const (
		running = "systemctl list-units --plain --no-legend --state=active 'ccguard*.service' | wc -l"
		enabled = "find /etc/systemd/system -name 'ccguard*' | wc -l"
		pids    = "systemctl show --value --property MainPID ccguard ccguard-hop@site"
		// The hop leaves the usual admin port to `serve`.
		hopAdmin = "127.0.0.1:9194"
	)
	for _, c := range []struct{ format, install, list, remove string }{
		{"deb", "dpkg --force-confold --install", "dpkg --listfiles", "dpkg --remove"},
		// Here rpm has no record of groupadd and sh.
		{"rpm", "rpm --upgrade --nodeps", "rpm --query --list", "rpm --erase"},
	} {
		t.Run(c.format, func(t *testing.T) {
			m, site := startMachine(t, buildPackages(t, c.format)), startSite(t)

			m.sh(c.install + " /packages/shipped." + c.format)
			m.expect(running+";"+enabled, "0\n0")
			// So none can be a file of the distribution's caddy.
			m.expect("for f in $("+c.list+" ccguard | grep -v ccguard); do [ -d $f ] || echo $f; done", "")
			m.sh("grep -q __start_ccguard /usr/share/bash-completion/completions/ccguard")
			m.sh("ccguard-caddy ccguard check --config /usr/share/doc/ccguard/examples/Caddyfile")
			if _, err := m.try("systemctl", "start", "ccguard-hop@unconfigured"); err == nil {
				t.Error("a hop starts with no file of variables")
			}
			m.sh("systemctl stop ccguard-hop@unconfigured")

			m.sh("echo CCGUARD_UPSTREAM=" + site + " >/etc/ccguard/site.env; systemctl enable --now ccguard-hop@site; ccguard status")
			expectGuarded(t, hopAddr)
			m.sh("echo CCGUARD_ADMIN=" + hopAdmin + " >>/etc/ccguard/site.env; systemctl restart ccguard-hop@site; systemctl enable --now ccguard")
			testbed.Eventually(t, "serve", func() bool { return status(adminAddr, testbed.Request{Path: "/readyz"}) == http.StatusOK })
			envoy := startEnvoy(t, testbed.EnvoyServe, site)
			expectGuarded(t, envoy)
			awaitBoth := func(peer string, want int) {
				t.Helper()
				awaitVisit(t, hopAddr, peer, want)
				awaitVisit(t, envoy, peer, want)
			}

			for _, unit := range []string{"ccguard", "ccguard-hop@site"} {
				m.sh("sed -i 's/^\tprotect$/&\\n\tdeny nobody/' /etc/ccguard/recommended.conf")
				if _, err := m.try("systemctl", "reload", unit); err == nil {
					t.Errorf("%s reloads bad rules", unit)
				}
				m.sh("sed -i 's/deny nobody/deny 127.8.0.1/' /etc/ccguard/recommended.conf; systemctl reload " + unit)
			}
			awaitBoth("127.8.0.1", http.StatusForbidden)

			m.sh(fmt.Sprintf("ccguard ban 127.9.0.1 1h; ccguard ban --admin %s 127.9.0.1 1h", hopAdmin))
			before := strings.Fields(m.sh(pids))
			m.sh(c.install + " /packages/later." + c.format)
			if after := strings.Fields(m.sh(pids)); after[0] == before[0] || after[1] == before[1] {
				t.Errorf("the upgrade left processes %v of %v", after, before)
			}
			m.expect(running+";"+enabled, "2\n2")
			m.expect("grep -l 'of the later version' /etc/ccguard/*.conf", "/etc/ccguard/ccguard.conf")
			awaitBoth("127.8.0.1", http.StatusForbidden)
			awaitBoth("127.9.0.1", http.StatusTooManyRequests)
			awaitBoth("127.9.0.2", http.StatusOK)

			m.sh(c.remove + " ccguard")
			m.expect(running+";"+enabled, "0\n0")
			m.sh("ls /var/lib/ccguard/state.key /var/lib/ccguard-hop/site/caddy/ccguard/state.key")
		})
	}
}

// Otherwise two builds of one commit would differ.
func TestThePackagesFilesHaveOneTime(t *testing.T) {
	times := run(t, "sh", "-c", `dpkg-deb --fsys-tarfile "$0" | tar --list --verbose --full-time | awk '{ print $4, $5 }' | sort -u`, shipped(t, ".deb"))
	if strings.Count(times, "\n") != 1 {
		t.Errorf("they have these:\n%s", times)
	}
}
