package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxObjects bounds an answer, and maxCandidates the objects that are considered for one.
	maxObjects, maxCandidates = 2000, 20_000
	maxListBytes              = 64 << 20
	// maxOwnerKinds bounds the kinds that are listed because some object names them as its owner.
	maxOwnerKinds, maxWarnings = 24, 10
	// Beyond maxNamespaces, one list of all namespaces is cheaper than one of each.
	maxNamespaces = 4
	parallel      = 4
	treePatience  = 5 * time.Second
)

var events = schema.GroupKind{Kind: "Event"}

// Tree returns what a Bundle has in a member. What cannot be read is named in its warnings.
func (i *Inspector) Tree(ctx context.Context, b *v1alpha1.Bundle, name string) (*v1alpha1.Tree, error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	waiting, stop := context.WithTimeout(ctx, treePatience)
	defer stop()
	leave, err := i.trees.Enter(waiting, callerOf(ctx), 1)
	if err != nil {
		return nil, apierrors.NewTooManyRequests(fmt.Sprintf("a user may read %d trees at once, and all together %d; try again", treeShare, treeTotal), 1)
	}
	defer leave()
	s := &survey{ctx: ctx, newMeter: func() *budget.Meter {
		return budget.NewMeter(ctx, i.turns, b.Namespace)
	}, warnings: sets.New[string]()}
	meter := s.newMeter()
	s.checks, err = health.Compile(meter, b.Spec.Health)
	meter.Close()
	if err == nil {
		s.visit, err = i.enter(ctx, b, name)
	}
	if err != nil {
		return nil, err
	}

	roots, err := s.findRoots(b.Status.Inventory.Kinds)
	if err != nil {
		return nil, s.failed(err)
	}
	nodes := descendants(roots, s.findCandidates(roots))
	s.judgeAll(nodes)
	s.addEvents(nodes)
	if entry := plan.Entry(&b.Status, name); entry != nil {
		nodes = withStatus(nodes, entry.Objects)
	}
	tree := &v1alpha1.Tree{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: b.Name},
		Member:     name, Warnings: sets.List(s.warnings),
	}
	tree.Objects, tree.Omitted = arrange(nodes, maxObjects)
	return tree, nil
}

// survey is the reading of one tree.
type survey struct {
	*visit
	ctx      context.Context
	checks   *health.Checks
	newMeter func() *budget.Meter

	mu       sync.Mutex
	warnings sets.Set[string]
}

func (s *survey) warn(kind schema.GroupKind, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && !errors.Is(err, member.ErrNotServed) && len(s.warnings) < maxWarnings {
		s.warnings.Insert(fmt.Sprintf("cannot read the kind %s: %s", text(kind.String()), describe(err)))
	}
}

func each[Item any](items []Item, work func(Item)) {
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, item := range items {
		group.Go(func() error {
			work(item)
			return nil
		})
	}
	_ = group.Wait() // A failure is a warning.
}

// collect adds an object to nodes, unless there are too many.
func (s *survey) collect(nodes *[]*node, resource *member.Resource, object *member.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(*nodes) >= maxCandidates {
		s.warnings.Insert(fmt.Sprintf("only the first %d objects were looked at", maxCandidates))
	} else if object.UID != "" {
		*nodes = append(*nodes, newNode(resource, object))
	}
}

// findRoots returns the Bundle's own objects. Like the watches of delivery, it lists only what has the
// hub's label, with the hub's own rights, since a tenant needs no right to list. It reads only metadata.
// It fails if no kind could be listed, because an empty tree would say that there is nothing.
func (s *survey) findRoots(kinds []metav1.GroupKind) (roots []*node, failure error) {
	listed := false
	each(kinds, func(kind metav1.GroupKind) {
		resource, err := s.Resolve(s.ctx, schema.GroupKind(kind), "")
		if err == nil && (resource.Namespaced || !s.owner.Namespaced()) {
			marked := s.Marked(resource)
			marked.Namespace = s.owner.Namespace
			marked.OnlyMetadata = true
			marked.MaxBytes = maxListBytes
			err = s.Each(s.ctx, marked, func(object *member.Object) {
				if s.delivered(object) {
					s.collect(&roots, resource, object)
				}
			})
		}
		s.warn(schema.GroupKind(kind), err)
		s.mu.Lock()
		defer s.mu.Unlock()
		listed = listed || err == nil
		if err != nil && !errors.Is(err, member.ErrNotServed) {
			failure = err
		}
	})
	if listed {
		return roots, nil
	}
	return nil, failure
}

// list shows visit the objects of a kind that the tenant can see beside some nodes.
func (s *survey) list(
	kind schema.GroupKind, beside []*node, onlyMetadata bool, visit func(*member.Resource, *member.Object),
) {
	namespaces := sets.New[string]()
	for _, n := range beside {
		namespaces.Insert(n.Namespace)
	}
	resource, err := s.Resolve(s.ctx, kind, "")
	switch {
	case err != nil || !resource.Namespaced && s.owner.Namespaced():
		s.warn(kind, err)
		return
	case s.owner.Namespaced():
		namespaces = sets.New(s.owner.Namespace)
	case !resource.Namespaced || namespaces.Has("") || len(namespaces) > maxNamespaces:
		namespaces = sets.New(metav1.NamespaceAll)
	}
	for namespace := range namespaces {
		collection := member.Collection{
			Resource: resource, Namespace: namespace, User: s.user, OnlyMetadata: onlyMetadata, MaxBytes: maxListBytes,
		}
		s.warn(kind, s.Each(s.ctx, collection, func(object *member.Object) { visit(resource, object) }))
	}
}

