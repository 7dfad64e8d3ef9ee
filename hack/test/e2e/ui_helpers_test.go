package e2e

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/flotilla-dev/flotilla/hack/test/browser"
)

var screenshots = flag.String("ui.screenshots", "", "a folder for pictures of each screen of the web page")

const (
	deskWidth    = 1360
	phoneWidth   = 375
	windowHeight = 800
)

// visitor is somebody at the page of a hub of their own.
type visitor struct {
	*hub
	*browser.Browser
	namespace string
	page      *browser.Page
	// ownsPage is false for a window that shows the page of another.
	ownsPage bool
}

// serve starts the page anew, as the user of a kubeconfig, and opens it.
func (v *visitor) serve(t *testing.T, kubeconfig string, flags ...string) {
	t.Helper()
	v.stop()
	page, err := browser.Launch(kubeconfig, flags...)
	must(t, err)
	v.page = page
	v.ownsPage = true
	v.open(t, "")
}

func (v *visitor) stop() {
	if v.ownsPage {
		v.page.Stop()
	}
}

// inNewWindow returns the same visitor in another window, which is open until the test ends.
func (v *visitor) inNewWindow(t *testing.T) *visitor {
	t.Helper()
	window, err := v.NewWindow(deskWidth, windowHeight)
	must(t, err)
	t.Cleanup(func() {
		window.Close()
		if problems := window.Problems(); len(problems) > 0 {
			t.Errorf("the console of another window has %q", problems)
		}
	})
	return &visitor{hub: v.hub, Browser: window, namespace: v.namespace, page: v.page}
}

func (v *visitor) open(t *testing.T, path string) {
	t.Helper()
	must(t, v.Do(chromedp.Navigate(v.page.Address+path)))
}

func (v *visitor) sees(t *testing.T, selector string, texts ...string) {
	t.Helper()
	must(t, v.Await(selector, texts...))
}

func (v *visitor) lacks(t *testing.T, selector string) {
	t.Helper()
	eventually(t, func() error {
		shown, err := v.Text(selector)
		if shown != "" {
			return fmt.Errorf("%s shows %q", selector, shown)
		}
		return err
	})
}

// holds checks that an expression of JavaScript is true.
func (v *visitor) holds(t *testing.T, expression, otherwise string) {
	t.Helper()
	isTrue, err := browser.Run(v.Browser, chromedp.Evaluate[bool](expression))
	must(t, err)
	if !isTrue {
		t.Error(otherwise)
	}
}

// press gives an element the focus and presses Enter, so each step also shows that it needs no mouse.
func (v *visitor) press(t *testing.T, selector string) {
	t.Helper()
	must(t, v.Do(chromedp.Focus(chromedp.CSS(selector), chromedp.NodeVisible), chromedp.KeyEvent(kb.Enter)))
}

// choose picks the first option of a list that begins with a letter, by typing that.
func (v *visitor) choose(t *testing.T, name, letter string) {
	t.Helper()
	list := chromedp.CSS("select[name=" + name + "]")
	must(t, v.Do(chromedp.Focus(list, chromedp.NodeVisible), chromedp.KeyEvent(letter)))
}

// confirm presses a button, and says yes to its question.
func (v *visitor) confirm(t *testing.T, action string, question ...string) {
	t.Helper()
	v.press(t, `.title [data-action*="/`+action+`?"]`)
	v.sees(t, "dialog", question...)
	v.screenshot(t, "confirm-"+action)
	must(t, v.Do(chromedp.KeyEvent(kb.Tab+kb.Enter)))
	v.lacks(t, "dialog")
}

// picture checks that a screen has kept all text as text, and that it fits a phone and a desk.
func (v *visitor) picture(t *testing.T, name string) {
	t.Helper()
	const isText = `!document.querySelector("main img, main script") && document.title !== "owned" &&
  !document.body.innerText.includes("\u202e")`
	v.holds(t, isText, "a text has become markup on the screen "+name)
	const fits = `[document.documentElement, ...document.querySelectorAll(".card, .banner, .review, .pipeline")]
  .every((box) => box.scrollWidth <= box.clientWidth + 1)`
	for _, width := range []int64{phoneWidth, deskWidth} {
		must(t, v.Do(chromedp.EmulateViewport(width, windowHeight)))
		v.holds(t, fits, fmt.Sprintf("the screen %s is wider than %d pixels", name, width))
		if *screenshots != "" {
			height, err := browser.Run(v.Browser, chromedp.Evaluate[int64]("document.documentElement.scrollHeight"))
			must(t, err)
			must(t, v.Do(chromedp.EmulateViewport(width, height)))
			v.screenshot(t, fmt.Sprint(name, "-", width))
			must(t, v.Do(chromedp.EmulateViewport(width, windowHeight)))
		}
	}
}

func (v *visitor) screenshot(t *testing.T, name string) {
	t.Helper()
	if *screenshots != "" {
		must(t, v.Screenshot(filepath.Join(*screenshots, name+".png")))
	}
}
