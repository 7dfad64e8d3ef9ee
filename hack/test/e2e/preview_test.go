package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func previewOf(t *testing.T, namespace, name, member, spec string) *v1alpha1.Preview {
	t.Helper()
	bundle := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: name}}
	must(t, yaml.UnmarshalStrict([]byte(spec), &bundle.Spec))
	if member != "" {
		bundle.Annotations = map[string]string{v1alpha1.AnnotationPreviewMember: member}
	}
	preview, err := shared.api.Bundles(namespace).Preview(t.Context(), name, bundle, metav1.CreateOptions{})
	must(t, err)
	return preview
}

// outline describes a preview with a line for each member and object.
func outline(preview *v1alpha1.Preview) (lines []string) {
	for _, cluster := range preview.Clusters {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %d %s", cluster.Name, cluster.Change, cluster.Unchanged, cluster.Error)))
		for _, object := range cluster.Objects {
			lines = append(lines, fmt.Sprintf("  %s %s %v", object.Action, object.Name, object.Fields))
		}
	}
	return lines
}

func TestAPreviewTellsEachMembersFateAndWritesNothing(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	kept := withMetadata(aConfigMap("kept", "1"), `annotations: {flotilla.dev/prune: "false"},`)
	deliver(t, namespace, "app", specOf("placement: {clusters: [eu-1, eu-2]}", aConfigMap("same", "1"), aConfigMap("changed", "1"), aConfigMap("pruned", "1"), kept))
	byHand(t, shared.Member("eu-1"), namespace, aConfigMap("theirs", "private"))
	version, writes := apiGet(t, namespace, "app").ResourceVersion, countWrites(namespace, "eu-1", "eu-2", "us-1")

	preview := previewOf(t, namespace, "app", "", specOf("placement: {clusters: [eu-1, us-1]}",
		aConfigMap("same", "1"), aConfigMap("changed", "2"), aConfigMap("theirs", "1"), aConfigMap("Not-Valid", "1")))
	want := []string{
		"eu-1 Keep 1", "  Fail Not-Valid []", `  Change changed [{/data/value "1" "2" }]`, "  Release kept []", "  Prune pruned []", "  Conflict theirs []",
		"eu-2 Lose 0", "  Prune changed []", "  Release kept []", "  Prune pruned []", "  Prune same []",
		// There the namespace is missing, so nothing can be tried.
		"us-1 Gain 0", "  Create Not-Valid []", "  Create changed []", "  Create same []", "  Create theirs []",
	}
	if diff := cmp.Diff(want, outline(preview)); diff != "" {
		t.Error(diff)
	}
	if strings.Contains(preview.String(), "private") {
		t.Errorf("the preview shows an object that the Bundle could not own: %s", preview)
	}
	inOne(t, namespacesResource, "", namespace).in(shared.Member("us-1")).awaitGone()
	if writes() != 0 || apiGet(t, namespace, "app").ResourceVersion != version {
		t.Errorf("the preview changed the Bundle, or made %d writes", writes())
	}
}

func TestAPreviewRendersForOneMemberAndShowsNoSecret(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	secret := func(value string) string { return strings.Replace(aSecret, "a: one", "a: "+value, 1) }
	byHand(t, shared.Host, namespace, strings.Replace(secret("from-the-host"), "keys", "tls", 1))
	const head = everywhere + "substitute: true\nfromHost: [{apiVersion: v1, kind: Secret, name: tls}]"
	deliver(t, namespace, "app", specOf(head, secret("old-value")))

	preview := previewOf(t, namespace, "app", "us-1", specOf(head, secret("new-value"), aConfigMap("where", "${{ cluster.labels.region }}")))
	if diff := cmp.Diff([]string{"us-1 Keep 1", "  Create where []", `  Change keys [{/data/a "(hidden)" "(hidden)" }]`}, outline(preview)); diff != "" {
		t.Fatal(diff)
	}
	text, err := yaml.Marshal(preview)
	must(t, err)
	expectText(t, string(text), "value: us", "namespace: "+namespace, "name: tls")
	for _, value := range []string{"old-value", "new-value", "from-the-host"} {
		if strings.Contains(string(text), value) || strings.Contains(string(text), base64.StdEncoding.EncodeToString([]byte(value))) {
			t.Errorf("the preview shows %s:\n%s", value, text)
		}
	}
}

func TestAPreviewSaysThatItLeftDetailOut(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("a", "1")))
	for size, cut := range map[int]bool{1 << 10: false, 17 << 10: true} {
		value := strings.Repeat("x", size)
		preview := previewOf(t, namespace, "app", "", specOf(onOne, aConfigMap("a", value)))
		if whole := strings.Contains(preview.String(), value); preview.Truncated != cut || whole == cut {
			t.Errorf("a value of %d bytes: truncated is %t, and whole is %t", size, preview.Truncated, whole)
		}
	}
}

func TestAPreviewFindsWhatAStaleStatusDoesNotKnowOf(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("kept", "1"), aSecret))
	amend(t, namespace, "app", "suspend: true")
	shared.waitReady(t, namespace, "app")
	kubectl(t, shared.Host, "delete", "-n", namespace, "fb/app", "--wait=false")
	kubectl(t, shared.Host, "patch", "-n", namespace, "fb/app", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	if diff := cmp.Diff([]string{"eu-1 Gain 1", "  Prune keys []"}, outline(previewOf(t, namespace, "app", "", specOf(onOne, aConfigMap("kept", "1"))))); diff != "" {
		t.Error(diff)
	}
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("kept", "1")))
	inOne(t, secretsResource, namespace, "keys").awaitGone()
}

func TestAPreviewHasOnlyTheTenantsRights(t *testing.T) {
	t.Parallel()
	namespace := shared.tenantNamespace(t, fleet.TenantRestricted)
	byHand(t, shared.Member("eu-1"), namespace, aConfigMap("theirs", "private"))
	preview := previewOf(t, namespace, "new", "", specOf(onOne+"adoption: Always", aConfigMap("theirs", "1")))
	if diff := cmp.Diff([]string{"eu-1 Gain 0", "  Fail theirs []"}, outline(preview)); diff != "" {
		t.Error(diff)
	}
	denied := previewOf(t, shared.tenantNamespace(t, fleet.TenantDenied), "new", "", specOf(onOne, aConfigMap("a", "1")))
	if expectText(t, fmt.Sprint(denied.Warnings), v1alpha1.ReasonNotPlaced); len(denied.Clusters) > 0 {
		t.Errorf("a namespace that is not admitted sees %v", outline(denied))
	}
}
