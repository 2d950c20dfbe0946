package caddymodule

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/ccguard/ccguard/internal/engine"
)

// releasedVar is the request variable with the time at which a queue let the request go.
const releasedVar = "ccguard.released"

// observer tells a policy how an admitted request was answered. It does so as
// the status is written: the count is then in before the client can try again,
// and a download or a WebSocket is not mistaken for a slow origin.
type observer struct {
	policy  *engine.Policy
	receipt engine.Receipt
	vars    map[string]any
	start   time.Time
	done    bool
}

func (o *observer) serve(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	// A recorder that never buffers keeps flushing, hijacking and sendfile intact.
	err := next.ServeHTTP(caddyhttp.NewResponseRecorder(w, nil, func(status int, _ http.Header) bool {
		if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
			o.observe(status)
		}
		return false
	}), r)
	status := http.StatusOK
	if err != nil {
		known, _ := errors.AsType[caddyhttp.HandlerError](err)
		status = cmp.Or(known.StatusCode, http.StatusInternalServerError)
	}
	o.observe(status)
	return err
}

func (o *observer) observe(status int) {
	if o.done {
		return
	}
	o.done = true
	if reported(o.vars).Refuses() {
		return // the answer is that of a ccguard handler further in
	}
	if released, ok := o.vars[releasedVar].(time.Time); ok && released.After(o.start) {
		o.start = released // and its queue is not the origin's latency
	}
	o.policy.Observe(&o.receipt, status, time.Since(o.start))
}
