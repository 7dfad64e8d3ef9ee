package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/hack/test/etcddata"
	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/hostile"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// TestRecovery has a hub of its own, which each part restarts with other flags or data.
func TestRecovery(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: shared.Members[:1]})
	for _, part := range []struct {
		name string
		run  func(*hub, *testing.T)
	}{
		{"a namespace is bounded", (*hub).testNamespaceLimits},
		{"what was stored before a limit can be suspended, shrunk and deleted", (*hub).testStoredBeforeLimits},
		{"a full store refuses growth and nothing else", (*hub).testFullStore},
		{"a damaged object stops only itself", (*hub).testDamagedObjects},
		{"the host's policies and a lacking right do not keep it from being ready", (*hub).testHostSurprises},
		{"a damaged folder ends the server with the way back", (*hub).testDamagedFolder},
	} {
		t.Run(part.name, func(t *testing.T) { part.run(h, t) })
	}
}

func (h *hub) restart(t *testing.T, args ...string) {
	t.Helper()
	must(t, errors.Join(h.Server.Stop(), h.Server.Start(t.Context(), args...)))
}

// noise is a spec of one ConfigMap that takes about so many KiB as stored.
func noise(name string, kib int) string {
	var value strings.Builder
	for value.Len() < kib<<10*8/5 {
		value.WriteString(rand.Text())
	}
	return configMapSpec(name, value.String())
}

func (h *hub) waitStalledWith(t *testing.T, namespace, name, reason string) (message string) {
	t.Helper()
	h.waitStatus(t, namespace, name, func(status v1alpha1.BundleStatus) error {
		stalled := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionStalled)
		if stalled == nil || stalled.Status != metav1.ConditionTrue || stalled.Reason != reason {
			return fmt.Errorf("%s is not stalled by %s: %v", name, reason, stalled)
		}
		message = stalled.Message
		return nil
	})
	return message
}

