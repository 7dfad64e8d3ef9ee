package bundle

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corelisters "k8s.io/client-go/listers/core/v1"
	listercache "k8s.io/client-go/tools/cache"

	"github.com/flotilla-dev/flotilla/pkg/hub/fleetview"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestTheRegistryDecidesFirstOnlyIfItsViewIsEnough(t *testing.T) {
	ready := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "eu-1"}}
	ready.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
	type spec = v1alpha1.BundleSpec
	type state = fleetview.State
	for name, c := range map[string]struct {
		change  func(*spec, *state)
		decides bool
	}{
		"a simple Bundle":      {func(*spec, *state) {}, true},
		"a count":              {func(b *spec, _ *state) { b.Placement.Count = new(int32(1)) }, true},
		"a search":             {func(_ *spec, s *state) { s.Searching = true }, true},
		"no controller":        {func(_ *spec, s *state) { s.Namespaces = nil }, false},
		"a member has changed": {func(_ *spec, s *state) { s.Fleet = nil }, false},
		"strays":               {func(_ *spec, s *state) { s.WithStrays.Insert(manifest.Owner{Name: "app"}) }, false},
		"a chart":              {func(b *spec, _ *state) { b.Charts = []v1alpha1.Chart{{}} }, false},
		"an unknown member":    {func(b *spec, _ *state) { b.Placement.Clusters = []string{"other"} }, false},
		"a count and a search": {func(b *spec, s *state) {
			b.Placement.Count = new(int32(1))
			s.Searching = true
		}, false},
	} {
		b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Status: v1alpha1.BundleStatus{Revision: 1}}
		b.Spec.Placement.Clusters = []string{"eu-1"}
		b.Spec.Resources = []runtime.RawExtension{
			{Raw: []byte(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"shop"}}`)},
		}
		planner := Planner{Hub: "hub", Members: &fleetview.View{}}
		planner.Members.Update(func(s *state) {
			s.Namespaces = corelisters.NewNamespaceLister(listercache.NewIndexer(listercache.MetaNamespaceKeyFunc, nil))
			s.Fleet = placement.NewFleet([]*v1alpha1.MemberCluster{ready})
			c.change(&b.Spec, s)
		})
		status := planner.firstStatus(t.Context(), b, time.Unix(1e9, 0))
		if decided := status != nil && slices.Contains(status.Inventory.Clusters, "eu-1"); decided != c.decides {
			t.Errorf("with %s, the first status is %+v", name, status)
		}
	}
}
