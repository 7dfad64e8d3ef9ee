package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// batch is the input of one measurement, made before the clock starts.
type batch struct {
	name       string
	configMaps []configMap
	bundles    []*v1alpha1.Bundle
	// copies is how many members each ConfigMap is expected in.
	copies int
}

type configMap struct {
	name string
	body []byte
}

// target is where Bundles go, and how many of those members can receive them.
type target struct {
	placement v1alpha1.Placement
	copies    int
}

// realMembers is the target of the real members, and of any others that are named but will get nothing.
func (b *bench) realMembers(others ...string) target {
	for _, member := range b.fleet.Members {
		others = append(others, member.Name)
	}
	return target{v1alpha1.Placement{MemberSelector: v1alpha1.MemberSelector{Clusters: others}}, len(b.fleet.Members)}
}

// inPool is the target of count members of a pool, for the hub to pick.
func inPool(name string, count int) target {
	selector := v1alpha1.MemberSelector{
		ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{poolLabel: name}},
	}
	return target{v1alpha1.Placement{MemberSelector: selector, Count: new(int32(count))}, count}
}

func (b *bench) newBatch(objects, perBundle int, to target) *batch {
	b.batches++
	name := fmt.Sprintf("batch%d", b.batches)
	return makeBatch(name, name, objects, perBundle, to)
}

// makeBatch makes ConfigMaps of 1 KiB, each with a value of its own that does not compress away.
func makeBatch(name, prefix string, objects, perBundle int, to target) *batch {
	load := &batch{name: name, copies: to.copies}
	var seed [32]byte
	copy(seed[:], name)
	random := rand.NewChaCha8(seed)
	value := make([]byte, 768)
	for i := range objects {
		_, _ = random.Read(value) // It never fails.
		object := configMap{name: fmt.Sprintf("%s-%d", prefix, i)}
		object.body = fmt.Appendf(nil,
			`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"labels":{%q:%q}},"data":{"value":%q}}`,
			object.name, batchLabel, name, base64.StdEncoding.EncodeToString(value))
		load.configMaps = append(load.configMaps, object)
		if i%perBundle == 0 {
			load.bundles = append(load.bundles, &v1alpha1.Bundle{
				ObjectMeta: metav1.ObjectMeta{Name: object.name, Labels: map[string]string{batchLabel: name}},
				Spec:       v1alpha1.BundleSpec{Placement: to.placement},
			})
		}
		spec := &load.bundles[len(load.bundles)-1].Spec
		spec.Resources = append(spec.Resources, runtime.RawExtension{Raw: object.body})
	}
	return load
}

func (load *batch) deliveries() int { return len(load.configMaps) * load.copies }

func (load *batch) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: batchLabel + "=" + load.name}
}

// sender is one way to get a batch into the members.
type sender func(context.Context, *batch) error

// applyDirectly is the floor. Each client applies to all members at once, and decodes no answer.
func (b *bench) applyDirectly(ctx context.Context, load *batch) error {
	return b.each(ctx, len(load.configMaps), func(ctx context.Context, i int) error {
		var group errgroup.Group
		for _, member := range b.direct {
			group.Go(func() error {
				return member.CoreV1().RESTClient().Patch(types.ApplyYAMLPatchType).
					Namespace(namespace).Resource("configmaps").Name(load.configMaps[i].name).
					Param("fieldManager", "bench").Param("force", "true").
					Body(load.configMaps[i].body).Do(ctx).Error()
			})
		}
		return group.Wait()
	})
}

func (b *bench) createBundles(ctx context.Context, load *batch) error {
	return b.each(ctx, len(load.bundles), func(ctx context.Context, i int) error {
		_, err := b.api.Bundles(namespace).Create(ctx, load.bundles[i], metav1.CreateOptions{})
		return err
	})
}

// changeBundles gives existing Bundles the batch's content.
func (b *bench) changeBundles(ctx context.Context, load *batch) error {
	return b.each(ctx, len(load.bundles), func(ctx context.Context, i int) error {
		bundle := load.bundles[i]
		patch, err := json.Marshal(map[string]any{
			"metadata": map[string]any{"labels": bundle.Labels},
			"spec":     bundle.Spec.Content,
		})
		if err == nil {
			_, err = b.api.Bundles(namespace).Patch(
				ctx, bundle.Name, types.MergePatchType, patch, metav1.PatchOptions{},
			)
		}
		return err
	})
}

// deliver returns the time from the first request until the members have been seen to hold the whole batch.
func (b *bench) deliver(ctx context.Context, load *batch, send sender) (time.Duration, error) {
	expected := b.arrivals.expect(load.name, load.deliveries())
	began := time.Now()
	if err := send(ctx, load); err != nil {
		return 0, err
	}
	last, err := expected.wait(ctx)
	return last.Sub(began), err
}

// awaitReady returns once all Bundles of the batch say Ready. It is called only after their delivery, which a
// watch through the host would slow.
func (b *bench) awaitReady(ctx context.Context, load *batch) error {
	bundles := b.api.Bundles(namespace)
	waiting := sets.New[string]()
	for _, bundle := range load.bundles {
		waiting.Insert(bundle.Name)
	}
	note := func(bundle *v1alpha1.Bundle) {
		if ready(bundle.Generation, &bundle.Status) {
			waiting.Delete(bundle.Name)
		}
	}
	list, err := bundles.List(ctx, load.selector())
	if err != nil {
		return err
	}
	for i := range list.Items {
		note(&list.Items[i])
	}
	if waiting.Len() == 0 {
		return nil
	}
	source := &cache.ListWatch{WatchFuncWithContext: bundles.Watch}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, source)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if bundle, ok := event.Object.(*v1alpha1.Bundle); ok {
			note(bundle)
			if waiting.Len() == 0 {
				return nil
			}
		}
	}
	return errors.Join(context.Cause(ctx), fmt.Errorf("the watch ended with %d Bundles not Ready", waiting.Len()))
}

func ready(generation int64, status *v1alpha1.BundleStatus) bool {
	current := status.ObservedGeneration == generation
	return current && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady)
}

// clear deletes all Bundles and whatever the floor applied, so that each measurement starts from nothing.
func (b *bench) clear(ctx context.Context) error {
	bundles := b.api.Bundles(namespace)
	list, err := bundles.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	// One by one, because deleting a large collection outlasts a request.
	err = b.each(ctx, len(list.Items), func(ctx context.Context, i int) error {
		return bundles.Delete(ctx, list.Items[i].Name, metav1.DeleteOptions{})
	})
	if err != nil {
		return err
	}
	err = until(ctx, 200*time.Millisecond, func() (string, error) {
		left, err := bundles.List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil || len(left.Items) == 0 {
			return "", err
		}
		return fmt.Sprintf("%s is still there: %v", left.Items[0].Name, left.Items[0].Status.Conditions), nil
	})
	if err != nil {
		return err
	}
	return b.each(ctx, len(b.direct), func(ctx context.Context, i int) error {
		configMaps := b.direct[i].CoreV1().ConfigMaps(namespace)
		return configMaps.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: batchLabel})
	})
}
