//go:build long

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// browser is one tab of headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
	// downloads is the folder that gets what the tab saves.
	downloads string
}

func openBrowser(t *testing.T) browser {
	profile, downloads := t.TempDir(), t.TempDir()
	must(t, os.Mkdir(filepath.Join(profile, "Default"), 0o700))
	preferences := body{"download": body{"default_directory": downloads}}
	must(t, os.WriteFile(filepath.Join(profile, "Default", "Preferences"), []byte(preferences.String()), 0o600))
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(needProgram(t, "chromium", "chromium-browser", "google-chrome")), chromedp.UserDataDir(profile),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.DisableGPU)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stopWaiting := context.WithTimeout(context.Background(), 3*patience)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, _ = chromedp.NewContext(ctx)
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // It lets the browser finish with its profile, if it is still there.
		stopBrowser()
		stopWaiting()
	})
	b := browser{t: t, ctx: ctx, downloads: downloads}
	b.beDesktop()
	return b
}

func (b browser) beDesktop() { b.do(chromedp.EmulateViewport(1400, 1115)) }

func (b browser) bePhone() { b.do(chromedp.EmulateViewport(390, 844)) }

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, actions...))
}

// visit loads an address afresh, even if only its fragment is new.
func (b browser) visit(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(address))
}

func (b browser) evaluate(format string, args ...any) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	must(b.t, err)
	return text
}

// await waits until accept takes the value of an expression.
func (b browser) await(expression, wish string, accept func(value string) bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		value := b.evaluate("%s", expression)
		if accept(value) {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s is %.2000q, want %s", expression, value, wish)
		}
	}
}

// until waits until a condition holds in the page.
func (b browser) until(format string, args ...any) {
	b.t.Helper()
	b.await(fmt.Sprintf(format, args...), "true", func(value string) bool { return value == "true" })
}

// expect fails unless a condition holds in the page now.
func (b browser) expect(format string, args ...any) {
	b.t.Helper()
	if b.evaluate(format, args...) != "true" {
		b.t.Errorf("this does not hold: "+format, args...)
	}
}

// see waits until the element is visible and shows each of texts.
func (b browser) see(selector string, texts ...string) {
	b.t.Helper()
	shown := fmt.Sprintf("document.querySelector(%[1]q)?.checkVisibility() && document.querySelector(%[1]q).innerText", selector)
	for _, text := range texts {
		b.await(shown, text, func(value string) bool { return strings.Contains(value, text) })
	}
}

// awaitPoll returns once the page has shown an answer that it asked for after this call.
func (b browser) awaitPoll() {
	b.t.Helper()
	b.until("refreshes > %s + 1", b.evaluate("refreshes"))
}

func (b browser) enter(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b browser) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		b.do(chromedp.KeyEvent(key))
	}
}

// tabTo presses Tab until an element that matches has the focus.
func (b browser) tabTo(selector string) {
	b.t.Helper()
	for range 40 {
		if b.press("\t"); b.evaluate("document.activeElement.matches(%q)", selector) == "true" {
			return
		}
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

func (b browser) search(text string) {
	b.t.Helper()
	b.evaluate("(byId('search').value = %q, byId('search').dispatchEvent(new Event('input')))", text)
	b.until("answered.search === %q", text)
}

// photograph saves the window in the folder TROUPE_SCREENSHOTS, if that is set.
func (b browser) photograph(name string) {
	b.t.Helper()
	if folder := os.Getenv("TROUPE_SCREENSHOTS"); folder != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o644))
	}
}
