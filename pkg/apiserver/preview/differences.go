package preview

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// objectsByID are what a Bundle renders to in one member.
type objectsByID map[manifest.ID]*manifest.Object

// comparison is two renders of a Bundle for one member.
type comparison struct {
	before, after objectsByID
	// configuration has, for each workload that restartOnChange rolls, the objects that make it roll.
	configuration map[manifest.ID][]manifest.ID
}

// differences returns what going from the one render to the other changes, and how many objects stay as they are.
// tried is what the member's dry runs have found. They give the actions, and the two renders give the fields.
func (c comparison) differences(
	meter *budget.Meter, tried []v1alpha1.ObjectPreview,
) (changes []v1alpha1.ObjectPreview, unchanged int32, _ error) {
	fields := map[manifest.ID][]v1alpha1.FieldChange{}
	for id, object := range c.after {
		var err error
		fields[id], err = changedFields(meter, c.before[id], object)
		if err != nil {
			return nil, 0, err
		}
	}
	found := map[manifest.ID]v1alpha1.ObjectPreview{}
	for _, change := range tried {
		id := manifest.ID(change.ObjectReference)
		change.Fields = nil
		if c.after[id] == nil {
			changes = append(changes, change)
		} else {
			found[id] = change
		}
	}
	for id, object := range c.after {
		change, isFound := found[id]
		if !isFound {
			change = v1alpha1.ObjectPreview{ObjectReference: id.Reference(), Action: v1alpha1.ActionChange}
		}
		isNew, isHook := c.before[id] == nil, object.Hook() != nil
		if isNew && !isHook && manifest.OwnKind(id.GroupKind()) {
			// It has had no dry run.
			change = v1alpha1.ObjectPreview{ObjectReference: id.Reference(), Action: v1alpha1.ActionCreate}
			isFound = true
		}
		change.Fields = fields[id]
		restarts := !isNew && slices.ContainsFunc(c.configuration[id], func(config manifest.ID) bool {
			return len(fields[config]) > 0 || c.before[config] == nil
		})
		if restarts {
			change.Message = cmp.Or(change.Message, "its pods restart, because their configuration changes")
		}
		// A stand-in differs from every live value, so the dry run does not count for an object that renders alike.
		// Nor may a Secret that matches the live one go unnamed, which would confirm a guess at its values.
		isWritten := isFound && (isNew || isHook) || isNew && id.GroupKind() == manifest.Secret
		switch {
		case len(change.Fields) > 0 || restarts || isWritten:
			changes = append(changes, change)
		case !isHook:
			unchanged++
		}
	}
	slices.SortStableFunc(changes, func(a, b v1alpha1.ObjectPreview) int {
		return manifest.ID(a.ObjectReference).Compare(manifest.ID(b.ObjectReference))
	})
	return changes, unchanged, nil
}

// changedFields returns none if before is nil.
func changedFields(meter *budget.Meter, before, after *manifest.Object) ([]v1alpha1.FieldChange, error) {
	if before == nil || bytes.Equal(before.Body, after.Body) {
		return nil, nil
	}
	if err := meter.Charge(manifest.Weigh(before.Body) + manifest.Weigh(after.Body)); err != nil {
		return nil, err
	}
	return drift.Changes(withoutRestartMark(before), withoutRestartMark(after), nil), nil
}

// withoutRestartMark returns an object's content without the mark of restartOnChange. Equal data gives equal marks,
// so a Secret of the proposal's own could be held against one from the host.
func withoutRestartMark(object *manifest.Object) map[string]any {
	content := object.Content()
	metadata := manifest.Map(content, "spec", "template", "metadata")
	annotations := manifest.Map(metadata, "annotations")
	delete(annotations, v1alpha1.AnnotationConfig)
	if len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	return content
}
