package apply

import (
	"context"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// markValues are the values of Flotilla's label and annotations. An empty one is removed.
type markValues struct {
	hub, owner, hash, adopted, releasedBy string
	// hold sets the hold annotation. Otherwise that is left as it is.
	hold bool
	// chartVersion, unless it is empty, sets that annotation.
	chartVersion string
}

// patch returns a merge patch that sets the marks on exactly the state of the object that was seen.
func (m markValues) patch(live *member.Object) []byte {
	orNull := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	annotations := map[string]*string{
		v1alpha1.AnnotationOwner:      orNull(m.owner),
		v1alpha1.AnnotationHash:       orNull(m.hash),
		v1alpha1.AnnotationAdopted:    orNull(m.adopted),
		v1alpha1.AnnotationReleasedBy: orNull(m.releasedBy),
	}
	if m.hold {
		annotations[v1alpha1.AnnotationHold] = new("true")
	}
	if m.chartVersion != "" {
		annotations[v1alpha1.AnnotationChartVersion] = &m.chartVersion
	}
	metadata := map[string]any{
		"uid":             live.UID,
		"resourceVersion": live.ResourceVersion,
		"labels":          map[string]*string{v1alpha1.LabelHub: orNull(m.hub)},
		"annotations":     annotations,
	}
	encoded, _ := utiljson.Marshal(map[string]any{"metadata": metadata}) // Strings always encode.
	return encoded
}

// putMarksBack gives an object the marks that it last had, and nothing else.
func (w *writer) putMarksBack(ctx context.Context, t *task, live *member.Object, hold bool) (*member.Object, error) {
	marks := w.ownMarks(t.memory.Hash, t.memory.Adopted)
	marks.hold = hold
	return w.mark(ctx, t, live, marks)
}

// ownMarks returns those that make an object the Bundle's.
func (w *writer) ownMarks(hash string, adopted bool) markValues {
	marks := markValues{hub: w.cluster.Hub(), owner: w.Owner.String(), hash: hash}
	if adopted {
		marks.adopted = "true"
	}
	return marks
}

// mark sets the marks of an object, and leaves its content.
func (w *writer) mark(ctx context.Context, t *task, live *member.Object, marks markValues) (*member.Object, error) {
	if err := w.mayWrite(); err != nil {
		return nil, err
	}
	marked, err := t.Merge(ctx, marks.patch(live))
	if err != nil {
		return nil, err
	}
	w.cluster.Observe(marked)
	return marked, nil
}

// takeMarksOff releases an object. It sends a merge patch, because an apply without
// the marks would also remove every field that it did not repeat.
func (w *writer) takeMarksOff(ctx context.Context, t *task, live *member.Object) error {
	left := markValues{releasedBy: verdict.ReleaseMark(w.cluster.Hub(), w.Owner, live.UID, !t.memory.Adopted)}
	_, err := t.Merge(ctx, left.patch(live))
	if err != nil && !member.IsObjectNotFound(err) {
		return err
	}
	w.cluster.Forget(live)
	return nil
}
