package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var commitOrDigest = regexp.MustCompile(`^([0-9a-f]{7,40}|sha256:[0-9a-f]{64})$`)

// commitWait is the wait until one Bundle has come to a commit, or to one that descends from it.
type commitWait struct {
	*waiter
	ref hub.Ref
	// request is the number of the refresh that this wait has asked for. mayAsk is false if that is forbidden.
	request int64
	mayAsk  bool
	// askedAt has the commits that the sources were at when the hub was last asked about ancestry.
	askedAt []string
}

// awaitCommit returns nil once the Bundle's latest revision has the commit.
func (w *waiter) awaitCommit(ctx context.Context, ref hub.Ref) error {
	c := &commitWait{waiter: w, ref: ref, mayAsk: true}
	var answer error
	err := w.hub.Follow(ctx, ref, func(b *v1alpha1.Bundle) bool {
		w.last = b
		var reached bool
		reached, answer = c.hasReached(ctx, b)
		return reached || answer != nil
	}, w.stillWaiting)
	err = errors.Join(err, answer)
	if errors.Is(err, context.DeadlineExceeded) && w.last != nil {
		w.showBundle(ctx, w.last)
		return exitWith(w.timeoutCode, fmt.Errorf("%s has not come to commit %s after %s", ref, w.commit, w.timeout))
	}
	return err
}

// hasReached returns an error if the Bundle will not come to the commit unless somebody acts.
func (c *commitWait) hasReached(ctx context.Context, b *v1alpha1.Bundle) (bool, error) {
	if len(b.Spec.Sources) == 0 {
		return false, fmt.Errorf("%s has no spec.sources, and so comes to no commit", c.ref)
	}
	var commits []string
	for _, source := range b.Status.Sources {
		commits = append(commits, source.Commit)
	}
	if slices.ContainsFunc(commits, c.isWanted) {
		return true, nil
	}
	if c.mayAsk && (c.request == 0 || !slices.Equal(commits, c.askedAt)) {
		c.askedAt = commits
		reached, err := c.ask(ctx)
		if reached || err != nil {
			return reached, err
		}
	}
	if c.isStuck(b) {
		c.showBundle(ctx, b)
		return false, exitWith(exitNo, fmt.Errorf("%s does not take commit %s", c.ref, c.commit))
	}
	if c.stopAtGates && movesOnlyByHand(b) {
		fmt.Fprintf(c.ErrOut, "%s comes to commit %s only by a promotion:\n  %s promote %s\n",
			c.ref, c.commit, c.program, c.ref.Args())
		return false, exitWith(exitGate, nil)
	}
	return false, nil
}

// movesOnlyByHand reports whether a Bundle gets no other commit until a person promotes one.
func movesOnlyByHand(b *v1alpha1.Bundle) bool {
	from := b.Spec.PromoteFrom
	isRequested := b.Status.Promotion != nil && b.Status.Promotion.Requested != nil
	if from == nil || from.Automatic || isRequested || b.Status.ObservedGeneration < b.Generation {
		return false
	}
	// A source with an exact ref takes no promotion, and its commit may still be on its way.
	return !slices.ContainsFunc(artifact.Readings(&b.Spec.Content), func(r artifact.Reading) bool {
		return !r.IsPromoted(b) && r.PinFor(b.Status.SourcePins, b.Status.Revision) == nil
	})
}

func (c *commitWait) isWanted(commit string) bool { return strings.HasPrefix(commit, c.commit) }

// ask has the hub tell whether the Bundle is past the commit. The first time, it has the sources looked up too.
func (c *commitWait) ask(ctx context.Context) (reached bool, _ error) {
	var dryRun []string
	if c.request != 0 {
		dryRun = []string{metav1.DryRunAll}
	}
	answer, err := c.askUntilAnswered(ctx, dryRun)
	if apierrors.IsForbidden(err) {
		c.mayAsk = false
		c.warn("you may not refresh %s, so this waits for exactly that commit, and not for a later one", c.ref)
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if c.request == 0 {
		c.request = answer.Request
	}
	return answer.Revision != 0, nil
}

// askUntilAnswered outlasts a restart of the server, and a repository that is down.
func (c *commitWait) askUntilAnswered(ctx context.Context, dryRun []string) (answer *v1alpha1.Refresh, err error) {
	const pause = 5 * time.Second
	err = wait.PollUntilContextCancel(ctx, pause, true, func(ctx context.Context) (bool, error) {
		answer, err = c.hub.Refresh(ctx, c.ref, &v1alpha1.Refresh{Commit: c.commit}, dryRun...)
		if apierrors.IsServiceUnavailable(err) {
			c.stillWaiting(err)
			return false, nil
		}
		return true, err
	})
	return answer, err
}

// isStuck goes by a bad commit only if it is the wanted one, or is still the newest after the refresh.
// The wanted commit may be its fix.
func (c *commitWait) isStuck(b *v1alpha1.Bundle) bool {
	isNewest := c.request != 0 && hasRefreshed(b, c.request)
	return slices.ContainsFunc(b.Status.Sources, func(source v1alpha1.SourceStatus) bool {
		switch {
		case view.Stalls(source.Failure):
			return isNewest || c.isWanted(source.Failure.Commit)
		case source.Held != nil:
			return isNewest || c.isWanted(source.Held.Commit)
		case source.Waiting != "":
			// That is the commit which follow.paused keeps out.
			return isNewest || c.isWanted(source.Waiting)
		}
		return false
	})
}
