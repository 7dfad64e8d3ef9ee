// Package damage makes and recognises the placeholder that is served for a stored object which cannot be read.
// With it, lists and watches go on, and the object can be named and deleted.
package damage

import (
	"crypto/sha256"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// uidPrefix marks a placeholder. No client can choose the UID of an object.
const uidPrefix = "damaged-"

// Is reports whether an object is a placeholder.
func Is(object metav1.Object) bool { return strings.HasPrefix(string(object.GetUID()), uidPrefix) }

// Placeholder makes an empty object of the API into the placeholder of the one with that name.
// It has no finalizer, so deleting it touches no member.
func Placeholder(empty runtime.Object, namespace, name string, cause error) runtime.Object {
	object := empty.(metav1.Object)
	object.SetNamespace(namespace)
	object.SetName(name)
	digest := sha256.Sum256(fmt.Appendf(nil, "%T %s/%s", empty, namespace, name))
	object.SetUID(types.UID(fmt.Sprintf("%s%.12x", uidPrefix, digest)))
	object.SetGeneration(1)
	condition := func(conditionType string, status metav1.ConditionStatus, remedy string) metav1.Condition {
		return metav1.Condition{
			Type:               conditionType,
			Status:             status,
			ObservedGeneration: 1,
			LastTransitionTime: metav1.Unix(0, 0),
			Reason:             v1alpha1.ReasonDamaged,
			Message: fmt.Sprintf("what is stored cannot be read (%s), so its objects are left as they are. "+
				"Delete it, which removes none of them, and %s", message.Shorten(cause.Error()), remedy),
		}
	}
	const applyAgain = "apply or restore it again"
	status := v1alpha1.BundleStatus{ObservedGeneration: 1, Conditions: []metav1.Condition{
		condition(v1alpha1.ConditionReady, metav1.ConditionFalse, applyAgain),
		condition(v1alpha1.ConditionStalled, metav1.ConditionTrue, applyAgain),
	}}
	switch o := empty.(type) {
	case *v1alpha1.Bundle:
		o.Status = status
	case *v1alpha1.ClusterBundle:
		o.Status = status
	case *v1alpha1.MemberCluster:
		ready := condition(v1alpha1.ConditionReady, metav1.ConditionFalse, "join the cluster again")
		o.Status.Conditions = []metav1.Condition{ready}
	case *v1alpha1.Integration:
		ready := condition(v1alpha1.ConditionReady, metav1.ConditionFalse, "")
		ready.Message = fmt.Sprintf("what is stored cannot be read (%s). Delete it, and %s",
			message.Shorten(cause.Error()), applyAgain)
		o.Status.Conditions = []metav1.Condition{ready}
	case *v1alpha1.ChartPart:
		// With no data, its archive counts as lost, and is fetched again.
	default:
		// The object is a revision, whose name is that of its Bundle, a dash and a number.
		bundle := name[:max(0, strings.LastIndex(name, "-"))]
		object.SetLabels(map[string]string{v1alpha1.LabelBundle: bundle})
	}
	return empty
}
