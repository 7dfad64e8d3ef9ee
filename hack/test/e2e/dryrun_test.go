package e2e

import (
	"strings"
	"testing"
)

func TestADryRunFailsIfAChartCannotBeRendered(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	folder := chartOf(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {host: {{ required "name the host" .Values.host }} }}`)
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace).with("CHART", folder)
	for name, fields := range map[string]string{
		"broken":  "",
		"sound":   "values: {host: a}",
		"waiting": "valuesFrom: [{path: host, secret: later, key: host}]",
	} {
		spec := strings.ReplaceAll(onOne+chartSpec(t, folder, fields), "\n", "\n  ")
		sh.write(t, name+".yaml", "apiVersion: federation.flotilla.dev/v1alpha1\nkind: Bundle\nmetadata: {name: app}\nspec:\n  "+spec)
	}
	const why = "name the host"
	sh.exits(t, 1, "kubectl apply -n $NS -f broken.yaml --dry-run=server", "spec.charts", "eu-1", why)
	sh.exits(t, 1, "flotilla apply -n $NS -f broken.yaml --dry-run=server", "eu-1", why)
	sh.run(t, "kubectl apply -n $NS -f sound.yaml --dry-run=server")
	// The Secret may be a part of the same apply.
	sh.run(t, "kubectl apply -n $NS -f waiting.yaml --dry-run=server", "the charts were not checked", "later")

	sh.run(t, "kubectl apply -n $NS -f sound.yaml --server-side")
	sh.exits(t, 1, "kubectl apply -n $NS -f broken.yaml --server-side --dry-run=server", why)
	// A real write waits for no member. A dry run that changes nothing then still tells.
	sh.run(t, "kubectl apply -n $NS -f broken.yaml --server-side")
	sh.exits(t, 1, "flotilla apply -n $NS -f broken.yaml --dry-run=server", why)
}
