package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/source"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const largeName = "large"

// rowLarge times small Bundles before and while a large one goes out: some to the real members, which share
// only the server with it, and some to simulated members that are receiving it.
func (b *bench) rowLarge(ctx context.Context) error {
	// Small Bundles keep coming until the large one has arrived, which real manifests may never do.
	ctx, cancel := context.WithTimeoutCause(ctx, 10*time.Minute, errors.New("the row took over ten minutes"))
	defer cancel()
	large, size, err := b.largeBundle()
	if err != nil {
		return err
	}
	pool, err := b.join(ctx, largeName, b.members)
	if err != nil {
		return err
	}
	var same target
	for _, member := range pool.Members[:min(b.members, 3)] {
		same.placement.Clusters = append(same.placement.Clusters, member.Name)
		same.copies = same.copies + 1
	}
	var before, during [2]times
	sample := func(ctx context.Context, into *[2]times) error {
		if err := b.single(ctx, &into[0], b.realMembers(), b.createBundles); err != nil {
			return err
		}
		return b.single(ctx, &into[1], same, b.createBundles)
	}
	err = sample(ctx, &[2]times{})
	if err == nil {
		err = b.quiet(ctx)
	}
	for i := 0; i < b.samples && err == nil; i++ {
		err = sample(ctx, &before)
	}
	if err != nil {
		return err
	}

	var delivered, untilApplied time.Duration
	c, err := b.measure(ctx, func() error {
		expected := b.arrivals.expect(largeName, len(large.Spec.Resources)*b.members)
		began := time.Now()
		group, groupCtx := errgroup.WithContext(ctx)
		group.Go(func() error {
			_, err := b.api.ClusterBundles().Create(groupCtx, large, metav1.CreateOptions{})
			return err
		})
		group.Go(func() (err error) {
			for err == nil && delivered == 0 {
				err = sample(groupCtx, &during)
				select {
				case <-expected.done:
					delivered = expected.last.Sub(began)
				default:
				}
			}
			return err
		})
		if err := group.Wait(); err != nil {
			return err
		}
		err := b.awaitLarge(ctx)
		untilApplied = time.Since(began)
		return err
	})
	if err != nil {
		return err
	}
	work := fmt.Sprintf("small Bundles beside %.1f MB to %d members, against before", float64(size)/1e6, b.members)
	b.report.ratio(work, during[0], before[0], 2)
	b.report.ratio("the same, to members that get the large Bundle", during[1], before[1], 2)
	b.report.note("samples of each meanwhile", fmt.Sprint(len(during[0])))
	b.report.took(fmt.Sprintf("its %d objects are in all members", len(large.Spec.Resources)), delivered)
	b.report.took("until it says Applied", untilApplied)
	b.report.cost("large", c)
	return b.removeLarge(ctx)
}

func (o options) largeBundle() (large *v1alpha1.ClusterBundle, size int, err error) {
	var objects []map[string]any
	if o.manifests == "" {
		objects = generateMonitoringStack()
	} else {
		read, err := source.Read(source.Options{Paths: []string{o.manifests}, Recursive: true, Warn: progress})
		if err != nil {
			return nil, 0, fmt.Errorf("-manifests: %w", err)
		}
		for _, object := range read {
			objects = append(objects, object.Content)
		}
	}
	large = &v1alpha1.ClusterBundle{ObjectMeta: metav1.ObjectMeta{Name: largeName}}
	large.Spec.Placement = inPool(largeName, o.members).placement
	for _, object := range objects {
		if err := unstructured.SetNestedField(object, largeName, "metadata", "labels", batchLabel); err != nil {
			return nil, 0, err
		}
		raw, err := json.Marshal(object)
		if err != nil {
			return nil, 0, err
		}
		large.Spec.Resources = append(large.Spec.Resources, runtime.RawExtension{Raw: raw})
		size = size + len(raw)
	}
	return large, size, nil
}

func (b *bench) awaitLarge(ctx context.Context) error {
	return until(ctx, 500*time.Millisecond, func() (string, error) {
		large, err := b.api.ClusterBundles().Get(ctx, largeName, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		current := large.Status.ObservedGeneration == large.Generation
		if current && meta.IsStatusConditionTrue(large.Status.Conditions, v1alpha1.ConditionApplied) {
			return "", nil
		}
		why := meta.FindStatusCondition(large.Status.Conditions, v1alpha1.ConditionReady)
		return fmt.Sprint("the large Bundle says ", why), nil
	})
}

func (b *bench) removeLarge(ctx context.Context) error {
	if err := b.api.ClusterBundles().Delete(ctx, largeName, metav1.DeleteOptions{}); err != nil {
		return err
	}
	err := until(ctx, 500*time.Millisecond, func() (string, error) {
		left, err := b.api.ClusterBundles().List(ctx, metav1.ListOptions{})
		if err != nil || len(left.Items) == 0 {
			return "", err
		}
		return fmt.Sprint("the large Bundle is still there: ", left.Items[0].Status.Conditions), nil
	})
	if err != nil {
		return err
	}
	if err := b.clear(ctx); err != nil {
		return err
	}
	return b.leave(ctx, largeName)
}
