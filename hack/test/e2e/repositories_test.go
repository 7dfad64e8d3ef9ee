package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func remoteChart(repository, fields string) string {
	return fmt.Sprintf("%scharts: [{name: app, repository: %q, %s}]", onOne, repository, fields)
}

// waitUnavailable waits until a Bundle is stalled because its chart cannot be had, with a message that holds a text.
func (h *hub) waitUnavailable(t *testing.T, namespace, text string) {
	t.Helper()
	eventually(t, func() error {
		if message := h.waitStalledWith(t, namespace, "app", v1alpha1.ReasonChartUnavailable); !strings.Contains(message, text) {
			return fmt.Errorf("%q does not say %q", message, text)
		}
		return nil
	})
}

func TestAChartComesFromARepositoryThatIsOffered(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	sh := newShell(t, shared.Kubeconfig).withHelm(t).with("NS", namespace)
	url := serveCharts(t, sh, "sesame").URL
	sh.with("URL", url).run(t, "flotilla apply app -n $NS --clusters eu-1 --chart app --repo $URL --version 1.0.0", "created: revision 1, 1 chart")
	shared.waitUnavailable(t, namespace, "no Integration offers this repository")
	shared.offer(t, namespace, url, map[string]string{"username": "reader", "password": "wrong"})
	shared.waitUnavailable(t, namespace, "401 Unauthorized to the credentials of Integration "+namespace)
	sh.run(t, "kubectl get fint $NS -o wide", "ChartRepository "+url+" False", "401")
	shared.offer(t, namespace, url, map[string]string{"username": "reader", "password": "sesame\n"})
	digest := shared.waitReady(t, namespace, "app").ChartPins[0].Digest
	sh.until(t, "kubectl get bundlerevision app-1 -n $NS -o jsonpath={.artifacts}", digest)
	sh.run(t, "kubectl get fint $NS", "True")
	sh.run(t, "sha256sum repo/app-1.0.0.tgz", strings.TrimPrefix(digest, "sha256:"))
	sh.exits(t, 1, "flotilla diff app -n $NS --chart app --repo $URL --version 1.1.0+build --set service=true", "create", "Service")

	sh.run(t, `head -c 300 repo/app-1.0.0.tgz >repo/short.tgz; head -c 17000000 /dev/zero >repo/large.tgz
tar czf repo/outside.tgz -C "$CHARTS" app --transform 's,app/values.yaml,app/../../values.yaml,' -P
for name in short large outside; do printf '  %s:\n  - {version: 1.0.0, urls: [%s.tgz]}\n' $name $name; done >more
sed -i '/^entries:/r more' repo/index.yaml`)
	writes := len(shared.Member("eu-1").Proxy.Requests(writesFor(namespace)))
	for _, c := range [][2]string{
		{"chart: other, version: 1.0.0", "no chart of that name"},
		{"chart: app, version: 2.0.0", "does not have that version"},
		{"chart: app, version: 1.0.0, digest: sha256:" + strings.Repeat("1", 64), "has the digest " + digest},
		{"chart: short, version: 1.0.0", "cut short"},
		{"chart: large, version: 1.0.0", "larger than 16 MiB"},
		{"chart: outside, version: 1.0.0", "leads outside"},
	} {
		shared.applyBundle(t, namespace, "app", remoteChart(url, c[0]))
		shared.waitUnavailable(t, namespace, c[1])
	}
	if now := len(shared.Member("eu-1").Proxy.Requests(writesFor(namespace))); now != writes {
		t.Errorf("the member got %d writes", now-writes)
	}

	// Another tenant gets nothing by knowing the digest, and nobody borrows the Integration's Secret.
	other := shared.namespace(t)
	shared.applyBundle(t, other, "app", remoteChart(url, "chart: app, version: 1.0.0, digest: "+digest))
	shared.waitUnavailable(t, other, "no Integration offers this repository")
	_, user := apiUser(t, "", apiRule("create", "integrations"))
	_, err := user.Integrations().Create(t.Context(), &v1alpha1.Integration{ObjectMeta: metav1.ObjectMeta{Name: other}, Spec: v1alpha1.IntegrationSpec{
		Type: v1alpha1.IntegrationChartRepository, URL: url + "/mine", SecretRef: &v1alpha1.SecretReference{Name: namespace},
	}}, metav1.CreateOptions{})
	apiRefused(t, err, http.StatusForbidden, "spec.secretRef")
}

