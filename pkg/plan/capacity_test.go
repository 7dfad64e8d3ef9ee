package plan_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestCapacitySharesRestWhileARolloutStagesANewTotal(t *testing.T) {
	revisions, answers := map[int64]plan.Revision{}, map[assignment.Question]assignment.Answer{}
	for revision, total := range map[int64]int{1: 6, 2: 12} {
		raw := fmt.Appendf(nil, `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"replicas":%d}}`, total)
		template, err := template.Compile(template.Input{Content: &v1alpha1.Content{DefaultNamespace: "shop", Resources: []runtime.RawExtension{{Raw: raw}}}})
		if err != nil {
			t.Fatal(err)
		}
		revisions[revision] = plan.Revision{Template: template}
	}
	var clusters []*v1alpha1.MemberCluster
	for _, name := range []string{"a", "b", "c"} {
		answers[assignment.Question{Member: name}] = assignment.Answer{Usage: &placement.Usage{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("100")}}}
		clusters = append(clusters, &v1alpha1.MemberCluster{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Status:     v1alpha1.MemberClusterStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}},
		})
	}
	bundle := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Status: v1alpha1.BundleStatus{Revision: 1}}
	bundle.Spec.Placement.ClusterSelector = &metav1.LabelSelector{}
	bundle.Spec.Replicas = []v1alpha1.ReplicaRule{{Strategy: v1alpha1.ReplicasCapacity}}
	expectShares := func(want string) {
		t.Helper()
		for decision := range 5 {
			p, err := plan.Decide(plan.Input{Bundle: bundle, Fleet: placement.NewFleet(clusters), Revisions: revisions, Answers: answers})
			if err != nil {
				t.Fatal(err)
			}
			var shares []int32
			for _, entry := range p.Status.Clusters {
				shares = append(shares, entry.Replicas[0].Replicas)
			}
			if bundle.Status = p.Status; fmt.Sprint(shares) != want {
				t.Fatalf("decision %d gives %v, want %s", decision, shares, want)
			}
		}
	}
	expectShares("[2 2 2]")

	bundle.Status.Revision, bundle.Status.LastGoodRevision = 2, 1
	bundle.Spec.Rollout = &v1alpha1.Rollout{Stages: []v1alpha1.Stage{{Name: "canary", MemberSelector: v1alpha1.MemberSelector{Clusters: []string{"a"}}}}}
	expectShares("[4 2 2]")

	// The share of a member that is lost in mid-rollout still moves, as far as each revision's total goes.
	clusters = clusters[:2]
	expectShares("[7 2]")

	bundle.Spec.Rollout = nil
	expectShares("[8 4]")
}
