package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
)

// lastLook is how long a Bundle gets whose turn comes when the time is up, which is enough to read it.
const lastLook = 2 * time.Second

// worstFirst orders the exit codes of a wait for several Bundles.
var worstFirst = []int{exitError, exitNo, exitTimeout, exitGate}

// awaitAll waits for one Bundle after another, all within the one timeout. Its exit code is that of the worst answer.
func (w *waiter) awaitAll(ctx context.Context, refs []hub.Ref) error {
	if w.until == "" {
		return nil
	}
	if len(refs) == 1 {
		return w.await(ctx, refs[0])
	}
	deadline := time.Now().Add(w.timeout)
	var codes []int
	var causes []error
	for _, ref := range refs {
		one := *w
		if w.timeout != 0 {
			one.timeout = max(time.Until(deadline).Round(time.Second), min(w.timeout, lastLook))
		}
		err := one.await(ctx, ref)
		answer, isAnswer := errors.AsType[*exit](err)
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case isAnswer:
			codes = append(codes, answer.code)
			causes = append(causes, answer.cause)
		default:
			codes = append(codes, w.errorCode)
			causes = append(causes, err)
		}
	}
	fmt.Fprintf(w.ErrOut, "%s: %d of %s\n", w.until, len(refs)-len(codes), view.Count(len(refs), "Bundle"))
	for _, code := range worstFirst {
		if slices.Contains(codes, code) {
			return exitWith(code, errors.Join(causes...))
		}
	}
	return nil
}
