package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var apiDryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func TestApprovalHasItsOwnRightAndIsRefusedWhenStale(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	name, approver := apiUser(t, namespace, apiRule("create", "bundles/approve"))
	_, author := apiUser(t, namespace, apiRule("create get update patch", "bundles"))
	apply := func(value string) {
		shared.applyBundle(t, namespace, "b", strings.Replace(configMapSpec("a", value), "clusterSelector: {}", "clusters: [eu-1, eu-2]", 1)+
			"rollout: {stages: [{name: canary, clusters: [eu-1]}, {name: prod, clusters: [eu-2], approval: true}]}")
	}
	apply("one")
	apply("two")
	shared.waitStatus(t, namespace, "b", func(s v1alpha1.BundleStatus) error {
		if s.Rollout == nil || s.Rollout.Revision != 2 || s.Rollout.Phase != v1alpha1.RolloutAwaitingApproval {
			return fmt.Errorf("the rollout is %+v", s.Rollout)
		}
		return nil
	})

	approval := &v1alpha1.Approval{Revision: 2, Stage: "prod"}
	_, err := author.Bundles(namespace).Approve(t.Context(), "b", approval, metav1.CreateOptions{})
	apiRefused(t, err, http.StatusForbidden)
	approve := approver.Bundles(namespace).Approve
	for want, stale := range map[string]*v1alpha1.Approval{
		"not the latest": {Revision: 1, Stage: "prod"}, "no stage": {Revision: 2, Stage: "typo"},
		"already passed": {Revision: 2, Stage: "canary"}, "no withdrawal is held": {Withdrawals: []string{"eu-1"}},
	} {
		_, err = approve(t.Context(), "b", stale, metav1.CreateOptions{})
		apiRefused(t, err, http.StatusConflict, want)
	}
	_, err = approve(t.Context(), "b", &v1alpha1.Approval{Stage: "prod"}, metav1.CreateOptions{})
	apiRefused(t, err, http.StatusUnprocessableEntity, "revision")
	_, err = approve(t.Context(), "b", approval, apiDryRun)
	must(t, err)
	if approvals := apiGet(t, namespace, "b").Status.Rollout.Approvals; len(approvals) > 0 {
		t.Fatalf("a dry run recorded %v", approvals)
	}

	_, err = approve(t.Context(), "b", approval, metav1.CreateOptions{})
	must(t, err)
	if a := shared.waitReady(t, namespace, "b").Rollout.Approvals; len(a) != 1 || a[0].User != name || a[0].Stage != "prod" || a[0].Time.IsZero() {
		t.Errorf("the approvals are %+v", a)
	}
}

func TestRollbackRewritesTheSpecAsItsCaller(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	_, author := apiUser(t, namespace, apiRule("create", "bundles/rollback"), apiRule("update", "bundles"))
	_, bystander := apiUser(t, namespace, apiRule("create", "bundles/rollback", "bundles/preview"))
	rollback := author.Bundles(namespace).Rollback
	shared.applyBundle(t, namespace, "b", configMapSpec("a", "one"))
	shared.waitReady(t, namespace, "b")
	apiWaitRevision(t, namespace, "b-1")
	_, err := rollback(t.Context(), "b", &v1alpha1.Rollback{}, metav1.CreateOptions{})
	apiRefused(t, err, http.StatusConflict, "no earlier revision")
	shared.applyBundle(t, namespace, "b", configMapSpec("a", "two"))

	_, err = bystander.Bundles(namespace).Rollback(t.Context(), "b", &v1alpha1.Rollback{}, metav1.CreateOptions{})
	apiRefused(t, err, http.StatusForbidden, "cannot update")
	_, err = bystander.Bundles(namespace).Preview(t.Context(), "b", apiGet(t, namespace, "b"), metav1.CreateOptions{})
	apiRefused(t, err, http.StatusForbidden, "cannot update")
	_, err = rollback(t.Context(), "b", &v1alpha1.Rollback{Revision: 9}, metav1.CreateOptions{})
	apiRefused(t, err, http.StatusNotFound, "no revision 9")
	_, err = rollback(t.Context(), "b", &v1alpha1.Rollback{}, apiDryRun)
	must(t, err)
	if revision := apiGet(t, namespace, "b").Status.Revision; revision != 2 {
		t.Fatalf("after refusals and a dry run, the revision is %d", revision)
	}

	answer, err := rollback(t.Context(), "b", &v1alpha1.Rollback{}, metav1.CreateOptions{})
	must(t, err)
	if b := apiGet(t, namespace, "b"); answer.Revision != 1 || b.Status.Revision != 3 || string(b.Spec.Resources[0].Raw) != apiConfigMap("a", "one") {
		t.Errorf("went back to %d, as revision %d, with %s", answer.Revision, b.Status.Revision, b.Spec.Resources[0].Raw)
	}
}

