package ui

import (
	"context"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	branchesPerPage = 100
	maxEvents       = 20
	tailLines       = 1000
)

// tree shows a Bundle in one member: its objects, their Events, and the log of one pod.
type tree struct {
	head
	delivery
	Reviews reviews
	// Note says why the tree has only the objects that the Bundle's status names, if it has only those.
	Note     string
	Tree     *v1alpha1.Tree
	Branches []branch
	Pager    pager
	Events   []event
	Log      *podLog
}

type branch struct {
	view.Branch
	Mark mark
	// Log leads to the log of a pod. Chosen is true if that is the one shown.
	Log    string
	Chosen bool
}

type event struct {
	v1alpha1.TreeEvent
	Object string
}

type treeKey struct {
	bundle types.UID
	member string
}

func (s *Server) treeScreen(r *http.Request, now *snapshot) screen {
	ref := refIn(r)
	name := r.PathValue("member")
	b := now.bundles[ref]
	if b == nil {
		return noSuchBundle(ref)
	}
	entry := plan.Entry(&b.Status, name)
	if entry == nil {
		return notFound(ref.String() + " is not placed on " + name + ".")
	}
	t := &tree{
		head:     head{template: "tree", Title: ref.Name + " in " + name, Section: "fleet"},
		delivery: s.deliveryOf(b, entry),
	}
	answer := ask(r.Context(), s.readings, question[*v1alpha1.Tree]{
		key:  treeKey{b.UID, name},
		life: slowest,
		read: func(ctx context.Context) (*v1alpha1.Tree, error) { return s.Hub.Tree(ctx, ref, name) },
	})
	t.setTree(answer)
	if now.failure == nil {
		t.Reviews = s.reviewsOf(r, b, s.forUser(r.Context(), b, approvalsAt(b, name)))
	}
	pod := choosePod(t.Tree, r.URL.Query().Get("pod"))
	branches := branchesOf(r, t.Tree, pod)
	t.Branches, t.Pager = page(r, "page", "objects", branches, branchesPerPage)
	t.Events = eventsOf(branches)
	if pod != nil {
		t.Log = s.logOf(r, t.delivery, pod)
	}
	return t
}

// setTree takes the latest tree that could be read, and says if that is not the present one.
func (t *tree) setTree(answer reading[*v1alpha1.Tree]) {
	t.Tree = answer.Value
	switch {
	case answer.Pending():
		t.Tree = treeFromStatus(t.Entry)
		t.Note = "Reading its objects in " + t.Entry.Name + "…"
	case !answer.Known:
		t.Tree = treeFromStatus(t.Entry)
		t.Note = "Its objects cannot be read: " + answer.Err.Error()
	case answer.Err != nil:
		t.Stale = new(newNotice(0, markUnknown, "Its objects cannot be read", answer.Err.Error()))
	case answer.Late:
		title := t.Entry.Name + " is slow to answer"
		t.Stale = new(newNotice(0, markUnknown, title, "This page tries again by itself."))
	}
}

// treeFromStatus returns a tree of the objects that a Bundle's status names for one member.
func treeFromStatus(entry *v1alpha1.ClusterStatus) *v1alpha1.Tree {
	tree := &v1alpha1.Tree{}
	for _, object := range entry.Objects {
		tree.Objects = append(tree.Objects, v1alpha1.TreeObject{
			ObjectReference: object.ObjectReference,
			State:           object.State,
			Message:         object.Message,
		})
	}
	return tree
}

// branchesOf lays a tree out. chosenPod is the pod whose log is shown, or nil.
func branchesOf(r *http.Request, tree *v1alpha1.Tree, chosenPod *v1alpha1.TreeObject) []branch {
	var branches []branch
	for _, laid := range view.Branches(tree) {
		next := branch{Branch: laid, Mark: markOf(laid.State)}
		next.Chosen = chosenPod != nil && laid.UID == chosenPod.UID
		if len(laid.Containers) > 0 {
			next.Log = withQuery(r, "pod", laid.Namespace+"/"+laid.Name, "container", "", "previous", "") + "#log"
		}
		branches = append(branches, next)
	}
	return branches
}

// eventsOf returns a few Events of all branches: the warnings, and then the others, each with the latest first.
func eventsOf(branches []branch) []event {
	var warnings, others []event
	for _, b := range branches {
		for _, e := range b.Events {
			shown := event{TreeEvent: e, Object: b.Kind + "/" + b.Name}
			if e.Type == corev1.EventTypeWarning {
				warnings = append(warnings, shown)
			} else {
				others = append(others, shown)
			}
		}
	}
	latestFirst := func(a, b event) int { return b.Time.Compare(a.Time.Time) }
	slices.SortStableFunc(warnings, latestFirst)
	slices.SortStableFunc(others, latestFirst)
	events := append(warnings, others...)
	return events[:min(len(events), maxEvents)]
}
