package testbed

import (
	"fmt"
	"os"
	"runtime"
	"sync"
)

// Run gives a plain program what a test has. It calls f, ends all that f
// started, and returns the first failure. A missing program is a failure.
func Run(f func(T)) error {
	r := &run{}
	r.call(func() { f(r) })
	for len(r.cleanups) > 0 {
		last := r.cleanups[len(r.cleanups)-1]
		r.cleanups = r.cleanups[:len(r.cleanups)-1]
		r.call(last)
	}
	return r.err
}

type run struct {
	mu       sync.Mutex
	cleanups []func()
	err      error
}

// call gives f a goroutine of its own for Fatalf to end.
func (r *run) call(f func()) {
	var wg sync.WaitGroup
	wg.Go(f)
	wg.Wait()
}

func (r *run) Helper() {}

func (r *run) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

func (r *run) TempDir() string {
	dir, err := os.MkdirTemp("", "ccguard-")
	must(r, err)
	r.Cleanup(func() { must(r, os.RemoveAll(dir)) })
	return dir
}

func (r *run) Failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err != nil
}

func (r *run) Logf(format string, args ...any) { fmt.Fprintln(os.Stderr, fmt.Sprintf(format, args...)) }

func (r *run) Fatalf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
	runtime.Goexit()
}

func (r *run) Skipf(format string, args ...any) { r.Fatalf(format, args...) }
