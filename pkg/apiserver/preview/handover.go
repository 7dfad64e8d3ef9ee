package preview

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// others are the stored Bundles that the previewed one could meet in a member.
type others struct {
	bundles map[manifest.Owner]other
	// backlog has nothing undecided, because what is read from storage does not lag.
	backlog *assignment.Backlog
}

type other struct {
	*v1alpha1.Bundle
	wanted    *assignment.Wanted
	omissions template.Omissions
}

// listOthers is called only once an object turns out to be another Bundle's, or no longer listed.
func (t *trial) listOthers() others {
	o := others{
		bundles: map[manifest.Owner]other{}, backlog: &assignment.Backlog{
			Taken: math.MaxUint64, Bundles: sets.New[manifest.Owner](),
		},
	}
	add := func(object runtime.Object) error {
		bundle, namespaced := object.(*v1alpha1.Bundle)
		if !namespaced {
			bundle = (*v1alpha1.Bundle)(object.(*v1alpha1.ClusterBundle))
		}
		// Only this much is kept, because the manifests of all Bundles can take hundreds of megabytes.
		kept := &v1alpha1.Bundle{
			Spec:   v1alpha1.BundleSpec{Suspend: bundle.Spec.Suspend},
			Status: v1alpha1.BundleStatus{Clusters: bundle.Status.Clusters},
		}
		kept.DeletionTimestamp = bundle.DeletionTimestamp
		omissions, err := template.CompileOmissions(bundle.Spec.Overrides)
		if err != nil {
			return fmt.Errorf("%s: %w", plan.OwnerOf(bundle), err)
		}
		o.bundles[plan.OwnerOf(bundle)] = other{kept, assignment.WantedBy(bundle), omissions}
		o.backlog.Bundles.Insert(plan.OwnerOf(bundle))
		return nil
	}
	api := t.clients.Hub.FederationV1alpha1()
	for _, list := range []pager.ListPageFunc{
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return api.ClusterBundles().List(ctx, options)
		},
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return api.Bundles(t.bundle.Namespace).List(ctx, options)
		},
	} {
		pages := pager.New(list)
		pages.PageBufferSize = 0
		if err := pages.EachListItem(t.ctx, metav1.ListOptions{}, add); err != nil {
			return others{backlog: &assignment.Backlog{Failure: fmt.Sprintf("listing the other Bundles: %v", err)}}
		}
	}
	return o
}

// handOverIn returns the function that decides hand-overs in a member, as its worker would.
func (t *trial) handOverIn(member template.Member) func(handover.Case) handover.Verdict {
	inMember := sync.OnceValue(func() others {
		all := t.others()
		meter := t.newMeter()
		defer meter.Close()
		return all.in(meter, member)
	})
	return func(c handover.Case) handover.Verdict {
		o := inMember()
		return handover.Decide(c, table{o, member.Name}, o.backlog)
	}
}

// in returns the Bundles without the objects that their overrides leave out of a member.
func (o others) in(meter *budget.Meter, member template.Member) others {
	o.bundles = maps.Clone(o.bundles)
	for owner, bundle := range o.bundles {
		omitted, err := bundle.omissions.For(meter, member)
		if err == nil {
			err = meter.Charge(omitted.Work(len(bundle.wanted.IDs)))
		}
		if err != nil {
			return others{backlog: &assignment.Backlog{Failure: fmt.Sprintf("reading the other Bundles: %v", err)}}
		}
		if len(omitted) > 0 {
			bundle.wanted = bundle.wanted.In(omitted.Has, nil)
			o.bundles[owner] = bundle
		}
	}
	return o
}

// table implements handover.Table from what the Bundles' status says of one member.
type table struct {
	others
	member string
}

// Row implements handover.Table. It takes each Bundle as it will be once its latest revision has reached the member.
func (t table) Row(owner manifest.Owner) (handover.Row, bool) {
	o, exists := t.bundles[owner]
	if !exists {
		return handover.Row{}, false
	}
	entry := plan.Entry(&o.Status, t.member)
	if o.DeletionTimestamp != nil || entry == nil || entry.Placement == v1alpha1.PlacementWithdrawn {
		return handover.Row{Remove: true, Halted: o.Spec.Suspend}, true
	}
	return handover.Row{
		Wanted: o.wanted, Delivered: o.wanted, Placed: entry.Placement == v1alpha1.PlacementPlaced,
		Halted: o.Spec.Suspend,
	}, true
}

// namedOnly takes a Bundle's selectors to find nothing.
type namedOnly struct{ *assignment.Wanted }

func (n namedOnly) Lists(id manifest.ID) bool { return n.Names(id) }

// Rows implements handover.Table. A preview does not read what other Bundles' selectors find or charts render. So it
// foretells a conflict where those might keep an object, and a prune where they might take it:
// in both cases, the answer that makes a reader look.
func (t table) Rows(manifest.ID) iter.Seq2[manifest.Owner, handover.Row] {
	return func(yield func(manifest.Owner, handover.Row) bool) {
		for owner := range t.bundles {
			row, _ := t.Row(owner)
			if row.Wanted.HasGenerators() {
				row.Wanted = row.Wanted.With(nil)
			}
			if row.Delivered != nil {
				row.Delivered = namedOnly{row.Wanted}
			}
			if !yield(owner, row) {
				return
			}
		}
	}
}
