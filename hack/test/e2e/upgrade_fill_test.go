package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file fills a hub of an earlier release, with that release's CLI and examples.

const upgradeJob = `{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {%s}},
  spec: {%s template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}`

// fillWithFirstRelease returns once all that it has stored is at rest.
func (u *oldHub) fillWithFirstRelease(t *testing.T) {
	u.sh.write(t, "one.yaml", cliApp("web:1"))
	u.sh.write(t, "two.yaml", cliApp("web:2"))
	u.sh.run(t, `kubectl -n $NS create secret generic tls --from-literal=key=hush
		$OLD apply app -n $NS -f one.yaml --all-clusters --wait; $OLD apply app -n $NS -f two.yaml --wait
		kubectl --context us-1 -n $NS create configmap adopted --from-literal=value=1
		kubectl apply -n $NS -f $EXAMPLES/hello -f $EXAMPLES/dependson/database.yaml
		for example in overrides variables scheduling failover; do
			kubectl create namespace $NS-$example; kubectl apply -n $NS-$example -f $EXAMPLES/$example
		done`)
	group := u.home + ".example.com"
	u.applyBundle(t, "", u.home, "defaultNamespace: "+u.home+"\n"+specOf(everywhere,
		aCRD(group, "Till", "Namespaced"), `{apiVersion: `+group+`/v1, kind: Till, metadata: {name: till}}`,
		aConfigMap("compressed", strings.Repeat("long ", 4000))))
	u.waitReady(t, "", u.home)

	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: divided},
  spec: {minReplicas: 3, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: divided}}}`
	const canary = "rollout: {stages: [{name: canary, clusters: [eu-2]}, {name: others, clusterSelector: {}%s}], %s}"
	for name, spec := range map[string]string{
		"copied": everywhere + "fromHost: [{apiVersion: v1, kind: Secret, name: tls}]",
		"divided": specOf("placement: {clusterSelector: {}, count: 2}\nreplicas: [{target: {kind: Deployment}}]",
			aDeployment("divided", "app:1", "replicas: 3,"), autoscaler),
		"fitted": specOf(everywhere+"replicas: [{target: {kind: Deployment}, strategy: Capacity}]",
			aDeployment("fitted", "app:1", "replicas: 2,")),
		"varied": specOf(everywhere+"substitute: true\ndependsOn: [{name: app}]",
			aConfigMap("varied", "${{ cluster.name }}")),
		"job":       specOf(everywhere, fmt.Sprintf(upgradeJob, "job", "", "")),
		"adopting":  specOf(everywhere+"adoption: Always\ndeletionPolicy: Orphan", aConfigMap("adopted", "1")),
		"drifted":   specOf(everywhere+"drift: {mode: Report}", aConfigMap("drifted", "1")),
		"ignoring":  specOf(everywhere+"drift: {ignore: [{paths: [/data/value]}]}", aConfigMap("ignored", "1")),
		"suspended": specOf(everywhere, aConfigMap("suspended", "1")),
		"returned":  specOf(everywhere, aConfigMap("returned", "1")),
	} {
		u.applyBundle(t, u.home, name, spec)
	}
	u.sh.run(t, "kubectl wait bundles --all -A --for condition=Ready --timeout 90s")

	// The rest leaves Bundles in other states than Ready.
	u.sh.run(t, `for name in ignored drifted; do
		kubectl --context us-1 -n $NS patch configmap $name -p '{"data":{"value":"by hand"}}'
	done`)
	u.applyBundle(t, u.home, "suspended", specOf(everywhere+"suspend: true", aConfigMap("suspended", "2")))
	u.applyBundle(t, u.home, "staged",
		specOf(everywhere+fmt.Sprintf(canary, ", approval: true", "onFailure: Pause"), aConfigMap("staged", "1")))
	u.applyBundle(t, u.home, "returned", specOf(
		everywhere+fmt.Sprintf(canary, "", "onFailure: Rollback, progressDeadline: 2s"),
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: returned}, data: {"not a key": "2"}}`))
	u.waitState(t, u.home, "drifted", "us-1", v1alpha1.StateDrifted)
	u.waitCondition(t, u.home, "suspended", v1alpha1.ConditionStalled)
	u.sh.until(t, "kubectl get bundle staged -n $NS -o jsonpath={.status.rollout.stage}", "others")
	u.sh.until(t, "kubectl get bundle returned -n $NS -o jsonpath={.status.rollout.phase}", "RolledBack")
	u.waitState(t, u.home, "returned", "eu-2", v1alpha1.StateReady)
}

