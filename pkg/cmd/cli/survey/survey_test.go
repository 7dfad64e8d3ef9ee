package survey

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestOnlyWhatSomebodyDeployedIsChosen(t *testing.T) {
	var live []unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(`
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: uploads-1}}
- {apiVersion: v1, kind: Pod, metadata: {name: db-0, ownerReferences: [{name: db}]}}
- {apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {app: db}}}
- {apiVersion: v1, kind: Endpoints, metadata: {name: db}}
- {apiVersion: v1, kind: Service, metadata: {name: legacy}}
- {apiVersion: v1, kind: Endpoints, metadata: {name: legacy}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
- {apiVersion: v1, kind: Secret, metadata: {name: release}, type: helm.sh/release.v1}
- {apiVersion: v1, kind: Secret, metadata: {name: password}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, status: {conditions: [{type: Complete, status: "True"}]}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: taken, labels: {flotilla.dev/hub: h}, annotations: {flotilla.dev/owner: ClusterBundle/base}}}
`), &live); err != nil {
		t.Fatal(err)
	}
	var got []string
	warn := func(format string, args ...any) { got = append(got, fmt.Sprintf(format, args...)) }
	for _, object := range Choose(live, Options{Warn: warn}) {
		got = append(got, manifest.Text(object, "kind")+" "+manifest.Text(object, "metadata", "name"))
	}
	want := []string{
		"left out Secret password: add --secrets to print Secrets, or keep them in the host and name them in fromHost",
		"left out ConfigMap taken: already part of ClusterBundle/base",
		"left out Job.batch migrate: what has finished would run again in other members",
		"Endpoints legacy", "PersistentVolumeClaim uploads-1", "Service db", "Service legacy", "StatefulSet db",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
