package inspect

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// nodesOf reads words such as "pod<set", a node and its owners. One that begins with "bad" has failed, and one with "far" is in another namespace.
func nodesOf(words string) (nodes []*node) {
	for word := range strings.FieldsSeq(words) {
		names := strings.Split(word, "<")
		n := &node{idle: strings.HasPrefix(word, "idle"), TreeObject: v1alpha1.TreeObject{UID: types.UID(names[0]), State: v1alpha1.StateReady}}
		if n.Name, n.Namespace = names[0], "shop"; strings.HasPrefix(word, "bad") {
			n.State = v1alpha1.StateFailed
		} else if strings.HasPrefix(word, "far") {
			n.Namespace = "other"
		}
		for _, owner := range names[1:] {
			n.owners = append(n.owners, ownerReference{uid: owner})
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func TestATreeHasWhatItsRootsOwnWithTheWorstFirst(t *testing.T) {
	for name, test := range map[string]struct {
		roots, candidates, want string
		limit                   int
		omitted                 int32
	}{
		"owners by UID":        {"web", "pod<set set<web stranger<gone far<web", "web set pod", 9, 0},
		"the worst first":      {"a b", "x<a y<b bad<b", "b bad y a x", 9, 0},
		"two owners, one node": {"a b", "pod<a<b b<a", "a pod b", 9, 0},
		"a circle":             {"a", "x<a<y y<x p<q q<p", "a x y", 9, 0},
		"history":              {"web", "idle1<web idle2<web pod<idle2", "web idle2 pod", 9, 0},
		"too many":             {"a b c", "x<c set<c bad<set", "c set bad", 3, 3},
	} {
		objects, omitted := arrange(descendants(nodesOf(test.roots), nodesOf(test.candidates)), test.limit)
		var got []string
		for _, object := range objects {
			got = append(got, object.Name)
		}
		if strings.Join(got, " ") != test.want || omitted != test.omitted {
			t.Errorf("%s: got %q and %d omitted, want %q and %d", name, got, omitted, test.want, test.omitted)
		}
	}
}

func TestStatusAddsWhatTheMemberCannotTell(t *testing.T) {
	nodes := nodesOf("drifted running")
	objects, _ := arrange(withStatus(nodes, []v1alpha1.ObjectStatus{
		{ObjectReference: nodes[0].ObjectReference, State: v1alpha1.StateDrifted, Reason: v1alpha1.ReasonFieldsChanged},
		{ObjectReference: nodes[1].ObjectReference, State: v1alpha1.StateProgressing, Reason: v1alpha1.ReasonNotReady},
		{ObjectReference: v1alpha1.ObjectReference{Name: "refused"}, State: v1alpha1.StateFailed, Reason: v1alpha1.ReasonRefused},
	}), 9)
	var got string
	for _, object := range objects {
		got += object.Name + "=" + string(object.State) + " "
	}
	if want := "refused=Failed drifted=Drifted running=Ready "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnOwnersNameCannotLeadToAnotherPath(t *testing.T) {
	owners := ownersOf(&member.Object{Raw: `{"metadata":{"ownerReferences":[{"name":".."},{"name":""},{"name":"a/log"},{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"web"}]}}`})
	if len(owners) != 1 || owners[0].name != "web" || owners[0].kind.String() != "ReplicaSet.apps" {
		t.Errorf("got %+v", owners)
	}
}

func TestNoEventIsQuotedBelowAConfidentialValue(t *testing.T) {
	for fields, quoted := range map[string]bool{"": true, `["/spec/template/metadata/annotations/checksum"]`: true, `["/spec/template/spec/containers"]`: false} {
		object := &member.Object{UID: "web", Metadata: &member.Metadata{Confidential: fields}}
		pod := descendants([]*node{newNode(member.PodResource, object)}, nodesOf("set<web pod<set"))[2]
		if pod.addEvent(gjson.Parse(`{"reason": "Failed", "message": "exec: hush"}`)); strings.Contains(pod.Events[0].Message, "hush") != quoted {
			t.Errorf("with the confidential fields %q, the Event says %q", fields, pod.Events[0].Message)
		}
	}
}

func TestNormalEventsPushOutNoWarning(t *testing.T) {
	pod := &node{}
	pod.addEvent(gjson.Parse(`{"type": "Warning", "reason": "BackOff", "lastTimestamp": "2026-01-01T10:00:00Z"}`))
	for range 2 * maxEvents {
		pod.addEvent(gjson.Parse(`{"type": "Normal", "reason": "Pulled", "lastTimestamp": "2026-01-01T11:00:00Z"}`))
	}
	if len(pod.Events) != maxEvents || pod.Events[0].Reason != "BackOff" {
		t.Errorf("the pod has the Events %v", pod.Events)
	}
}