// kindsBelow returns where to begin looking for what an object owns.
// The kinds in between are found from these, upwards.
func kindsBelow(kind schema.GroupKind) []schema.GroupKind {
	pod, apps := member.PodResource.Kind, func(kind string) schema.GroupKind {
		return schema.GroupKind{Group: "apps", Kind: kind}
	}
	switch {
	case !manifest.BuiltIn(kind):
		return []schema.GroupKind{
			pod, manifest.Job, {Group: "batch", Kind: "CronJob"}, apps("ReplicaSet"), apps("StatefulSet"),
			apps("DaemonSet"), {Kind: "Service"}, {Kind: "PersistentVolumeClaim"},
		}
	case kind == apps("Deployment"):
		return []schema.GroupKind{pod, apps("ReplicaSet")}
	case kind.Kind == "CronJob":
		return []schema.GroupKind{pod, manifest.Job}
	case health.RunsPods(kind) || kind.Kind == "ReplicationController":
		return []schema.GroupKind{pod}
	}
	return nil
}

// findCandidates returns the objects that have an owner, and so may descend from the roots.
func (s *survey) findCandidates(roots []*node) (candidates []*node) {
	listed, next := sets.New[schema.GroupKind](), sets.New[schema.GroupKind]()
	owners := slices.DeleteFunc(slices.Clone(roots), func(n *node) bool { return kindsBelow(n.resource.Kind) == nil })
	for _, root := range owners {
		next.Insert(kindsBelow(root.resource.Kind)...)
	}
	// What Kubernetes's own workloads own is known. Only a custom kind can have others below it.
	custom := slices.ContainsFunc(owners, func(n *node) bool { return !manifest.BuiltIn(n.resource.Kind) })
	for len(next) > 0 {
		kinds, known := next.UnsortedList(), len(candidates)
		listed.Insert(kinds...)
		each(kinds, func(kind schema.GroupKind) {
			s.list(kind, owners, true, func(resource *member.Resource, object *member.Object) {
				if len(ownersOf(object)) > 0 {
					s.collect(&candidates, resource, object)
				}
			})
		})
		next.Clear()
		for _, n := range candidates[known:] {
			for _, owner := range n.owners {
				if custom && !listed.Has(owner.kind) && len(listed)+len(next) < maxOwnerKinds &&
					!slices.ContainsFunc(roots, func(root *node) bool {
						return string(root.UID) == owner.uid
					}) {
					next.Insert(owner.kind)
				}
			}
		}
	}
	return candidates
}

// judgeAll reads the Bundle's own objects one by one, which any tenant may, and the others by kind.
// It never reads a Secret.
func (s *survey) judgeAll(nodes []*node) {
	var roots []*node
	owned := map[schema.GroupKind][]*node{}
	for _, n := range nodes {
		switch kind := n.resource.Kind; {
		case n.State == v1alpha1.StateRemoving:
			// Its metadata has said all that there is to say, unless it is a pod, whose containers may still have logs.
			if kind == member.PodResource.Kind {
				owned[kind] = append(owned[kind], n)
			}
		case s.checks.Static(kind):
			n.State = v1alpha1.StateReady
			n.Message = ""
		case n.Owner == "":
			roots = append(roots, n)
		default:
			owned[kind] = append(owned[kind], n)
		}
	}
	each(roots, func(n *node) {
		object, err := member.Handle{Client: s.Client, Resource: n.resource, ID: n.id(), User: s.user}.Get(s.ctx)
		s.warn(n.resource.Kind, err)
		if object != nil && object.UID == string(n.UID) {
			s.judge(n, object)
		}
	})
	for kind, ofKind := range owned {
		byUID := index(ofKind)
		s.list(kind, ofKind, false, func(_ *member.Resource, object *member.Object) {
			if n := byUID[types.UID(object.UID)]; n != nil {
				s.judge(n, object)
			}
		})
	}
}

func index(nodes []*node) map[types.UID]*node {
	byUID := make(map[types.UID]*node, len(nodes))
	for _, n := range nodes {
		byUID[n.UID] = n
	}
	return byUID
}

func (s *survey) judge(n *node, object *member.Object) {
	kind, meter := n.resource.Kind, s.newMeter()
	defer meter.Close()
	if meter.Charge(len(object.Raw)) != nil {
		return
	}
	content, err := object.Content()
	verdict := s.checks.Judge(meter, kind, content)
	meter.Close()
	if err != nil || meter.Err() != nil {
		return
	}
	if holds, _ := s.Holds(s.ctx, verdict.ReadyIf, n.resource, content); holds {
		verdict = health.Verdict{}
	}
	if kind == member.PodResource.Kind {
		n.Containers = containersOf(object.Raw)
		if verdict.State == health.Ready {
			verdict = health.JudgeReadyPod(content, time.Now())
		}
		cause := health.ExplainPod(content, n.confidential)
		if cause != "" && verdict.State != health.Ready && !object.Terminating {
			verdict.Message = cause
			n.discreet = text(health.ExplainPod(content, true))
		}
	}
	n.State = v1alpha1.ClusterState(verdict.State.String())
	n.Message = text(verdict.Message)
	n.idle = kind.Kind == "ReplicaSet" && gjson.Get(object.Raw, "spec.replicas").Raw == "0"
	if object.Terminating {
		n.State = v1alpha1.StateRemoving
		n.Message = beingDeleted
	}
}

// addEvents leaves out those of Secrets, which could quote a value.
func (s *survey) addEvents(nodes []*node) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool {
		return n.resource.Kind == manifest.Secret || n.Namespace == ""
	})
	if byUID := index(nodes); len(nodes) > 0 {
		s.list(events, nodes, false, func(_ *member.Resource, event *member.Object) {
			if n := byUID[types.UID(gjson.Get(event.Raw, "involvedObject.uid").Str)]; n != nil {
				n.addEvent(gjson.Parse(event.Raw))
			}
		})
	}
}
