package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

// An apply merges a manifest with what defaults, other managers and hand edits have left in the live object,
// and the result can be invalid though the manifest is not. Dry runs then find the least that has to go.

// maxSuspects bounds the dry runs that look for extras which may stay.
const maxSuspects = 16

// clearing is a JSON patch that gives an object the content of its manifest, without what is in the way.
type clearing struct {
	patch   []byte
	removed []drift.Extra
	// tried is what the member makes of the patch.
	tried *member.Object
}

// clearWay is called with the refusal of an apply, and returns the object in a state in which that will pass.
// The patch leaves the hash as it was, so a crash before the apply loses nothing.
func (s *syncer) clearWay(ctx context.Context, t *task, live *member.Object, body []byte, refusal error) (*member.Object, error) {
	if failed := t.memory.failed; failed != nil && failed.noWay != nil && failed.hash == t.want.Hash && failed.resourceVersion == live.ResourceVersion && invalid(refusal) {
		t.noWay = failed.noWay
		return nil, t.noWay
	}
	if strings.Contains(member.StatusOf(refusal).Message, "invalid group/version") {
		return s.moveVersions(ctx, t, live, refusal)
	}
	c, err := s.findClearing(ctx, t, live, body, refusal)
	if invalid(err) {
		t.noWay = err
	} else if err == nil {
		err = s.mayWrite()
	}
	if err != nil {
		return nil, err
	}
	if live, err = t.Patch(ctx, c.patch); err == nil && len(c.removed) > 0 {
		s.event(false, "Cleared", t.ID, drift.DescribeExtras(c.removed)+" was in the way of the manifest, and is removed")
	}
	return live, err
}

// findClearing returns the refusal, or an immutableError, if there is none.
func (s *syncer) findClearing(ctx context.Context, t *task, live *member.Object, body []byte, refusal error) (*clearing, error) {
	fields := invalidFields(refusal)
	if !invalid(refusal) || slices.ContainsFunc(fields, func(field string) bool { return strings.HasPrefix(field, "status.") }) {
		return nil, refusal
	}
	// A quota or a port of the object's own can refuse a second one, which says nothing of the manifest.
	if err := t.TryCreate(ctx, t.want.Body); invalid(err) && t.want.Recreate {
		return nil, notRecreated(err)
	} else if invalid(err) || err != nil && !refused(err) {
		return nil, err
	}
	content, err := s.contentOf(ctx, t, live)
	if err != nil {
		return nil, err
	}
	wanted, err := manifest.Decode(body)
	if err != nil {
		return nil, err
	}
	merged, extras := drift.Overlay(wanted, content)
	try := func(removed []drift.Extra) (*clearing, error) {
		c := &clearing{patch: drift.Patch(content, drift.Remove(merged, removed)), removed: removed}
		if c.tried, err = t.TryPatch(ctx, c.patch); invalid(err) {
			return nil, nil
		}
		return c, err
	}
	for _, suspects := range drift.Suspects(extras, fields, t.ignored()) {
		c, err := try(suspects)
		if err != nil {
			return nil, err
		} else if c != nil {
			return narrow(c, try, refusal)
		}
	}
	return nil, immutableError{refusal}
}

// narrow puts back each removed extra that is not in the way. Those that no manager owns come last, as they are most likely defaults.
func narrow(c *clearing, try func([]drift.Extra) (*clearing, error), refusal error) (*clearing, error) {
	suspects := slices.Clone(c.removed)
	slices.SortStableFunc(suspects, func(a, b drift.Extra) int { return len(b.Managers()) - len(a.Managers()) })
	if len(suspects) > maxSuspects && len(suspects[maxSuspects].Managers()) > 0 {
		return nil, fmt.Errorf("some of %s is in the way; remove it in the member: %w", drift.DescribeExtras(suspects), refusal)
	}
	c.removed = suspects
	for next, tries := 0, 0; next < len(c.removed) && len(c.removed) > 1 && tries < maxSuspects; tries++ {
		switch fewer, err := try(slices.Delete(slices.Clone(c.removed), next, next+1)); {
		case err != nil:
			return nil, err
		case fewer != nil:
			c = fewer
		default:
			next++
		}
	}
	return c, nil
}

// moveVersions clears the way of claims that managers made in a version which has been dropped since.
func (s *syncer) moveVersions(ctx context.Context, t *task, live *member.Object, refusal error) (*member.Object, error) {
	content, err := s.contentOf(ctx, t, live)
	if err != nil {
		return nil, err
	}
	s.cluster.Rediscover()
	patch := drift.MoveVersions(content, func(apiVersion string) bool {
		_, err := s.cluster.Resolve(ctx, t.ID.GroupKind(), schema.FromAPIVersionAndKind(apiVersion, "").Version)
		return !errors.Is(err, member.ErrNotServed)
	})
	if patch == nil {
		return nil, refusal
	}
	if err := s.mayWrite(); err != nil {
		return nil, err
	}
	return t.Merge(ctx, patch)
}
