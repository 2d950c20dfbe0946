// Package download keeps the lists that come from URLs up to date, and the last
// good copy of each on disk.
package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/ccguard/ccguard/internal/requests/lists"
)

const (
	// timeout covers a whole download. The largest list needs about 1 MiB a second.
	timeout      = 2 * time.Minute
	maxRedirects = 5
)

// client keeps no connection, since downloads are hours apart.
var client = &http.Client{
	Timeout:       timeout,
	CheckRedirect: checkRedirect,
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer") // it would tell the next server the URL's secrets
	switch {
	case len(via) > maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	case lists.IsLoopback(next.URL) && !lists.IsLoopback(via[len(via)-1].URL):
		return errors.New("a server elsewhere may not redirect to this machine")
	}
	if err := lists.CheckURL(next.URL.String()); err != nil {
		return fmt.Errorf("redirected, and %w", err)
	}
	return nil
}

// version is how a server names the text that it sent.
type version struct {
	ETag         string `json:"etag,omitempty"`
	LastModified string `json:"last_modified,omitempty"`
}

// fetch downloads a list and puts it in force. It returns no text if the list still has the given version.
func fetch(ctx context.Context, c *http.Client, list *lists.List, have version) (text []byte, got version, err error) {
	defer func() { err = withoutQuotations(err) }()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, list.URL(), nil)
	if err != nil {
		return nil, have, err
	}
	req.Header.Set("User-Agent", "ccguard")
	if have.ETag != "" {
		req.Header.Set("If-None-Match", have.ETag)
	}
	if have.LastModified != "" {
		req.Header.Set("If-Modified-Since", have.LastModified)
	}
	resp, err := c.Do(req)
	if err != nil {
		return nil, have, err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusNotModified && have != version{}:
		return nil, have, nil
	case resp.StatusCode != http.StatusOK:
		return nil, have, fmt.Errorf("the server answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	case resp.ContentLength > lists.MaxSize:
		return nil, have, lists.ErrTooLarge
	}
	if text, err = io.ReadAll(io.LimitReader(resp.Body, lists.MaxSize+1)); err != nil {
		return nil, have, fmt.Errorf("the download broke off: %w", err)
	}
	if err := list.Accept(text); err != nil {
		return nil, have, err
	}
	return text, version{resp.Header.Get("ETag"), resp.Header.Get("Last-Modified")}, nil
}

var quotation = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// withoutQuotations makes an error fit for a log. What it quotes is the URL, or a server's text that may repeat it.
func withoutQuotations(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(quotation.ReplaceAllString(err.Error(), "…"))
}

// Once downloads each list that has a URL, and stores nothing.
func Once(ctx context.Context, all []*lists.List) error {
	errs := make([]error, len(all))
	var running sync.WaitGroup
	for i, list := range all {
		if list.URL() != "" {
			running.Go(func() {
				if _, _, err := fetch(ctx, client, list, version{}); err != nil {
					errs[i] = fmt.Errorf("downloading %s: %w", list.Name(), err)
				}
			})
		}
	}
	running.Wait()
	return errors.Join(errs...)
}
