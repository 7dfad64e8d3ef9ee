package admission

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset/fake"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// host serves Secrets and Nodes, notes each question about rights, and allows all that does not mention "forbidden".
type host struct{ asked []string }

func (*host) ServerResourcesForGroupVersionWithContext(_ context.Context, groupVersion string) (*metav1.APIResourceList, error) {
	switch groupVersion {
	case "v1":
		return &metav1.APIResourceList{APIResources: []metav1.APIResource{
			{Name: "nodes/status", Kind: "Node"}, {Name: "nodes", Kind: "Node"}, {Name: "secrets", Kind: "Secret", Namespaced: true},
		}}, nil
	case "broken/v1":
		return nil, errors.New("its APIService is down")
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{}, groupVersion)
}

func (h *host) Authorize(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	question := strings.Join(strings.Fields(a.GetVerb()+" "+a.GetResource()+" "+a.GetNamespace()+" "+a.GetName()), " ")
	switch h.asked = append(h.asked, question); a.GetName() {
	case "forbidden":
		return authorizer.DecisionNoOpinion, "", nil
	case "unanswered":
		return authorizer.DecisionNoOpinion, "", errors.New("the host is down")
	}
	return authorizer.DecisionAllow, "", nil
}

func secret(name string) v1alpha1.HostReference {
	return v1alpha1.HostReference{APIVersion: "v1", Kind: "Secret", Name: name}
}

func bundle(references ...v1alpha1.HostReference) *v1alpha1.Bundle {
	b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app"}, Status: v1alpha1.BundleStatus{Revision: 2}}
	b.Spec.FromHost = references
	return b
}

func edited(b *v1alpha1.Bundle, edit func(*v1alpha1.Bundle)) *v1alpha1.Bundle {
	b = b.DeepCopy()
	edit(b)
	return b
}

func clusterBundle(references ...v1alpha1.HostReference) *v1alpha1.ClusterBundle {
	return (*v1alpha1.ClusterBundle)(edited(bundle(references...), func(b *v1alpha1.Bundle) { b.Namespace, b.Spec.DefaultNamespace = "", "tools" }))
}

func memberCluster(secret string, edit func(*v1alpha1.MemberCluster)) *v1alpha1.MemberCluster {
	m := &v1alpha1.MemberCluster{Spec: v1alpha1.MemberClusterSpec{KubeconfigSecretRef: v1alpha1.SecretKeyReference{Name: secret}}}
	edit(m)
	return m
}

