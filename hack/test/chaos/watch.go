package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// record shows the ledger and the audit a write to an object of the run.
func (r *run) record(stored fleet.Write) {
	object := stored.Object
	if r.fleet.Member(stored.Cluster) == nil {
		return
	} else if object.GetLabels()[labelApp] != "" {
		r.audit.see(appWrite(stored))
	} else if _, known := kinds[object.GetKind()]; known && object.GetLabels()[labelRun] != "" {
		k, seen := sight(r.namespace, object)
		p := place{stored.Cluster, k}
		if r.audit.see(write{place: p, uid: seen.uid, value: seen.value, deleted: stored.Deleted}); stored.Deleted {
			seen = sighting{}
		}
		r.ledger.see(p, seen)
	}
}

func appWrite(stored fleet.Write) write {
	object := stored.Object
	number := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(object.Object, path...) // What is missing counts as 0.
		return n
	}
	w := write{
		place: place{stored.Cluster, key{object.GetKind(), object.GetName()}}, uid: string(object.GetUID()),
		value: object.GetAnnotations()["value"], ofApp: true, deleted: stored.Deleted, replicas: number("spec", "replicas"),
	}
	switch w.kind {
	case definition.kind:
		w.key = definition
	case secret:
		w.secret, _, _ = unstructured.NestedString(object.Object, "data", "value")
	case job:
		w.ready = number("status", "succeeded") > 0
	case deployment:
		w.ready = number("status", "observedGeneration") == object.GetGeneration() &&
			!slices.ContainsFunc([]string{"replicas", "updatedReplicas", "availableReplicas"}, func(field string) bool { return number("status", field) != w.replicas })
	}
	return w
}

// watchClaims shows the audit each status of an app, until ctx ends. It misses those that pass while the hub is out of reach.
func (r *run) watchClaims(ctx context.Context, apps []*app) {
	workloads := map[string]key{}
	for _, a := range apps {
		workloads[r.namespace+"-"+a.name] = a.workload
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		stream, err := r.api.Bundles(r.namespace).Watch(ctx, metav1.ListOptions{LabelSelector: labelApp})
		if err != nil {
			return
		}
		defer stream.Stop()
		for event := range stream.ResultChan() {
			b, ok := event.Object.(*v1alpha1.Bundle)
			if !ok || r.journal.CatchUp(ctx) != nil {
				return
			}
			for _, member := range calledReady(b) {
				r.audit.claim(version{place{member, workloads[b.Name]}, b.Annotations["value"]})
			}
		}
	}, 100*time.Millisecond)
}

// calledReady returns the members that a status says run the Bundle's latest content.
func calledReady(b *v1alpha1.Bundle) (members []string) {
	whole := meta.IsStatusConditionTrue(b.Status.Conditions, v1alpha1.ConditionReady)
	for _, entry := range b.Status.Clusters {
		named := entry.State == v1alpha1.StateReady && entry.Revision == b.Status.Revision
		counted := whole && entry.Placement == v1alpha1.PlacementPlaced && entry.Maintenance == ""
		if b.Status.ObservedGeneration == b.Generation && (named || counted) {
			members = append(members, entry.Name)
		}
	}
	return members
}

func (r *run) selector() string { return labelRun + "=" + r.namespace }

// survey returns all that the members have of the model's Bundles, and what was made by hand.
func (r *run) survey(ctx context.Context) (holdings, error) {
	have := holdings{}
	for _, member := range r.fleet.Members {
		for kind := range kinds {
			list, err := objectsIn(member, r.namespace, kind).List(ctx, metav1.ListOptions{LabelSelector: r.selector()})
			if err != nil {
				return nil, fmt.Errorf("listing each %s in %s: %w", kind, member.Name, err)
			}
			for i := range list.Items {
				k, seen := sight(r.namespace, &list.Items[i])
				have[place{member.Name, k}] = seen
			}
		}
	}
	return have, nil
}