// drawingChart has what this release draws in other ways than the second: a certificate, a password that is
// looked up, and values that are now drawn anew at each upgrade of the chart.
const drawingChart = `{{ $cert := genSelfSignedCertWithKey "web" nil nil 90 (genPrivateKey "ecdsa") }}
{{ $had := lookup "v1" "Secret" .Release.Namespace "drawn" }}
{apiVersion: v1, kind: Secret, metadata: {name: drawn}, data: {
  tls.crt: {{ b64enc $cert.Cert }}, tls.key: {{ b64enc $cert.Key }},
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $had }} }}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate-{{ randAlphaNum 5 | lower }} },
  spec: {template: {metadata: {annotations: {rollme: {{ randAlphaNum 5 | quote }}, at: {{ now | quote }} }},
    spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}`

// fillWithSecondRelease stores charts of each sort, and Jobs that have run and gone.
func (u *oldHub) fillWithSecondRelease(t *testing.T) {
	sh := u.sh.withHelm(t)
	repository := serveCharts(t, sh, "password")
	u.offer(t, u.home, repository.URL, map[string]string{"username": "reader", "password": "password"})
	sh.write(t, "drawing/Chart.yaml", "{apiVersion: v2, name: drawing, version: 1.0.0}")
	sh.write(t, "drawing/templates/all.yaml", drawingChart)
	sh.write(t, "drawing/crds/crd.yaml", aCRD(u.home+".example.com", "Drawer", "Namespaced"))
	sh.run(t, `kubectl -n $NS create secret generic supplied --from-literal=password=hush
		kubectl apply -n $NS -f $EXAMPLES/waves
		$OLD apply -n $NS -f $EXAMPLES/chart/bundle.yaml --chart $EXAMPLES/chart/notes
		$OLD apply drawing --cluster-scoped --default-namespace $NS --all-clusters --chart drawing --wait`)
	u.applyBundle(t, u.home, "fetched", everywhere+fmt.Sprintf(`maxPrunes: 1
drift: {undeclared: {mode: Remove}}
charts: [{name: fetched, repository: %q, chart: app, version: 1.0.0, reseed: one, values: {cleanup: job, replicas: 0},
  valuesFrom: [{path: password, secret: supplied, key: password}]}]`, repository.URL))

	jobs := map[string]string{"once": "flotilla.dev/run: Once", "expiring": ""}
	for name, annotations := range jobs {
		job := fmt.Sprintf(upgradeJob, name, annotations, "ttlSecondsAfterFinished: 0,")
		u.applyBundle(t, u.home, name, specOf(everywhere, job))
	}
	for name := range jobs {
		u.waitReady(t, u.home, name)
		for _, member := range u.Members {
			waitGone(t, member, jobsResource, u.home, name)
		}
	}
	// From here on, the chart can come only from what the hub has stored.
	u.waitReady(t, u.home, "fetched")
	repository.Close()
	u.recorded = []string{"bundle/notes", "clusterbundle/drawing", "bundle/fetched", "bundle/waves", "bundle/once"}
}

// moveToOldAgent has the earlier CLI install an agent, and runs the earlier program for it until the test ends.
func (u *oldHub) moveToOldAgent(t *testing.T, member string) {
	started := make(chan error, 1)
	go func() {
		_, err := u.StartAgentOf(t.Context(), u.release, u.Member(member))
		started <- err
	}()
	u.sh.run(t, "$OLD join "+member+" --member-context "+member+" --agent --host-server "+u.Host.Config.Host, "is Ready")
	must(t, <-started)
}

// closeGate has a member ask for approval, and leaves a revision waiting for it.
func (u *oldHub) closeGate(t *testing.T, member string) {
	u.applyBundle(t, u.home, "waiting", configMapSpec("waiting", "1"))
	u.waitReady(t, u.home, "waiting")
	u.gateMember(t, member, "{approval: true}")
	u.waitMember(t, member, v1alpha1.ReasonConnected)
	u.applyBundle(t, u.home, "waiting", configMapSpec("waiting", "2"))
	u.sh.exits(t, 3, "$OLD wait waiting -n $NS", member)
}
