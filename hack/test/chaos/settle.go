package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (r *run) violations() []string { return slices.Concat(r.ledger.verdict(), r.audit.verdict()) }

// settle ends a round: it heals the fleet, approves what is held, and waits until all is as in the model.
func (r *run) settle(ctx context.Context) error {
	if err := errors.Join(r.healAll(ctx), r.mendApps(ctx)); err != nil {
		return err
	}
	if len(r.apps) > 0 {
		if err := r.mendSources(ctx); err != nil {
			return err
		}
	}
	var state hubState
	err := persist(ctx, func() (err error) {
		if len(r.violations()) > 0 {
			return nil
		}
		if state, err = r.readHub(ctx); err != nil {
			return err
		}
		if err := r.unblock(ctx, state); err != nil {
			return err
		}
		return r.compare(ctx, state)
	})
	var have holdings
	if err == nil && len(r.violations()) == 0 {
		if have, err = r.survey(ctx); err == nil {
			err = errors.Join(r.journal.CatchUp(ctx), failure("the fleet did not stay at rest", r.model.differences(have)))
		}
	}
	if err = errors.Join(err, failure("a safety rule was broken", r.violations())); err != nil {
		return fmt.Errorf("%w\n%s%s", err, statuses(state.bundles), statuses(state.apps))
	}
	r.note("at rest: %d Bundles, %d objects, of which %d foreign", len(r.model.bundles), len(have), len(r.model.foreign))
	return r.beginRound(ctx, have)
}

// unblock does all that the hub waits for a person to do.
func (r *run) unblock(ctx context.Context, state hubState) error {
	err := errors.Join(r.approveHeld(ctx, state), r.approveRestored(ctx, state))
	if len(r.apps) == 0 {
		return err
	}
	for _, a := range r.apps {
		if state.apps[a.name] == nil && !a.deleted {
			return fmt.Errorf("the app %s is missing from the hub", a.name)
		}
	}
	return errors.Join(err, r.mendRecords(ctx, state), r.followPromotion(ctx, state.apps[productionApp]), r.reviveApps(ctx))
}

// compare fails unless the hub and the members are as in the model.
func (r *run) compare(ctx context.Context, state hubState) error {
	found := slices.Concat(r.model.hubDifferences(r.namespace, state), r.appsAtRest(ctx, state))
	have, err := r.survey(ctx)
	if err != nil {
		return err
	}
	return failure("the fleet differs from the model", append(found, r.model.differences(have)...))
}

// beginRound takes the fleet at rest as the ground for the next steps.
func (r *run) beginRound(ctx context.Context, have holdings) error {
	for _, b := range r.model.bundles {
		b.good = maps.Clone(b.delivers())
	}
	r.takenImage = r.images[len(r.images)-1]
	r.promotionInDoubt = false
	r.ledger.beginRound(r.model, have)
	r.audit.beginRound()
	return r.copyRecords(ctx)
}

func failure(what string, details []string) error {
	if len(details) == 0 {
		return nil
	}
	return fmt.Errorf("%s:\n  %s", what, strings.Join(details, "\n  "))
}

func statuses(bundles map[string]*v1alpha1.Bundle) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(bundles)) {
		status := bundles[name].Status
		// These are long, or repeat the rest.
		status.Conditions, status.Events, status.SourcePins, status.VersionPins = nil, nil, nil, nil
		raw, _ := yaml.Marshal(status) // It was decoded a moment ago.
		fmt.Fprintf(&text, "--- status of %s\n%s", name, raw)
	}
	return text.String()
}
