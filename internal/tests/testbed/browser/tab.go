package browser

import (
	"context"
	"fmt"
	"strings"

	"github.com/chromedp/chromedp"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// Tab uses a page as a person would, and fails its test at any error.
type Tab struct {
	t   testbed.T
	ctx context.Context
	// pointer is where the last click was.
	pointer *[2]float64
}

// Size is a screen's, in CSS pixels.
type Size struct{ Width, Height int64 }

// The sizes that pages are tested at.
var (
	Desktop = Size{1200, 900}
	Phone   = Size{360, 700}
)

// Open starts a browser.
func Open(t testbed.T) Tab {
	t.Helper()
	return Tab{t, Start(t), new([2]float64)}
}

// For returns the same tab for a subtest.
func (b Tab) For(t testbed.T) Tab { return Tab{t, b.ctx, b.pointer} }

func (b Tab) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("Chromium: %v", err)
	}
}

// Resize changes the screen.
func (b Tab) Resize(s Size) { b.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(s.Width, s.Height))) }

// Go loads a page, with the pointer out of its way.
func (b Tab) Go(url string) {
	b.must(chromedp.Do(b.ctx, chromedp.MouseEvent("mouseMoved", 0, 0), chromedp.Navigate(url)))
}

// Reload loads the page again.
func (b Tab) Reload() { b.must(chromedp.Do(b.ctx, chromedp.Reload())) }

// Eval returns the value of an expression, or of its promise, as a string.
func (b Tab) Eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)", chromedp.EvalAwaitPromise))
	b.must(err)
	return text
}

// with evaluates an expression of e, the selected element. It returns "" if that is not on show.
func (b Tab) with(selector, expression string) string {
	b.t.Helper()
	return b.Eval(fmt.Sprintf(`(e => e?.checkVisibility() ? (%s) : "")(document.querySelector(%q))`, expression, selector))
}

func (b Tab) shows(selector, text string) bool {
	return strings.Contains(b.with(selector, "e.innerText"), text)
}

// Sees waits until an element shows a text.
func (b Tab) Sees(selector, text string) {
	b.t.Helper()
	var last string
	defer func() {
		if !strings.Contains(last, text) {
			b.t.Logf("waiting for %q, %s showed %q", text, selector, last)
		}
	}()
	testbed.Eventually(b.t, selector, func() bool {
		last = b.with(selector, "e.innerText")
		return strings.Contains(last, text)
	})
}

// tryClick reports whether it hit the element, which a page may replace or move at any time.
func (b Tab) tryClick(selector string) bool {
	b.t.Helper()
	spot := b.with(selector, `e.scrollIntoView({block: "center"}), (r => (r.x + r.width/2) + " " + (r.y + r.height/2))(e.getBoundingClientRect())`)
	if _, err := fmt.Sscan(spot, &b.pointer[0], &b.pointer[1]); err != nil {
		return false
	}
	b.Eval(fmt.Sprintf(`(window.hit = false, addEventListener("click", e => hit = !!e.target.closest(%q), {capture: true, once: true}))`, selector))
	b.ClickAgain()
	return b.Eval("window.hit") == "true"
}

// Click waits for an element, and clicks it with the mouse.
func (b Tab) Click(selector string) {
	b.t.Helper()
	testbed.Eventually(b.t, selector, func() bool { return b.tryClick(selector) })
}

// ClickAgain clicks whatever is now where the last click was.
func (b Tab) ClickAgain() {
	x, y := b.pointer[0], b.pointer[1]
	b.must(chromedp.Do(b.ctx, chromedp.MouseEvent("mouseMoved", x, y), chromedp.MouseClickXY(x, y)))
}

// ClickUntil is Click for a page that passes over hasty clicks. It goes on until another element shows a text.
func (b Tab) ClickUntil(selector, other, text string) {
	b.t.Helper()
	testbed.Eventually(b.t, other+" to show "+text, func() bool { return b.shows(other, text) || b.tryClick(selector) && b.shows(other, text) })
}

// ClickUntilGone is ClickUntil for an element that a click hides.
func (b Tab) ClickUntilGone(selector string) {
	b.t.Helper()
	testbed.Eventually(b.t, selector+" to go", func() bool { return b.tryClick(selector) && b.with(selector, "true") == "" })
}

// Enter replaces the text of a field, and presses Enter.
func (b Tab) Enter(selector, text string) {
	b.t.Helper()
	testbed.Eventually(b.t, selector, func() bool { return b.with(selector, `e.value = "", true`) != "" })
	b.must(chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS(selector), text+"\r")))
}
