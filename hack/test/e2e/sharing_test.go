package e2e

import (
	"context"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestReleasesShareACRDThatNeverGoesBack(t *testing.T) {
	t.Parallel()
	group, first, second := uniqueGroup(t), uniqueName(t), uniqueName(t)
	spec := func(namespace, version string) string {
		sh := &shell{dir: t.TempDir()}
		sh.write(t, "Chart.yaml", "{apiVersion: v2, name: widgets, version: "+version+"}")
		sh.write(t, "crds/widgets.yaml", "# A comment keeps Helm from reading JSON.\n"+
			withMetadata(aCRD(group, "Widget", "Namespaced"), "labels: {schema: "+version+"},"))
		sh.write(t, "templates/widget.yaml", "apiVersion: "+group+"/v1\nkind: Widget\nmetadata: {name: one}")
		if namespace == "" {
			return onOne + chartSpec(t, sh.dir, "")
		}
		return onOne + chartSpec(t, sh.dir, "namespace: "+namespace)
	}
	crd := inOne(t, crdsResource, "", "widgets."+group)
	deliver(t, "", first, spec(first, "1.9.0"))
	deliver(t, "", second, spec(second, "1.2.0"))
	deliver(t, shared.namespace(t), "tenant", spec("", "1.2.0"))
	crd.expect("metadata.labels.schema", "1.9.0")

	deliver(t, "", first, spec(first, "1.10.0"))
	crd.expect("metadata.labels.schema", "1.10.0")
	deliver(t, "", first, spec(first, "1.9.0"))
	crd.expect("metadata.labels.schema", "1.10.0")

	// A CRD that an earlier release delivered has no version. It gets one when a chart would take it back.
	deliver(t, "", first, spec(first, "1.10.0"))
	crd.edit("metadata: {annotations: {flotilla.dev/chart-version: null}}")
	deliver(t, "", first, specOf(spec(first, "1.10.0")+"\ndefaultNamespace: "+first, aConfigMap("more", "")))
	deliver(t, "", first, spec(first, "1.9.0"))
	crd.expect("metadata.labels.schema", "1.10.0")
	waitField(t, crd.cluster, crd.resource, "", crd.name, "widgets@1.10.0",
		"metadata", "annotations", v1alpha1.AnnotationChartVersion)

	// The other Bundle inherits it, and writes it only once its own chart is later.
	shared.deleteBundle(t, "", first)
	crd.awaitOwner("ClusterBundle/" + second)
	crd.expect("metadata.labels.schema", "1.10.0")
	deliver(t, "", second, spec(second, "2.0.0"))
	crd.expect("metadata.labels.schema", "2.0.0")
}

func TestAMistypedChartHoldsUpOnlyItsOwnNamespace(t *testing.T) {
	t.Parallel()
	for name, chart := range map[string]func(namespace string) string{
		"it cannot be fetched": func(namespace string) string {
			repository := serveCharts(t, newShell(t, shared.Kubeconfig).withHelm(t), "")
			return "charts: [{name: app, repository: " + repository.URL + ", chart: mistyped, version: 1.0.0, namespace: " + namespace + "}]"
		},
		"it cannot be rendered": func(namespace string) string {
			return chartSpec(t, chartOf(t, `{{ fail "mistyped" }}`), "namespace: "+namespace)
		},
	} {
		t.Run(name, func(t *testing.T) {
			own, other, broken := shared.namespace(t), shared.namespace(t), uniqueName(t)
			for _, namespace := range []string{own, other} {
				deliver(t, namespace, "app", specOf(onOne, aConfigMap("settings", "")))
			}
			shared.applyBundle(t, "", broken, onOne+chart(own))
			shared.waitCondition(t, "", broken, v1alpha1.ConditionStalled)
			startDeleting(t, own, "app")
			shared.deleteBundle(t, other, "app")
			waitReason(t, own, "app", v1alpha1.StateRemoving, v1alpha1.ReasonAwaitingChart)
			shared.deleteBundle(t, "", broken)
			waitNotFound(t, shared.bundles(own), "app")
		})
	}
}

func TestAMemberThatJoinsAgainGoesOnWhereItWas(t *testing.T) {
	const onTwo = "placement: {clusters: [eu-2]}\n"
	charted, listed, hooked, member := shared.namespace(t), shared.namespace(t), shared.namespace(t), shared.Member("eu-2")
	jobs := []string{anExpiringJob("expires", "job"), aMigration("job", "")}
	const quota = `{apiVersion: v1, kind: ResourceQuota, metadata: {name: own}, spec: {hard: {services: 9}}}`
	byHand(t, member, listed, aConfigMap("adopted", ""))
	deliver(t, listed, "app", specOf(onTwo+"adoption: Always", append(jobs, quota, aConfigMap("adopted", ""))...))
	deliver(t, listed, "app", specOf(onTwo, append(jobs, quota, aConfigMap("adopted", ""))...))
	deliver(t, charted, "app", onTwo+appChart(t, "migration: migrate, service: true"))
	shared.applyBundle(t, hooked, "app", onTwo+appChart(t, "migration: "+fleet.BadImage))
	waitGone(t, member, jobsResource, listed, "expires")
	migration := func(namespace string) object { return inOne(t, jobsResource, namespace, "migrate").in(member) }
	uids := map[string]any{}
	for _, namespace := range []string{charted, listed, hooked} {
		uids[namespace] = waitObject(t, member, jobsResource, namespace, "migrate").GetUID()
	}
	password := passwordIn(t, member, charted)
	expiring := func(r fleet.Request) bool { return writesIn(listed)(r) && strings.HasSuffix(r.Path, "/expires") }
	writes := len(member.Proxy.Requests(expiring))

	t.Cleanup(func() {
		must(t, shared.Join(context.Background(), member))
		shared.waitMember(t, member.Name, v1alpha1.ReasonConnected)
	})
	must(t, shared.api.MemberClusters().Delete(t.Context(), member.Name, metav1.DeleteOptions{}))
	waitNotFound(t, shared.Host.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource("memberclusters")), member.Name)
	inOne(t, deployments, charted, "app").in(member).awaitOwner("")
	must(t, shared.Join(t.Context(), member))
	migration(hooked).awaitOwner("Bundle/" + hooked + "/app")
	letPodsRun(t, member, hooked, "job-name=migrate")
	for namespace, uid := range uids {
		shared.waitReady(t, namespace, "app")
		migration(namespace).expect("metadata.uid", uid)
	}
	if passwordIn(t, member, charted) != password || len(member.Proxy.Requests(expiring)) != writes {
		t.Error("the password has changed, or the Job with a TTL has run again")
	}

	deliver(t, charted, "app", onTwo+appChart(t, ""))
	inOne(t, servicesResource, charted, "app").in(member).expectAbsent()
	for namespace := range uids {
		shared.deleteBundle(t, namespace, "app")
		migration(namespace).expectAbsent()
		left := kubectl(t, member, "get", "-n", namespace, "deployments,secrets,resourcequotas", "-o", "name")
		if left != "" {
			t.Errorf("%s still has %s", namespace, left)
		}
	}
	inOne(t, configMaps, listed, "adopted").in(member).awaitOwner("")
}

func TestPruneAdoptedDeletesWhatWasThereBefore(t *testing.T) {
	t.Parallel()
	const head = onOne + "adoption: Always\npruneAdopted: true"
	namespace := shared.namespace(t)
	byHand(t, shared.Member("eu-1"), namespace, aConfigMap("dropped", ""), aConfigMap("deleted", ""))
	deliver(t, namespace, "app", specOf(head, aConfigMap("dropped", ""), aConfigMap("deleted", "")))
	deliver(t, namespace, "app", specOf(head, aConfigMap("deleted", "")))
	inOne(t, configMaps, namespace, "dropped").expectAbsent()
	shared.deleteBundle(t, namespace, "app")
	inOne(t, configMaps, namespace, "deleted").expectAbsent()
}
