package worker

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/hack/test/simulated"
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var configMaps = []schema.GroupKind{{Kind: "ConfigMap"}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world plays both controllers, for simulated members that are known by their index.
type world struct {
	*Dispatcher
	t        *testing.T
	fleet    *simulated.Fleet
	requests []*simulated.Requests
	settings []Settings
	tick     assignment.Tick
	// fakeClock, if set, is the clock of the next dispatcher.
	fakeClock clock.WithTickerAndDelayedExecution
	// unread are the reports that came while the test waited for another.
	unread []assignment.Report
}

func newWorld(t *testing.T, members int) *world {
	t.Parallel()
	fleet, err := simulated.Start("m", members, func(simulated.Arrival) {})
	must(t, err)
	t.Cleanup(func() { must(t, fleet.Close()) })
	w := &world{t: t, fleet: fleet}
	for _, m := range fleet.Members {
		kubeconfig, err := m.Kubeconfig()
		must(t, err)
		w.requests = append(w.requests, m.Record())
		w.settings = append(w.settings, Settings{UID: types.UID(m.Name), Route: member.Kubeconfig{Data: kubeconfig}})
	}
	w.restart()
	return w
}

// restart leaves the last dispatcher without members, and makes a new one.
func (w *world) restart() {
	for i := 0; w.Dispatcher != nil && i < len(w.settings); i++ {
		w.Configure(w.name(i), nil)
	}
	w.Dispatcher = New(w.t.Context(), Options{
		Connection:    member.Options{Hub: "hub", Inflight: 4},
		ProbeInterval: time.Hour,
		Charts:        sandbox.New(sandbox.DefaultLimits()),
		Clock:         w.fakeClock,
	})
	w.unread = nil
}

func (w *world) name(i int) string { return w.fleet.Members[i].Name }

// await returns the first report of a type that matches.
func await[R assignment.Report](w *world, matches func(R) bool) R {
	w.t.Helper()
	for i, timeout := 0, time.After(30*time.Second); ; i++ {
		if i == len(w.unread) {
			select {
			case report := <-w.Reports():
				w.unread = append(w.unread, report)
			case <-timeout:
				w.t.Fatalf("no such %T among %+v", *new(R), w.unread)
			}
		}
		if report, ok := w.unread[i].(R); ok && matches(report) {
			w.unread = slices.Delete(w.unread, i, i+1)
			return report
		}
	}
}

func (w *world) probe(i int) assignment.Probed {
	w.t.Helper()
	w.settings[i].Serial++
	w.Configure(w.name(i), new(w.settings[i]))
	return await(w, func(r assignment.Probed) bool { return r.Member == w.name(i) && r.Serial == w.settings[i].Serial })
}

func (w *world) join(i int) {
	w.t.Helper()
	w.settings[i].AcceptedID = w.probe(i).ID
	w.Configure(w.name(i), new(w.settings[i]))
}

// assignment is that of a ClusterBundle with a ConfigMap of each name, which holds the Bundle's name.
func (w *world) assignment(i int, name string, objects ...string) *assignment.Assignment {
	bundle := &v1alpha1.Bundle{}
	owner := manifest.Owner{Name: name}
	bundle.Spec.DefaultNamespace = "default"
	for _, object := range objects {
		raw := fmt.Appendf(
			nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"value":%q}}`, object, name,
		)
		bundle.Spec.Resources = append(bundle.Spec.Resources, runtime.RawExtension{Raw: raw})
	}
	template, err := template.Compile(template.Input{
		Marks:   manifest.Marks{Hub: "hub", Owner: owner},
		Content: &bundle.Spec.Content,
	})
	must(w.t, err)
	w.Templates.Add(owner, template)
	w.tick++
	return &assignment.Assignment{
		Bundle: &assignment.Bundle{Owner: owner, Wanted: assignment.WantedBy(bundle), WantedAt: w.tick, Kinds: configMaps},
		Member: &placement.Profile{Name: w.name(i), UID: w.settings[i].UID}, DecidedAt: w.tick,
		TemplateDigest: template.Digest(), Placed: true,
	}
}

func (w *world) assign(i int, name string, objects ...string) *assignment.Assignment {
	a := w.assignment(i, name, objects...)
	w.Assign(a)
	return a
}

func (w *world) awaitResult(a *assignment.Assignment, matches func(*assignment.Result) bool) *assignment.Result {
	w.t.Helper()
	return await(w, func(r assignment.Synced) bool {
		return r.Assignment.DecidedAt == a.DecidedAt && r.Result != nil && matches(r.Result)
	}).Result
}

func (w *world) awaitDone(a *assignment.Assignment) {
	w.t.Helper()
	w.awaitResult(a, func(r *assignment.Result) bool { return r.State == v1alpha1.StateReady && r.Exact })
}

// publish waits for an assignment to need a backlog, and sends one.
func (w *world) publish(a *assignment.Assignment, undecided ...*assignment.Assignment) assignment.Synced {
	w.t.Helper()
	request := await(w, func(r assignment.Synced) bool {
		return r.Assignment.DecidedAt == a.DecidedAt && r.NeedsBacklog
	})
	w.tick++
	backlog := &assignment.Backlog{
		Taken:     w.tick,
		Bundles:   sets.New[manifest.Owner](),
		Undecided: map[manifest.Owner]*assignment.Wanted{},
	}
	for _, u := range undecided {
		backlog.Undecided[u.Owner] = u.Wanted
	}
	w.SetBacklog(backlog)
	return request
}

func (w *world) expectWrites(i int, want ...string) {
	w.t.Helper()
	if got := w.requests[i].Take("apply", "patch", "delete"); !slices.Equal(got, want) {
		w.t.Fatalf("%s got %q, want %q", w.name(i), got, want)
	}
}

// hold keeps such requests from the member until release is called. arrived gets a value for each.
func (w *world) hold(i int, request string) (arrived chan struct{}, release func()) {
	arrived = make(chan struct{}, 100)
	released := make(chan struct{})
	w.requests[i].Before(request, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		select {
		case <-released:
		case <-r.Context().Done():
		}
	})
	return arrived, func() { close(released) }
}

func TestNothingIsWrittenUntilTheClusterIsAccepted(t *testing.T) {
	w := newWorld(t, 1)
	a := w.assign(0, "app", "settings")
	w.settings[0].AcceptedID = "another cluster"
	if probed := w.probe(0); probed.ID == "" || probed.Nodes != 1 || !strings.HasPrefix(probed.KubernetesVersion, "v1.") {
		t.Errorf("the probe says %+v", probed)
	}
	w.probe(0)
	w.expectWrites(0)
	w.join(0)
	w.awaitDone(a)
	w.expectWrites(0, "apply settings")
}

func TestWhatWasDecidedForAMemberThatLeftIsNotDoneToItsSuccessor(t *testing.T) {
	w := newWorld(t, 1)
	w.assign(0, "earlier", "earlier")
	w.settings[0].UID = "rejoined"
	w.join(0)
	w.awaitDone(w.assign(0, "later", "later"))
	w.expectWrites(0, "apply later")
}

func TestResultsAreWithdrawnWithTheConnectionAndRestoredWithoutAWrite(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	a := w.assign(0, "app", "settings")
	w.awaitDone(a)
	w.requests[0].Before("get kube-system", simulated.Fail(http.StatusUnauthorized, "expired"))
	if probed := w.probe(0); probed.Reason != v1alpha1.ReasonUnauthorized {
		t.Errorf("the probe says %+v", probed)
	}
	await(w, func(r assignment.Synced) bool { return r.Result == nil })
	await(w, func(r assignment.Searched) bool { return !r.Complete })
	w.requests[0].Before("get kube-system", nil)
	w.probe(0)
	w.awaitDone(a)
	w.expectWrites(0, "apply settings")
}

func TestAPausedMemberIsExaminedAndNotWritten(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	w.Pause(w.name(0), true)
	a := w.assign(0, "app", "settings")
	w.awaitResult(a, func(r *assignment.Result) bool { return r.Reason == v1alpha1.ReasonMemberPaused })
	w.expectWrites(0)
	w.Pause(w.name(0), false)
	w.awaitDone(a)
}

func TestALaterAssignmentStopsTheSyncOfAnEarlierOne(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	listing, release := w.hold(0, "list configmaps")
	w.assign(0, "app", "earlier")
	<-listing
	later := w.assign(0, "app", "later")
	release()
	w.awaitDone(later)
	w.expectWrites(0, "apply later")
}

func TestAMemberThatNeverAnswersHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, 2)
	w.join(0)
	w.join(1)
	arrived, release := w.hold(0, "apply settings")
	stuck := w.assign(0, "app", "settings")
	<-arrived
	w.awaitDone(w.assign(1, "app", "settings"))
	release()
	w.awaitDone(stuck)
}

func TestAnObjectIsPrunedOnlyAfterABacklogThatIsLaterThanItsDrop(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	w.awaitDone(w.assign(0, "app", "dropped"))
	w.SetBacklog(&assignment.Backlog{Taken: w.tick})
	a := w.assign(0, "app")
	w.expectWrites(0, "apply dropped")
	if request := w.publish(a); request.Result != nil {
		t.Errorf("before the hand-over is decided, the result is %+v", request.Result)
	}
	w.awaitDone(a)
	w.expectWrites(0, "delete dropped")
}

func TestAnObjectWaitsForABundleThatIsNotDecidedYet(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	w.awaitDone(w.assign(0, "old", "moved"))
	w.expectWrites(0, "apply moved")
	old := w.assign(0, "old")
	next := w.assignment(0, "next", "moved")
	w.publish(old, next)
	w.awaitResult(old, func(r *assignment.Result) bool { return r.Reason == v1alpha1.ReasonAwaitingHandover })

	w.tick++
	next.DecidedAt = w.tick
	w.Assign(next)
	w.publish(next)
	w.awaitDone(next)
	w.awaitDone(old)
	w.expectWrites(0, "apply moved")
}

func TestAnObjectThatGoesOnToAThirdBundleIsNotPrunedOnAnOldBacklog(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	w.awaitDone(w.assign(0, "old", "moved"))
	w.expectWrites(0, "apply moved")
	// The second Bundle is placed here, and its rollout has yet to come.
	waiting := w.assignment(0, "second", "moved")
	waiting.TemplateDigest = template.Digest{}
	w.Assign(waiting)
	old := w.assign(0, "old")
	w.publish(old)
	awaitsHandOver := func(name string) {
		w.awaitResult(old, func(r *assignment.Result) bool { return strings.Contains(r.Message, name+" to take it over") })
	}
	awaitsHandOver("second")

	third := w.assignment(0, "third", "moved")
	w.assign(0, "second")
	w.publish(old, third)
	awaitsHandOver("third")
	w.expectWrites(0)
}

func TestAConflictEndsWhenTheOwnerDropsTheObject(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	w.awaitDone(w.assign(0, "old", "moved"))
	next := w.assign(0, "next", "moved")
	w.publish(next)
	w.awaitResult(next, func(r *assignment.Result) bool { return r.Reason == v1alpha1.ReasonOwnedByOther })
	w.expectWrites(0, "apply moved")
	w.assign(0, "old")
	w.awaitDone(next)
	w.expectWrites(0, "apply moved")
}

func TestASearchFindsStraysAndOneThatFailedHasNotHappened(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	w.awaitDone(w.assign(0, "lost", "settings"))
	w.restart()
	w.requests[0].Before("list configmaps", simulated.Fail(http.StatusInternalServerError, "broken"))
	// The hub delivers no kind that it may not list, so this one is no failure.
	w.requests[0].Before("list secrets", simulated.Fail(http.StatusForbidden, "no"))
	w.join(0)
	if searched := await(w, func(assignment.Searched) bool { return true }); searched.Complete || !strings.Contains(searched.Failure, "configmaps") {
		t.Errorf("the first search is %+v", searched)
	}

	w.requests[0].Before("list configmaps", nil)
	w.SearchNow(w.name(0), configMaps)
	await(w, func(r assignment.Searched) bool {
		failure, tried := r.Kinds[configMaps[0]]
		return r.Complete || tried && failure == ""
	})
	if !slices.Contains(w.unread, assignment.Report(assignment.Strays{Member: w.name(0), Owner: manifest.Owner{Name: "lost"}, Present: true})) {
		t.Errorf("the strays were not reported ahead of the search: %+v", w.unread)
	}
	w.assign(0, "lost", "settings")
	await(w, func(r assignment.Strays) bool { return !r.Present })
}

func TestASearchHonoursRetryAfter(t *testing.T) {
	w := newWorld(t, 1)
	w.requests[0].Before("list configmaps", func(response http.ResponseWriter, r *http.Request) {
		response.Header().Set("Retry-After", "60")
		simulated.Fail(http.StatusTooManyRequests, "busy")(response, r)
	})
	w.join(0)
	await(w, func(r assignment.Searched) bool { return strings.Contains(r.Failure, "busy") })
	w.SearchNow(w.name(0), configMaps)
	w.with(w.name(0), func(worker *worker) {
		if worker.search.urgent[configMaps[0]] || time.Until(worker.search.notBefore) < 30*time.Second {
			t.Errorf("the member is asked again: %+v", worker.search)
		}
	})
}

func TestAQuestionWaitsForTheConnection(t *testing.T) {
	w := newWorld(t, 1)
	question := assignment.Question{Member: w.name(0), ScaleOf: schema.GroupKind{Group: "example.com", Kind: "Widget"}}
	w.Ask(question)
	w.join(0)
	if answer := await(w, func(assignment.Answer) bool { return true }); answer.Question != question || !strings.Contains(answer.Failure, "does not serve") {
		t.Errorf("the answer is %+v", answer)
	}
}

func TestAfterARestartAMemberWithAChangeIsConnectedFirst(t *testing.T) {
	w := newWorld(t, 2)
	w.join(0)
	w.join(1)
	for range 2 {
		// A search that is cut off by the restart could still reach its member afterwards.
		await(w, func(r assignment.Searched) bool { return r.Complete })
	}
	w.restart()
	// With no slots for checks, no member gets its turn to be checked.
	policy := pacing.DefaultPolicy(1)
	policy.Rules[pacing.Check] = pacing.Rule{}
	w.pacer = pacing.New(w.clock, policy)
	for i := range w.settings {
		w.settings[i].Routine = true
		w.requests[i].Take()
		w.Configure(w.name(i), new(w.settings[i]))
		routine := w.assignment(i, "old", "old")
		routine.Routine = true
		w.Assign(routine)
	}
	w.awaitDone(w.assign(1, "new", "new"))
	w.expectWrites(1, "apply new")
	if got := w.requests[0].Take("get", "list", "apply"); len(got) > 0 {
		t.Errorf("the member with only checks got %q", got)
	}
}

func TestAWorkerGoesWithItsMemberAndItsLastAssignment(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	a := w.assign(0, "app", "settings")
	w.awaitDone(a)
	w.Configure(w.name(0), nil)
	if got := w.Assigned(w.name(0)); len(got) != 1 {
		t.Errorf("the assignments are %v", got)
	}
	w.Unassign(w.name(0), a.Owner)
	w.each(func(worker *worker) {
		// The watch may have started one more sync, whose end lets the worker go.
		if !slices.ContainsFunc(slices.Collect(maps.Values(worker.deliveries)), func(d *deliveryState) bool { return d.syncing() }) {
			t.Errorf("%s still has a worker", worker.name)
		}
	})
}

func TestEveryMemberIsProbedWithinTheInterval(t *testing.T) {
	const interval = 10 * time.Second
	now := time.Unix(1e9, 123)
	moments := sets.New[time.Time]()
	for i := range 5000 {
		name := fmt.Sprint("member-", i)
		next := nextProbe(name, now, interval)
		if wait := next.Sub(now); wait <= 0 || wait > interval || nextProbe(name, next, interval).Sub(next) != interval {
			t.Fatalf("%s is probed after %s", name, wait)
		}
		moments.Insert(next)
	}
	if len(moments) != probeBatches {
		t.Errorf("members are probed at %d moments", len(moments))
	}
}

func TestAHandOverLooksOnlyAtTheBundlesThatMayWantItsObject(t *testing.T) {
	w := newWorld(t, 1)
	expect := func(want string) {
		t.Helper()
		var got []string
		w.with(w.name(0), func(worker *worker) {
			for owner := range worker.Rows(manifest.ID{Kind: "ConfigMap", Namespace: "default", Name: "moved"}) {
				got = append(got, owner.Name)
			}
		})
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	first := w.assign(0, "first", "moved")
	w.assign(0, "second", "other")
	expect("[first]")
	w.assign(0, "second", "other", "moved")
	expect("[first second]")
	w.Unassign(w.name(0), first.Owner)
	expect("[second]")
}
