package web

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A browser is one tab of a Chromium of its own. Anything in its console fails the test, as a
// breach of the content security policy would be, but for the status of a request.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(tarrytest.Server(t, "chromium")), chromedp.WindowSize(1200, 900),
		chromedp.DisableGPU, chromedp.StartTimeout(tarrytest.Patience), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.NoSandbox) // which needs root to have installed it, and not to run it
	allocator, stop := chromedp.NewExecAllocator(t.Context(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stop()
		listening.Wait()
	})
	tarrytest.Must(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			} else if message.Source != "network" {
				t.Errorf("the console says: %v", message)
			}
		}
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, tarrytest.Patience)
	defer cancel()
	tarrytest.Must(b.t, chromedp.Do(ctx, steps...))
}

func (b browser) open(url string) { b.do(chromedp.Navigate(url)) }

// await waits until an expression, which may fail meanwhile, is true.
func (b browser) await(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(tarrytest.Patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("document.readyState === 'complete' && Boolean("+expression+")")); holds {
			return
		}
	}
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("location.href + '\\n' + document.body.innerText"))
	b.t.Fatalf("gave up waiting for %s (%v) at %s", expression, err, text)
}

// see waits until an element shows each text, with any white space as one space.
func (b browser) see(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf(`document.querySelector(%q).innerText.replace(/\s+/g, " ").includes(%q)`, selector, text))
	}
}

// tabTo presses Tab until the focus is on a control whose text or label begins so.
func (b browser) tabTo(name string) {
	b.t.Helper()
	isNamed := fmt.Sprintf(`(e => e.matches("a, button, input") && (e.ariaLabel ?? e.innerText).startsWith(%q))`, name)
	b.await(`[...document.querySelectorAll("*")].some(` + isNamed + `)`)
	for range 300 {
		found, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](isNamed+"(document.activeElement)"))
		tarrytest.Must(b.t, err)
		if found {
			return
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.t.Fatalf("the keyboard does not reach %q", name)
}

// choose uses a link or a button by keyboard, after typing any text, and waits for the next page.
func (b browser) choose(name string, typed ...string) {
	b.t.Helper()
	b.tabTo(name)
	b.await("window.left = true")
	b.do(chromedp.KeyEvent(strings.Join(typed, "") + kb.Enter))
	b.await("!window.left")
}
