package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/util/proto"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/scheme"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// apiKind says how to make an object of one kind. Revisions come into being through restore.
type apiKind struct {
	kind       string
	namespaced bool
	create     func(t *testing.T, api federation.FederationV1alpha1Interface, namespace, name string) (selector string)
}

func apiKinds() []apiKind {
	spec := apiSpec(apiConfigMap("a", "b"))
	spec.Suspend, spec.DeletionPolicy = true, v1alpha1.DeletionOrphan
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: map[string]string{"test": name}}
	}
	bundle := func(t *testing.T, api federation.FederationV1alpha1Interface, namespace, name string) string {
		_, err := api.Bundles(namespace).Create(t.Context(), &v1alpha1.Bundle{ObjectMeta: meta(name), Spec: spec}, metav1.CreateOptions{})
		must(t, err)
		return "test=" + name
	}
	clusterBundle := func(t *testing.T, api federation.FederationV1alpha1Interface, _, name string) string {
		_, err := api.ClusterBundles().Create(t.Context(), &v1alpha1.ClusterBundle{ObjectMeta: meta(name), Spec: spec}, metav1.CreateOptions{})
		must(t, err)
		t.Cleanup(func() {
			mustBeDeleted(t, api.ClusterBundles().Delete(context.Background(), name, metav1.DeleteOptions{}))
		})
		return "test=" + name
	}
	return []apiKind{
		{"Bundle", true, bundle},
		{"ClusterBundle", false, clusterBundle},
		{"MemberCluster", false, func(t *testing.T, api federation.FederationV1alpha1Interface, _, name string) string {
			_, err := api.MemberClusters().Create(t.Context(), &v1alpha1.MemberCluster{ObjectMeta: meta(name), Spec: v1alpha1.MemberClusterSpec{
				KubeconfigSecretRef: v1alpha1.SecretKeyReference{Name: "none"},
				Taints:              []v1alpha1.Taint{{Key: "e2e.flotilla.dev/absent", Effect: v1alpha1.TaintEffectNoSchedule}},
			}}, metav1.CreateOptions{})
			must(t, err)
			return "test=" + name
		}},
		{"Integration", false, func(t *testing.T, api federation.FederationV1alpha1Interface, _, name string) string {
			_, err := api.Integrations().Create(t.Context(), &v1alpha1.Integration{ObjectMeta: meta(name), Spec: v1alpha1.IntegrationSpec{
				Type: v1alpha1.IntegrationPrometheus, URL: "https://prometheus.invalid",
			}}, metav1.CreateOptions{})
			must(t, err)
			return "test=" + name
		}},
		{"BundleRevision", true, func(t *testing.T, api federation.FederationV1alpha1Interface, namespace, name string) string {
			bundle(t, api, namespace, name)
			_, err := api.Bundles(namespace).Restore(t.Context(), name, &v1alpha1.BundleRevision{Revision: 1, Content: spec.Content}, metav1.CreateOptions{})
			must(t, err)
			return v1alpha1.LabelBundle + "=" + name
		}},
		{"ClusterBundleRevision", false, func(t *testing.T, api federation.FederationV1alpha1Interface, _, name string) string {
			clusterBundle(t, api, "", name)
			_, err := api.ClusterBundles().Restore(t.Context(), name, &v1alpha1.ClusterBundleRevision{Revision: 1, Content: spec.Content}, metav1.CreateOptions{})
			must(t, err)
			return v1alpha1.LabelBundle + "=" + name
		}},
	}
}

// Members that come and go would show in the status of other tests' Bundles, so this test is serial.
func TestEveryKindAnswersInProtobufJSONAndPartialMetadata(t *testing.T) {
	for _, kind := range apiKinds() {
		for _, mediaType := range []string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON} {
			t.Run(kind.kind+" "+path.Base(mediaType), func(t *testing.T) { apiCheckKind(t, kind, mediaType) })
		}
	}
}

