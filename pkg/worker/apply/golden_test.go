package apply

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// With other marks, an upgraded hub would not know its objects, or would write them again.
func TestTheMarksOnObjectsStayAsTheyAre(t *testing.T) {
	var got strings.Builder
	for _, key := range []string{
		v1alpha1.LabelHub, v1alpha1.LabelRecord, v1alpha1.AnnotationOwner, v1alpha1.AnnotationHash,
		v1alpha1.AnnotationAdopted, v1alpha1.AnnotationHelmRelease, v1alpha1.AnnotationChartVersion,
		v1alpha1.AnnotationReleasedBy, v1alpha1.AnnotationCreatedBy, v1alpha1.AnnotationHook,
		v1alpha1.AnnotationConfidential, v1alpha1.AnnotationSharedWith, v1alpha1.AnnotationConfig,
		v1alpha1.AnnotationHold,
	} {
		fmt.Fprintln(&got, key)
	}
	owner := manifest.Owner{Namespace: "shop", Name: "web"}
	fmt.Fprintln(&got, "released, once adopted:", verdict.ReleaseMark("hub", owner, "uid", false))
	fmt.Fprintln(&got, "released, once created:", verdict.ReleaseMark("hub", manifest.Owner{Name: "web"}, "uid", true))
	fmt.Fprintln(&got, "confidential:", manifest.Fields{"/data/a", "/spec"}.String())
	fmt.Fprintln(&got, "held prunes, in status:", digestsOf([]manifest.ID{
		{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}, {Kind: "Namespace", Name: "shop"},
	}))
	golden.Expect(t, "release-3-marks.txt", got.String())
}
