// Package browser starts a headless Chromium or Firefox that can reach only loopback.
package browser

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// lifetime ends a test that waits for something the page never shows.
const lifetime = 2 * time.Minute

// Start returns the context of a tab in a new profile, for chromedp.Do and
// chromedp.Run. Names under .test resolve to 127.0.0.1, and no others resolve.
func Start(t testbed.T, extra ...chromedp.ExecAllocatorOption) context.Context {
	t.Helper()
	return startFor(t, lifetime, extra...)
}

func startFor(t testbed.T, lifetime time.Duration, extra ...chromedp.ExecAllocatorOption) context.Context {
	t.Helper()
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testbed.Program(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.StartTimeout(lifetime),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		// Chromium refuses to start as root with its sandbox on.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}, extra)
	ctx, expire := context.WithTimeout(context.Background(), lifetime)
	t.Cleanup(expire)
	ctx, end := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(end)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("starting Chromium: %v", err)
	}
	return ctx
}
