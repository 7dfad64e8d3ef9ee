package validation

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestMemberClusterErrorsNameTheirField(t *testing.T) {
	const ref = "kubeconfigSecretRef: {name: a}, "
	for fields, want := range map[string]string{
		ref + `taints: [{key: a, effect: NoSchedule}, {key: a, effect: NoExecute}], tenants: [{namespaceSelector: {}}]`: "",
		``: "spec.kubeconfigSecretRef.name",
		`kubeconfigSecretRef: {name: a/b, key: a/b}`:                                                "spec.kubeconfigSecretRef.name spec.kubeconfigSecretRef.key",
		ref + `taints: [{value: "a b"}]`:                                                            "spec.taints[0].key spec.taints[0].value spec.taints[0].effect",
		ref + `taints: [{key: a, effect: NoExecute}, {key: a, value: b, effect: NoExecute}]`:        "spec.taints[1]",
		ref + `changes: {windows: [{schedule: "0 2 * * 1-4", duration: 4h}]}`:                       "",
		ref + `changes: {windows: [{schedule: "@daily", duration: 0s, timeZone: Berlin}]}`:          "spec.changes.windows[0].schedule spec.changes.windows[0].timeZone spec.changes.windows[0].duration",
		ref + `changes: {freezes: [{from: "2030-01-02T00:00:00Z", until: "2030-01-01T00:00:00Z"}]}`: "spec.changes.freezes[0].until",
		`agent: {}, kubeconfigSecretRef: {key: k}`:                                                  "",
		`source: {kind: Cluster, namespace: a, name: b}`:                                            "",
		`source: {kind: Pod}`:                          "spec.source.kind spec.source.namespace spec.source.name",
		ref + `agent: {}`:                              "spec.agent",
		`agent: {}, kubeconfigSecretRef: {key: /}`:     "spec.kubeconfigSecretRef.key",
		`agent: {}, source: {}`:                        "spec.source",
		ref + `deletionPolicy: Keep`:                   "spec.deletionPolicy",
		ref + `tenants: [{serviceAccountName: "a:b"}]`: "spec.tenants[0].serviceAccountName spec.tenants[0].namespaceSelector",
	} {
		m := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "eu-1"}}
		unmarshal(t, "{"+fields+"}", &m.Spec)
		v1alpha1.SetObjectDefaults_MemberCluster(m)
		wantPaths(t, fields, MemberCluster(m), want)
		wantPaths(t, fields, MemberClusterUpdate(m, &v1alpha1.MemberCluster{}), want)
		wantPaths(t, fields, MemberClusterUpdate(m, m), "")
	}
}

func TestAMembersIdentityCanBeClearedButNotReplaced(t *testing.T) {
	for ids, want := range map[[2]string]string{{"", "a"}: "", {"a", "a"}: "", {"a", ""}: "", {"a", "b"}: "status.id"} {
		errs := MemberClusterStatusUpdate(&v1alpha1.MemberClusterStatus{ID: ids[1]}, &v1alpha1.MemberClusterStatus{ID: ids[0]})
		wantPaths(t, ids[0]+" to "+ids[1], errs, want)
	}
}

func TestStatusErrorsNameTheirField(t *testing.T) {
	for text, want := range map[string]string{
		`{revision: 1, clusters: [{name: a, state: Ready, placement: Held}]}`: "",
		`{revision: -1}`: "status.revision",
		`{revision: 1, conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`: "status.conditions[0].reason",
		`{revision: 1, clusters: [{}, {name: a}, {name: a}, {name: b, state: Ready, placement: Gone}]}`:          "status.clusters[0].name status.clusters[1].state status.clusters[2].name status.clusters[3].placement",
	} {
		var status v1alpha1.BundleStatus
		unmarshal(t, text, &status)
		wantPaths(t, text, BundleStatus(&status), want)
	}
}

func TestAnApprovalNamesOneThing(t *testing.T) {
	for text, want := range map[string]string{
		`{revision: 1, stage: rest}`:                   "",
		`{withdrawals: [a, b]}`:                        "",
		`{}`:                                           "revision stage",
		`{stage: a, withdrawals: [a]}`:                 "withdrawals",
		`{revision: 1, clusters: [a]}`:                 "",
		`{revision: 1, clusters: [a], stage: a}`:       "clusters",
		`{emergency: " "}`:                             "revision emergency",
		`{revision: 1, emergency: why, clusters: [a]}`: "emergency",
		`{withdrawals: [a, a]}`:                        "withdrawals[1]",
	} {
		var approval v1alpha1.Approval
		unmarshal(t, text, &approval)
		wantPaths(t, text, Approval(&approval), want)
	}
}

func TestCheckErrorsNameTheirField(t *testing.T) {
	for text, want := range map[string]string{
		`[{name: a, integration: p, query: 'up{c="${{ cluster.name }}"}', pass: value == 1}]`:                   "",
		`[{name: a, integration: p, query: "${{ nothing }}", pass: value + 1.0, interval: 1ms}]`:                "checks[0].query checks[0].pass checks[0].interval",
		`[{name: a, integration: p, query: up, pass: "true"}, {name: a, query: up, pass: x, failureLimit: -1}]`: "checks[1].name checks[1].integration checks[1].pass checks[1].failureLimit",
	} {
		var all []v1alpha1.Check
		unmarshal(t, text, &all)
		wantPaths(t, text, checks(nil, all, field.NewPath("checks")), want)
	}
}
