package download

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/requests/lists"
)

const (
	// refreshEvery is an average: each wait is up to a quarter shorter or longer, so that a fleet does not ask at once.
	refreshEvery = 4 * time.Hour
	// The wait after a failure doubles from firstRetry to lastRetry.
	firstRetry, lastRetry = 10 * time.Second, 30 * time.Minute
)

// feed keeps one list up to date. One goroutine uses it at a time.
type feed struct {
	list   *lists.List
	path   string // of the stored copy, or "" to store none
	client *http.Client
	now    func() time.Time
	log    *zap.Logger

	have  version
	due   time.Time
	retry time.Duration // the last wait, if the last download failed
}

func jitter(d time.Duration) time.Duration { return d - d/4 + rand.N(d/2) }

// restore takes up the stored copy. A recent one spares the server a process that keeps restarting.
func (f *feed) restore() {
	if f.path == "" {
		return
	}
	have, checked, err := restore(f.path, f.list)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.log.Warn("the stored copy of a list is unusable", f.name(), zap.Error(err))
	}
	if f.have = have; err == nil && !checked.After(f.now()) {
		f.due = checked.Add(jitter(refreshEvery))
	}
}

// update downloads the list if that is due.
func (f *feed) update(ctx context.Context) {
	if f.now().Before(f.due) {
		return
	}
	text, got, err := fetch(ctx, f.client, f.list, f.have)
	entries, _ := f.list.Size()
	if err != nil {
		f.retry = min(max(2*f.retry, firstRetry), lastRetry)
		f.due = f.now().Add(jitter(f.retry))
		if ctx.Err() == nil {
			f.log.Error("list not downloaded", f.name(), zap.Int("entries", entries), zap.Error(err))
		}
		return
	}
	f.have, f.retry, f.due = got, 0, f.now().Add(jitter(refreshEvery))
	if err := f.save(text); err != nil {
		f.have = version{} // so that the next download brings the text again
		f.log.Error("list not stored", f.name(), zap.Error(err))
	}
	if text != nil {
		f.log.Info("list downloaded", f.name(), zap.Int("entries", entries))
	}
}

// save stores a new text or, given none, notes that the stored one is current.
func (f *feed) save(text []byte) error {
	if f.path == "" {
		return nil
	}
	if text != nil {
		if err := store(f.path, f.have, text); err != nil {
			return err
		}
	}
	return os.Chtimes(f.path, time.Time{}, f.now())
}

func (f *feed) name() zap.Field { return zap.String("list", f.list.Name()) }
