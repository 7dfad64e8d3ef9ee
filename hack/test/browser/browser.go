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

// Serve runs flotilla ui as the user of a kubeconfig until stop is called, and returns the address that it prints.
func Serve(kubeconfig string, flags ...string) (address string, stop func(), err error) {
	program, err := fleet.Program("flotilla")
	if err != nil {
		return "", nil, err
	}
	command := exec.Command(program, append([]string{"ui"}, flags...)...) //nolint:noctx // stop ends it.
	command.Env, command.Stderr = fleet.KubectlEnv(kubeconfig), os.Stderr
	out, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return "", nil, err
	}
	stop = sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait() // It was killed.
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		stop()
		return "", nil, fmt.Errorf("flotilla ui prints no address: %w", err)
	}
	return strings.TrimSpace(strings.TrimPrefix(line, "Open ")), stop, nil
}

// Browser has one tab.
type Browser struct {
	ctx context.Context
	// Close ends the browser, and waits for that.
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
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(ctx), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("hide-scrollbars", true),
	)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &Browser{ctx: ctx, Close: func() {
		closeTab()
		stop()
	}}
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Type == "error" && message.Source != "network") {
				b.mu.Lock()
				b.problems = append(b.problems, message.String())
				b.mu.Unlock()
			}
		}
	}()
	if err := b.Do(chromedp.EmulateViewport(width, height)); err != nil {
		b.Close()
		return nil, fmt.Errorf("starting %s: %w", path, err)
	}
	return b, nil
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
	text, err := Run(b, chromedp.Evaluate[string](fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ")`, selector)))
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
		} else if time.Now().After(deadline) {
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
