package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	clientTimeout = 30 * time.Second
	// maxReply is well above the longest list of bans.
	maxReply = 64 << 20
)

// ErrToken means that the listener wants another token.
var ErrToken = errors.New("the token is missing or wrong")

// Client calls the API of a running process, on its admin listener or on Caddy's admin endpoint.
type Client struct {
	// Address is "host:port", "unix/<path>" or a URL.
	Address string
	Token   string
}

// Get reads a route, such as "status", into reply.
func (c Client) Get(ctx context.Context, route string, query url.Values, reply any) error {
	return c.call(ctx, http.MethodGet, route+"?"+query.Encode(), nil, reply)
}

// Post sends an order to a route, such as "ban", and reads the answer into reply.
func (c Client) Post(ctx context.Context, route string, order Order, reply any) error {
	body, err := json.Marshal(order)
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, route, body, reply)
}

func (c Client) call(ctx context.Context, method, route string, body []byte, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	if strings.Contains(c.Address, "@") && !strings.HasPrefix(c.Address, "unix/") { // other errors repeat the address
		return errors.New("the admin address takes no user or password; leave out all up to its @")
	}
	base, transport := c.locate()
	req, err := http.NewRequestWithContext(ctx, method, base+prefix+route, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("%q is not an address; write <host>:<port>, unix/<path> or a URL", c.Address)
	}
	req.Header.Set("Content-Type", "application/json")
	if transport.DialContext == nil {
		req.Header.Set("Origin", req.URL.Scheme+"://"+req.URL.Host) // for Caddy's enforce_origin
	}
	if token := strings.TrimSpace(c.Token); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("no answer from %s (%w); is ccguard running, and is that its admin address?", c.Address, err)
	}
	defer resp.Body.Close()

	decoder := json.NewDecoder(io.LimitReader(resp.Body, maxReply))
	var refusal failure
	switch {
	case resp.StatusCode == http.StatusUnauthorized:
		return ErrToken
	case resp.StatusCode == http.StatusOK && decoder.Decode(reply) == nil:
		return nil
	case resp.StatusCode != http.StatusOK && decoder.Decode(&refusal) == nil && refusal.Error != "":
		return errors.New(refusal.Error)
	}
	return fmt.Errorf("%s answered %d, but not as ccguard's API does; is that its admin address?", c.Address, resp.StatusCode)
}

// locate also reads the forms that Caddy's admin address takes: "tcp/host:port",
// ":port", and a socket's mode after "|".
func (c Client) locate() (base string, transport *http.Transport) {
	transport = &http.Transport{DisableKeepAlives: true}
	if path, unix := strings.CutPrefix(c.Address, "unix/"); unix {
		path, _, _ = strings.Cut(path, "|")
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}
		return "http://127.0.0.1", transport
	}
	if strings.Contains(c.Address, "://") {
		return strings.TrimSuffix(c.Address, "/"), transport
	}
	address := strings.TrimPrefix(c.Address, "tcp/")
	if host, port, err := net.SplitHostPort(address); err == nil {
		address = net.JoinHostPort(cmp.Or(host, "localhost"), port)
	}
	return "http://" + address, transport
}
