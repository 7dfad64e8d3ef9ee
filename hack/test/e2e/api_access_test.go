package e2e

import (
	"fmt"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func apiSecretSpec(ref v1alpha1.HostReference) v1alpha1.BundleSpec {
	spec := apiSpec()
	ref.APIVersion, ref.Kind = "v1", "Secret"
	spec.FromHost, spec.Suspend = []v1alpha1.HostReference{ref}, true
	return spec
}

func TestOnlyAReaderOfAHostObjectMayReferToIt(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), shared.namespace(t)
	readOwn := apiRule("get", "secrets")
	readOwn.ResourceNames = []string{"own"}
	_, user := apiUser(t, namespace, apiRule("create get update patch delete", "bundles", "bundles/preview", "bundles/rollback", "bundles/restore"), readOwn)
	bundles, admin := user.Bundles(namespace), shared.api.Bundles(namespace)
	own, other := apiSecretSpec(v1alpha1.HostReference{Name: "own"}), apiSecretSpec(v1alpha1.HostReference{Name: "other"})
	create := metav1.CreateOptions{}

	_, err := bundles.Create(ctx, apiBundle("own", own), create)
	must(t, err)
	_, err = admin.Restore(ctx, "own", &v1alpha1.BundleRevision{Revision: 1, Content: other.Content}, create)
	must(t, err)
	apiCreate(t, namespace, "admins", other)

	patch := func(name string, patchType types.PatchType, body string) error {
		options := metav1.PatchOptions{FieldManager: "e2e"}
		if patchType == types.ApplyPatchType {
			options.Force = new(true)
			body = fmt.Sprintf(`{"apiVersion":%q,"kind":"Bundle","metadata":{"name":%q},%s`, v1alpha1.SchemeGroupVersion, name, body[1:])
		}
		_, err := bundles.Patch(ctx, name, patchType, []byte(body), options)
		return err
	}
	const refer = `{"spec":{"placement":{"clusters":["nowhere"]},"fromHost":[{"apiVersion":"v1","kind":"Secret","name":"other"}]}}`
	failure := func(_ any, err error) error { return err }
	for way, err := range map[string]error{
		"create": failure(bundles.Create(ctx, apiBundle("new", other), create)),
		"update": retry.RetryOnConflict(retry.DefaultRetry, func() error {
			b := apiGet(t, namespace, "own")
			b.Spec = other
			return failure(bundles.Update(ctx, b, metav1.UpdateOptions{}))
		}),
		"JSON patch":           patch("own", types.JSONPatchType, `[{"op":"replace","path":"/spec/fromHost/0/name","value":"other"}]`),
		"merge patch":          patch("own", types.MergePatchType, refer),
		"strategic patch":      patch("own", types.StrategicMergePatchType, refer),
		"apply":                patch("own", types.ApplyPatchType, refer),
		"apply that creates":   patch("new", types.ApplyPatchType, refer),
		"placement elsewhere":  patch("admins", types.MergePatchType, `{"spec":{"placement":{"clusters":["elsewhere"]}}}`),
		"resume":               patch("admins", types.MergePatchType, `{"spec":{"suspend":false}}`),
		"preview of a new":     failure(bundles.Preview(ctx, "new", apiBundle("new", other), create)),
		"preview of a change":  failure(bundles.Preview(ctx, "own", apiBundle("own", other), create)),
		"preview of no change": failure(bundles.Preview(ctx, "admins", apiBundle("admins", other), create)),
		"removal":              patch("admins", types.MergePatchType, `{"spec":{"fromHost":[{"apiVersion":"v1","kind":"Secret","name":"own"}]}}`),
		"rollback":             failure(bundles.Rollback(ctx, "own", &v1alpha1.Rollback{Revision: 1}, create)),
		"restore":              failure(bundles.Restore(ctx, "own", &v1alpha1.BundleRevision{Revision: 2, Content: other.Content}, create)),
	} {
		t.Run(way, func(t *testing.T) {
			apiRefused(t, err, http.StatusForbidden, "fromHost[0]", `cannot get secrets "other"`)
		})
	}
	_, err = bundles.Create(ctx, apiBundle("new", apiSecretSpec(v1alpha1.HostReference{LabelSelector: &metav1.LabelSelector{}})), create)
	apiRefused(t, err, http.StatusForbidden, "cannot list secrets")

	// What delivers nothing new stays open: labels, and the way out of a deletion.
	must(t, patch("admins", types.MergePatchType, `{"metadata":{"labels":{"a":"b"},"finalizers":["e2e.flotilla.dev/keep"]}}`))
	must(t, bundles.Delete(ctx, "admins", metav1.DeleteOptions{}))
	must(t, patch("admins", types.MergePatchType, `{"spec":{"deletionPolicy":"Orphan"}}`))
	must(t, patch("admins", types.MergePatchType, `{"metadata":{"finalizers":null}}`))
	must(t, patch("own", types.MergePatchType, `{"spec":{"deletionPolicy":"Orphan"}}`))
}

