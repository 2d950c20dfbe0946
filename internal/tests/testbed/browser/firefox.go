package browser

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

//go:embed firefox.js
var firefoxPreferences string

// firefox is driven by Marionette, which is WebDriver as JSON over TCP.
type firefox struct {
	conn net.Conn
	in   *bufio.Reader
	sent int
}

func startFirefox(t testbed.T) Window {
	t.Helper()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Logf("Firefox called %s, which is refused", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	profile, addr := t.TempDir(), testbed.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	testbed.WriteFile(t, filepath.Join(profile, "user.js"), strings.NewReplacer("{port}", port, "{proxy}", proxy.Listener.Addr().String()).Replace(firefoxPreferences))
	process := testbed.Start(t, testbed.Command{
		Path: testbed.Program(t, "firefox-esr"),
		Args: []string{"--headless", "--no-remote", "--marionette", "--remote-allow-system-access", "--profile", profile},
		Env:  []string{"MOZ_REMOTE_SETTINGS_DEVTOOLS=1", "MOZ_CRASHREPORTER_DISABLE=1"},
	})
	process.WaitLog("Listening on port " + port)
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatalf("Firefox: %v", err)
	}
	f := &firefox{conn: conn, in: bufio.NewReader(conn)}
	if _, err = f.receive(); err == nil { // its greeting
		_, err = f.call("WebDriver:NewSession", `{"pageLoadStrategy":"none","unhandledPromptBehavior":"ignore"}`)
	}
	if err != nil {
		t.Fatalf("Firefox: %v", err)
	}
	t.Cleanup(func() {
		// Killed, it would leave its other processes writing to the profile as that is removed.
		if _, err := f.call("Marionette:Quit", `{"flags":["eForceQuit"]}`); err == nil {
			_ = process.Wait()
		}
		conn.Close()
	})
	return f
}

// receive reads a message, which is its length, a colon and JSON.
func (f *firefox) receive() ([]byte, error) {
	if err := f.conn.SetDeadline(time.Now().Add(lifetime)); err != nil {
		return nil, err
	}
	var length int
	if _, err := fmt.Fscanf(f.in, "%d:", &length); err != nil {
		return nil, err
	}
	message := make([]byte, length)
	_, err := io.ReadFull(f.in, message)
	return message, err
}

func (f *firefox) call(command, parameters string) (json.RawMessage, error) {
	f.sent++
	message := fmt.Sprintf("[0,%d,%q,%s]", f.sent, command, parameters)
	if _, err := fmt.Fprintf(f.conn, "%d:%s", len(message), message); err != nil {
		return nil, err
	}
	text, err := f.receive()
	var answer [4]json.RawMessage // type, id, error, result
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	if err == nil && string(answer[2]) != "null" {
		err = fmt.Errorf("%s: %.300s", command, answer[2])
	}
	return answer[3], err
}

func value[T string | []byte](result json.RawMessage, err error) (T, error) {
	var r struct{ Value *T }
	if err == nil {
		err = json.Unmarshal(result, &r)
	}
	if err == nil && r.Value != nil {
		return *r.Value, nil
	}
	var none T
	return none, errors.Join(errors.New("no value"), err)
}

func quote(s string) string {
	text, _ := json.Marshal(s) // any string has a JSON form
	return string(text)
}

func (f *firefox) Eval(expression string) (string, error) {
	return value[string](f.call("WebDriver:ExecuteScript", `{"args":[],"script":`+quote("return String("+expression+")")+"}"))
}

// inBrowser is Eval in the browser's own window.
func (f *firefox) inBrowser(expression string) (string, error) {
	if _, err := f.call("Marionette:SetContext", `{"value":"chrome"}`); err != nil {
		return "", err
	}
	text, err := f.Eval(expression)
	_, backErr := f.call("Marionette:SetContext", `{"value":"content"}`)
	return text, errors.Join(err, backErr)
}

func (f *firefox) Visit(url string) error {
	_, err := f.call("WebDriver:Navigate", `{"url":`+quote(url)+"}")
	return err
}

func (f *firefox) Reload() error {
	_, err := f.inBrowser("window.setTimeout(() => window.BrowserCommands.reload())")
	return err
}

func (f *firefox) Answer(yes bool) bool {
	command := "WebDriver:DismissAlert"
	if yes {
		command = "WebDriver:AcceptAlert"
	}
	_, err := f.call(command, "{}")
	return err == nil
}

func (f *firefox) TabAndEnter() error {
	_, err := f.call("WebDriver:PerformActions", `{"actions":[{"type":"key","id":"keys","actions":[
		{"type":"keyDown","value":"\ue004"},{"type":"keyUp","value":"\ue004"},{"type":"pause","duration":50},
		{"type":"keyDown","value":"\ue006"},{"type":"keyUp","value":"\ue006"}]}]}`)
	return err
}

func (f *firefox) Tabs() (int, error) {
	n, err := f.inBrowser("window.gBrowser.tabs.length")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(n)
}

func (f *firefox) Focus() error {
	_, err := f.inBrowser("window.gBrowser.selectTabAtIndex(0)")
	return err
}

func (f *firefox) Forget() error {
	_, err := f.inBrowser("Services.cookies.removeAll()")
	return err
}

// Emulate sizes the page's own frame, since a window cannot be as narrow as a phone.
func (f *firefox) Emulate(s Size, dark bool) error {
	_, err := f.inBrowser(fmt.Sprintf(`[window.gBrowser.selectedBrowser.style.cssText = "max-width: %dpx; max-height: %dpx",
		Services.prefs.setIntPref("layout.css.prefers-color-scheme.content-override", %t ? 0 : 1)]`, s.Width, s.Height, dark))
	return err
}

func (f *firefox) DisableScripts() error {
	_, err := f.inBrowser(`Services.prefs.setBoolPref("javascript.enabled", false)`)
	return err
}

func (f *firefox) Screenshot() ([]byte, error) {
	return value[[]byte](f.call("WebDriver:TakeScreenshot", `{"full":false}`))
}
