package ui

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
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
	Actions []action
	// Failure is why the tree could not be read. Tree is then the last one that could be, or else it has the
	// objects that the Bundle's status names.
	Failure  string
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
	bundle hub.Ref
	member string
}

// lastTreeKey finds the last tree that could be read.
type lastTreeKey treeKey

type treeAnswer struct {
	tree *v1alpha1.Tree
	err  error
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
		delivery: s.deliveryOf(ref, entry),
	}
	key := treeKey{ref, name}
	answer := remember(s, key, func() (treeAnswer, time.Duration) {
		return s.readTree(r.Context(), key, now.failure), slowest
	})
	t.Actions = s.memberApprovals(r.Context(), b, name)
	if answer.err != nil {
		t.Failure = answer.err.Error()
	}
	t.Tree = answer.tree
	if t.Tree == nil {
		t.Tree = treeFromStatus(entry)
	}
	pod := choosePod(t.Tree, r.URL.Query().Get("pod"))
	branches := branchesOf(r, t.Tree, pod)
	t.Branches, t.Pager = page(r, "page", "objects", branches, branchesPerPage)
	t.Events = latestEvents(branches)
	if pod != nil {
		t.Log = s.logOf(r, t.delivery, pod)
	}
	return t
}

// readTree asks the hub for a tree, unless the hub is already known to be failing.
// An answer with an error has the last tree that could be read, if that is recent.
func (s *Server) readTree(ctx context.Context, key treeKey, hubFailure error) treeAnswer {
	if hubFailure != nil {
		return treeAnswer{tree: s.lastTree(key), err: hubFailure}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
	defer cancel()
	current, err := s.Hub.Tree(ctx, key.bundle, key.member)
	if err != nil {
		return treeAnswer{tree: s.lastTree(key), err: err}
	}
	s.recent.Add(lastTreeKey(key), current, time.Minute)
	return treeAnswer{tree: current}
}

// lastTree returns the last tree that could be read, or nil.
func (s *Server) lastTree(key treeKey) *v1alpha1.Tree {
	last, ok := s.recent.Get(lastTreeKey(key))
	if !ok {
		return nil
	}
	return last.(*v1alpha1.Tree)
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

// latestEvents returns the last few Events of all branches, the latest first.
func latestEvents(branches []branch) []event {
	var events []event
	for _, b := range branches {
		for _, e := range b.Events {
			events = append(events, event{TreeEvent: e, Object: b.Kind + "/" + b.Name})
		}
	}
	slices.SortStableFunc(events, func(a, b event) int {
		return cmp.Or(b.Time.Compare(a.Time.Time), cmp.Compare(b.Type, a.Type))
	})
	return events[:min(len(events), maxEvents)]
}
