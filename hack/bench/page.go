package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/chromedp/chromedp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/hack/test/browser"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// scalePage times the web page in a browser that is open already.
func (b *bench) scalePage(ctx context.Context) error {
	// The CLI is built on first use, which is not to be timed.
	if _, err := fleet.Program("flotilla"); err != nil {
		return err
	}
	window, err := browser.Start(ctx, 1600, 1000)
	if err != nil {
		return err
	}
	defer window.Close()
	var first, changes times
	for range b.repeats {
		began := time.Now()
		address, stop, err := browser.Serve(b.fleet.Kubeconfig)
		if err != nil {
			return err
		}
		err = errors.Join(window.Do(chromedp.Navigate(address)), window.Await("footer .pager", "Bundles"))
		first = append(first, time.Since(began))
		if err == nil {
			err = b.changesShown(ctx, window, &changes)
		}
		if b.profile != "" {
			err = errors.Join(err, window.Screenshot(filepath.Join(b.profile, "page.png")))
		}
		stop()
		if err != nil {
			return err
		}
	}
	b.report.limit(
		"the page's first screen, from starting flotilla ui; the slowest",
		first.percentile(100).Seconds(),
		2,
		"%.2f s",
	)
	b.report.limit(
		"a change on it, from the answer to its write; the slowest", changes.percentile(100).Seconds(), 1, "%.2f s",
	)
	b.report.note("medians", fmt.Sprint(first, " and ", changes))
	return nil
}

// changesShown suspends and resumes Bundles, which moves each to the top of the screen and back.
func (b *bench) changesShown(ctx context.Context, window *browser.Browser, took *times) error {
	bundles, err := b.api.Bundles("").List(ctx, metav1.ListOptions{Limit: 5})
	if err != nil {
		return err
	}
	steps := []struct{ patch, shown string }{
		{`{"spec":{"suspend":true}}`, "Suspended"},
		{`{"spec":{"suspend":null}}`, "Ready"},
	}
	for _, bundle := range bundles.Items {
		client := b.api.Bundles(bundle.Namespace)
		for _, step := range steps {
			_, err := client.Patch(ctx, bundle.Name, types.MergePatchType, []byte(step.patch), metav1.PatchOptions{})
			if err != nil {
				return err
			}
			began := time.Now()
			if err := window.Await("tbody tr:first-child .state", step.shown); err != nil {
				return err
			}
			*took = append(*took, time.Since(began))
		}
	}
	return nil
}
