package cli

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// warnIfDelivered is for a verb that changes or deletes a Bundle or a member. After bootstrap, a ClusterBundle may
// keep that object as a repository has it, and would take the change for drift.
func (e *env) warnIfDelivered(name string, object metav1.Object) {
	owner, hasOwner := manifest.ParseOwner(object.GetAnnotations()[v1alpha1.AnnotationOwner])
	if hasOwner && object.GetLabels()[v1alpha1.LabelHub] != "" {
		e.warn("%s is delivered by %s, which can undo this; make the change in its manifest too", name, hub.Ref(owner))
	}
}
