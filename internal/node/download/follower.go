package download

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/requests/lists"
)

const (
	// startWait is the longest that a start or reload waits for lists of which there is no copy.
	startWait = 2 * time.Second
	// lookEvery is how often a feed compares its due time with the clock.
	lookEvery = time.Second
)

// Follower runs one feed for each list that any configuration follows, so a
// reload neither interrupts a download nor causes one. It is safe for concurrent use.
type Follower struct {
	now func() time.Time
	log *zap.Logger

	mu      sync.Mutex
	running map[feedID]*runningFeed
}

type feedID struct {
	list     *lists.List
	stateDir string
}

type runningFeed struct {
	users int
	stop  context.CancelFunc
	// tried is closed after the first download has succeeded or failed, and stopped when the goroutine ends.
	tried, stopped chan struct{}
}

// NewFollower returns a follower of no lists.
func NewFollower(now func() time.Time, log *zap.Logger) *Follower {
	return &Follower{now: now, log: log, running: map[feedID]*runningFeed{}}
}

// Follow keeps the lists that have URLs up to date until release is called. It
// returns once each has entries or has failed to get them, or after startWait.
// stateDir may be empty.
func (fl *Follower) Follow(all []*lists.List, stateDir string) (release func()) {
	held := map[feedID]*runningFeed{}
	var awaited []*runningFeed
	for _, list := range all {
		if list.URL() == "" {
			continue
		}
		id := feedID{list, stateDir}
		r, isNew := fl.hold(id)
		held[id] = r
		if _, loaded := list.Size(); isNew && !loaded {
			awaited = append(awaited, r)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), startWait)
	defer cancel()
	for _, r := range awaited {
		select {
		case <-r.tried:
		case <-ctx.Done():
		}
	}
	for id := range held {
		if _, loaded := id.list.Size(); !loaded {
			fl.log.Warn("a list is empty until it can be downloaded", zap.String("list", id.list.Name()))
		}
	}
	return func() {
		for id := range held {
			fl.release(id)
		}
	}
}

func (fl *Follower) hold(id feedID) (r *runningFeed, isNew bool) {
	fl.mu.Lock()
	defer fl.mu.Unlock()
	if r = fl.running[id]; r != nil {
		r.users++
		return r, false
	}
	f := &feed{list: id.list, client: client, now: fl.now, log: fl.log}
	if id.stateDir != "" {
		f.path = copyPath(id.stateDir, id.list)
	}
	f.restore()
	ctx, stop := context.WithCancel(context.Background())
	r = &runningFeed{users: 1, stop: stop, tried: make(chan struct{}), stopped: make(chan struct{})}
	fl.running[id] = r
	go r.run(ctx, f)
	return r, true
}

func (r *runningFeed) run(ctx context.Context, f *feed) {
	defer close(r.stopped)
	f.update(ctx)
	close(r.tried)
	for ticks := time.Tick(lookEvery); ; {
		select {
		case <-ticks:
			f.update(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (fl *Follower) release(id feedID) {
	fl.mu.Lock()
	defer fl.mu.Unlock()
	r := fl.running[id]
	if r.users--; r.users == 0 {
		delete(fl.running, id)
		r.stop()
		<-r.stopped
	}
}