func TestAReferenceCountsWhileMembersMayGetItsRevision(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), shared.namespace(t)
	_, user := apiUser(t, namespace, apiRule("create update patch", "bundles", "bundles/preview"))
	patch := func(spec string) error {
		_, err := user.Bundles(namespace).Patch(ctx, "app", types.MergePatchType, []byte(`{"spec":`+spec+"}"), metav1.PatchOptions{})
		return err
	}
	byHand(t, shared.Host, namespace, aSecret)
	deliver(t, namespace, "app", specOf(onOne+"fromHost: [{apiVersion: v1, kind: Secret, name: keys}]", aConfigMap("a", "1")))
	shared.waitStatus(t, namespace, "app", func(s v1alpha1.BundleStatus) error {
		if s.LastGoodRevision != 1 {
			return fmt.Errorf("the last good revision is %d", s.LastGoodRevision)
		}
		return nil
	})
	amend(t, namespace, "app", "fromHost: null, rollout: {stages: [{name: gate, clusterSelector: {}, approval: true}]}")

	const spread = `{"placement":{"clusters":["eu-1","eu-2"]}}`
	apiRefused(t, patch(spread), http.StatusForbidden, "revision 1", `cannot get secrets "keys"`)
	_, err := user.Bundles(namespace).Preview(ctx, "app", apiGet(t, namespace, "app"), metav1.CreateOptions{})
	apiRefused(t, err, http.StatusForbidden, "revision 1")
	must(t, patch(`{"deletionPolicy":"Orphan"}`))

	amend(t, namespace, "app", "rollout: null, deletionPolicy: Delete")
	eventually(t, func() error { return patch(spread) })
}

func TestAReferenceToAKindThatIsGoneCanBeRemoved(t *testing.T) {
	t.Parallel()
	namespace, group := shared.namespace(t), uniqueGroup(t)
	_, user := apiUser(t, namespace, apiRule("patch", "bundles"))
	byHand(t, shared.Host, "", aCRD(group, "Widget", "Namespaced"))
	spec := specOf(onOne+"suspend: true\nfromHost: [{apiVersion: "+group+"/v1, kind: Widget, name: w}]", aConfigMap("a", "1"))
	eventually(t, func() error { return shared.tryBundle(t.Context(), namespace, "app", spec) })
	remove := func() error {
		_, err := user.Bundles(namespace).Patch(t.Context(), "app", types.MergePatchType, []byte(`{"spec":{"fromHost":null,"suspend":false}}`), metav1.PatchOptions{})
		return err
	}
	apiRefused(t, remove(), http.StatusForbidden, "cannot get widgets")
	kubectl(t, shared.Host, "delete", "crd", "widgets."+group)
	eventually(t, remove)
}

