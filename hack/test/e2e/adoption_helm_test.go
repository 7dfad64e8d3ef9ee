package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// twins is one release in two members. Flotilla adopts it in eu-1, and Helm keeps it in eu-2.
type twins struct {
	t           *testing.T
	sh          *shell
	name, chart string
}

// installTwins has Helm install a chart in both. The namespace and the ClusterBundle have the same name.
func installTwins(t *testing.T, chart, values string) twins {
	t.Helper()
	name := uniqueName(t)
	sh := newShell(t, shared.Kubeconfig).withHelm(t).with("NS", name).with("CHART", chart)
	sh.write(t, "values.yaml", "{"+values+"}")
	sh.run(t, `for member in eu-1 eu-2; do
		"$HELM" --kube-context $member install app "$CHART" -n $NS --create-namespace -f values.yaml; done`)
	return twins{t: t, sh: sh, name: name, chart: chart}
}

func (w twins) deliver(fields, values string) {
	w.t.Helper()
	deliver(w.t, "", w.name, onOne+fields+"\n"+chartSpec(w.t, w.chart, "namespace: "+w.name+", values: {"+values+"}"))
}

// upgrade gives both some values, and waits until they have the same objects.
func (w twins) upgrade(fields, values string) {
	w.t.Helper()
	w.sh.write(w.t, "values.yaml", "{"+values+"}")
	w.sh.run(w.t, `"$HELM" --kube-context eu-2 upgrade app "$CHART" -n $NS --reset-values -f values.yaml`)
	w.deliver(fields, values)
	eventually(w.t, func() error {
		if diff := cmp.Diff(w.objectsIn(shared.Member("eu-2")), w.objectsIn(shared.Member("eu-1"))); diff != "" {
			return fmt.Errorf("Flotilla (+) leaves other objects than Helm (-):\n%s", diff)
		}
		return nil
	})
}

// objectsIn returns the release's objects, without what a cluster allocates and the marks of either tool.
func (w twins) objectsIn(member *fleet.Cluster) map[string]map[string]any {
	w.t.Helper()
	const kinds = "configmaps,secrets,services,serviceaccounts,deployments,poddisruptionbudgets,ingresses,ingressclasses," +
		"roles,rolebindings,clusterroles,clusterrolebindings,validatingwebhookconfigurations"
	var list unstructured.UnstructuredList
	must(w.t, json.Unmarshal([]byte(kubectl(w.t, member, "get", kinds, "-n", w.name, "-o", "json")), &list))
	isMark := func(key, _ string) bool {
		return strings.HasPrefix(key, "flotilla.dev/") || strings.HasPrefix(key, "meta.helm.sh/")
	}
	objects := map[string]map[string]any{}
	for _, item := range list.Items {
		labels, annotations := item.GetLabels(), item.GetAnnotations()
		ofHelm := annotations["meta.helm.sh/release-namespace"] == w.name
		ofBundle := annotations["flotilla.dev/owner"] == "ClusterBundle/"+w.name && annotations["helm.sh/hook"] == ""
		if !ofHelm && !ofBundle {
			continue
		}
		maps.DeleteFunc(labels, isMark)
		maps.DeleteFunc(annotations, isMark)
		objects[item.GetKind()+" "+item.GetName()] = item.Object
		manifest.Clean(item.GroupVersionKind().GroupKind(), item.Object)
		item.Object["metadata"] = []map[string]string{labels, annotations}
	}
	return objects
}

func TestAnAdoptedReleaseIsPrunedAsHelmPrunesIt(t *testing.T) {
	t.Parallel()
	w := installTwins(t, chartFolder(t, "optional"), "")
	service, web := inOne(t, servicesResource, w.name, "app"), inOne(t, deployments, w.name, "app")

	// The first revision already lacks some objects. IfIdentical changes nothing, so they stay.
	w.deliver("adoption: IfIdentical", "service: false")
	expectText(t, waitEvent(t, "", w.name, "LeftByHelm"), "Service app")
	service.get()
	w.upgrade("adoption: Always", "service: false")
	service.expectAbsent()

	w.upgrade("", "service: false, account: false")
	inOne(t, configMaps, w.name, "account").expectAbsent()
	inOne(t, configMaps, w.name, "kept-account").get()

	// What Helm made outlasts a move of the chart to another namespace, a revision without it, and a deletion.
	elsewhere := "namespace: " + uniqueName(t) + ", values: {service: false, account: false}"
	deliver(t, "", w.name, onOne+chartSpec(t, w.chart, elsewhere))
	web.awaitOwner("")
	w.deliver("adoption: Always", "service: false, account: false")
	deliver(t, "", w.name, specOf(onOne+"defaultNamespace: "+w.name, aConfigMap("other", "")))
	web.awaitOwner("")
	w.deliver("adoption: Always", "service: false, account: false")
	shared.deleteBundle(t, "", w.name)
	web.awaitOwner("")
}
