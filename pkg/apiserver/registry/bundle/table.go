package bundle

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var table = registry.Table{
	Columns: []registry.Column{
		{Name: "Ready", Type: "string", Description: "How many of the Bundle's members run its latest revision.",
			Cell: func(o runtime.Object) any {
				s := of(o).Status.Summary
				return fmt.Sprintf("%d/%d",
					s.Ready, s.Placed)
			}},
		{Name: "Applied", Type: "integer", Description: "How many have every object of it.",
			Cell: func(o runtime.Object) any { return int64(of(o).Status.Summary.Applied) }},
		{Name: "Revision", Type: "integer", Description: "The number of the latest revision.",
			Cell: func(o runtime.Object) any { return of(o).Status.Revision }},
		{Name: "Status", Type: "string", Description: "Ready, or the reason why not.",
			Cell: func(o runtime.Object) any { return verdict(of(o)).Reason }},
	},
	Wide: []registry.Column{
		{Name: "Stage", Type: "string", Description: "The stage that the rollout is in.",
			Cell: func(o runtime.Object) any {
				if r := of(o).Status.Rollout; r != nil {
					return r.Stage
				}
				return ""
			}},
		{Name: "Message", Type: "string", Description: "What explains the status.",
			Cell: func(o runtime.Object) any { return verdict(of(o)).Message }},
	},
}

// verdict returns the reason and message that say most about a Bundle.
func verdict(b *v1alpha1.Bundle) metav1.Condition {
	stalled := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionStalled)
	ready := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case stalled != nil && stalled.Status == metav1.ConditionTrue:
		return *stalled
	case b.DeletionTimestamp != nil:
		return metav1.Condition{Reason: v1alpha1.ReasonTerminating}
	case b.Spec.Suspend:
		return metav1.Condition{Reason: v1alpha1.ReasonSuspended}
	case ready == nil:
		return metav1.Condition{Reason: v1alpha1.ReasonProgressing}
	case ready.Status == metav1.ConditionTrue:
		return metav1.Condition{Reason: v1alpha1.ConditionReady, Message: ready.Message}
	}
	return *ready
}
