// Package browser looks at the page of flotilla ui with a real, headless Chromium.
package browser

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// patience is how long one step may take.
const patience = time.Minute

// Page is a running flotilla ui.
type Page struct {
	// Address is the one that it has printed.
	Address string
	// Process can be sent signals, to make it hang.
	Process *os.Process
	// Stop ends it, and waits for that.
	Stop func()
}

// Serve is Launch for a caller that needs only the address, and a way to stop.
func Serve(kubeconfig string, flags ...string) (address string, stop func(), _ error) {
	page, err := Launch(kubeconfig, flags...)
	if err != nil {
		return "", nil, err
	}
	return page.Address, page.Stop, nil
}

// Launch runs flotilla ui as the user of a kubeconfig.
func Launch(kubeconfig string, flags ...string) (*Page, error) {
	program, err := fleet.Program("flotilla")
	if err != nil {
		return nil, err
	}
	command := exec.Command(program, append([]string{"ui"}, flags...)...) //nolint:noctx // Stop ends it.
	command.Env = fleet.KubectlEnv(kubeconfig)
	command.Stderr = os.Stderr
	out, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	stop := sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait() // It was killed.
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		stop()
		return nil, fmt.Errorf("flotilla ui prints no address: %w", err)
	}
	address := strings.TrimSpace(strings.TrimPrefix(line, "Open "))
	return &Page{Address: address, Process: command.Process, Stop: stop}, nil
}

// Browser is one window of a browser.
type Browser struct {
	ctx context.Context
	// Close closes the window. Closing the first ends the browser, and waits for that.
	Close func()

	mu       sync.Mutex
	problems []string
}

// Start returns a browser that can reach nothing but 127.0.0.1.
func Start(ctx context.Context, width, height int64) (*Browser, error) {
	path, err := fleet.Tool("chromium", "")
	if err != nil {
		return nil, err
	}
	// The library turns the sandbox off for root, who cannot have it, and for nobody else.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("hide-scrollbars", true),
	)
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(ctx), options...)
	b, err := openWindow(ctx, width, height)
	if err != nil {
		stop()
		return nil, fmt.Errorf("starting %s: %w", path, err)
	}
	closeWindow := b.Close
	b.Close = func() {
		closeWindow()
		stop()
	}
	return b, nil
}

// NewWindow opens another window of the same browser. Both are visible, and share the browser's connections.
func (b *Browser) NewWindow(width, height int64) (*Browser, error) {
	return openWindow(b.ctx, width, height)
}

func openWindow(ctx context.Context, width, height int64) (*Browser, error) {
	ctx, closeWindow := chromedp.NewContext(ctx)
	b := &Browser{ctx: ctx, Close: closeWindow}
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err == nil {
				b.noteProblem(message)
			}
		}
	}()
	if err := b.Do(chromedp.EmulateViewport(width, height)); err != nil {
		closeWindow()
		return nil, err
	}
	return b, nil
}

func (b *Browser) noteProblem(message chromedp.ConsoleMessage) {
	// A request that fails is no fault of the page, which has to cope with a server that has gone.
	isOfRequest := message.Source == "network" || strings.Contains(message.String(), "WebSocket connection to")
	if !message.IsException() && (message.Type != "error" || isOfRequest) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.problems = append(b.problems, message.String())
}

// Problems returns the errors of scripts so far, and what the content policy has refused.
func (b *Browser) Problems() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.problems)
}

// Run takes one step, and returns its result.
func Run[Result any](b *Browser, step chromedp.Action[Result]) (Result, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, step)
}

// Do takes steps that have no result.
func (b *Browser) Do(steps ...chromedp.Action[chromedp.Void]) error {
	_, err := Run(b, chromedp.Steps(steps...))
	return err
}

// Text returns what the elements of a selector show, with single spaces.
func (b *Browser) Text(selector string) (string, error) {
	const script = `[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ")`
	text, err := Run(b, chromedp.Evaluate[string](fmt.Sprintf(script, selector)))
	return strings.Join(strings.Fields(text), " "), err
}

// Await waits until the elements of a selector show some texts, in that order.
func (b *Browser) Await(selector string, texts ...string) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		shown, err := b.Text(selector)
		rest, found := shown, err == nil
		for i := 0; found && i < len(texts); i++ {
			_, rest, found = strings.Cut(rest, texts[i])
		}
		if found {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("%s shows %q, want %q", selector, shown, texts), err)
		}
	}
}

// Screenshot writes what the window shows to a PNG file.
func (b *Browser) Screenshot(path string) error {
	picture, err := Run(b, chromedp.CaptureScreenshot())
	if err != nil {
		return err
	}
	return os.WriteFile(path, picture, 0o644) //nolint:gosec // It is for all to see.
}