func (h *hub) mergePatch(ctx context.Context, namespace, name, patch string) error {
	_, err := h.api.Bundles(namespace).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

func (h *hub) testNamespaceLimits(t *testing.T) {
	h.restart(t, "--namespace-stored-size=500Ki", "--namespace-decoded-size=2Mi", "--namespace-delivered-objects=3")
	namespace, other := h.namespace(t), h.namespace(t)
	h.applyBundle(t, namespace, "first", noise("first", 150))
	apiRefused(t, h.tryBundle(t.Context(), namespace, "second", noise("second", 150)), http.StatusForbidden, "as stored", "may take 500 KiB", "first (", "--namespace-stored-size")
	_, err := h.api.Bundles(namespace).Create(t.Context(), apiBundle("plain", hostile.Plain("plain", 900<<10)), metav1.CreateOptions{})
	apiRefused(t, err, http.StatusForbidden, "once decoded", "--namespace-decoded-size")
	h.applyBundle(t, other, "second", noise("second", 150))

	// Each smaller revision is taken, and once the namespace is past its limit, it replaces an older one.
	for kib := 149; kib > 143; kib-- {
		h.waitReady(t, namespace, "first")
		h.applyBundle(t, namespace, "first", noise("first", kib))
	}
	h.waitReady(t, namespace, "first")
	eventually(t, func() error {
		revisions, err := h.api.BundleRevisions(namespace).List(t.Context(), metav1.ListOptions{})
		if err == nil && len(revisions.Items) > 2 {
			err = fmt.Errorf("there are %d revisions", len(revisions.Items))
		}
		return err
	})

	h.applyBundle(t, other, "many", specOf("placement: {clusterSelector: {}}", aConfigMap("a", ""), aConfigMap("b", ""), aConfigMap("c", "")))
	expectText(t, h.waitStalledWith(t, other, "many", v1alpha1.ReasonLimitExceeded), "more than 3 objects", "--namespace-delivered-objects")
	h.deleteBundle(t, other, "second")
	h.waitReady(t, other, "many")
	h.deleteBundle(t, other, "many")
	h.deleteBundle(t, namespace, "first")
}

func (h *hub) testStoredBeforeLimits(t *testing.T) {
	namespace, crowded := h.namespace(t), h.namespace(t)
	longHistory := hostile.Plain("history", 10)
	longHistory.RevisionHistoryLimit = new(int32(1000))
	bombs := map[string]v1alpha1.BundleSpec{"replacing": hostile.Replacing("replacing"), "ignoring": hostile.Ignoring("ignoring"), "dense": hostile.Dense("dense", 2_700_000)}
	must(t, etcddata.Edit(t.Context(), h.Server, func(data etcddata.Data) (err error) {
		store := func(namespace, name string, spec v1alpha1.BundleSpec) {
			err = errors.Join(err, data.Store(t.Context(), &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}))
		}
		for name, spec := range bombs {
			store(namespace, name, spec)
		}
		store(namespace, "history", longHistory)
		store(crowded, "small", hostile.Plain("small", 100<<10))
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			store(crowded, name, hostile.Plain(name, 7<<20))
		}
		return err
	}))
	must(t, h.Server.Start(t.Context(), "--namespace-decoded-size=32Mi"))

	expectText(t, h.waitStalledWith(t, crowded, "small", v1alpha1.ReasonLimitExceeded), "--namespace-decoded-size")
	// A list that is larger than a page still comes whole, in one answer or in several.
	expectText(t, kubectl(t, h.Host, "get", "bundles", "-n", crowded, "--no-headers", "-o", "name"), "/a\n", "/e\n", "/small\n")
	if all, err := h.api.Bundles(crowded).List(t.Context(), metav1.ListOptions{}); err != nil || len(all.Items) != 6 || len(all.Items[4].Spec.Resources) != 1 {
		t.Errorf("a list with no limit failed, or is not whole: %v", err)
	}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		h.deleteBundle(t, crowded, name)
	}

	for name := range bombs {
		h.waitStalledWith(t, namespace, name, v1alpha1.ReasonRenderFailed)
		must(t, h.mergePatch(t.Context(), namespace, name, `{"spec":{"suspend":true}}`))
		h.waitStalledWith(t, namespace, name, v1alpha1.ReasonSuspended)
	}
	must(t, h.mergePatch(t.Context(), namespace, "history", `{"spec":{"resources":[`+apiConfigMap("history", "")+`]}}`))
	must(t, h.mergePatch(t.Context(), namespace, "ignoring", `{"spec":{"resources":[`+apiConfigMap("still-too-many-paths", "")+`]}}`))
	must(t, h.mergePatch(t.Context(), namespace, "dense", `{"spec":{"suspend":false,"resources":[`+apiConfigMap("dense", "")+`]}}`))
	h.waitReady(t, namespace, "dense")
	h.waitReady(t, namespace, "history")
	h.waitReady(t, crowded, "small")
	h.deleteBundle(t, crowded, "small")
	for _, name := range []string{"replacing", "ignoring", "dense", "history"} {
		must(t, h.mergePatch(t.Context(), namespace, name, `{"spec":{"suspend":false}}`))
		h.deleteBundle(t, namespace, name)
	}
}

func (h *hub) testFullStore(t *testing.T) {
	h.restart(t, "--etcd-size=16Mi")
	namespace, other := h.namespace(t), h.namespace(t)
	h.applyBundle(t, other, "small", configMapSpec("small", "1"))
	stored := 0
	awaitRefusal(t, http.StatusInsufficientStorage, "The largest users are namespace "+namespace, func(ctx context.Context) error {
		stored++
		return h.tryBundle(ctx, namespace, fmt.Sprint("large-", stored), noise(fmt.Sprint("large-", stored), 500))
	})
	h.restart(t, "--etcd-size=1Mi")
	apiRefused(t, h.tryBundle(t.Context(), other, "small", configMapSpec("small", "larger")), http.StatusInsufficientStorage, "--etcd-size")
	h.applyBundle(t, other, "small", configMapSpec("small", "2"))
	h.waitReady(t, other, "small")
	must(t, h.mergePatch(t.Context(), namespace, "large-1", `{"spec":{"suspend":true,"deletionPolicy":"Orphan"}}`))
	kubectl(t, h.Host, "delete", "namespace", namespace)
	eventually(t, func() error { return h.tryBundle(t.Context(), other, "small", configMapSpec("small", "larger")) })
	h.deleteBundle(t, other, "small")
}

