package chaos

import (
	"context"
	"fmt"
	"strings"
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
		r.audit.see(r.appWrite(stored))
	} else if _, known := kinds[object.GetKind()]; known && object.GetLabels()[labelRun] != "" {
		k, seen := sight(r.namespace, object)
		p := place{stored.Cluster, k}
		if r.audit.see(write{place: p, uid: seen.uid, value: seen.value, deleted: stored.Deleted}); stored.Deleted {
			seen = sighting{}
		}
		r.ledger.see(p, seen)
	}
}

func (r *run) appWrite(stored fleet.Write) write {
	object, annotations := stored.Object, stored.Object.GetAnnotations()
	number := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(object.Object, path...) // What is missing counts as 0.
		return n
	}
	w := write{
		place: place{stored.Cluster, key{object.GetKind(), object.GetName()}}, uid: string(object.GetUID()),
		value: annotations["value"], undeclared: annotations[annotationUndeclared], ofApp: true, deleted: stored.Deleted,
		replicas: number("spec", "replicas"), available: number("status", "availableReplicas"),
	}
	_, w.app, _ = strings.Cut(annotations[v1alpha1.AnnotationOwner], "/"+r.namespace+"-")
	switch w.kind {
	case definition.kind:
		w.key = definition
	case configMap:
		w.ready = true
	case secret:
		w.secret, _, _ = unstructured.NestedString(object.Object, "data", "value")
	case job:
		w.ready = number("status", "succeeded") > 0
	case deployment:
		w.ready = number("status", "observedGeneration") == object.GetGeneration() && w.available == w.replicas &&
			number("status", "replicas") == w.replicas && number("status", "updatedReplicas") == w.replicas
	}
	switch {
	case w.key == copied:
		w.value = w.secret
	case isEnvironment(w.key):
		w.value += " " + imageOf(object)
	}
	return w
}

// imageOf returns the tag and digest of the followed image in a Deployment.
func imageOf(object *unstructured.Unstructured) string {
	containers, _, _ := unstructured.NestedSlice(object.Object, "spec", "template", "spec", "containers")
	for _, container := range containers {
		image, _, _ := unstructured.NestedString(container.(map[string]any), "image")
		if _, version, found := strings.Cut(image, "/"+imageName+":"); found {
			return version
		}
	}
	return ""
}

// watchClaims shows the audit each status of an app, until ctx ends. It misses those that pass while the hub is out of reach.
func (r *run) watchClaims(ctx context.Context, apps []*app) {
	byName := map[string]*app{}
	for _, a := range apps {
		byName[r.nameOf(a)] = a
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
			a := byName[b.Name]
			for _, member := range calledReady(b) {
				r.audit.claim(version{place{member, a.workload}, r.latestOf(a, b)[a.workload]})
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