func TestAClusterBundleIsPreviewedAndRolledBackToo(t *testing.T) {
	t.Parallel()
	name, bundles := uniqueName(t), shared.api.ClusterBundles()
	spec := func(value string) string {
		return "defaultNamespace: " + name + strings.Replace(configMapSpec("a", value), "clusterSelector: {}", "clusters: [eu-1]", 1)
	}
	shared.applyBundle(t, "", name, spec("one"))
	shared.waitReady(t, "", name)
	shared.applyBundle(t, "", name, spec("two"))
	shared.waitReady(t, "", name)
	_, err := bundles.Rollback(t.Context(), name, &v1alpha1.Rollback{}, metav1.CreateOptions{})
	must(t, err)
	waitField(t, shared.Member("eu-1"), configMaps, name, "a", "one", "data", "value")

	b, err := bundles.Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	preview, err := bundles.Preview(t.Context(), name, b, metav1.CreateOptions{})
	must(t, err)
	if len(preview.Clusters) != 1 || preview.Clusters[0].Change != v1alpha1.PlacementKeep {
		t.Errorf("got %+v", preview)
	}
}

func TestRestoreGivesASuspendedBundleItsHistory(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	bundles := shared.api.Bundles(namespace)
	_, author := apiUser(t, namespace, apiRule("create get update patch", "bundles"))
	revision := func(manifest string) *v1alpha1.BundleRevision {
		return &v1alpha1.BundleRevision{
			ObjectMeta: metav1.ObjectMeta{Name: "old-4", UID: "old", ResourceVersion: "1", Labels: map[string]string{v1alpha1.LabelBundleUID: "old"}},
			Revision:   4, Content: apiSpec(manifest).Content,
		}
	}
	spec := apiSpec(apiConfigMap("a", "now"))
	apiCreate(t, namespace, "live", spec)
	_, err := bundles.Restore(t.Context(), "live", revision(apiConfigMap("a", "old")), metav1.CreateOptions{})
	apiRefused(t, err, http.StatusConflict, "spec.suspend")

	spec.Suspend, spec.DeletionPolicy = true, v1alpha1.DeletionOrphan
	b := apiCreate(t, namespace, "b", spec)
	_, err = author.Bundles(namespace).Restore(t.Context(), "b", revision(apiConfigMap("a", "old")), metav1.CreateOptions{})
	apiRefused(t, err, http.StatusForbidden)
	for manifest, want := range map[string]string{
		`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a","namespace":"b"}}`: "content.resources[0].metadata.namespace",
		"not JSON": "content.resources[0]",
	} {
		_, err = bundles.Restore(t.Context(), "b", revision(manifest), metav1.CreateOptions{})
		apiRefused(t, err, http.StatusUnprocessableEntity, want)
	}
	_, err = bundles.Restore(t.Context(), "b", revision(apiConfigMap("a", "old")), apiDryRun)
	must(t, err)
	_, err = shared.api.BundleRevisions(namespace).Get(t.Context(), "b-4", metav1.GetOptions{})
	apiRefused(t, err, http.StatusNotFound)

	must(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		b := apiGet(t, namespace, "b")
		b.Status.Revision = 5
		_, err := bundles.UpdateStatus(t.Context(), b, metav1.UpdateOptions{})
		return err
	}))
	for _, value := range []string{"first", "second"} {
		_, err = bundles.Restore(t.Context(), "b", revision(apiConfigMap("a", value)), metav1.CreateOptions{})
		must(t, err)
		r := apiWaitRevision(t, namespace, "b-4")
		if r.Labels[v1alpha1.LabelBundleUID] != string(b.UID) || string(r.Content.Resources[0].Raw) != apiConfigMap("a", value) {
			t.Errorf("the revision has labels %v and %s", r.Labels, r.Content.Resources[0].Raw)
		}
	}
	b, err = bundles.Patch(t.Context(), "b", types.MergePatchType, []byte(`{"spec":{"substitute":true}}`), metav1.PatchOptions{})
	must(t, err)
	if b.Status.Revision != 6 {
		t.Errorf("the next revision is %d, want 6", b.Status.Revision)
	}
}

func TestPreviewPassesWarningsOnAndStoresNothing(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := apiSpec(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},"stringData":{"k":"v"}}`)
	spec.Placement.Clusters = []string{"eu-1"}
	var warnings apiWarnings
	preview, err := warnings.client().Bundles(namespace).Preview(t.Context(), "b", apiBundle("b", spec), metav1.CreateOptions{})
	must(t, err)
	if preview.Name != "b" || len(preview.Clusters) != 1 || preview.Clusters[0].Change != v1alpha1.PlacementGain || !warnings.has("spec.fromHost") {
		t.Errorf("got %+v with warnings %q", preview, warnings.texts)
	}
	_, err = shared.api.Bundles(namespace).Get(t.Context(), "b", metav1.GetOptions{})
	apiRefused(t, err, http.StatusNotFound)
	_, err = shared.api.Bundles(namespace).Preview(t.Context(), "b", apiBundle("another", spec), metav1.CreateOptions{})
	apiRefused(t, err, http.StatusBadRequest, "another")
}