func (h *hub) testDamagedObjects(t *testing.T) {
	h.restart(t)
	namespace := h.namespace(t)
	for _, name := range []string{"damaged", "sound"} {
		h.applyBundle(t, namespace, name, configMapSpec(name, "1"))
		h.waitReady(t, namespace, name)
	}
	kept := inOne(t, configMaps, namespace, "damaged")
	uid := kept.get().GetUID()
	must(t, etcddata.Edit(t.Context(), h.Server, func(data etcddata.Data) (err error) {
		for _, key := range []string{data.Key("bundles", namespace, "damaged"), data.Key("bundlerevisions", namespace, "sound-1"), data.Key("memberclusters", "", "gone")} {
			_, failure := data.Put(t.Context(), key, "k8s\x00\x0a\xff")
			err = errors.Join(err, failure)
		}
		return err
	}))
	must(t, h.Server.Start(t.Context()))

	h.applyBundle(t, namespace, "sound", configMapSpec("sound", "2"))
	h.waitReady(t, namespace, "sound")
	expectText(t, h.waitStalledWith(t, namespace, "damaged", v1alpha1.ReasonDamaged), "Delete it")
	expectText(t, kubectl(t, h.Host, "get", "bundles,memberclusters", "-n", namespace), "Damaged")
	if len(h.logLines(t, namespace+"/damaged")) == 0 {
		t.Error("the log does not name the Bundle")
	}
	if metrics, err := h.Server.Metrics(t.Context()); err != nil || metrics.Sum("flotilla_damaged_objects") != 3 {
		t.Errorf("the metric is %v (%v)", metrics.Sum("flotilla_damaged_objects"), err)
	}
	if _, err := h.api.BundleRevisions(namespace).Get(t.Context(), "damaged-1", metav1.GetOptions{}); err != nil {
		t.Errorf("its revision, from which it can be made again: %v", err)
	}
	cli := newShell(t, h.Host.Kubeconfig)
	cli.run(t, "flotilla backup hub.backup", "left out Bundle "+namespace+"/damaged, which is damaged", "left out the member gone", "left out the revision "+namespace+"/sound-1")
	cli.exits(t, 1, "flotilla backup hub.backup --overwrite", "is left as it is")
	apiRefused(t, h.tryBundle(t.Context(), namespace, "damaged", configMapSpec("damaged", "2")), http.StatusForbidden, "it is damaged")

	kubectl(t, h.Host, "delete", "bundle/damaged", "membercluster/gone", "-n", namespace)
	h.applyBundle(t, namespace, "damaged", configMapSpec("damaged", "2"))
	if got := kept.await("data.value", "2").GetUID(); got != uid {
		t.Error("its object was deleted")
	}
	h.deleteBundle(t, namespace, "damaged")
	h.deleteBundle(t, namespace, "sound")
}

func (h *hub) testHostSurprises(t *testing.T) {
	kubectlApply(t, h.Host, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: unrelated}
spec:
  paramKind: {apiVersion: v1, kind: LimitRange}
  matchConstraints: {resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [cronjobs]}]}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: unrelated}
spec: {policyName: unrelated, validationActions: [Deny], paramRef: {name: some, parameterNotFoundAction: Allow}}
`)
	// The first release's role has no rights to ResourceQuotas.
	roles := h.Host.Client.RbacV1().ClusterRoles()
	role, err := roles.Get(t.Context(), "flotilla:server", metav1.GetOptions{})
	must(t, err)
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return strings.HasPrefix(rule.Resources[0], "resourcequotas") })
	_, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
	must(t, err)
	h.restart(t)

	namespace := h.namespace(t)
	h.applyBundle(t, namespace, "app", configMapSpec("app", "1"))
	h.waitReady(t, namespace, "app")
	for _, path := range []string{"/readyz", "/livez/flotilla-controllers"} {
		_, err := h.Server.Get(t.Context(), path)
		must(t, err)
	}
	if len(h.logLines(t, "ResourceQuotas are not enforced")) == 0 {
		t.Error("the log does not say which feature is off")
	}
	h.deleteBundle(t, namespace, "app")
}

func (h *hub) testDamagedFolder(t *testing.T) {
	must(t, h.Server.Stop())
	must(t, os.RemoveAll(filepath.Join(h.Server.DataDir, "etcd", "member", "wal")))
	if err := h.Server.Start(t.Context()); err == nil {
		t.Fatal("the server started")
	} else {
		expectText(t, err.Error(), "exit status 1", "write-ahead log", "flotilla restore")
	}
	must(t, os.Rename(filepath.Join(h.Server.DataDir, "etcd"), filepath.Join(h.Server.DataDir, "damaged")))
	must(t, h.Server.Start(t.Context()))
}
