package apply

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flotilla-dev/flotilla/hack/test/simulated"
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	deployment = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"replicas":2,"template":{"spec":{"containers":[{"name":"web"}]}}}}`
	secret     = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"keys"},"data":{"key":"c2VjcmV0"}}`
	claim      = `{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"name":"data"},"status":{"phase":"Bound"}}`
	widget     = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"one"},"spec":{"size":1}}`
	definition = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"widgets.example.com"},
		"spec":{"group":"example.com","scope":"Namespaced","names":{"kind":"Widget","plural":"widgets"},"versions":[{"name":"v1","served":true}]}}`
)

func configMap(name, value string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"value":%q}}`, name, value)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world plays the worker of one simulated member, for one ClusterBundle.
type world struct {
	t        *testing.T
	member   *simulated.Member
	requests *simulated.Requests
	cluster  *member.Cluster
	memory   *Memory
	in       Input
	verdict  handover.Verdict
	clock    *clocktesting.FakePassiveClock
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	fleet, err := simulated.Start("test", 1, func(simulated.Arrival) {})
	must(t, err)
	t.Cleanup(func() { must(t, fleet.Close()) })
	w := &world{t: t, member: fleet.Members[0], requests: fleet.Members[0].Record(), verdict: handover.Verdict{Outcome: handover.Free}}
	w.clock = clocktesting.NewFakePassiveClock(time.Now())
	w.in.Clock = w.clock
	w.in.HandOver = func(handover.Case) handover.Verdict { return w.verdict }
	w.in.Assignment = &assignment.Assignment{Member: &placement.Profile{}, Bundle: &assignment.Bundle{Owner: manifest.Owner{Name: "app"}}}
	w.restart()
	must(t, w.cluster.EnsureNamespace(t.Context(), "shop"))
	w.requests.Take()
	return w
}

// restart forgets all that the hub holds in memory.
func (w *world) restart() {
	kubeconfig, err := w.member.Kubeconfig()
	must(w.t, err)
	w.cluster, err = member.Connect(w.t.Context(), member.Kubeconfig{Data: kubeconfig}, member.Options{Hub: "hub", Inflight: 4})
	must(w.t, err)
	w.memory = &Memory{}
	w.requests.Take()
}

func (w *world) assign(manifests ...string) {
	content := &v1alpha1.Content{DefaultNamespace: "shop"}
	for _, m := range manifests {
		content.Resources = append(content.Resources, runtime.RawExtension{Raw: []byte(m)})
	}
	var err error
	w.in.Template, err = template.Compile(template.Input{Marks: manifest.Marks{Hub: "hub", Owner: w.in.Owner}, Content: content})
	must(w.t, err)
	for _, kind := range w.in.Template.Kinds() {
		if !slices.Contains(w.in.Kinds, kind) {
			w.in.Kinds = append(w.in.Kinds, kind)
		}
	}
	w.in.Objects, err = w.in.Template.Render(nil, template.Member{}, nil, nil)
	must(w.t, err)
}

// expect syncs until the member is in a state, and compares all requests for single objects that it took.
func (w *world) expect(state v1alpha1.ClusterState, reason string, requests ...string) (out Output) {
	w.t.Helper()
	var sent []string
	w.memory.RetryNow()
	err := wait.PollUntilContextTimeout(w.t.Context(), time.Millisecond, 20*time.Second, true, func(ctx context.Context) (bool, error) {
		out = Sync(ctx, w.cluster, w.in, w.memory)
		sent = append(sent, slices.DeleteFunc(w.requests.Take("apply", "patch", "post", "delete", "dryrun", "get"), func(request string) bool {
			return request == "get api" || request == "get apis"
		})...)
		return out.State == state && out.Reason == reason && len(sent) >= len(requests), nil
	})
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(sent)), slices.Sorted(slices.Values(requests))) {
		w.t.Fatalf("got %+v after %q, want %s %s after %q", out.Result, sent, state, reason, requests)
	}
	return out
}

func (w *world) expectReady(requests ...string) Output {
	w.t.Helper()
	return w.expect(v1alpha1.StateReady, "", requests...)
}

// byHand acts on a ConfigMap as somebody other than the hub.
func (w *world) byHand(name string, act func(member.Handle) (*member.Object, error)) *member.Object {
	w.t.Helper()
	resource, err := w.cluster.Resolve(w.t.Context(), schema.GroupKind{Kind: "ConfigMap"}, "")
	must(w.t, err)
	object, err := act(member.Handle{Client: w.cluster.Client, Resource: resource, ID: manifest.ID{Kind: "ConfigMap", Namespace: "shop", Name: name}})
	must(w.t, err)
	w.requests.Take()
	return object
}

func (w *world) edit(name, patch string) {
	w.t.Helper()
	edited := w.byHand(name, func(h member.Handle) (*member.Object, error) { return h.Merge(w.t.Context(), []byte(patch)) })
	// That spares the test waiting for the watch.
	w.cluster.Observe(edited)
}

func (w *world) create(name, value string) {
	w.t.Helper()
	w.byHand(name, func(h member.Handle) (*member.Object, error) {
		return h.Apply(w.t.Context(), []byte(configMap(name, value)))
	})
}

func (w *world) get(name string) *member.Object {
	w.t.Helper()
	return w.byHand(name, func(h member.Handle) (*member.Object, error) { return h.Get(w.t.Context()) })
}

func TestOnlyAChangedObjectCostsARequest(t *testing.T) {
	w := newWorld(t)
	w.assign(definition, widget, deployment, configMap("settings", "one"))
	w.expectReady("apply widgets.example.com", "apply one", "apply web", "apply settings")
	w.expectReady()

	w.assign(definition, widget, deployment, configMap("settings", "two"))
	w.expectReady("apply settings")
	w.restart()
	if out := w.expectReady(); !out.Exact || !out.Running || !out.RetryAt.IsZero() {
		t.Errorf("after a restart: %+v", out)
	}
}

func TestDriftIsRepairedOrReported(t *testing.T) {
	w := newWorld(t)
	w.assign(configMap("settings", "one"))
	w.expectReady("apply settings")
	w.edit("settings", `{"data":{"value":"drifted"}}`)
	if out := w.expectReady("apply settings"); len(out.Events) != 1 || !strings.Contains(out.Events[0].Message, "/data/value") {
		t.Errorf("the Events are %+v", out.Events)
	}

	w.in.Drift = v1alpha1.DriftReport
	w.edit("settings", `{"data":{"value":"drifted"}}`)
	w.expect(v1alpha1.StateDrifted, v1alpha1.ReasonFieldsChanged)
	w.in.Drift = v1alpha1.DriftCorrect
	w.edit("settings", `{"metadata":{"annotations":{"flotilla.dev/hold":"true"}}}`)
	w.expect(v1alpha1.StateDrifted, v1alpha1.ReasonHeld)
}

func TestAnObjectThatWasThereIsTakenOnlyOnRequestAndThenReleased(t *testing.T) {
	w := newWorld(t)
	w.create("settings", "theirs")
	w.assign(configMap("settings", "ours"))
	w.expect(v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists, "apply settings", "get settings")
	w.in.Adoption = v1alpha1.AdoptionIfIdentical
	w.expect(v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists, "get settings", "dryrun settings")
	w.in.Adoption = v1alpha1.AdoptionAlways
	w.expectReady("get settings", "apply settings")

	w.assign()
	w.expectReady("patch settings")
	if left := w.get("settings"); left == nil || left.Hub != "" || left.Hash != "" {
		t.Errorf("what is left is %+v", left)
	}
}

func TestAMemberThatRefusesCreateOnlyIsReadFirst(t *testing.T) {
	w := newWorld(t)
	w.create("taken", "theirs")
	for _, name := range []string{"free", "taken"} {
		w.requests.Before("apply "+name, func(response http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // The member refuses what is cut short.
			if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(`"resourceVersion":"1"`)) {
				simulated.Fail(http.StatusInternalServerError, "resourceVersion should not be set on objects to be created")(response, r)
			}
		})
	}
	w.assign(configMap("free", "ours"), configMap("taken", "ours"))
	w.expect(v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists, "apply free", "get free", "apply free", "apply taken", "get taken", "get taken")
	if free, taken := w.get("free"), w.get("taken"); !strings.Contains(free.Raw, `"ours"`) || !strings.Contains(taken.Raw, `"theirs"`) {
		t.Errorf("the member has %s and %s", free.Raw, taken.Raw)
	}
}

func TestPruningWaitsForTheVerdictOfTheHandOver(t *testing.T) {
	w := newWorld(t)
	w.assign(configMap("kept", "one"), configMap("dropped", "one"))
	w.expectReady("apply kept", "apply dropped")
	w.assign(configMap("kept", "one"))

	w.verdict = handover.Verdict{Outcome: handover.Wait, Failure: "etcd is down"}
	if out := w.expect(v1alpha1.StateRemoving, v1alpha1.ReasonRequestFailed); out.Exact || out.RetryAt.IsZero() || !strings.Contains(out.Message, "etcd is down") {
		t.Errorf("with no backlog: %+v", out.Result)
	}
	w.verdict = handover.Verdict{Outcome: handover.Reserved, For: manifest.Owner{Name: "next"}}
	if out := w.expectReady(); out.Exact || out.RetryAt.IsZero() {
		t.Errorf("while another Bundle is to take it: %+v", out.Result)
	}
	w.verdict = handover.Verdict{Outcome: handover.Free}
	if out := w.expectReady("delete dropped"); !out.Exact || w.get("dropped") != nil {
		t.Errorf("in the end: %+v", out.Result)
	}
}

func TestNothingIsPrunedOnAnIncompletePicture(t *testing.T) {
	w := newWorld(t)
	w.assign(configMap("dropped", "one"), secret)
	w.expectReady("apply dropped", "apply keys")

	w.requests.Before("apply new", simulated.Fail(http.StatusForbidden, "no"))
	w.assign(configMap("new", "one"))
	w.expect(v1alpha1.StatePending, v1alpha1.ReasonRefused, "apply new")
	w.clock.SetTime(w.clock.Now().Add(refusalGrace))
	w.expect(v1alpha1.StateFailed, v1alpha1.ReasonRefused, "apply new")

	w.requests.Before("list secrets", simulated.Fail(http.StatusInternalServerError, "no"))
	w.restart()
	w.assign()
	w.expect(v1alpha1.StateRemoving, v1alpha1.ReasonRequestFailed)
	w.requests.Before("list secrets", nil)
	w.expectReady("delete dropped", "delete keys")
}

func TestRemovalReleasesWhatHoldsDataOrIsOrphaned(t *testing.T) {
	w := newWorld(t)
	w.assign(claim, secret)
	w.expect(v1alpha1.StateProgressing, v1alpha1.ReasonNotReady, "apply data", "apply keys")
	w.assign(secret)
	w.expectReady("patch data")
	w.in.Remove, w.in.Orphan, w.in.Objects = true, true, nil
	w.expectReady("patch keys")
}

func TestAHaltedOrSupersededSyncWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.assign(configMap("dropped", "one"))
	w.expectReady("apply dropped")
	w.in.Halt = v1alpha1.ReasonSuspended
	w.assign(configMap("new", "one"))
	w.expect(v1alpha1.StatePending, v1alpha1.ReasonSuspended)
	w.assign()
	w.expect(v1alpha1.StateRemoving, v1alpha1.ReasonSuspended)
	w.in.Halt, w.in.Superseded = "", func() bool { return true }
	w.expect(v1alpha1.StateRemoving, v1alpha1.ReasonApplying)
}

func TestWhatAMemberSaysOfASecretIsWithheld(t *testing.T) {
	w := newWorld(t)
	w.requests.Before("apply keys", simulated.Fail(http.StatusBadRequest, "c2VjcmV0 is bad"))
	w.assign(secret)
	if out := w.expect(v1alpha1.StateFailed, v1alpha1.ReasonRefused, "apply keys"); strings.Contains(fmt.Sprint(*out.Result), "c2VjcmV0") {
		t.Errorf("the result is %+v", out.Result)
	}
}

func TestAPreviewSendsOnlyReadsAndDryRuns(t *testing.T) {
	w := newWorld(t)
	w.assign(configMap("same", "one"), configMap("changed", "one"), configMap("dropped", "one"))
	w.expectReady("apply same", "apply changed", "apply dropped")
	w.restart()
	w.assign(configMap("same", "one"), configMap("changed", "two"), configMap("new", "one"))
	changes, unchanged := Preview(t.Context(), w.cluster, w.in)
	var actions []string
	for _, change := range changes {
		actions = append(actions, string(change.Action)+" "+change.Name)
	}
	if writes := w.requests.Take("apply", "patch", "post", "delete"); fmt.Sprint(actions) != "[Change changed Prune dropped Create new]" || unchanged != 1 || len(writes) > 0 {
		t.Errorf("%v and %d unchanged, after %v", actions, unchanged, writes)
	}
}

func TestAnObjectThatIsServedUnderASecondKindIsNotPruned(t *testing.T) {
	w := newWorld(t)
	w.assign(secret)
	w.in.Kinds = append(w.in.Kinds, schema.GroupKind{Kind: "ConfigMap"})
	w.expectReady("apply keys")
	twin := w.byHand("keys", func(h member.Handle) (*member.Object, error) {
		return h.Apply(t.Context(), bytes.Replace(w.in.Objects[0].Body, []byte(`"Secret"`), []byte(`"ConfigMap"`), 1))
	})
	w.restart()
	if out := w.expectReady(); !out.Exact || w.cluster.Lookup(twin.ID) == nil {
		t.Errorf("got %+v, and the twin is %v", out.Result, w.cluster.Lookup(twin.ID))
	}
}

func TestARetryWaitsForAsLongAsTheMemberAsks(t *testing.T) {
	now := time.Now()
	busy := outcomeOfError(manifest.ID{}, apierrors.NewTooManyRequests("busy", 30))
	if wait := new(Memory).scheduleRetry([]finding{{outcome: busy}}, true, now).Sub(now); wait <= lastRetry {
		t.Errorf("it comes after %s", wait)
	}
}

func TestAnObjectThatIsDeletedAgainAndAgainDoesNotRun(t *testing.T) {
	w := newWorld(t)
	w.assign(configMap("settings", "one"))
	w.expectReady("apply settings")
	remove := func() {
		live := w.get("settings")
		w.byHand("settings", func(h member.Handle) (*member.Object, error) {
			_, err := h.Delete(t.Context(), live)
			return nil, err
		})
		w.cluster.Forget(live)
	}
	for range freeRepairs {
		remove()
		w.expectReady("apply settings")
	}
	remove()
	out := w.expect(v1alpha1.StateDrifted, v1alpha1.ReasonFieldsContested)
	if out.Running {
		t.Error("it counts as running while it does not exist")
	}
	if pause := out.RetryAt.Sub(w.clock.Now()); pause != firstRepairDelay {
		t.Errorf("the next repair comes after %s", pause)
	}
	w.clock.SetTime(out.RetryAt)
	w.expectReady("apply settings")
}
