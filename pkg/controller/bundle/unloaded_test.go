package bundle

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// If it were taken for a Bundle that lists nothing, all its objects would be pruned.
func TestAnUnloadedBundleIsNeverTakenForAnEmptyOne(t *testing.T) {
	crowded := false
	c := newBundleCache()
	c.unloaded = NewUnloaded(func(string) bool { return crowded })
	object := manifest.ID{Kind: "ConfigMap", Namespace: "shop", Name: "large"}
	raw := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"large"},"data":{"a":%q}}`,
		strings.Repeat("x", maxAlwaysLoaded))
	for i, event := range []struct {
		version, generation      int64
		crowded, empty, unloaded bool
	}{
		{version: 1, generation: 1},
		{version: 1, generation: 1, crowded: true, unloaded: true},
		{version: 2, generation: 2, crowded: true, unloaded: true},
		{version: 3, generation: 2},
		{version: 4, generation: 2, crowded: true, unloaded: true},
		{version: 5, generation: 3, crowded: true, empty: true},
	} {
		bundle := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "app", ResourceVersion: fmt.Sprint(event.version), Generation: event.generation,
		}}
		if !event.empty {
			bundle.Spec.Resources = []runtime.RawExtension{{Raw: raw}}
		}
		crowded = event.crowded
		c.unloaded.Unload(bundle)
		c.put(bundle)
		s := c.beginDecision(plan.OwnerOf(bundle), nil)
		if s.unloaded != event.unloaded || s.wanted.Names(object) == event.empty {
			t.Errorf("after event %d, unloaded is %t, and it wants %+v", i, s.unloaded, s.wanted)
		}
	}
}
