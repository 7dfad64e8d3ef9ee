package apply

import (
	"context"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// dropOtherManagers ends earlier managers' claims on our fields, and returns the object's
// latest known state. The object is applied whether or not that succeeds.
func (s *syncer) dropOtherManagers(ctx context.Context, t *task, applied *member.Object) *member.Object {
	result := applied
	_, err := s.withFreshest(ctx, t, applied, false, func(ctx context.Context, t *task, live *member.Object) (outcome, error) {
		if live == nil || live.UID != applied.UID {
			return outcome{}, nil
		}
		patched, err := s.disown(ctx, t, live)
		// If somebody else wrote in between, the result is not taken for our own, so that it is examined for drift.
		if err == nil && live == applied {
			result = patched
		}
		return outcome{}, err
	})
	if err != nil {
		s.event(true, "AdoptionIncomplete", t.ID, "earlier managers keep their claims until its next change: "+describe(t.ID, err))
	}
	return result
}

// disown makes an object behave as if we had created it. A client that does not apply is credited with all defaults too.
func (s *syncer) disown(ctx context.Context, t *task, live *member.Object) (*member.Object, error) {
	content, err := s.contentOf(ctx, t, live)
	if err != nil {
		return nil, err
	}
	defaults, _, err := s.sortExtras(ctx, t, content, drift.OthersOnly(content))
	if err != nil {
		return nil, err
	}
	if patch := drift.Disown(content, defaults); patch != nil {
		return t.Merge(ctx, patch)
	}
	return live, nil
}

// sortExtras asks the member, with a dry run, which extras it would fill in by itself.
func (s *syncer) sortExtras(ctx context.Context, t *task, content map[string]any, extras []drift.Extra) (defaults, others []drift.Extra, err error) {
	if len(extras) == 0 {
		return nil, nil, nil
	}
	tried, err := t.TryPatch(ctx, drift.Trial(content, drift.Remove(content, extras)))
	if refused(err) && !stale(err) {
		return nil, extras, nil
	} else if err != nil {
		return nil, nil, err
	}
	result, err := s.contentOf(ctx, t, tried)
	if err != nil {
		return nil, nil, err
	}
	for _, extra := range extras {
		if extra.IsDefault(result) {
			defaults = append(defaults, extra)
		} else {
			others = append(others, extra)
		}
	}
	return defaults, others, nil
}

// undeclaredKey identifies the policy for undeclared fields. It is empty if they are kept.
func (s *syncer) undeclaredKey() string {
	if s.Undeclared == nil || s.Undeclared.Mode == v1alpha1.UndeclaredKeep {
		return ""
	}
	return string(s.Undeclared.Mode) + " " + strings.Join(s.Undeclared.Managers, " ")
}

// findUndeclared returns the fields that the Bundle does not set and one of the policy's managers does, and the object's content if there are any.
func (s *syncer) findUndeclared(ctx context.Context, t *task, live *member.Object) ([]drift.Extra, map[string]any, error) {
	managers := v1alpha1.DefaultUndeclaredManagers()
	if s.Undeclared != nil {
		managers = s.Undeclared.Managers
	}
	whole, err := s.withBody(ctx, t, live)
	if err != nil || !slices.ContainsFunc(whole.Managers(), func(manager string) bool { return drift.Matches(managers, manager) }) {
		return nil, nil, err
	}
	content, err := s.contentOf(ctx, t, whole)
	if err != nil {
		return nil, nil, err
	}
	_, extras, err := s.sortExtras(ctx, t, content, drift.Undeclared(t.want.Content(), content, t.ignored(), managers))
	return extras, content, err
}

// describeUndeclared is what an adoption says of such fields, in every mode.
func (s *syncer) describeUndeclared(ctx context.Context, t *task, live *member.Object) string {
	extras, _, err := s.findUndeclared(ctx, t, live)
	if err != nil || len(extras) == 0 {
		return ""
	}
	if s.Undeclared != nil && s.Undeclared.Mode == v1alpha1.UndeclaredRemove {
		return "it loses what the Bundle does not declare: " + drift.DescribeExtras(extras)
	}
	return "it keeps what the Bundle does not declare: " + drift.DescribeExtras(extras)
}

// handleUndeclared reports or removes the undeclared fields of an object that is otherwise as declared, and has the outcome given.
func (s *syncer) handleUndeclared(ctx context.Context, t *task, live *member.Object, result outcome) (outcome, error) {
	e, key := &t.memory.examined, s.undeclaredKey()
	if key == "" {
		e.undeclaredKey, e.undeclared = "", ""
		return result, nil
	}
	removes := s.Undeclared.Mode == v1alpha1.UndeclaredRemove && s.Halt == ""
	if e.undeclaredKey != key || removes && e.undeclared != "" {
		extras, content, err := s.findUndeclared(ctx, t, live)
		if err != nil {
			return outcome{}, err
		}
		if e.undeclaredKey, e.undeclared = key, ""; len(extras) > 0 {
			e.undeclared = drift.DescribeExtras(extras)
		}
		if removes && len(extras) > 0 {
			return s.repair(t, e.undeclared, func() (outcome, error) {
				return s.removeUndeclared(ctx, t, drift.Patch(content, drift.Remove(content, extras)))
			})
		}
	}
	if e.undeclared == "" || result.state == v1alpha1.StateFailed {
		return result, nil
	}
	return outcome{
		state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonFieldsUndeclared,
		message: e.undeclared + " is not in the Bundle; declare it, remove it in the member, or add it to spec.drift.ignore",
	}, nil
}

func (s *syncer) removeUndeclared(ctx context.Context, t *task, patch []byte) (outcome, error) {
	if err := s.mayWrite(); err != nil {
		return outcome{}, err
	}
	live, err := t.Patch(ctx, patch)
	if err != nil {
		return outcome{}, err
	}
	s.cluster.Observe(live)
	err = s.examine(ctx, t, live)
	t.memory.examined.undeclaredKey, t.memory.examined.undeclared = s.undeclaredKey(), ""
	return outcomeOf(t.memory.examined.verdict), err
}