func TestAWriterMustBeAbleToReadWhatTheSpecNames(t *testing.T) {
	var (
		node     = v1alpha1.HostReference{APIVersion: "v1", Kind: "Node", Name: "n"}
		gone     = v1alpha1.HostReference{APIVersion: "gone/v1", Kind: "Widget", Name: "w"}
		broken   = v1alpha1.HostReference{APIVersion: "broken/v1", Kind: "Widget", Name: "w"}
		closed   = bundle(secret("forbidden"))
		deleted  = edited(closed, func(b *v1alpha1.Bundle) { b.DeletionTimestamp = &metav1.Time{} })
		onFirst  = edited(bundle(), func(b *v1alpha1.Bundle) { b.Status.Clusters = []v1alpha1.ClusterStatus{{Revision: 1}} })
		move     = func(b *v1alpha1.Bundle) { b.Spec.Placement.Clusters = []string{"elsewhere"} }
		orphan   = func(b *v1alpha1.Bundle) { b.Spec.DeletionPolicy = v1alpha1.DeletionOrphan }
		asItIs   = func(*v1alpha1.MemberCluster) {}
		leaving  = func(m *v1alpha1.MemberCluster) { m.DeletionTimestamp = &metav1.Time{} }
		revision = &v1alpha1.BundleRevision{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app-1"}, Content: closed.Spec.Content}
	)
	const allowed, forbidden, invalid, unavailable = 0, http.StatusForbidden, http.StatusUnprocessableEntity, http.StatusServiceUnavailable
	for name, c := range map[string]struct {
		object, old runtime.Object
		subresource string
		code        int32
		asked       []string
	}{
		"a named object":                  {object: bundle(secret("tls")), asked: []string{"get secrets shop tls"}},
		"a selector":                      {object: bundle(secret("")), asked: []string{"list secrets shop"}},
		"no right":                        {object: closed, code: forbidden, asked: []string{"get secrets shop forbidden"}},
		"no answer":                       {object: bundle(secret("unanswered")), code: unavailable, asked: []string{"get secrets shop unanswered"}},
		"a tenant's cluster-scoped kind":  {object: bundle(node), code: invalid},
		"a ClusterBundle":                 {object: clusterBundle(node, secret("tls")), asked: []string{"get nodes n", "get secrets tools tls"}},
		"a kind that the host lacks":      {object: bundle(gone), code: invalid},
		"a kind that cannot be looked up": {object: bundle(broken), code: unavailable},
		"a kind that has gone since":      {object: edited(bundle(gone), move), old: bundle(gone), asked: []string{"get widgets shop w"}},
		"dropping such a kind":            {object: bundle(), old: bundle(gone)},
		"dropping one that may come back": {object: bundle(), old: bundle(broken), asked: []string{"get widgets shop w"}},
		"an edit of metadata":             {object: edited(closed, func(b *v1alpha1.Bundle) { b.Labels = map[string]string{"a": "b"} }), old: closed},
		"status":                          {object: closed, old: bundle(), subresource: "status"},
		"a move to another member":        {object: edited(closed, move), old: closed, code: forbidden, asked: []string{"get secrets shop forbidden"}},
		"a move that drops the reference": {object: edited(bundle(), move), old: closed, code: forbidden, asked: []string{"get secrets shop forbidden"}},
		"a revision that a member runs":   {object: edited(onFirst, move), old: onFirst, code: forbidden, asked: []string{"get secrets shop forbidden"}},
		"only its deletion policy":        {object: edited(onFirst, orphan), old: onFirst},
		"the way out of a deletion":       {object: edited(deleted, orphan), old: deleted},
		"a preview that changes nothing":  {object: closed, subresource: "preview", code: forbidden, asked: []string{"get secrets shop forbidden"}},
		"a restored revision":             {object: revision, subresource: "restore", code: forbidden, asked: []string{"get secrets shop forbidden"}},
		"a member":                        {object: memberCluster("eu-1", asItIs), asked: []string{"get secrets flotilla-system eu-1"}},
		"a member's labels":               {object: memberCluster("forbidden", asItIs), old: memberCluster("forbidden", asItIs)},
		"a member's spec": {
			object: memberCluster("forbidden", func(m *v1alpha1.MemberCluster) { m.Spec.Paused = true }), old: memberCluster("forbidden", asItIs),
			code: forbidden, asked: []string{"get secrets flotilla-system forbidden"},
		},
		"the way out of a member's deletion": {
			object: memberCluster("forbidden", func(m *v1alpha1.MemberCluster) { m.Spec.DeletionPolicy = v1alpha1.DeletionOrphan }), old: memberCluster("forbidden", leaving),
		},
	} {
		h := &host{}
		guard := NewGuard(h, h, fake.NewSimpleClientset(revision).FederationV1alpha1(), "flotilla-system")
		err := guard.Validate(t.Context(), attributes(c.object, c.old, c.subresource), nil)
		code := int32(allowed)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
			code = status.Status().Code
		}
		if code != c.code || (err == nil) != (code == allowed) || !slices.Equal(h.asked, c.asked) {
			t.Errorf("%s: got %v after asking %q, want code %d after %q", name, err, h.asked, c.code, c.asked)
		}
	}
}

func attributes(object, old runtime.Object, subresource string) admission.Attributes {
	named := object.(metav1.Object)
	return admission.NewAttributesRecord(object, old, schema.GroupVersionKind{}, named.GetNamespace(), named.GetName(),
		schema.GroupVersionResource{}, subresource, admission.Update, nil, false, &user.DefaultInfo{Name: "tenant"})
}

func TestOnlyTheServerInItsOwnNameCreatesARevision(t *testing.T) {
	guard := NewGuard(&host{}, &host{}, nil, "flotilla-system")
	for name, c := range map[string]struct {
		header  http.Header
		allowed bool
	}{
		"the loopback token":       {http.Header{"Authorization": {"Bearer loopback"}}, true},
		"on somebody's behalf":     {http.Header{"Authorization": {"Bearer loopback"}, "Impersonate-User": {"tenant"}}, false},
		"another token":            {http.Header{"Authorization": {"Bearer other"}}, false},
		"the loopback user's name": {http.Header{"X-Remote-User": {user.APIServerUser}}, false},
	} {
		err := errors.New("the request was not passed on")
		request := httptest.NewRequest(http.MethodPost, "/", nil)
		request.Header = c.header
		WithLoopbackMark(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			err = guard.Validate(r.Context(), attributes(&v1alpha1.ClusterBundleRevision{}, nil, ""), nil)
		}), "loopback").ServeHTTP(httptest.NewRecorder(), request)
		if c.allowed && err != nil || !c.allowed && !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