func apiCheckKind(t *testing.T, kind apiKind, mediaType string) {
	config := rest.CopyConfig(shared.Host.Config)
	config.ContentType, config.AcceptContentTypes = mediaType, mediaType
	api, resource, namespace := federation.NewForConfigOrDie(config), strings.ToLower(kind.kind)+"s", ""
	if kind.namespaced {
		namespace = shared.namespace(t)
	}
	selected := metav1.ListOptions{LabelSelector: kind.create(t, api, namespace, uniqueName(t))}
	request := func(verb string) *rest.Request {
		return api.RESTClient().Verb(verb).NamespaceIfScoped(namespace, kind.namespaced).Resource(resource)
	}
	selecting := func(verb string) *rest.Request {
		return request(verb).VersionedParams(&selected, scheme.ParameterCodec)
	}

	partial := metadata.NewForConfigOrDie(config).Resource(v1alpha1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
	list, err := partial.List(t.Context(), selected)
	must(t, err)
	if len(list.Items) != 1 {
		t.Fatalf("the list has %d items, want 1", len(list.Items))
	}
	name := list.Items[0].Name

	for accept, want := range map[string]string{
		mediaType: kind.kind,
		"application/x-unknown, " + mediaType + ";as=Unknown;g=meta.k8s.io;v=v1, " + mediaType: kind.kind,
		mediaType + ";as=PartialObjectMetadata%s;g=meta.k8s.io;v=v1":                           "PartialObjectMetadata",
	} {
		for suffix, r := range map[string]*rest.Request{"": request(http.MethodGet).Name(name), "List": selecting(http.MethodGet)} {
			var contentType string
			body, err := r.SetHeader("Accept", strings.ReplaceAll(accept, "%s", suffix)).Do(t.Context()).ContentType(&contentType).Raw()
			must(t, err)
			var answer runtime.Unknown
			_, got, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &answer)
			must(t, err)
			if !strings.HasPrefix(contentType, mediaType) || got.Kind != want+suffix {
				t.Errorf("Accept %q gave %s as %s, want %s", accept, got, contentType, want+suffix)
			}
		}
	}

	full, err := selecting(http.MethodGet).Param("watch", "true").Watch(t.Context())
	must(t, err)
	defer full.Stop()
	metadataOnly, err := partial.Watch(t.Context(), selected)
	must(t, err)
	defer metadataOnly.Stop()
	for _, w := range []watch.Interface{full, metadataOnly} {
		apiAwaitEvent(t, w, watch.Added, name)
	}
	must(t, selecting(http.MethodDelete).Do(t.Context()).Error())
	must(t, partial.DeleteCollection(t.Context(), metav1.DeleteOptions{}, selected))
	for _, w := range []watch.Interface{full, metadataOnly} {
		apiAwaitEvent(t, w, watch.Deleted, name)
	}
}

func apiAwaitEvent(t *testing.T, w watch.Interface, eventType watch.EventType, name string) metav1.Object {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		select {
		case event := <-w.ResultChan():
			object, ok := event.Object.(metav1.Object)
			if !ok {
				t.Fatalf("the watch ended with %v", event)
			}
			if event.Type == eventType && object.GetName() == name {
				return object
			}
		case <-ctx.Done():
			t.Fatalf("no %s event for %q", eventType, name)
		}
	}
}

func TestAWatchOfNothingGetsItsClosingBookmark(t *testing.T) {
	t.Parallel()
	options := metav1.ListOptions{
		Watch: true, LabelSelector: "test=" + uniqueName(t), AllowWatchBookmarks: true,
		SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}
	for _, kind := range apiKinds() {
		w, err := shared.api.RESTClient().Get().Resource(strings.ToLower(kind.kind)+"s").VersionedParams(&options, scheme.ParameterCodec).Watch(t.Context())
		must(t, err)
		if bookmark := apiAwaitEvent(t, w, watch.Bookmark, ""); bookmark.GetAnnotations()[metav1.InitialEventsAnnotationKey] != "true" {
			t.Errorf("the first bookmark for %s does not end the initial events", kind.kind)
		}
		w.Stop()
	}
}

func TestTheHostDeletesNamespacesWithAndWithoutBundles(t *testing.T) {
	t.Parallel()
	empty, used := shared.namespace(t), shared.namespace(t)
	shared.applyBundle(t, used, "b", configMapSpec("a", "b"))
	shared.waitReady(t, used, "b")
	apiWaitRevision(t, used, "b-1")
	kubectl(t, shared.Host, "delete", "namespace", empty, used, "--timeout="+patience.String())
	for _, member := range shared.Members {
		waitGone(t, member, configMaps, used, "a")
	}
	if left := kubectl(t, shared.Host, "get", "-n", used, "fb,fbrev", "-o", "name"); left != "" {
		t.Errorf("left behind: %s", left)
	}
}

