package view

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const explainedBundle = `
metadata: {name: web}
spec:
  placement:
    clusterSelector: {matchLabels: {env: prod}}
    count: 2
    failbackAfter: 10m
    preferences: [{name: own, clusterSelector: {matchLabels: {site: own}}}]
  replicas:
  - weights: [{clusters: [cloud-1], min: 1}, {clusterSelector: {matchLabels: {site: own}}, weight: 3, max: 5}]
status:
  placement: {failbacks: [{name: own-2, since: "2030-01-01T00:00:00Z"}]}
  excluded: [{reason: Tainted, message: a taint is not tolerated, count: 1, clusters: [tainted]}]
  clusters:
  - {name: cloud-1, state: Ready, placement: Placed, replicas: [{kind: Deployment, name: web, replicas: 1, detail: {kept: {replicas: 6}}}]}
  - {name: cloud-2, state: Ready, placement: Draining, givesWay: true}
  - {name: own-1, state: Ready, placement: Placed, preference: own, replicas: [{kind: Deployment, name: web, replicas: 5}]}
`

const explainedMembers = `
- {metadata: {name: own-1, labels: {env: prod, site: own}}}
- {metadata: {name: own-2, labels: {env: prod, site: own}}, status: {conditions: [{type: Ready, status: "True"}]}}
- {metadata: {name: down, labels: {env: prod}}}
- {metadata: {name: tainted, labels: {env: prod}}, spec: {taints: [{key: trial, effect: NoSchedule}]}}
- {metadata: {name: test, labels: {env: test}}}
`

func TestWhyExplainsEveryMemberThatItsReaderMaySee(t *testing.T) {
	var b v1alpha1.Bundle
	var members []v1alpha1.MemberCluster
	for text, into := range map[string]any{explainedBundle: &b, explainedMembers: &members} {
		if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(around Surroundings, inOrder ...string) {
		t.Helper()
		whole := Style{}.Why(&b, around)
		rest := whole
		for _, text := range inOrder {
			var found bool
			if _, rest, found = strings.Cut(rest, text); !found {
				t.Fatalf("%q is missing, or out of order, in:\n%s", text, whole)
			}
		}
	}
	expect(Surroundings{Members: members},
		"goes to 2 of the members", "Work returns to an earlier group after 10m",
		"own-1 has it", "in the group own", "5 of 6 replicas, by weight 3 and max 5 from weights[1]",
		"cloud-1 has it", "comes last", "1 of 6 replicas, by weight 1 and min 1", "It goes on running 6",
		"cloud-2 keeps its copy", "a member of an earlier group takes its place",
		"down does not have it: it is not Ready",
		"own-2 does not have it: placement.count is met", "from 2030-01-01T00:10:00Z",
		"tainted does not have it", "trial:NoSchedule",
		"test does not have it: placement.clusterSelector does not match")
	expect(Surroundings{}, "by a weight that depends on its labels", "own-2 does not have it", "Left out tainted")
	expect(Surroundings{Members: members, Only: "typo"}, "typo does not have it: there is no such member")
}
