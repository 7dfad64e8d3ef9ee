package apply

import (
	"context"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// managers deals with the other field managers of an object: their claims on our fields, and the fields that they add.
type managers struct{ *scope }

// dropOthers ends earlier managers' claims on our fields, and returns the object's
// latest known state. The object is applied whether or not that succeeds.
func (m *managers) dropOthers(ctx context.Context, t *task, applied *member.Object) *member.Object {
	result := applied
	disown := func(ctx context.Context, t *task, live *member.Object) (outcome, error) {
		if live == nil || live.UID != applied.UID {
			return outcome{}, nil
		}
		patched, err := m.disown(ctx, t, live)
		// If somebody else wrote in between, the result is not taken for our own, so that it is examined for drift.
		if err == nil && live == applied {
			result = patched
		}
		return outcome{}, err
	}
	if _, err := m.withFreshest(ctx, t, applied, false, disown); err != nil {
		m.warn("AdoptionIncomplete", t.ID,
			"earlier managers keep their claims until its next change: "+describe(t.ID, err))
	}
	return result
}

// disown makes an object behave as if we had created it.
// A client that does not apply is credited with all defaults too, so those claims go as well.
func (m *managers) disown(ctx context.Context, t *task, live *member.Object) (*member.Object, error) {
	content, err := m.contentOf(ctx, t, live)
	if err != nil {
		return nil, err
	}
	defaults, _, err := m.sortExtras(ctx, t, content, drift.OthersOnly(content))
	if err != nil {
		return nil, err
	}
	// A controller's claim is all that keeps its field from the next apply, even if it has set the default.
	defaults = slices.DeleteFunc(defaults, func(e drift.Extra) bool {
		return e.IsControlled(t.ID.GroupKind(), content)
	})
	if patch := drift.Disown(content, defaults); patch != nil {
		return t.Merge(ctx, patch)
	}
	return live, nil
}

// sortExtras asks the member, with a dry run, which extras it would fill in by itself.
func (m *managers) sortExtras(
	ctx context.Context, t *task, content map[string]any, extras []drift.Extra,
) (defaults, others []drift.Extra, err error) {
	if len(extras) == 0 {
		return nil, nil, nil
	}
	tried, err := t.TryPatch(ctx, drift.Trial(content, drift.Remove(content, extras)))
	if refused(err) && !stale(err) {
		return nil, extras, nil
	}
	if err != nil {
		return nil, nil, err
	}
	result, err := m.contentOf(ctx, t, tried)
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
func (m *managers) undeclaredKey() string {
	if m.Undeclared == nil || m.Undeclared.Mode == v1alpha1.UndeclaredKeep {
		return ""
	}
	return string(m.Undeclared.Mode) + " " + strings.Join(m.Undeclared.Managers, " ")
}

func (m *managers) removesUndeclared() bool {
	return m.Undeclared != nil && m.Undeclared.Mode == v1alpha1.UndeclaredRemove
}

// findUndeclared returns the fields that the Bundle does not set and one of the policy's managers does.
// If there are any, it also returns the object's content.
func (m *managers) findUndeclared(
	ctx context.Context, t *task, live *member.Object,
) ([]drift.Extra, map[string]any, error) {
	watched := v1alpha1.DefaultUndeclaredManagers()
	if m.Undeclared != nil {
		watched = m.Undeclared.Managers
	}
	whole, err := t.withBody(ctx, live)
	if err != nil {
		return nil, nil, err
	}
	if !slices.ContainsFunc(whole.Managers(), func(manager string) bool { return drift.Matches(watched, manager) }) {
		return nil, nil, nil
	}
	content, err := m.contentOf(ctx, t, whole)
	if err != nil {
		return nil, nil, err
	}
	undeclared := drift.Undeclared(t.want.Content(), content, t.ignored(), watched)
	_, extras, err := m.sortExtras(ctx, t, content, undeclared)
	return extras, content, err
}

// describeUndeclared returns what an adoption says of such fields, in every mode.
func (m *managers) describeUndeclared(ctx context.Context, t *task, live *member.Object) string {
	extras, _, err := m.findUndeclared(ctx, t, live)
	if err != nil || len(extras) == 0 {
		return ""
	}
	if m.removesUndeclared() {
		return "it loses what the Bundle does not declare: " + drift.DescribeExtras(extras)
	}
	return "it keeps what the Bundle does not declare: " + drift.DescribeExtras(extras)
}
