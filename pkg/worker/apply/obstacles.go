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

// maxSuspects bounds the dry runs that look for extras which may stay.
const maxSuspects = 16

// obstacles clears the way for an apply. That merges a manifest with what defaults, other managers and hand edits
// have left in the live object, and the result can be invalid though the manifest is not.
// Dry runs then find the least that has to go.
type obstacles struct{ *scope }

// clearing is a JSON patch that gives an object the content of its manifest, without what is in the way.
type clearing struct {
	patch   []byte
	removed []drift.Extra
	// tried is what the member makes of the patch.
	tried *member.Object
}

// trial tries the manifest without some extras, in a dry run. It returns nil if the member finds that invalid.
type trial func(removed []drift.Extra) (*clearing, error)

// clear is called with the refusal of an apply, and returns the object in a state in which that will pass.
// The patch leaves the hash as it was, so a crash before the apply loses nothing.
func (o *obstacles) clear(
	ctx context.Context, t *task, live *member.Object, body []byte, refusal error,
) (*member.Object, error) {
	if invalid(refusal) && t.memory.failed.foundNoWay(t.want, live) {
		t.noWay = t.memory.failed.noWay
		return nil, t.noWay
	}
	if strings.Contains(member.StatusOf(refusal).Message, "invalid group/version") {
		return o.moveVersions(ctx, t, live, refusal)
	}
	c, err := o.findClearing(ctx, t, live, body, refusal)
	if invalid(err) {
		t.noWay = err
	}
	if err != nil {
		return nil, err
	}
	if err := o.mayWrite(); err != nil {
		return nil, err
	}
	cleared, err := t.Patch(ctx, c.patch)
	if err == nil && len(c.removed) > 0 {
		o.tell("Cleared", t.ID, drift.DescribeExtras(c.removed)+" was in the way of the manifest, and is removed")
	}
	return cleared, err
}

// findClearing returns the refusal, or an immutableError, if there is none.
func (o *obstacles) findClearing(
	ctx context.Context, t *task, live *member.Object, body []byte, refusal error,
) (*clearing, error) {
	fields := invalidFields(refusal)
	inStatus := func(field string) bool { return strings.HasPrefix(field, "status.") }
	if !invalid(refusal) || slices.ContainsFunc(fields, inStatus) {
		return nil, refusal
	}
	if err := checkManifest(ctx, t); err != nil {
		return nil, err
	}
	content, err := o.contentOf(ctx, t, live)
	if err != nil {
		return nil, err
	}
	wanted, err := manifest.Decode(body)
	if err != nil {
		return nil, err
	}
	merged, extras := drift.Overlay(wanted, content)
	try := func(removed []drift.Extra) (*clearing, error) {
		patch := drift.Patch(content, drift.Remove(merged, removed))
		tried, err := t.TryPatch(ctx, patch)
		if invalid(err) {
			return nil, nil
		}
		return &clearing{patch: patch, removed: removed, tried: tried}, err
	}
	for _, suspects := range drift.Suspects(extras, fields, t.ignored()) {
		c, err := try(suspects)
		if err != nil {
			return nil, err
		}
		if c != nil {
			return narrow(c, try, refusal)
		}
	}
	return nil, immutableError{refusal}
}

// checkManifest returns an error if the manifest is invalid for a new object too, or if that cannot be told.
func checkManifest(ctx context.Context, t *task) error {
	err := t.TryCreate(ctx, t.want.Body)
	switch {
	case invalid(err) && t.want.Recreate:
		return notRecreated(err)
	case !invalid(err) && refused(err):
		// A quota or a port of the object's own can refuse a second one, which says nothing of the manifest.
		return nil
	}
	return err
}

// narrow puts back each removed extra that is not in the way.
// Those that no manager owns come last, as they are most likely defaults.
func narrow(c *clearing, try trial, refusal error) (*clearing, error) {
	suspects := slices.Clone(c.removed)
	slices.SortStableFunc(suspects, func(a, b drift.Extra) int { return len(b.Managers()) - len(a.Managers()) })
	if len(suspects) > maxSuspects && len(suspects[maxSuspects].Managers()) > 0 {
		return nil, fmt.Errorf("some of %s is in the way; remove it in the member: %w",
			drift.DescribeExtras(suspects), refusal)
	}
	c.removed = suspects
	next := 0
	for range maxSuspects {
		if next >= len(c.removed) || len(c.removed) <= 1 {
			break
		}
		fewer, err := try(slices.Delete(slices.Clone(c.removed), next, next+1))
		if err != nil {
			return nil, err
		}
		if fewer != nil {
			c = fewer
		} else {
			next++
		}
	}
	return c, nil
}

// moveVersions clears the way of claims that managers made in a version which has been dropped since.
func (o *obstacles) moveVersions(
	ctx context.Context, t *task, live *member.Object, refusal error,
) (*member.Object, error) {
	content, err := o.contentOf(ctx, t, live)
	if err != nil {
		return nil, err
	}
	o.cluster.Rediscover()
	patch := drift.MoveVersions(content, func(apiVersion string) bool {
		_, err := o.cluster.Resolve(ctx, t.ID.GroupKind(), schema.FromAPIVersionAndKind(apiVersion, "").Version)
		return !errors.Is(err, member.ErrNotServed)
	})
	if patch == nil {
		return nil, refusal
	}
	if err := o.mayWrite(); err != nil {
		return nil, err
	}
	return t.Merge(ctx, patch)
}
