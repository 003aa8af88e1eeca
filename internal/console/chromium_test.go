package console_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/leasegate/leasegate/internal/testenv"
)

// tab is a page in Chromium. An uncaught exception or a breach of the page's policy fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WindowSize(1280, 900), chromedp.StartTimeout(2*time.Minute))
	patient, giveUp := context.WithTimeout(context.Background(), 5*time.Minute)
	browser, quit := chromedp.NewExecAllocator(patient, options...)
	ctx, closeTab := chromedp.NewContext(browser)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleException || message.Type == chromedp.ConsoleError && message.Source != "network" {
				t.Errorf("the page reports: %s", message.Text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		quit()
		giveUp()
		<-done
	})
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) visit(url string) { b.t.Helper(); b.do(chromedp.Navigate(url)) }

func (b tab) keys(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

// value is empty while the tab is between two pages.
func (b tab) value(expression string) string {
	value, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return value
}

func (b tab) await(condition string) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			b.t.Logf("the page says:\n%s", b.value("document.body.innerText"))
		}
	}()
	testenv.Eventually(b.t, condition, func() bool { return b.value("!!("+condition+")") == "true" })
	held = true
}

// see waits until the element of a selector shows each text.
func (b tab) see(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf("!document.querySelector('[aria-busy]') && document.querySelector(%q).innerText.includes(%q)", selector, text))
	}
}

// press reaches a link or a button with the Tab key alone, and presses Enter.
func (b tab) press(label string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...(document.querySelector('dialog') ?? document).querySelectorAll('a, button:enabled')].some(e => e.innerText.startsWith(%q))", label))
	for range 100 {
		if strings.HasPrefix(b.value("document.activeElement.matches('a, button') && document.activeElement.innerText"), label) {
			b.keys(kb.Enter)
			return
		}
		b.keys(kb.Tab)
	}
	b.t.Fatalf("the Tab key does not reach %q", label)
}

func (b tab) signIn(token string) {
	b.t.Helper()
	b.await("document.activeElement.name === 'token'")
	b.keys(token + kb.Enter)
}

// search uses the / shortcut. Unlike a keyboard, chromedp types the slash even though the page has taken it.
func (b tab) search(text string) { b.t.Helper(); b.keys("/" + kb.Backspace + text + kb.Enter) }
