package bundle

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/controller/background"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxPromotionChain bounds the search for a cycle.
const maxPromotionChain = 100

// promoting is what the decisions of one Bundle remember of its promotions.
type promoting struct {
	// supplies are those of the upstream revisions that the last decision has asked for.
	supplies map[supplyKey]*artifact.Supply

	// confirmation asks the Bundle's repositories about one promotion, which confirms stands for.
	// Its result is their refusal, or nil. An outage is its error, and is tried again soon.
	confirmation background.Job[*artifact.Failure]
	confirms     string
	// askAgainAt is when a refusal ends, because the commit may have been merged since.
	askAgainAt time.Time
}

type supplyKey struct {
	upstream types.UID
	revision int64
}

// prospectOf says where a Bundle stands with the one that it promotes from. If a promotion is due, its repositories
// have confirmed it. pending is true while they are being asked.
func (c *Controller) prospectOf(ctx context.Context, s *snapshot, now time.Time) (_ artifact.Prospect, pending bool) {
	prospect := artifact.Survey(s.bundle, c.upstreamOf(ctx, s), now)
	due, state, owner := prospect.Due, &s.promoting, plan.OwnerOf(s.bundle)
	subject := ""
	if due != nil {
		refreshes := s.bundle.Status.Refresh.String()
		subject = fmt.Sprint(s.bundle.Generation, s.bundle.Status.Revision, refreshes, due.Offer.ID, due.User)
	}
	refusalHasEnded := !state.askAgainAt.IsZero() && !now.Before(state.askAgainAt)
	if subject != state.confirms || refusalHasEnded {
		state.confirmation.Stop()
		*state = promoting{supplies: state.supplies, confirms: subject}
	}
	if due == nil {
		return prospect, false
	}
	bundle := s.bundle
	answer := state.confirmation.Poll(c.jobs, owner, func(ctx context.Context) (*artifact.Failure, error) {
		refusal := c.onDemand.Confirm(ctx, bundle, &due.Offer, due.User == "")
		if refusal != nil && refusal.Reason == v1alpha1.ReasonSourceUnavailable {
			return nil, refusal
		}
		return refusal, nil
	})
	switch {
	case answer == nil:
		return prospect, true
	case answer.Err != nil:
		return prospect.Refusing(answer.Err), false
	case answer.Result == nil:
		return prospect, false
	}
	if state.askAgainAt.IsZero() {
		state.askAgainAt = now.Add(artifact.PolicyOf(bundle).Interval.Duration)
	}
	c.decisions.AddAfter(owner, state.askAgainAt.Sub(now))
	return prospect.Refusing(answer.Result), false
}

func (c *Controller) upstreamOf(ctx context.Context, s *snapshot) artifact.Upstream {
	known := s.promoting.supplies
	s.promoting.supplies = nil
	from, promotes := artifact.UpstreamOf(s.bundle)
	if !promotes {
		return artifact.Upstream{}
	}
	s.promoting.supplies = map[supplyKey]*artifact.Supply{}
	upstream := c.cache.bundle(from)
	supply := func(number int64) (_ *artifact.Supply, err error) {
		key := supplyKey{upstream: upstream.UID, revision: number}
		found := known[key]
		if found == nil {
			found, err = c.readSupply(ctx, upstream, number)
		}
		if err != nil {
			c.decisions.AddAfter(plan.OwnerOf(s.bundle), roomRecheck)
			return nil, err
		}
		s.promoting.supplies[key] = found
		return found, nil
	}
	return artifact.Upstream{Bundle: upstream, Cycle: c.promotesFromItself(s.bundle), Supply: supply}
}

func (c *Controller) readSupply(
	ctx context.Context, upstream *v1alpha1.Bundle, number int64,
) (*artifact.Supply, error) {
	revision, err := history.Get(ctx, c.Hub.FederationV1alpha1(), upstream, number)
	if err != nil {
		return nil, err
	}
	return artifact.SupplyOf(upstream, revision)
}

func (c *Controller) promotesFromItself(bundle *v1alpha1.Bundle) bool {
	own := plan.OwnerOf(bundle)
	for range maxPromotionChain {
		from, promotes := artifact.UpstreamOf(bundle)
		if !promotes || from == own {
			return promotes
		}
		bundle = c.cache.bundle(from)
	}
	return false
}

// enqueuePromoters has the Bundles that promote from one decided again. After an edit it goes on to those that
// promote from them, because the edit may make or break a cycle.
func (c *Controller) enqueuePromoters(owner manifest.Owner, edited bool, seen sets.Set[manifest.Owner]) {
	for _, promoter := range c.cache.concernedWith(topic{upstream: owner}) {
		if seen.Has(promoter) {
			continue
		}
		c.decisions.Add(promoter)
		if edited {
			c.enqueuePromoters(promoter, true, seen.Insert(promoter))
		}
	}
}
