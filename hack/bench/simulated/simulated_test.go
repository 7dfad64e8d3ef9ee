package simulated_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-dev/flotilla/hack/bench/simulated"
	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	settings   = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"settings"},"data":{"value":%q}}`
	deployment = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"replicas":2,"template":{"spec":{"containers":[{"name":"web"}]}}}}`
	widget     = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"one"},"spec":{"size":1}}`
	definition = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"widgets.example.com"},
		"spec":{"group":"example.com","scope":"Namespaced","names":{"kind":"Widget","plural":"widgets"},"versions":[{"name":"v1","served":true}]}}`
)

var owner = manifest.Owner{Name: "app"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, count int) (*simulated.Fleet, *atomic.Int64) {
	t.Helper()
	var arrivals atomic.Int64
	f, err := simulated.Start("test", count, func(simulated.Arrival) { arrivals.Add(1) })
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f, &arrivals
}

func connect(t *testing.T, m *simulated.Member) *member.Cluster {
	t.Helper()
	kubeconfig, err := m.Kubeconfig()
	must(t, err)
	config, err := member.ParseKubeconfig(kubeconfig, nil)
	must(t, err)
	cluster, err := member.Connect(t.Context(), config, member.Options{Hub: "hub", Inflight: 4})
	must(t, err)
	return cluster
}

func order(t *testing.T, bodies ...string) *delivery.Order {
	t.Helper()
	var resources []runtime.RawExtension
	for _, body := range bodies {
		resources = append(resources, runtime.RawExtension{Raw: []byte(body)})
	}
	manifests, errs := manifest.Parse(resources, "shop", nil)
	must(t, errs.ToAggregate())
	o := &delivery.Order{Owner: owner, Peers: alone{}, Policy: delivery.Policy{Adoption: v1alpha1.AdoptionNever, Drift: v1alpha1.DriftCorrect}}
	for _, m := range manifests {
		object, err := manifest.Seal(m, manifest.Marks{Hub: "hub", Owner: owner}, nil)
		must(t, err)
		o.Objects, o.Kinds = append(o.Objects, object), append(o.Kinds, m.ID.GroupKind())
	}
	return o
}

type alone struct{ lag error }

func (a alone) CatchUp(context.Context, manifest.Owner) error  { return a.lag }
func (alone) Claim(manifest.Owner, manifest.ID) delivery.Claim { return delivery.ClaimUnknown }
func (alone) Heir(manifest.Owner, manifest.ID) (manifest.Owner, bool) {
	return manifest.Owner{}, false
}

func handle(t *testing.T, cluster *member.Cluster, id manifest.ID) member.Handle {
	t.Helper()
	resource, err := cluster.Resolve(t.Context(), id.GroupKind(), "")
	must(t, err)
	return member.Handle{Client: cluster.Client, Resource: resource, ID: id}
}

func TestDeliveryRunsItsCourse(t *testing.T) {
	f, arrivals := start(t, 1)
	cluster, memory := connect(t, f.Members[0]), &delivery.Memory{}
	converge := func(step string, o *delivery.Order, writes int64) {
		t.Helper()
		var result delivery.Result
		want := f.Writes.Load() + writes
		err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			result = delivery.Sync(ctx, cluster, o, memory)
			return result.State == v1alpha1.StateReady && f.Writes.Load() >= want, nil
		})
		if extra := f.Writes.Load() - want; err != nil || extra != 0 {
			t.Fatalf("%s: %v, with %+d writes and %+v", step, err, extra, result.Report)
		}
	}
	converge("four objects and their namespace", order(t, definition, widget, deployment, fmt.Sprintf(settings, "one")), 5)
	second := order(t, definition, widget, deployment, fmt.Sprintf(settings, "two"))
	converge("a change", second, 1)

	configMap := handle(t, cluster, second.Objects[3].ID)
	_, err := configMap.Merge(t.Context(), []byte(`{"data":{"value":"drifted"}}`))
	must(t, err)
	converge("drift", second, 1)

	cluster, memory = connect(t, f.Members[0]), &delivery.Memory{}
	cluster.Survey()
	if owned := cluster.Owned(owner); len(owned) != 4 {
		t.Errorf("a survey finds %v", owned)
	}
	converge("a restart", second, 0)

	second.Objects = second.Objects[:3]
	second.Peers = alone{lag: context.DeadlineExceeded}
	result := delivery.Sync(t.Context(), cluster, second, memory)
	if live, err := configMap.Get(t.Context()); live == nil || result.Exact || result.RetryAt.IsZero() {
		t.Errorf("while an heir may be unheard of: %v, %v, %+v", live, err, result)
	}
	second.Peers = alone{}
	converge("pruning", second, 1)
	if live, err := configMap.Get(t.Context()); live != nil || err != nil {
		t.Errorf("after pruning: %v, %v", live, err)
	}
	if got := arrivals.Load(); got != 6 {
		t.Errorf("%d arrivals, want four new objects, a change and a repair", got)
	}
}

