package e2e

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	gittest "github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The row folders of "bench git" does the same with 20,000 files and 500 Bundles, and times it.
func TestACommitToOneFolderOfManyCostsOneFetchAndOneBuild(t *testing.T) {
	t.Parallel()
	const bundles = 25
	member := shared.Member("eu-2")
	h := newHub(t, fleet.Options{Borrow: []*fleet.Cluster{member}})
	g := h.newGitTenant(t, "")
	files := gittest.Files{}
	for i := range bundles {
		name := fmt.Sprint("app-", i)
		files[name+"/a.yaml"] = valueFile(name, "1")
		for n := range 39 {
			files[fmt.Sprintf("%s/note-%d.md", name, n)] = fmt.Sprintln("Note", n, "of", name)
		}
	}
	first := g.commit("first", files)
	for i := range bundles {
		name := fmt.Sprint("app-", i)
		h.applyBundle(t, g.namespace, name, followSpecOn(member.Name, g.URL, name))
	}
	g.awaitAllAt(first)
	measure := func() fleet.Metrics {
		metrics, err := h.Server.Metrics(t.Context())
		must(t, err)
		return metrics
	}

	before := measure()
	second := g.commit("second", gittest.Files{"app-7/a.yaml": valueFile("app-7", "2")})
	_, err := h.api.Bundles(g.namespace).Refresh(t.Context(), "app-0", &v1alpha1.Refresh{}, metav1.CreateOptions{})
	must(t, err)
	g.configMap("app-7").in(member).await("data.value", "2")

	g.awaitAllAt(second)
	after := measure()
	for _, name := range []string{"flotilla_source_fetches_total", "flotilla_source_builds_total"} {
		if count := after.Sum(name) - before.Sum(name); count != 1 {
			t.Errorf("%s has grown by %v", name, count)
		}
	}
}

// awaitAllAt waits until all of the tenant's Bundles are Ready, and have come to a commit.
func (g *gitTenant) awaitAllAt(commit string) {
	g.t.Helper()
	eventually(g.t, func() error {
		list, err := g.hub.api.Bundles(g.namespace).List(g.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, b := range list.Items {
			if !meta.IsStatusConditionTrue(b.Status.Conditions, v1alpha1.ConditionReady) || b.Status.Sources[0].Commit != commit {
				return fmt.Errorf("%s has not come to %s", b.Name, commit)
			}
		}
		return nil
	})
}
