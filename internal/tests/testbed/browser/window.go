package browser

import (
	"context"
	"slices"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// Window is what a visitor can do in either browser. No method waits for a page
// to load. Names under .test and .localhost are 127.0.0.1.
type Window interface {
	Visit(url string) error
	// Eval returns the value of an expression as a string. It fails while the page is being replaced.
	Eval(expression string) (string, error)
	// Reload presses the browser's own button.
	Reload() error
	// Answer answers the browser's question, and reports whether it had asked one.
	Answer(yes bool) (asked bool)
	// TabAndEnter presses those two keys.
	TabAndEnter() error
	// Tabs counts the open tabs, and Focus returns to the first.
	Tabs() (int, error)
	Focus() error
	// Forget drops the cookies, and the history where its length matters.
	Forget() error
	// Emulate sets the screen and its colours.
	Emulate(s Size, dark bool) error
	// DisableScripts turns off those of the pages that follow. Eval still works.
	DisableScripts() error
	// Screenshot returns a PNG.
	Screenshot() ([]byte, error)
}

// Windows starts each browser that visitors are tested in.
var Windows = map[string]func(testbed.T) Window{"Chromium": startChromium, "Firefox": startFirefox}

type chromium struct{ ctx context.Context }

func startChromium(t testbed.T) Window {
	t.Helper()
	c := chromium{startFor(t, 5*lifetime, chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND"))}
	if _, err := chromedp.Call(c.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "deny"}); err != nil {
		t.Fatalf("Chromium: %v", err)
	}
	return c
}

func (c chromium) Visit(url string) error {
	_, err := chromedp.Call(c.ctx, page.Navigate, page.NavigateParams{URL: url})
	return err
}

func (c chromium) Eval(expression string) (string, error) {
	return chromedp.Run(c.ctx, chromedp.Evaluate[string]("String("+expression+")"))
}

func (c chromium) Reload() error {
	_, err := chromedp.Call(c.ctx, page.Reload, page.ReloadParams{})
	return err
}

// Answer has nothing to answer: Chromium sends a form again without asking.
func (chromium) Answer(bool) bool { return false }

func (c chromium) TabAndEnter() error {
	return chromedp.Do(c.ctx, chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter))
}

func (c chromium) Tabs() (int, error) {
	all, err := chromedp.Call(c.ctx, target.GetTargets, target.GetTargetsParams{})
	if err != nil {
		return 0, err
	}
	return len(slices.DeleteFunc(all.TargetInfos, func(i *target.Info) bool { return i.Type != "page" })), nil
}

func (c chromium) Focus() error {
	_, err := chromedp.Call(c.ctx, page.BringToFront, struct{}{})
	return err
}

func (c chromium) Forget() error {
	_, err := chromedp.Call(c.ctx, network.ClearBrowserCookies, struct{}{})
	if err == nil {
		_, err = chromedp.Call(c.ctx, page.ResetNavigationHistory, struct{}{})
	}
	return err
}

func (c chromium) Emulate(s Size, dark bool) error {
	scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: "light"}
	if dark {
		scheme.Value = "dark"
	}
	_, err := chromedp.Call(c.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{scheme}})
	if err == nil {
		_, err = chromedp.Call(c.ctx, emulation.SetDeviceMetricsOverride,
			emulation.SetDeviceMetricsOverrideParams{Width: s.Width, Height: s.Height, DeviceScaleFactor: 1, Mobile: s == Phone})
	}
	return err
}

func (c chromium) DisableScripts() error {
	_, err := chromedp.Call(c.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	return err
}

func (c chromium) Screenshot() ([]byte, error) {
	shot, err := chromedp.Call(c.ctx, page.CaptureScreenshot, page.CaptureScreenshotParams{})
	if err != nil {
		return nil, err
	}
	return shot.Data, nil
}
