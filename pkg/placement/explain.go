package placement

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// namesPerExclusion is how many members an Exclusion names.
const namesPerExclusion = 5

// explain says why members that were named or selected have no seat.
func (r *Request) explain(members []standing, unknown []string) []v1alpha1.Exclusion {
	var notFound, notAdmitted, tainted, dark, notPicked v1alpha1.Exclusion
	for _, name := range unknown {
		exclude(&notFound, name)
	}
	var taint *v1alpha1.Taint
	for i := range members {
		switch s := &members[i]; {
		case !s.selected || s.Placement != "":
		case !s.Admitted:
			exclude(&notAdmitted, s.Member.Name)
		case !s.candidate:
			exclude(&tainted, s.Member.Name)
			if taint == nil {
				taint = s.taint
			}
		case s.overdue:
			exclude(&dark, s.Member.Name)
		default:
			exclude(&notPicked, s.Member.Name)
		}
	}
	notFound.Reason, notFound.Message = v1alpha1.ReasonMemberNotFound,
		"no MemberCluster has this name, or it is being deleted; join it, or correct placement.clusters"
	dark.Reason, dark.Message = v1alpha1.ReasonMemberUnreachable, "unreachable for longer than placement.failoverAfter"
	notPicked.Reason, notPicked.Message = v1alpha1.ReasonNotPicked, "placement.count is met by other members"
	if notAdmitted.Count > 0 {
		notAdmitted.Reason, notAdmitted.Message = v1alpha1.ReasonTenantNotAdmitted, fmt.Sprintf(
			"namespace %[1]s is not admitted; a fleet admin admits it by adding "+
				"{namespaceSelector: {matchLabels: {%[2]s: %[1]q}}} to spec.tenants of the MemberCluster",
			r.Owner.Namespace, corev1.LabelMetadataName)
	}
	if taint != nil {
		tainted.Reason, tainted.Message = v1alpha1.ReasonTainted, fmt.Sprintf(
			"placement.tolerations does not cover a taint, such as %s on %s", describeTaint(taint), tainted.Clusters[0])
	}
	all := []v1alpha1.Exclusion{notFound, notAdmitted, tainted, dark, notPicked}
	if all = slices.DeleteFunc(all, func(e v1alpha1.Exclusion) bool { return e.Count == 0 }); len(all) == 0 {
		return nil
	}
	return all
}

func exclude(e *v1alpha1.Exclusion, name string) {
	if e.Count++; e.Count <= namesPerExclusion {
		e.Clusters = append(e.Clusters, name)
	}
}

func describeTaint(taint *v1alpha1.Taint) string {
	return (&corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)}).ToString()
}