func TestClusterScopedWritersNeedToReadTheirSecretsToo(t *testing.T) {
	t.Parallel()
	_, user := apiUser(t, "", apiRule("create patch", "memberclusters", "clusterbundles"))
	dryRun := []string{metav1.DryRunAll}
	_, err := user.MemberClusters().Create(t.Context(), &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Name: uniqueName(t)},
		Spec:       v1alpha1.MemberClusterSpec{KubeconfigSecretRef: v1alpha1.SecretKeyReference{Name: "eu-1"}},
	}, metav1.CreateOptions{DryRun: dryRun})
	apiRefused(t, err, http.StatusForbidden, "spec.kubeconfigSecretRef", `"eu-1" in namespace "`+fleet.Namespace)
	_, err = user.MemberClusters().Patch(t.Context(), "eu-1", types.MergePatchType, []byte(`{"spec":{"tenants":null}}`), metav1.PatchOptions{DryRun: dryRun})
	apiRefused(t, err, http.StatusForbidden, "spec.agent", `serviceaccounts "agent-eu-1"`)
	_, err = user.MemberClusters().Patch(t.Context(), "eu-2", types.MergePatchType, []byte(`{"spec":{"tenants":null}}`), metav1.PatchOptions{DryRun: dryRun})
	apiRefused(t, err, http.StatusForbidden, "spec.kubeconfigSecretRef")

	for namespace, want := range map[string]string{"": "apps", "vault": "vault"} {
		b := (*v1alpha1.ClusterBundle)(apiBundle(uniqueName(t), apiSecretSpec(v1alpha1.HostReference{Namespace: namespace, Name: "s"})))
		b.Spec.DefaultNamespace = "apps"
		_, err = user.ClusterBundles().Create(t.Context(), b, metav1.CreateOptions{DryRun: dryRun})
		apiRefused(t, err, http.StatusForbidden, fmt.Sprintf("in namespace %q", want))
	}
}

func TestNobodyCreatesOrChangesARevision(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	b := apiCreate(t, namespace, "b", apiSpec(apiConfigMap("a", "b")))
	b.Spec.Suspend = true
	apiCreate(t, namespace, "kept", b.Spec)
	stored, err := shared.api.Bundles(namespace).Restore(t.Context(), "kept", &v1alpha1.BundleRevision{Revision: 1, Content: b.Spec.Content}, metav1.CreateOptions{})
	must(t, err)

	lookalike := rest.CopyConfig(shared.Host.Config)
	lookalike.Impersonate = rest.ImpersonationConfig{UserName: "system:apiserver", Groups: []string{"system:masters"}}
	for _, api := range []federation.FederationV1alpha1Interface{shared.api, federation.NewForConfigOrDie(lookalike)} {
		forged := &v1alpha1.BundleRevision{ObjectMeta: metav1.ObjectMeta{Name: "kept-2", Labels: stored.Labels}, Revision: 2, Content: stored.Content}
		_, err := api.BundleRevisions(namespace).Create(t.Context(), forged, metav1.CreateOptions{})
		apiRefused(t, err, http.StatusForbidden, "only Flotilla creates revisions")
	}
	for _, r := range []*rest.Request{
		shared.api.RESTClient().Put().Body(stored),
		shared.api.RESTClient().Patch(types.MergePatchType).Body([]byte(`{"revision":2}`)),
		shared.api.RESTClient().Patch(types.ApplyPatchType).Param("fieldManager", "e2e").Body([]byte(`{}`)),
	} {
		apiRefused(t, r.Namespace(namespace).Resource("bundlerevisions").Name(stored.Name).Do(t.Context()).Error(), http.StatusMethodNotAllowed)
	}
	// An orphan finalizer could never be taken off.
	kubectl(t, shared.Host, "delete", "-n", namespace, "fbrev", stored.Name, "--cascade=orphan", "--wait=false")
	_, err = shared.api.BundleRevisions(namespace).Get(t.Context(), stored.Name, metav1.GetOptions{})
	apiRefused(t, err, http.StatusNotFound)
	kubectl(t, shared.Host, "delete", "-n", namespace, "fb", "kept", "--cascade=orphan", "--wait=false")
}