// TestAChartOutlastsItsRegistry has a hub of its own, which it restarts, empties and restores.
func TestAChartOutlastsItsRegistry(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: shared.Members[:2]})
	namespace, first, second := h.namespace(t), shared.Members[0], shared.Members[1]
	registry, err := h.StartRegistry(t.Context())
	must(t, err)
	sh := newShell(t, h.Kubeconfig).withHelm(t).with("NS", namespace).with("REGISTRY", "oci://"+registry.Address+"/team").
		with("PUSH", fmt.Sprintf("--ca-file %s --username %s --password %s", registry.CAFile, registry.Username, registry.Password))
	serveCharts(t, sh, "")
	sh.run(t, `for chart in repo/*.tgz; do "$HELM" push $chart $REGISTRY $PUSH; done`)

	credentials := map[string]string{"username": registry.Username, "password": "wrong"}
	h.offer(t, namespace, "oci://"+registry.Address, credentials)
	sh.run(t, "flotilla apply app -n $NS --clusters eu-1 --chart $REGISTRY/app --version 1.0.0 --set migration=migrate")
	h.waitUnavailable(t, namespace, "unknown authority")
	credentials["ca.crt"] = readFile(t, registry.CAFile)
	h.offer(t, namespace, "oci://"+registry.Address, credentials)
	h.waitUnavailable(t, namespace, "401 Unauthorized")
	credentials["password"] = registry.Password
	h.offer(t, namespace, "oci://"+registry.Address, credentials)
	h.waitReady(t, namespace, "app")
	password := passwordIn(t, first, namespace)
	sh.exits(t, 2, "flotilla diff app -n $NS --chart $REGISTRY/app:3.0.0", "no such chart, or not in that version")

	// A tag that is moved changes nothing.
	sh.run(t, `cp -r "$CHARTS/app" moved; sed -i s/hello/moved/ moved/values.yaml; "$HELM" package moved; "$HELM" push app-1.0.0.tgz $REGISTRY $PUSH`)
	sh.run(t, "flotilla apply app -n $NS --chart $REGISTRY/app --version 1.0.0 --set migration=migrate,replicas=2 --wait")
	settings := inOne(t, configMaps, namespace, "app")
	settings.expect("data.greeting", "hello")
	sh.run(t, "flotilla apply app -n $NS --chart $REGISTRY/app --version 1.1.0+build --set migration=migrate,greeting=new --wait")
	sh.run(t, "flotilla history app -n $NS", "~chart/app to 1.1.0+build")
	registry.Stop()

	writes := len(first.Proxy.Requests(writesFor(namespace)))
	expectNoWrite := func(after string) {
		t.Helper()
		// Drift is corrected only once the chart has been rendered again.
		settings.edit("data: {greeting: drifted}")
		settings.await("data.greeting", "new")
		h.waitReady(t, namespace, "app")
		if writes++; len(first.Proxy.Requests(writesFor(namespace))) != writes {
			t.Fatalf("after %s, the member got %v", after, first.Proxy.Requests(writesFor(namespace))[writes-1:])
		}
	}
	h.restart(t)
	expectNoWrite("a restart")

	sh.run(t, "flotilla backup hub.backup --credentials")
	must(t, h.Server.Stop())
	h.Server.DataDir = t.TempDir()
	must(t, h.Server.Start(t.Context()))
	sh.until(t, "flotilla restore hub.backup", "app")
	for _, member := range h.Members {
		h.waitMember(t, member.Name, v1alpha1.ReasonConnected)
	}
	sh.run(t, "kubectl get fint $NS; flotilla diff app -n $NS; flotilla resume --restored")
	expectNoWrite("a restore")

	sh.run(t, "flotilla rollback app -n $NS --wait")
	settings.expect("data.greeting", "hello")
	must(t, h.mergePatch(t.Context(), namespace, "app", `{"spec":{"placement":{"clusters":["eu-1","eu-2"]}}}`))
	h.waitReady(t, namespace, "app")
	settings.in(second).expect("data.greeting", "hello")
	if passwordIn(t, first, namespace) != password {
		t.Error("the password has changed")
	}

	// A pin goes with the last revision that needs it.
	must(t, h.mergePatch(t.Context(), namespace, "app", `{"spec":{"revisionHistoryLimit":0}}`))
	h.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		if len(status.ChartPins) != 1 || status.ChartPins[0].Version != "1.0.0" {
			return fmt.Errorf("it has the pins %+v", status.ChartPins)
		}
		return nil
	})
	h.deleteBundle(t, namespace, "app")
}
