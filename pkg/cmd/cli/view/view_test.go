package view

import (
	"regexp"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

var colourCode = regexp.MustCompile("\x1b\\[[0-9]+m")

// expect also checks that colour moves nothing.
func expect(t *testing.T, show func(Style) string, want string) {
	t.Helper()
	if diff := cmp.Diff(want[1:], show(Style{Program: "flotilla"})); diff != "" {
		t.Error(diff)
	}
	coloured := show(Style{Program: "flotilla", Colour: true})
	if !colourCode.MatchString(coloured) || colourCode.ReplaceAllString(coloured, "") != want[1:] {
		t.Errorf("in colour:\n%s", coloured)
	}
}

const troubled = `
metadata: {name: web, namespace: shop, generation: 2}
status:
  observedGeneration: 2
  revision: 2
  lastGoodRevision: 1
  summary: {placed: 3, applied: 2, ready: 0}
  conditions: [{type: Stalled, status: "True", reason: RolloutPaused, message: eu-1 failed}]
  rollout: {revision: 2, phase: Paused, stage: canary, message: eu-1 failed}
  clusters:
  - name: eu-1
    state: Failed
    reason: Unhealthy
    revision: 2
    stage: canary
    placement: Placed
    replicas: [{kind: Deployment, name: web, replicas: 2}]
    objects: &objects [{group: apps, kind: Deployment, namespace: shop, name: web, state: Failed, reason: Unhealthy, message: "no\n\eimage"}]
  - {name: eu-2, state: Failed, reason: Unhealthy, revision: 2, stage: canary, placement: Placed, objects: *objects}
  - {name: us-1, state: Unknown, reason: MemberUnreachable, message: no answer, revision: 1, stage: rest, placement: Held}
`

func TestBundleShowsEachFaultOnceAndTheWaysOn(t *testing.T) {
	b := decode[v1alpha1.Bundle](t, troubled)
	expect(t, func(s Style) string { return s.Bundle(b) }, `
Bundle shop/web is Stalled: revision 2, applied in 2 and ready in 0 of 3 members
RolloutPaused: eu-1 failed
Rollout: Paused at stage canary

MEMBER   STATE     REVISION   STAGE    PLACEMENT   REPLICAS   REASON
eu-1     Failed    2          canary               web=2      Unhealthy
eu-2     Failed    2          canary                          Unhealthy
us-1     Unknown   1          rest     Held                   MemberUnreachable: no answer

Deployment.apps shop/web: Failed in eu-1, eu-2
  Unhealthy: no \u001bimage

To withdraw it from 1 member:
  flotilla approve web -n shop --withdrawals us-1
To return to revision 1:
  flotilla rollback web -n shop
To see its pods and their Events:
  flotilla tree web -n shop --member eu-1
`)
}

func TestFleetLeavesOutEmptyColumns(t *testing.T) {
	member := decode[v1alpha1.MemberCluster](t, `{metadata: {name: eu-1, labels: {region: eu}}, status: {kubernetesVersion: v1.34.3, nodes: 3, conditions: [{type: Ready, status: "True"}]}}`)
	bundles := []*v1alpha1.Bundle{decode[v1alpha1.Bundle](t, troubled)}
	expect(t, func(s Style) string { return s.Fleet([]v1alpha1.MemberCluster{*member}, bundles) }, `
MEMBER   STATUS   VERSION   NODES   BUNDLES   LABELS
eu-1     Ready    v1.34.3   3       0/1       region=eu

KIND     NAMESPACE   NAME   STATUS    READY   REVISION   STAGE    REASON
Bundle   shop        web    Stalled   0/3     2          canary   RolloutPaused
`)
}

func TestResultOfAnEarlierGenerationIsNotShownAsReady(t *testing.T) {
	b := decode[v1alpha1.Bundle](t, `{metadata: {generation: 3}, status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}]}}`)
	if got := OfBundle(b).Word; got != "Progressing" {
		t.Errorf("got %s", got)
	}
}

func TestDiffGroupsMembersThatChangeAlike(t *testing.T) {
	preview := decode[v1alpha1.Preview](t, `
clusters:
- name: eu-1
  change: Keep
  unchanged: 2
  objects: &objects
  - kind: ConfigMap
    name: settings
    action: Change
    fields:
    - {path: /data/mode, to: '"fast"'}
    - {path: /data/file, from: '"a\nb\nc\nd\ne"', to: '"a\nb\nc\nd\nf"'}
    - {path: /containers/1/ports/0, to: '{"containerPort":80,"name":"http"}', namedPath: '/containers/[name=web]/ports/[0]'}
- {name: eu-2, change: Keep, unchanged: 2, objects: *objects}
- {name: us-1, change: Lose, objects: [{kind: ConfigMap, name: settings, action: Prune}]}
- {name: us-2, change: Keep, unchanged: 3}
- {name: us-3, change: Gain, objects: [{kind: Pod, name: a, action: Create, message: untried}, {kind: Pod, name: b, action: Create, message: untried}]}
`)
	expect(t, func(s Style) string { return s.Diff(preview) }, `
eu-1, eu-2
  ~ change   ConfigMap settings
      data:
    +   mode: fast
        file: |-
          ...
          c
          d
    -     e
    +     f
      containers:
        - name: web
          ports:
    +       - containerPort: 80
    +         name: http
  2 objects unchanged

us-1 (withdrawn)
  - prune    ConfigMap settings

us-3 (newly placed)
  + create   Pod a
  + create   Pod b
  2 new objects: untried
`)
}

func TestHistoryNamesWhatEachRevisionChanged(t *testing.T) {
	revisions := *decode[[]*v1alpha1.BundleRevision](t, `
- {revision: 1, content: {resources: [{apiVersion: v1, kind: Pod, metadata: {name: a}}, {apiVersion: v1, kind: Pod, metadata: {name: b}}]}}
- {revision: 2, content: {substitute: true, resources: [{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {}}, {apiVersion: v1, kind: Pod, metadata: {name: c}}]}}
`)
	now := time.Now()
	revisions[0].CreationTimestamp, revisions[1].CreationTimestamp = metav1.NewTime(now.Add(-time.Hour)), metav1.NewTime(now)
	expect(t, func(s Style) string { return s.History(decode[v1alpha1.Bundle](t, troubled), revisions, now) }, `
REVISION   AGE   OBJECTS   NOTE        MEMBERS      CHANGES
1          60m   2         last good   us-1
2          0s    2         latest      eu-1, eu-2   ~Pod/a, +Pod/c, -Pod/b, settings
`)
}

func TestBundleSaysWhatItWaitsForUntilWhenAndWhatEndsThat(t *testing.T) {
	b := decode[v1alpha1.Bundle](t, `
metadata: {name: web, namespace: shop, uid: abc}
spec: {rollout: {stages: [{name: all, soak: 1h}]}}
status:
  revision: 2
  summary: {placed: 4, applied: 1, ready: 1}
  rollout:
    {revision: 2, phase: Soaking, stage: all, soakStartedAt: "2030-01-01T00:00:00Z", checks: [{name: errors, cluster: a, verdict: Passed, value: "0.002"}]}
  clusters:
  - {name: a, state: Ready, revision: 2, placement: Placed}
  - {name: b, state: Pending, reason: Frozen, revision: 1, placement: Placed, gate: {reason: Frozen, revision: 2, until: "2030-01-02T00:00:00Z"}}
  - {name: c, state: Failed, reason: Unhealthy, revision: 1, placement: Placed, gate: {reason: AwaitingMemberApproval, revision: 2, id: f00d}}
  - {name: d, state: Pending, reason: Maintenance, revision: 1, placement: Placed, maintenance: Settled, gate: {reason: Maintenance, revision: 2}}
`)
	expect(t, func(s Style) string { return s.Bundle(b) }, `
Bundle shop/web is Progressing: revision 2, applied in 1 and ready in 1 of 4 members
Rollout: Soaking at stage all until 2030-01-01T01:00:00Z

MEMBER   STATE     REVISION   PLACEMENT     REASON
a        Ready     2
b        Pending   1                        Frozen: revision 2 waits, as the member is frozen, and takes no change until 2030-01-02T00:00:00Z
c        Failed    1                        Unhealthy; AwaitingMemberApproval: revision 2 waits, as the member needs its owner's approval
d        Pending   1          Maintenance   Maintenance: revision 2 waits, as the member is in maintenance, until `+"`flotilla undrain`"+`

CHECK    MEMBER   VERDICT   VALUE
errors   a        Passed    0.002

To see revision 2 and let that in, an owner of the members who is none of the authors runs:
  flotilla approve web -n shop --clusters c --revision 2 --uid abc --id f00d
To end the maintenance of d, the fleet's administrator runs:
  flotilla undrain d
The change enters b by itself when the time comes. If it cannot wait, somebody who may declare an emergency runs:
  flotilla approve web -n shop --revision 2 --emergency REASON
To see its pods and their Events:
  flotilla tree web -n shop --member c
`)
}
