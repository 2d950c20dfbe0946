// Package admin lets an operator see and steer a running process: a JSON API, a
// client for it, and a dashboard.
package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/node/metrics"
)

const (
	prefix = "/ccguard/"
	// maxOrder has room for the longest header that proxies pass, which may be a key's value.
	maxOrder = 64 << 10
	// namesShown bounds the policies or rules that an error lists.
	namesShown = 10
)

// Backend is the process that the API shows.
type Backend struct {
	Engine    *engine.Engine
	History   *metrics.History
	Incidents func() []incidents.Incident
	Health    func() metrics.Health
	// Save returns nil once every ban and unban so far is on disk.
	Save func() error
}

// NewAPI returns the routes under /ccguard/. It refuses other sites' requests,
// and leaves Host and the token to whoever serves it.
func NewAPI(b Backend) http.Handler {
	routes := map[string]route{
		"status":    read(b.status),
		"top":       read(b.top, "by", "limit"),
		"history":   read(b.history, "span"),
		"incidents": read(b.incidents, "id", "limit"),
		"bans":      read(b.bans, "limit", "offset"),
		"why":       read(b.why, "address").or(act(b.whyOf)),
		"ban":       act(b.ban),
		"unban":     act(b.unban),
		"restore":   act(b.restore),
		"attack":    act(b.attack),
	}
	return sameOrigin(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		harden(w.Header())
		switch route, known := routes[strings.TrimPrefix(r.URL.Path, prefix)]; {
		case !known:
			fail(w, http.StatusNotFound, "no such route; under "+prefix+" there are "+strings.Join(slices.Sorted(maps.Keys(routes)), ", "))
		case route[r.Method] == nil:
			methods := strings.Join(slices.Sorted(maps.Keys(route)), ", ")
			w.Header().Set("Allow", methods)
			fail(w, http.StatusMethodNotAllowed, "this route takes "+methods)
		default:
			route[r.Method](w, r)
		}
	}))
}

// A route has a handler for each of its methods.
type route map[string]http.HandlerFunc

func (r route) or(other route) route {
	maps.Copy(r, other)
	return r
}

// read makes a route that takes the given parameters and "policy".
func read[T any](view func(url.Values) (T, error), parameters ...string) route {
	parameters = append(parameters, "policy")
	return route{http.MethodGet: func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Has("rule") || query.Has("values") {
			fail(w, http.StatusBadRequest, `a key's values do not belong in a URL; POST {"rule":"…","values":["…"]} to why, ban or unban`)
			return
		}
		for name := range query {
			if !slices.Contains(parameters, name) {
				fail(w, http.StatusBadRequest, fmt.Sprintf("unknown parameter %.40q; this route takes %s", name, strings.Join(parameters, ", ")))
				return
			}
		}
		reply, err := view(query)
		answer(w, reply, err)
	}}
}

// act makes a route that takes an Order. A misspelt field is an error, since
// one in "policy" would widen the order to every policy.
func act[T any](do func(Order) (T, error)) route {
	return route{http.MethodPost: func(w http.ResponseWriter, r *http.Request) {
		var order Order
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxOrder))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&order); err != nil || decoder.More() {
			cause := cmp.Or(err, errors.New("more follows it"))
			fail(w, http.StatusBadRequest, fmt.Sprintf(`the body must be one JSON object such as {"key":"192.0.2.1","duration":"1h"}: %.200v`, cause))
			return
		}
		reply, err := do(order)
		answer(w, reply, err)
	}}
}

var (
	errUnsaved = errors.New("took effect, but is not saved, so a restart would undo it")
	errNoRule  = errors.New("no such rule")
)

func answer[T any](w http.ResponseWriter, reply T, err error) {
	switch {
	case err == nil:
		write(w, http.StatusOK, reply)
	case errors.Is(err, errUnsaved):
		fail(w, http.StatusInsufficientStorage, err.Error())
	case errors.Is(err, engine.ErrNoPolicy), errors.Is(err, errNoRule):
		fail(w, http.StatusNotFound, err.Error())
	default:
		fail(w, http.StatusBadRequest, err.Error())
	}
}

func fail(w http.ResponseWriter, status int, message string) { write(w, status, failure{message}) }

func write[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

// policies returns the policy of that name, or all of them for "".
func (b Backend) policies(name string) ([]metrics.Policy, error) {
	all := metrics.Policies(b.Engine)
	if name == "" {
		return all, nil
	}
	if i := slices.IndexFunc(all, func(p metrics.Policy) bool { return p.Name == name }); i >= 0 {
		return all[i : i+1], nil
	}
	var names []string
	for _, p := range all {
		names = append(names, p.Name)
	}
	return nil, fmt.Errorf("%w: %.200q; loaded: %s", engine.ErrNoPolicy, name, someNames(names))
}

func someNames(names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), namesShown)] {
		shown = append(shown, strconv.Quote(name))
	}
	if len(names) > namesShown {
		shown = append(shown, "and more, which `status` lists")
	}
	return cmp.Or(strings.Join(shown, ", "), "none")
}

func limit(query url.Values, usual, most int) (int, error) {
	return number(query, "limit", usual, 1, most)
}

func number(query url.Values, name string, usual, least, most int) (int, error) {
	text := query.Get(name)
	if text == "" {
		return usual, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s cannot be %.20q; it is from %d to %d", name, text, least, most)
	}
	return n, nil
}
