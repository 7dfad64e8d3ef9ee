package chaos

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/flotilla-dev/flotilla/hack/fleet"
)

// watchMembers shows the ledger every change in every member, past the proxies, until stop is called.
func (r *run) watchMembers(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, member := range r.fleet.Members {
		for kind := range kinds {
			running.Go(func() {
				wait.UntilWithContext(ctx, func(ctx context.Context) { r.watch(ctx, member, kind) }, 500*time.Millisecond)
			})
		}
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// watch returns at the first error, as members are stopped on purpose. The next list closes the gap.
func (r *run) watch(ctx context.Context, member *fleet.Cluster, kind string) {
	have, resourceVersion, err := r.list(ctx, member, kind)
	if err != nil {
		return
	}
	r.ledger.seeAll(func(p place) bool { return p.member == member.Name && p.kind == kind }, have)
	stream, err := objectsIn(member, r.namespace, kind).Watch(ctx, metav1.ListOptions{LabelSelector: r.selector(), ResourceVersion: resourceVersion})
	if err != nil {
		return
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return
		}
		k, seen := sight(r.namespace, object)
		if event.Type == watch.Deleted {
			seen = sighting{}
		}
		r.ledger.see(place{member.Name, k}, seen)
	}
}

func (r *run) selector() string { return labelRun + "=" + r.namespace }

func (r *run) list(ctx context.Context, member *fleet.Cluster, kind string) (holdings, string, error) {
	list, err := objectsIn(member, r.namespace, kind).List(ctx, metav1.ListOptions{LabelSelector: r.selector()})
	if err != nil {
		return nil, "", fmt.Errorf("listing each %s in %s: %w", kind, member.Name, err)
	}
	have := holdings{}
	for i := range list.Items {
		k, seen := sight(r.namespace, &list.Items[i])
		have[place{member.Name, k}] = seen
	}
	return have, list.GetResourceVersion(), nil
}

// survey returns all that the members have of the run.
func (r *run) survey(ctx context.Context) (holdings, error) {
	all := holdings{}
	for _, member := range r.fleet.Members {
		for kind := range kinds {
			have, _, err := r.list(ctx, member, kind)
			if err != nil {
				return nil, err
			}
			maps.Copy(all, have)
		}
	}
	return all, nil
}
