package membercluster

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/member/source"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var table = registry.Table{
	Columns: []registry.Column{
		{Name: "Ready", Type: "string", Description: "Whether the member can be used.",
			Cell: func(o runtime.Object) any { return string(ready(member(o)).Status) }},
		{Name: "Status", Type: "string", Description: "Why, and whether it is paused, in maintenance or being deleted.",
			Cell: func(o runtime.Object) any { return status(member(o)) }},
		{Name: "Version", Type: "string", Description: "The version of the member's API server.",
			Cell: func(o runtime.Object) any { return member(o).Status.KubernetesVersion }},
		{Name: "Nodes", Type: "integer", Description: "The number of nodes.",
			Cell: func(o runtime.Object) any { return int64(member(o).Status.Nodes) }},
	},
	Wide: []registry.Column{
		{Name: "Route", Type: "string", Description: "How the member is reached.",
			Cell: func(o runtime.Object) any { return route(member(o)) }},
		{Name: "Proxy", Type: "boolean", Description: "Whether users can reach the member through the hub.",
			Cell: func(o runtime.Object) any { return member(o).Spec.Proxy != nil }},
		{Name: "Taints", Type: "string", Description: "The member's taints.",
			Cell: func(o runtime.Object) any { return taints(member(o)) }},
		{Name: "Message", Type: "string", Description: "The message of the Ready condition.",
			Cell: func(o runtime.Object) any { return ready(member(o)).Message }},
	},
}

func ready(m *v1alpha1.MemberCluster) metav1.Condition {
	if c := meta.FindStatusCondition(m.Status.Conditions, v1alpha1.ConditionReady); c != nil {
		return *c
	}
	return metav1.Condition{Status: metav1.ConditionUnknown, Reason: "Pending"}
}

func status(m *v1alpha1.MemberCluster) string {
	status := ready(m).Reason
	if m.Spec.Paused {
		status += ",Paused"
	}
	if m.Spec.Maintenance {
		status += ",Maintenance"
	}
	if m.DeletionTimestamp != nil {
		status += ",Terminating"
	}
	return status
}

func taints(m *v1alpha1.MemberCluster) string {
	texts := make([]string, len(m.Spec.Taints))
	for i, t := range m.Spec.Taints {
		texts[i] = strings.TrimSuffix(t.Key+"="+t.Value, "=") + ":" + string(t.Effect)
	}
	return strings.Join(texts, ",")
}

func route(m *v1alpha1.MemberCluster) string {
	if m.Spec.Source != nil {
		return source.Describe(*m.Spec.Source)
	} else if m.Spec.Agent != nil {
		return "agent"
	}
	return "kubeconfig"
}
