package health_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
)

func TestAWorkloadMustSettleIfNothingProbesOneOfItsContainers(t *testing.T) {
	const probed = `{name: a, readinessProbe: {}}`
	for _, c := range []struct {
		kind, object string
		want         bool
	}{
		{"Deployment.apps", `spec: {template: {spec: {containers: [{name: a}]}}}`, true},
		{"DaemonSet.apps", `spec: {template: {spec: {containers: [` + probed + `, {name: b}]}}}`, true},
		{"StatefulSet.apps", `spec: {template: {spec: {containers: [` + probed + `], initContainers: [{name: b, restartPolicy: Always}]}}}`, true},
		{"Rollout.argoproj.io", `spec: {workloadRef: {name: web}}`, true},
		{"Pod", `{spec: {containers: [{name: a}]}, status: {phase: Running}}`, true},
		{"Pod", `{spec: {containers: [{name: a}]}, status: {phase: Succeeded}}`, false},
		{"Deployment.apps", `spec: {template: {spec: {containers: [` + probed + `], initContainers: [{name: b}]}}}`, false},
		{"Deployment.apps", `spec: {minReadySeconds: 5, template: {spec: {containers: [{name: a}]}}}`, false},
		{"Deployment.apps", `spec: {replicas: 0, template: {spec: {containers: [{name: a}]}}}`, false},
		{"Job.batch", `spec: {template: {spec: {containers: [{name: a}]}}}`, false},
	} {
		var builtIn *health.Checks
		if got := builtIn.MustSettle(schema.ParseGroupKind(c.kind), decode(t, c.object)); got != c.want {
			t.Errorf("%s %s: got %v", c.kind, c.object, got)
		}
	}
}

const briefExit = `{terminated: {exitCode: 1, startedAt: "2030-01-01T00:01:00Z", finishedAt: "2030-01-01T00:01:01Z"}}`

func podWith(container string) string {
	return `{metadata: {uid: one}, spec: {containers: [{name: app}]}, status: {phase: Running, containerStatuses: [{name: app, ` + container + `}]}}`
}

func TestARestartChangesTheRunsOfPods(t *testing.T) {
	runsOf := func(container string) health.Runs {
		return health.RunsOf([]map[string]any{decode(t, podWith(container))})
	}
	first, second := runsOf(`restartCount: 0, state: {running: {}}`), runsOf(`restartCount: 1, state: {running: {}}`)
	if first.Key == second.Key || !first.AllRunning || runsOf(`restartCount: 0, state: `+briefExit).AllRunning {
		t.Errorf("the runs are %+v and %+v", first, second)
	}
}

func TestAPodThatCrashLoopsHasFailedThroughoutTheKubeletsCycle(t *testing.T) {
	for _, state := range []string{briefExit, `{waiting: {reason: CrashLoopBackOff}}`, `{running: {}}`} {
		expectVerdict(t, nil, manifest.Pod, podWith(`restartCount: 2, lastState: `+briefExit+`, state: `+state), health.Failed, "keeps exiting")
	}
	expectVerdict(t, nil, manifest.Pod, podWith(`restartCount: 1, state: {running: {}}, lastState: `+briefExit), health.Progressing, "")

	started := time.Date(2030, 1, 1, 0, 2, 0, 0, time.UTC)
	ready := decode(t, podWith(`ready: true, restartCount: 2, state: {running: {startedAt: "2030-01-01T00:02:00Z"}}, lastState: `+briefExit))
	soon, later := health.JudgeReadyPod(ready, started.Add(time.Second)), health.JudgeReadyPod(ready, started.Add(time.Minute))
	if soon.State != health.Failed || later.State != health.Ready {
		t.Errorf("just after its start it is %v, and later %v", soon, later)
	}
}

func TestAStatefulSetIsStuckOnlyOnAnOutdatedPodThatNeverRan(t *testing.T) {
	const statefulSet = `{metadata: {uid: db, generation: 3}, spec: {updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}},
		status: {observedGeneration: 3, updateRevision: wanted}}`
	const pod = `{metadata: {name: db-1, labels: {controller-revision-hash: bad}, ownerReferences: [{uid: db, controller: true}]},
		status: {startTime: "2030-01-01T00:00:00Z", containerStatuses: [],
		conditions: [{type: Ready, status: "False", lastTransitionTime: "2030-01-01T00:00:01Z"}]}}`
	crashing := fmt.Sprintf("containerStatuses: [{restartCount: 3, lastState: %s}]", briefExit)
	for name, c := range map[string]struct {
		replace []string
		want    bool
	}{
		"as it is":               {nil, true},
		"ready between crashes":  {[]string{"T00:00:01Z", "T00:01:01Z", "containerStatuses: []", crashing}, true},
		"ready for a while":      {[]string{"T00:00:01Z", "T00:01:01Z"}, false},
		"crashing after hours":   {[]string{"T00:00:01Z", "T09:00:00Z", "containerStatuses: []", crashing}, false},
		"ready now":              {[]string{`"False"`, `"True"`}, false},
		"of the wanted template": {[]string{"hash: bad", "hash: wanted"}, false},
		"below the partition":    {[]string{"db-1", "db-0"}, false},
		"that would come back the same": {[]string{
			", rollingUpdate: {partition: 1}", "", "updateRevision: wanted", "updateRevision: wanted, currentRevision: bad, currentReplicas: 3",
		}, false},
		"of another owner":           {[]string{"[{uid: db", "[{uid: other"}, false},
		"replaced only by hand":      {[]string{"type: RollingUpdate", "type: OnDelete"}, false},
		"with a status that is late": {[]string{"observedGeneration: 3", "observedGeneration: 2"}, false},
	} {
		edit := strings.NewReplacer(append(c.replace, "\t", " ")...)
		if got := health.StuckOn(decode(t, edit.Replace(statefulSet)), decode(t, edit.Replace(pod))); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestACurrentConditionIsToldWhileTheStatusAsAWholeIsBehind(t *testing.T) {
	kind := schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}
	object := func(condition string) string {
		return `{metadata: {generation: 2}, status: {observedGeneration: -1, conditions: [{message: no such path, ` + condition + `}]}}`
	}
	expectVerdict(t, nil, kind, object(`type: Ready, status: "False", observedGeneration: 2`), health.Progressing, "no such path")
	expectVerdict(t, nil, kind, object(`type: Stalled, status: "True", observedGeneration: 2`), health.Failed, "no such path")
	expectVerdict(t, nil, kind, object(`type: Stalled, status: "True", observedGeneration: 1`), health.Progressing, "generation 2")
	expectVerdict(t, nil, kind, object(`type: Ready, status: "True", observedGeneration: 2`), health.Progressing, "generation 2")
}

func TestARolloutWaitsForTheGenerationOfItsWorkload(t *testing.T) {
	const rollout = `{metadata: {annotations: {rollout.argoproj.io/workload-generation: "2"}}, status: {phase: Healthy, workloadObservedGeneration: "%d"}}`
	expectVerdict(t, nil, manifest.Rollout, fmt.Sprintf(rollout, 1), health.Progressing, "")
	expectVerdict(t, nil, manifest.Rollout, fmt.Sprintf(rollout, 2), health.Ready, "")
}
