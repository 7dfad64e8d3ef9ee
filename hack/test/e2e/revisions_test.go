package e2e

import (
	"fmt"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func waitHistory(t *testing.T, namespace string, want ...int64) {
	t.Helper()
	eventually(t, func() error {
		list, err := shared.api.BundleRevisions(namespace).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var got []int64
		for _, revision := range list.Items {
			got = append(got, revision.Revision)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the revisions are %v, want %v", got, want)
		}
		return nil
	})
}

func TestHistoryIsBoundedRollsBackAndGoesWithItsBundle(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	applyExample(t, namespace, "revisions")
	for _, value := range []string{"two", "three", "four"} {
		shared.waitReady(t, namespace, "revisions")
		amendResource(t, namespace, "revisions", "/data/value", value)
	}
	amend(t, namespace, "revisions", "adoption: IfIdentical")
	shared.waitReady(t, namespace, "revisions")
	waitHistory(t, namespace, 2, 3, 4)

	rollback := &v1alpha1.Rollback{ObjectMeta: metav1.ObjectMeta{Name: "revisions"}, Revision: 2}
	_, err := shared.api.Bundles(namespace).Rollback(t.Context(), "revisions", rollback, metav1.CreateOptions{})
	must(t, err)
	waitSetting(t, "us-1", namespace, "value", "two")
	waitHistory(t, namespace, 3, 4, 5)

	shared.deleteBundle(t, namespace, "revisions")
	waitHistory(t, namespace)
}

func TestARevisionThatAMemberRunsOutlastsTheLimit(t *testing.T) {
	t.Parallel()
	namespace := startStaged(t, "{stages: [{name: canary, clusters: [eu-2], soak: 1h}]}")
	amend(t, namespace, "app", "revisionHistoryLimit: 0")
	for _, value := range []string{"two", "three"} {
		amendResource(t, namespace, "app", "/data/value", value)
		waitSetting(t, "eu-2", namespace, "value", value)
	}
	waitHistory(t, namespace, 1, 3)
}

func TestDeletingRevisionsTakesNothingFromTheMembers(t *testing.T) {
	t.Parallel()
	namespace := startStaged(t, "{stages: [{name: canary, clusters: [eu-2], soak: 1h}]}")
	amendResource(t, namespace, "app", "/data/value", "two")
	waitPhase(t, namespace, "app", v1alpha1.RolloutSoaking, "canary")
	uid := waitSetting(t, "us-1", namespace, "value", "one").GetUID()

	must(t, shared.api.BundleRevisions(namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	amend(t, namespace, "app", "rollout: null")
	if now := waitSetting(t, "us-1", namespace, "value", "two").GetUID(); now != uid {
		t.Error("the ConfigMap was deleted and created again")
	}
	shared.waitReady(t, namespace, "app")
}

func TestNobodyButFlotillaWritesRevisions(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	applyExample(t, namespace, "revisions")
	waitHistory(t, namespace, 1)
	revisions := shared.api.BundleRevisions(namespace)
	revision, err := revisions.Get(t.Context(), "revisions-1", metav1.GetOptions{})
	must(t, err)

	untyped := shared.Host.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource("bundlerevisions")).Namespace(namespace)
	_, err = untyped.Patch(t.Context(), revision.Name, types.MergePatchType, []byte(`{"content":{"substitute":true}}`), metav1.PatchOptions{})
	if !apierrors.IsMethodNotSupported(err) {
		t.Errorf("a patch got %v", err)
	}
	revision.Name, revision.Revision, revision.ResourceVersion, revision.UID = "revisions-2", 2, "", ""
	if _, err := revisions.Create(t.Context(), revision, metav1.CreateOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a create got %v", err)
	}
}
