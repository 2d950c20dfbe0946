package testbed

import (
	"bytes"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// shownLog is how much of the end of a program's log a failed test prints.
const shownLog = 3 << 10

// Command describes a program to start.
type Command struct {
	Path string
	Args []string
	// Env is added to the test's own environment.
	Env []string
	// Listens are the TCP addresses that accept connections once it is ready.
	Listens []string
}

// Process is a running program. It has a home folder of its own, which is also
// its working folder, and is killed when the test ends.
type Process struct {
	// Home is the process's folder. It survives Restart.
	Home string

	t       T
	command Command
	output  output
	cmd     *exec.Cmd
	ended   chan struct{}
	exit    error // valid once ended is closed
}

// Start runs a program and waits until it is ready.
func Start(t T, c Command) *Process {
	t.Helper()
	p := &Process{Home: t.TempDir(), t: t, command: c}
	p.launch()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			log := p.Log()
			t.Logf("%s wrote:\n%s", p.name(), log[max(0, len(log)-shownLog):])
		}
	})
	p.await()
	return p
}

func (p *Process) name() string { return filepath.Base(p.command.Path) }

func (p *Process) launch() {
	p.t.Helper()
	cmd := exec.Command(p.command.Path, p.command.Args...)
	cmd.Dir = p.Home
	cmd.Env = os.Environ()
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"} {
		cmd.Env = append(cmd.Env, name+"="+p.Home)
	}
	cmd.Env = append(cmd.Env, p.command.Env...)
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.SysProcAttr = endWithParent()
	cmd.WaitDelay = time.Second
	must(p.t, cmd.Start())
	ended := make(chan struct{})
	p.cmd, p.ended = cmd, ended
	go func() {
		p.exit = cmd.Wait()
		close(ended)
	}()
}

func (p *Process) await() {
	p.t.Helper()
	for _, addr := range p.command.Listens {
		p.until(p.name()+" to listen on "+addr, func() bool {
			conn, err := net.Dial("tcp", addr)
			return err == nil && conn.Close() == nil
		})
	}
}

// until is Eventually, but gives up at once if the process ends.
func (p *Process) until(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		running := p.Running()
		if done() {
			return true
		}
		if !running {
			p.t.Fatalf("waiting for %s, but it ended: %v", what, p.exit)
		}
		return false
	})
}

// PID returns the process's id, which Restart changes.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended. After SIGSTOP it waits until the process is frozen.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		must(p.t, err)
		must(p.t, awaitStop(p.PID(), sig))
	}
}

// Wait waits for the process to end, and returns nil if its exit status is 0.
func (p *Process) Wait() error {
	p.t.Helper()
	Eventually(p.t, p.name()+" to end", func() bool { return !p.Running() })
	return p.exit
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() error {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Restart kills the process if it still runs, and starts it as before.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	p.launch()
	p.await()
}

// Log returns all that the process has written to either stream, over all its starts.
func (p *Process) Log() string { return p.output.from(0) }

// WaitLog waits until the log holds text.
func (p *Process) WaitLog(text string) {
	p.t.Helper()
	p.until(p.name()+" to log "+text, func() bool { return strings.Contains(p.Log(), text) })
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) from(offset int) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text.Bytes()[offset:])
}
