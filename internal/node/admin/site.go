package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ccguard/ccguard/internal/node/metrics"
)

//go:embed dashboard
var embedded embed.FS

// contentPolicy lets the dashboard load only its own files, and forbids it to
// turn any string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// NewSite returns all that the admin listener serves: the API, /metrics and the
// dashboard. token returns the token of the moment, or "" for none.
func NewSite(b Backend, token func() string) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.NewCollector(b.Engine, b.Health),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	dashboard, _ := fs.Sub(embedded, "dashboard") // fails only for a malformed name

	mux := http.NewServeMux()
	mux.Handle(prefix, withToken(token, NewAPI(b)))
	mux.Handle("/metrics", withToken(token, sameOrigin(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))))
	// The dashboard's files hold no data, and must load in order to ask for the token.
	mux.Handle("/", http.FileServerFS(dashboard))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		harden(w.Header())
		if token() == "" && !addressedLocally(r) {
			fail(w, http.StatusForbidden, "without a token, this listener answers only to localhost or a loopback address as Host")
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func harden(h http.Header) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
}

// addressedLocally defeats DNS rebinding, by which another site points its own
// name at this machine. With a token there is no need: that site lacks it.
func addressedLocally(r *http.Request) bool {
	if _, unix := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); unix {
		return true
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || ip.IsLoopback()
}

func withToken(token func() string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if want := token(); want != "" {
			scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			// Digests have one length, so the time taken does not tell the token's.
			// HTTP cannot carry the line end that a token read from a file may have.
			a, b := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(strings.TrimSpace(want)))
			if subtle.ConstantTimeCompare(a[:], b[:]) != 1 || given == "" || !strings.EqualFold(scheme, "Bearer") {
				w.Header().Set("WWW-Authenticate", `Bearer realm="ccguard"`)
				fail(w, http.StatusUnauthorized, "the token is missing or wrong")
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// sameOrigin refuses what a browser sends on behalf of another site. Unlike
// http.CrossOriginProtection, it refuses reads too.
func sameOrigin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if foreign(r) {
			fail(w, http.StatusForbidden, "requests from other sites are refused")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func foreign(r *http.Request) bool {
	// The browser's own word comes first, since a proxy may have rewritten Host.
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	u, err := url.Parse(origin)
	return origin != "" && (err != nil || u.Host == "" || !strings.EqualFold(u.Host, r.Host))
}
