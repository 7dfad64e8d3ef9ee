package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// These bound the checks that run at once, in one namespace and in all.
	checksPerNamespace, checksInAll = 2, 8
	checkWait, checkTime            = 5 * time.Second, 20 * time.Second
)

// CheckCharts renders a Bundle's charts for its members, and writes nothing. Each failure says why a chart cannot be
// rendered. Each warning says why that could not be found out, for a cause that may pass with no edit of the Bundle.
func (p *Previewer) CheckCharts(ctx context.Context, b *v1alpha1.Bundle) (failures, warnings []string, _ error) {
	leave, err := p.enterDryRun(ctx, b.Namespace)
	if err != nil {
		return nil, nil, err
	}
	defer leave()
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	t := p.newTrial(ctx, *b)
	decided, err := t.decide()
	if err != nil {
		return nil, []string{message.Shorten(err.Error())}, nil
	}
	for _, problem := range decided.Problems {
		switch problem.Reason {
		case v1alpha1.ReasonRenderFailed, v1alpha1.ReasonSourceInvalid:
			return []string{problem.Message}, nil, nil
		case v1alpha1.ReasonSourceUnavailable, v1alpha1.ReasonAwaitingPromotion:
			return nil, []string{problem.Message}, nil
		}
	}
	placed := slices.DeleteFunc(decided.Assignments, func(a *assignment.Assignment) bool { return !a.Placed })
	// Sources and images have been read by now, and only charts need a member.
	if len(placed) == 0 && len(b.Spec.Charts) == 0 {
		return nil, nil, nil
	}
	if len(placed) == 0 {
		return nil, []string{"the Bundle would be placed on no member"}, nil
	}
	if len(placed) > maxExamined {
		warnings = append(warnings, fmt.Sprintf("only the first %d members were tried", maxExamined))
		placed = placed[:maxExamined]
	}
	for i, err := range t.renderAll(placed, &decided.Status) {
		if err == nil {
			continue
		}
		text := placed[i].Member.Name + ": " + message.Shorten(err.Error())
		if isRenderFailure(err) {
			failures = append(failures, text)
		} else {
			warnings = append(warnings, text)
		}
	}
	return failures, warnings, nil
}

// enterDryRun waits for a place among the dry runs that ask members.
func (p *Previewer) enterDryRun(ctx context.Context, namespace string) (leave func(), _ error) {
	waiting, stopWaiting := context.WithTimeout(ctx, checkWait)
	defer stopWaiting()
	leave, err := p.checks.Enter(waiting, namespace, 1)
	if err != nil {
		return nil, apierrors.NewTooManyRequests("too many dry runs are under way; try again", 1)
	}
	// Members may take long to answer, which must not hold up the namespace's large writes.
	budget.RequestOf(ctx).Leave()
	return leave, nil
}

// renderAll returns, for each assignment, why it could not be rendered, or nil.
func (t *trial) renderAll(assignments []*assignment.Assignment, status *v1alpha1.BundleStatus) []error {
	errs := make([]error, len(assignments))
	var group errgroup.Group
	group.SetLimit(parallelMembers)
	for i, a := range assignments {
		group.Go(func() error {
			errs[i] = t.renderOne(a, status)
			return nil
		})
	}
	_ = group.Wait() // Each member's error is in its place.
	return errs
}

func (t *trial) renderOne(a *assignment.Assignment, status *v1alpha1.BundleStatus) error {
	if a.Idle() {
		return errors.New(plan.Entry(status, a.Member.Name).Message)
	}
	connection := t.connections[a.Member.Name]
	cluster, err := connection.get()
	if err != nil {
		return err
	}
	defer connection.close()
	_, done, err := t.renderer.Render(t.ctx, cluster, a, t.templates.Find(a.Owner, a.TemplateDigest))
	done()
	return t.judgeRender(err)
}

// renderFailure is an error that is the fault of the Bundle, and that trying again will not end.
type renderFailure struct{ error }

func isRenderFailure(err error) bool {
	_, is := errors.AsType[renderFailure](err)
	return is
}

// judgeRender returns the error of a render, as a renderFailure if it is one.
func (t *trial) judgeRender(err error) error {
	if err == nil {
		return nil
	}
	if late := t.timedOut(); late != nil {
		return late
	}
	_, interrupted := errors.AsType[prepare.Interrupted](err)
	_, inRecord := errors.AsType[*prepare.RecordError](err)
	refusal, refused := errors.AsType[*release.Refusal](err)
	switch {
	case interrupted, inRecord, errors.Is(err, budget.ErrTooSlow):
		return err
	case refused && refusal.Reason != v1alpha1.ReasonRenderFailed:
		return err
	case t.hasDependencies:
		// The chart may need a kind or an object that a dependency is yet to deliver.
		return err
	}
	return renderFailure{err}
}
