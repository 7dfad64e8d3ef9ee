package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gittest "github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// gitTenant is a namespace with a Git server of its own, which an Integration offers to it, and one repository there.
type gitTenant struct {
	*gittest.Repository
	t         *testing.T
	hub       *hub
	namespace string
	server    *gittest.Server
}

func (h *hub) newGitTenant(t *testing.T, forge v1alpha1.Forge) *gitTenant {
	t.Helper()
	server, err := gittest.StartServer(t.TempDir())
	must(t, err)
	t.Cleanup(server.Stop)
	repository, err := server.NewRepository("shop/web")
	must(t, err)
	g := &gitTenant{Repository: repository, t: t, hub: h, namespace: h.namespace(t), server: server}
	spec := v1alpha1.IntegrationSpec{Type: v1alpha1.IntegrationGitRepository, URL: server.URL, CommitStatus: forge}
	h.offerSource(t, g.namespace, spec, server.Secret())
	return g
}

// offerSource creates an Integration for one namespace, with a Secret that has some data.
func (h *hub) offerSource(t *testing.T, namespace string, spec v1alpha1.IntegrationSpec, data map[string][]byte) {
	t.Helper()
	named := metav1.ObjectMeta{Name: uniqueName(t)}
	secrets := h.Host.Client.CoreV1().Secrets("flotilla-system")
	_, err := secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: named, Data: data}, metav1.CreateOptions{})
	must(t, err)
	spec.SecretRef = &v1alpha1.SecretReference{Name: named.Name}
	spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
	integration := &v1alpha1.Integration{ObjectMeta: named, Spec: spec}
	_, err = h.api.Integrations().Create(t.Context(), integration, metav1.CreateOptions{})
	must(t, err)
	t.Cleanup(func() {
		mustBeDeleted(t, h.api.Integrations().Delete(context.Background(), named.Name, metav1.DeleteOptions{}))
	})
}

// valueFile is a file with a ConfigMap that has data.value.
func valueFile(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  value: %q\n", name, value)
}

// followSpec is the spec of a Bundle that delivers one folder to eu-1. Only a refresh polls within a test's time.
func followSpec(url, path string) string { return followSpecOn("eu-1", url, path) }

func followSpecOn(members, url, path string) string {
	return fmt.Sprintf(`
placement: {clusters: [%s]}
sources: [{name: app, url: %q, interval: 1h, folders: [{name: all, path: %q}]}]
`, members, url, path)
}

func (g *gitTenant) commit(subject string, files gittest.Files) string {
	g.t.Helper()
	id, err := g.Commit(subject, files)
	must(g.t, err)
	return id
}

// follow creates a Bundle for a folder, and waits until it is Ready.
func (g *gitTenant) follow(name, path string) v1alpha1.BundleStatus {
	g.t.Helper()
	g.hub.applyBundle(g.t, g.namespace, name, followSpec(g.URL, path))
	return g.hub.waitReady(g.t, g.namespace, name)
}

// refresh returns the first status that shows what came of a refresh.
func (g *gitTenant) refresh(name string, request v1alpha1.Refresh) v1alpha1.BundleStatus {
	g.t.Helper()
	answer, err := g.hub.api.Bundles(g.namespace).Refresh(g.t.Context(), name, &request, metav1.CreateOptions{})
	must(g.t, err)
	return g.hub.waitStatus(g.t, g.namespace, name, func(status v1alpha1.BundleStatus) error {
		if status.Refresh.Observed < answer.Request {
			return fmt.Errorf("refresh %d has not been observed", answer.Request)
		}
		return nil
	})
}

// push commits, refreshes a Bundle, and expects it to become Ready on a revision.
func (g *gitTenant) push(name string, revision int64, files gittest.Files) string {
	g.t.Helper()
	id := g.commit("change "+name, files)
	g.refresh(name, v1alpha1.Refresh{})
	g.expectRevision(name, revision)
	return id
}

func (g *gitTenant) expectRevision(name string, revision int64) {
	g.t.Helper()
	if status := g.hub.waitReady(g.t, g.namespace, name); status.Revision != revision {
		g.t.Fatalf("%s is at revision %d, want %d", name, status.Revision, revision)
	}
}

// approve waits until a Bundle needs an approval, and gives it.
func (g *gitTenant) approve(name, stage string, revision int64) {
	g.t.Helper()
	g.awaitCondition(name, v1alpha1.ConditionReady, v1alpha1.ReasonAwaitingApproval)
	approval := &v1alpha1.Approval{Revision: revision, Stage: stage}
	_, err := g.hub.api.Bundles(g.namespace).Approve(g.t.Context(), name, approval, metav1.CreateOptions{})
	must(g.t, err)
}

func (g *gitTenant) rollBack(name string, revision int64) {
	g.t.Helper()
	request := &v1alpha1.Rollback{Revision: revision}
	_, err := g.hub.api.Bundles(g.namespace).Rollback(g.t.Context(), name, request, metav1.CreateOptions{})
	must(g.t, err)
}

// awaitCondition waits until a condition of a Bundle has a reason, and a message with some texts.
func (g *gitTenant) awaitCondition(name, conditionType, reason string, texts ...string) v1alpha1.BundleStatus {
	g.t.Helper()
	return g.hub.waitStatus(g.t, g.namespace, name, func(status v1alpha1.BundleStatus) error {
		c := meta.FindStatusCondition(status.Conditions, conditionType)
		if c == nil || c.Reason != reason {
			return fmt.Errorf("%s is %v, want the reason %s", conditionType, c, reason)
		}
		for _, text := range texts {
			if !strings.Contains(c.Message, text) {
				return fmt.Errorf("%q lacks %q", c.Message, text)
			}
		}
		return nil
	})
}

// configMap is one that the tenant has in eu-1.
func (g *gitTenant) configMap(name string) object { return inOne(g.t, configMaps, g.namespace, name) }
