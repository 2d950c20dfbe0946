package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/language/config"
)

const (
	postTimeout = 10 * time.Second
	// A message is tried maxTries times. The pause starts at firstPause and doubles, for four minutes in all.
	maxTries, firstPause = 8, 2 * time.Second
	// longestPause bounds a Retry-After.
	longestPause = 5 * time.Minute
	// maxQueued bounds the messages that wait for one webhook. The oldest make room.
	maxQueued = 32
	// discordAgent has the version of these messages, which is not that of the release.
	discordAgent = "DiscordBot (https://github.com/ccguard/ccguard, 1)"
)

// Target is a webhook. Its URL is a secret, so logs name it by its place among the notify lines.
type Target struct{ URL, Format string }

// A webhook gets its messages in order.
type webhook struct {
	Target
	log   *zap.Logger
	queue []*message
	// tries and due are those of the first message.
	tries int
	due   time.Time
}

func (w *webhook) add(m *message) {
	if len(w.queue) == maxQueued {
		w.giveUp(errors.New("too many are waiting"))
	}
	w.queue = append(w.queue, m)
}

func (w *webhook) next() { w.queue, w.tries = w.queue[1:], 0 }

func (w *webhook) giveUp(cause error) {
	w.log.Error("a notification was not delivered", zap.String("incident", w.queue[0].Incident.ID), zap.Error(cause))
	w.next()
}

// deliver tries the first message.
func (w *webhook) deliver(ctx context.Context, now time.Time) {
	status, retryAfter, err := w.post(ctx, w.queue[0])
	mayPass := status == 0 || status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	switch w.tries++; {
	case err == nil:
		w.next()
	case mayPass && w.tries < maxTries:
		w.due = now.Add(max(firstPause<<(w.tries-1), retryAfter))
	default:
		w.giveUp(err)
	}
}

// post follows no redirect, and its error holds nothing of the URL or of the answer's text.
func (w *webhook) post(ctx context.Context, m *message) (status int, retryAfter time.Duration, err error) {
	body, err := m.encode(w.Format)
	if err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return 0, 0, errors.New("the URL is malformed")
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("User-Agent", "ccguard")
	if w.Format == config.FormatDiscord {
		// Discord may block any other form of agent. Without wait, it answers 204 even for a message that it loses.
		r.Header.Set("User-Agent", discordAgent)
		query := r.URL.Query()
		query.Set("wait", "true")
		r.URL.RawQuery = query.Encode()
	}
	client := http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(r)
	if err != nil {
		return 0, 0, withoutAddress(err)
	}
	defer response.Body.Close()
	if status = response.StatusCode; status/100 == 2 {
		return status, 0, nil
	}
	pause, _ := time.ParseDuration(response.Header.Get("Retry-After") + "s") // 0 if there is none; Discord's may have a fraction
	return status, min(pause, longestPause), fmt.Errorf("the webhook answered %d", status)
}

func withoutAddress(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("looking up the host: " + lookup.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer in time")
	}
	return errors.New("the TLS handshake failed, or the answer was not HTTP")
}
