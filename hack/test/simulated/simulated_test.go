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

	"github.com/flotilla-dev/flotilla/hack/test/simulated"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

const settings = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"settings"},"data":{"value":"one"}}`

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
	cluster, err := member.Connect(t.Context(), member.Kubeconfig{Data: kubeconfig}, member.Options{Hub: "hub", Inflight: 4})
	must(t, err)
	return cluster
}

func TestPreconditionsHold(t *testing.T) {
	f, arrivals := start(t, 1)
	cluster, ctx := connect(t, f.Members[0]), t.Context()
	manifests, errs := manifest.Parse([]runtime.RawExtension{{Raw: []byte(settings)}}, "shop", nil)
	must(t, errs.ToAggregate())
	object, err := manifest.Seal(manifests[0], manifest.Marks{Hub: "hub", Owner: manifest.Owner{Name: "app"}}, nil)
	must(t, err)
	resource, err := cluster.Resolve(ctx, object.ID.GroupKind(), "")
	must(t, err)
	h := member.Handle{Client: cluster.Client, Resource: resource, ID: object.ID}
	if _, err := h.Apply(ctx, object.Request("", "1")); !member.IsNamespaceMissing(err) {
		t.Errorf("without the namespace: %v", err)
	}
	must(t, cluster.EnsureNamespace(ctx, object.ID.Namespace))
	_, err = h.TryApply(ctx, object.Request("", "1"))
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
	if got := arrivals.Load(); got != 1 {
		t.Errorf("%d arrivals, want one for the only apply that changed something", got)
	}
}

func TestEachMemberIsAClusterOfItsOwn(t *testing.T) {
	f, _ := start(t, 3)
	ids := map[string]bool{}
	for _, m := range f.Members {
		cluster := connect(t, m)
		ids[cluster.ID()] = true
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
	f.Silence()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := cluster.Probe(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want no answer", err)
	}
	f.Heal()
	connect(t, f.Members[0])
}
