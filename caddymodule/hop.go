package caddymodule

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"golang.org/x/net/http/httpguts"
)

const hopName = moduleName + "_hop"

// hop is the part of hop.Caddyfile that Caddy's own directives cannot express.
// It undoes what reverse_proxy would change in a request and its response, so
// that neither the proxy in front nor the application notices a server between them.
type hop struct {
	// Replaces the server's addresses. A Caddyfile cannot take a whole address from
	// one variable: `bind` drops a port, and a site's address must fit the request's Host.
	Listen string `json:"listen"`
}

func (*hop) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers." + hopName, New: func() caddy.Module { return new(hop) }}
}

func parseHop(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	var result hop
	if h.Next(); !h.AllArgs(&result.Listen) {
		return nil, h.Errf("write `%s <host:port>` or `%[1]s unix/<path>`", hopName)
	}
	return &result, nil
}

func (h *hop) Provision(ctx caddy.Context) error {
	if strings.HasPrefix(h.Listen, "/") {
		h.Listen = "unix/" + h.Listen
	}
	address, err := caddy.ParseNetworkAddress(h.Listen)
	if err != nil || address.StartPort == 0 && !address.IsUnixNetwork() && !address.IsFdNetwork() {
		return fmt.Errorf("%.70q is not an address to listen on; write <host>:<port>, such as 127.0.0.1:8081, or unix/<path>", h.Listen)
	}
	if server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server); ok {
		server.Listen = []string{h.Listen}
	}
	return nil
}

// hopHeaders are those that reverse_proxy writes. It does not see one under its lower-case name.
var hopHeaders = map[string]string{
	"X-Forwarded-For": "x-forwarded-for", "X-Forwarded-Proto": "x-forwarded-proto", "X-Forwarded-Host": "x-forwarded-host",
}

func (*hop) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	out, target := *r, *r.URL
	out.URL, out.Header = &target, maps.Clone(r.Header)
	keepSpelling(&target, r.RequestURI)

	// A client could name X-Real-IP here, to have it removed after the proxy has set it.
	if delete(out.Header, "Connection"); httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		out.Header.Set("Connection", "Upgrade")
	}
	// Any other peer's headers are replaced as usual, since the application believes them.
	if trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool); trusted {
		for name, hidden := range hopHeaders {
			out.Header[hidden], out.Header[name] = r.Header[name], nil // nil tells reverse_proxy to add none
		}
	}
	w.Header().Del("Server") // reverse_proxy leaves it on a 101
	return next.ServeHTTP(hopWriter{&caddyhttp.ResponseWriterWrapper{ResponseWriter: w}}, &out)
}

// keepSpelling has u sent as it was received. Go encodes a path afresh if it has
// a byte such as | or {, and in doing so turns its %2F into a slash.
func keepSpelling(u *url.URL, received string) {
	path, _, _ := strings.Cut(received, "?")
	if u.RawPath == "" || u.RawPath == u.EscapedPath() {
		return
	}
	if path == u.RawPath && !strings.HasPrefix(path, "//") {
		u.Opaque = path
		return
	}
	// An opaque //a would be sent as a host, so here only the odd bytes are encoded.
	var escaped strings.Builder
	for _, c := range []byte(u.RawPath) {
		if c == '%' || c == '/' {
			escaped.WriteByte(c)
		} else {
			escaped.WriteString(url.PathEscape(string([]byte{c})))
		}
	}
	u.RawPath = escaped.String()
}

// hopWriter leaves a response with the application's own headers.
type hopWriter struct {
	*caddyhttp.ResponseWriterWrapper
}

func (w hopWriter) WriteHeader(status int) {
	header := w.Header()
	if via := header["Via"]; len(via) > 0 && strings.HasSuffix(via[0], " Caddy") {
		header["Via"] = via[1:]
	}
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil // or Go would guess one, which may be HTML
	}
	w.ResponseWriterWrapper.WriteHeader(status)
}

var (
	_ caddy.Provisioner           = (*hop)(nil)
	_ caddyhttp.MiddlewareHandler = (*hop)(nil)
)