func TestTheHostsMergedOpenAPIParses(t *testing.T) {
	t.Parallel()
	const prefix = "dev.flotilla.federation.v1alpha1."
	discovery := shared.Host.Client.Discovery()
	eventually(t, func() error {
		document, err := discovery.OpenAPISchema()
		if err != nil {
			return err
		}
		models, err := proto.NewOpenAPIData(document)
		must(t, err)
		if models.LookupModel(prefix+"Preview") == nil || models.LookupModel("io.k8s.api.core.v1.Pod") == nil {
			return fmt.Errorf("OpenAPI v2 has %d models, but not both Preview and Pod", len(models.ListModels()))
		}
		return nil
	})
	var body []byte
	eventually(t, func() (err error) {
		body, err = discovery.RESTClient().Get().AbsPath("/openapi/v3/apis", v1alpha1.SchemeGroupVersion.String()).DoRaw(t.Context())
		return err
	})
	var v3 spec3.OpenAPI
	must(t, json.Unmarshal(body, &v3))
	for _, kind := range []string{"Bundle", "ClusterBundleRevisionList", "MemberCluster", "Approval", "Rollback", "Preview"} {
		if s := v3.Components.Schemas[prefix+kind]; s == nil || s.Description == "" {
			t.Errorf("OpenAPI v3 does not describe %s", kind)
		}
	}
	if strings.Contains(string(body), runtime.APIVersionInternal) {
		t.Error("OpenAPI v3 names the internal version")
	}
}

func TestKubectlExplainsAndTabulatesEveryKind(t *testing.T) {
	t.Parallel()
	for field, want := range map[string]string{
		"fb.spec.placement.maxWithdrawals": "ten minutes", "fb.spec.overrides.patch": "list of operations", "fcb.spec.resources": "any kind",
		"mc.spec.tenants": "admit", "fbrev.content": "delivered", "fcbrev.revision": "counted from 1",
	} {
		eventually(t, func() error {
			out, err := shared.Host.Kubectl(t.Context(), "explain", field)
			if err == nil && !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
				t.Errorf("explain %s lacks %q:\n%s", field, want, out)
			}
			return err
		})
	}

	namespace := shared.namespace(t)
	shared.applyBundle(t, namespace, "b", strings.Replace(configMapSpec("a", "b"), "clusterSelector: {}", "clusters: [eu-1, us-1]", 1))
	shared.waitReady(t, namespace, "b")
	apiWaitRevision(t, namespace, "b-1")
	for object, want := range map[string][2]string{
		"fb/b":      {"NAME READY APPLIED REVISION STATUS AGE", "b 2/2 2 1 Ready "},
		"fbrev/b-1": {"NAME BUNDLE REVISION RESOURCES AGE", "b-1 b 1 1 "},
		"mc/eu-1":   {"NAME READY STATUS VERSION NODES AGE", "eu-1 True Connected v1."},
	} {
		out := strings.Join(strings.Fields(kubectl(t, shared.Host, "get", "-n", namespace, object)), " ")
		if !strings.HasPrefix(out, want[0]+" "+want[1]) {
			t.Errorf("get %s printed %q, want %q", object, out, want)
		}
	}
	if resources := strings.Fields(kubectl(t, shared.Host, "api-resources", "--categories=flotilla", "-o", "name")); len(resources) != len(apiKinds()) {
		t.Errorf("the category has %v", resources)
	}
	updatable := strings.Fields(kubectl(t, shared.Host, "api-resources", "--categories=flotilla", "--verbs=update", "-o", "name"))
	if slices.ContainsFunc(updatable, func(name string) bool { return strings.Contains(name, "revision") }) {
		t.Errorf("discovery offers update on %v", updatable)
	}
}

func TestAnIdleWatchIsKeptAheadOfCompaction(t *testing.T) {
	t.Parallel()
	bundles := shared.api.Bundles(shared.namespace(t))
	list, err := bundles.List(t.Context(), metav1.ListOptions{})
	must(t, err)
	watcher, err := bundles.Watch(t.Context(), metav1.ListOptions{
		ResourceVersion: list.ResourceVersion, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(patience.Seconds())),
	})
	must(t, err)
	defer watcher.Stop()
	if event := <-watcher.ResultChan(); event.Type != watch.Bookmark {
		t.Errorf("got %+v, want a bookmark", event)
	}
}
