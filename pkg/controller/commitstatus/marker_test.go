package commitstatus

import (
	"strings"
	"testing"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/integration/forge"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestBundlesShareACommitsStatusHoweverTheySpellTheRepository(t *testing.T) {
	m := &Marker{
		Options: Options{Clock: clock.RealClock{}}, queue: workqueue.NewTypedDelayingQueue[subject](),
		tallies: map[subject]*tally{}, subjects: map[manifest.Owner][]subject{},
	}
	defer m.queue.ShutDown()
	for name, url := range map[string]string{
		"a": "https://git.example.com/shop/web.git",
		"b": "https://Git.Example.com:443/shop/web/",
		"c": "ssh://git@git.example.com:2222/shop/web.git",
	} {
		b := &v1alpha1.Bundle{}
		b.Name = name
		b.Spec.Sources = []v1alpha1.BundleSource{{Name: "app", URL: url}}
		failure := &v1alpha1.SourceFailure{Reason: v1alpha1.ReasonSourceInvalid, Commit: strings.Repeat("a", 40)}
		b.Status.Sources = []v1alpha1.SourceStatus{{Name: "app", Failure: failure}}
		m.bundleChanged(nil, b)
	}
	if len(m.tallies) != 1 {
		t.Fatalf("%d statuses would overwrite each other", len(m.tallies))
	}
	for _, only := range m.tallies {
		if state, _ := summarize(only.verdicts); state != forge.Failed || len(only.verdicts) != 3 {
			t.Errorf("the verdicts are %v", only.verdicts)
		}
	}
}
