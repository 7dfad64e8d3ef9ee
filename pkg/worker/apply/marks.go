package apply

import (
	"context"
	"encoding/json"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// marks are the values of Flotilla's label and annotations. An empty one is removed, but for hold, which is left as it is.
type marks struct {
	hub, owner, hash, adopted, releasedBy string
	hold                                  bool
}

// releaseMark is the value of the annotation with which a Bundle knows an object that it released. The UID keeps a copy from passing for it.
func releaseMark(hub string, owner manifest.Owner, uid string) string {
	return hub + "," + owner.String() + "," + uid
}

// patch returns a merge patch that sets the marks on exactly the state of the object that was seen.
func (m marks) patch(live *member.Object) []byte {
	value := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	var patch struct {
		Metadata struct {
			UID             string             `json:"uid"`
			ResourceVersion string             `json:"resourceVersion"`
			Labels          map[string]*string `json:"labels"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	metadata := &patch.Metadata
	metadata.UID, metadata.ResourceVersion, metadata.Labels = live.UID, live.ResourceVersion, map[string]*string{v1alpha1.LabelHub: value(m.hub)}
	metadata.Annotations = map[string]*string{
		v1alpha1.AnnotationOwner: value(m.owner), v1alpha1.AnnotationHash: value(m.hash),
		v1alpha1.AnnotationAdopted: value(m.adopted), v1alpha1.AnnotationReleasedBy: value(m.releasedBy),
	}
	if m.hold {
		metadata.Annotations[v1alpha1.AnnotationHold] = value("true")
	}
	encoded, _ := json.Marshal(patch) // Strings always encode.
	return encoded
}

// mark puts back the marks that the object last had, and nothing else.
func (s *syncer) mark(ctx context.Context, t *task, live *member.Object, hold bool) (*member.Object, error) {
	if err := s.mayWrite(); err != nil {
		return nil, err
	}
	marks := marks{hub: s.cluster.Hub(), owner: s.Owner.String(), hash: t.memory.hash, hold: hold}
	if t.memory.adopted {
		marks.adopted = "true"
	}
	marked, err := t.Merge(ctx, marks.patch(live))
	if err == nil {
		s.cluster.Observe(marked)
	}
	return marked, err
}

// restoreMarks lets an object whose drift is to be reported, not corrected, be watched again.
func (s *syncer) restoreMarks(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	marked, err := s.mark(ctx, t, live, false)
	if err != nil {
		return outcome{}, err
	}
	err = s.examine(ctx, t, marked)
	// With no field of ours left, the object is not cached, and only a retry sees it change.
	return outcome{
		state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonFieldsChanged,
		message: describeDrift(t.memory.examined.drift), retry: !marked.Applied,
	}, err
}