func TestPreconditionsHold(t *testing.T) {
	f, _ := start(t, 1)
	cluster, object := connect(t, f.Members[0]), order(t, fmt.Sprintf(settings, "one")).Objects[0]
	h, ctx := handle(t, cluster, object.ID), t.Context()
	if _, err := h.Apply(ctx, object.Request("", "1")); !member.IsNamespaceMissing(err) {
		t.Errorf("without the namespace: %v", err)
	}
	must(t, cluster.EnsureNamespace(ctx, object.ID.Namespace))
	_, err := h.TryApply(ctx, object.Request("", "1"))
	must(t, err)
	first, err := h.Apply(ctx, object.Request("", "1"))
	must(t, err)
	second, err := h.Merge(ctx, []byte(`{"data":{"value":"two"}}`))
	must(t, err)

	conflicts := func(_ *member.Object, err error) {
		t.Helper()
		if !apierrors.IsConflict(err) {
			t.Errorf("got %v, want a conflict", err)
		}
	}
	conflicts(h.Apply(ctx, object.Request("", "1")))
	conflicts(h.Apply(ctx, object.Request(first.UID, first.ResourceVersion)))
	conflicts(h.Apply(ctx, object.Request("other", second.ResourceVersion)))
	conflicts(h.Merge(ctx, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, first.ResourceVersion)))
	conflicts(h.Delete(ctx, first))
	_, err = h.Delete(ctx, second)
	must(t, err)
	conflicts(h.Apply(ctx, object.Request(second.UID, second.ResourceVersion)))
}

func TestEachMemberIsAClusterOfItsOwn(t *testing.T) {
	f, _ := start(t, 3)
	ids := map[string]bool{}
	for _, m := range f.Members {
		cluster := connect(t, m)
		id, err := cluster.Identify(t.Context())
		must(t, errors.Join(err, cluster.CheckReady(t.Context())))
		ids[id] = true
		if nodes, allocatable, err := cluster.Nodes(t.Context()); err != nil || nodes != 1 || allocatable.Cpu().IsZero() {
			t.Errorf("%d nodes with %v: %v", nodes, allocatable, err)
		}
		if _, err := cluster.Resolve(t.Context(), schema.GroupKind{Group: "example.com", Kind: "Widget"}, ""); !errors.Is(err, member.ErrNotServed) {
			t.Errorf("a kind without a CRD: %v", err)
		}
	}
	if len(ids) != 3 || f.Connections.Load() != 3 {
		t.Errorf("three members have %d identities and %d connections", len(ids), f.Connections.Load())
	}
}

func TestASilencedMemberNeitherAnswersNorRefuses(t *testing.T) {
	f, _ := start(t, 1)
	cluster := connect(t, f.Members[0])
	must(t, cluster.CheckReady(t.Context()))
	f.Silence()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := cluster.CheckReady(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want no answer", err)
	}
	f.Heal()
	must(t, connect(t, f.Members[0]).CheckReady(t.Context()))
}
