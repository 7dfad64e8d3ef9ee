package bundle

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestABundleIsWokenOnlyByASearchThatGotFurther(t *testing.T) {
	s, good, bad := newSearches(), schema.GroupKind{Kind: "ConfigMap"}, schema.GroupKind{Kind: "Widget"}
	s.memberChanged("m", &v1alpha1.MemberCluster{})
	type kinds = map[schema.GroupKind]string
	for _, step := range []struct {
		name           string
		report         assignment.Searched
		woken, waiting bool
	}{
		{"one kind is searched", assignment.Searched{Kinds: kinds{good: ""}}, true, true},
		{"the other fails", assignment.Searched{Kinds: kinds{good: "", bad: "no"}}, false, true},
		{"it is searched too", assignment.Searched{Kinds: kinds{good: "", bad: ""}}, true, false},
		{"the search is complete", assignment.Searched{Complete: true}, false, false},
		{"the connection is lost, and with it what was found", assignment.Searched{}, false, true},
	} {
		await := func() bool {
			left, _ := s.await(manifest.Owner{Name: "app"}, s.openMembers(), []schema.GroupKind{good, bad}, false)
			return len(left) > 0
		}
		await()
		step.report.Member = "m"
		if woken, waiting := len(s.put(step.report)) > 0, await(); woken != step.woken || waiting != step.waiting {
			t.Errorf("%s: woken is %t and waiting is %t", step.name, woken, waiting)
		}
	}
}

func TestARestoredBundleLearnsOfEachCompleteSearch(t *testing.T) {
	s := newSearches()
	restored := &v1alpha1.Bundle{Status: v1alpha1.BundleStatus{Clusters: []v1alpha1.ClusterStatus{{Name: "m", MayBeAhead: true}}}}
	before := s.completed(restored)
	if woken := s.put(assignment.Searched{Member: "m", Complete: true}); len(woken) != 1 {
		t.Errorf("the search wakes %v", woken)
	}
	first := s.completed(restored)["m"]
	s.put(assignment.Searched{Member: "m"})
	disconnected := s.completed(restored)["m"]
	s.put(assignment.Searched{Member: "m", Complete: true})
	second := s.completed(restored)["m"]
	if before["m"] != 0 || first == 0 || disconnected != 0 || second == 0 || second == first {
		t.Errorf("the numbers are %d, %d, %d and %d", before["m"], first, disconnected, second)
	}
}
