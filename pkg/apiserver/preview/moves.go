package preview

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Moves returns how the next decision about a stored Bundle would change its places and shares, if no gate were
// closed. The warnings name those gates, and what would stall the Bundle. It writes nothing.
func (p *Previewer) Moves(ctx context.Context, b *v1alpha1.Bundle) (_ []v1alpha1.Move, warnings []string, _ error) {
	leave, err := p.enterDryRun(ctx, b.Namespace)
	if err != nil {
		return nil, nil, err
	}
	defer leave()
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	t := p.newTrial(ctx, *b)
	decided, err := t.decide()
	if ctx.Err() != nil {
		// A member that has not finished its count looks like one that has no room.
		why := "the members have not counted their room within " + timeLimit.String()
		return nil, nil, apierrors.NewTimeoutError(why, 0)
	}
	if err != nil {
		return nil, nil, err
	}
	return plan.MovesBetween(&b.Status, &decided.Status), warningsOf(decided), nil
}

func warningsOf(decided *plan.Plan) (warnings []string) {
	for _, problem := range slices.Concat(decided.Problems, decided.Gates[:min(len(decided.Gates), maxExamined)]) {
		warnings = append(warnings, problem.Reason+": "+problem.Message)
	}
	return warnings
}
