package ui

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const branchesPerPage, maxEvents, tailLines = 100, 20, 1000

// tree shows a Bundle in one member: its objects, their Events, and the log of one pod.
type tree struct {
	head
	delivery
	Actions []action
	// Failure is why the tree could not be read. The last one that was, or the objects that status names, then stand in for it.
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

type podLog struct {
	Pod string
	// Source is where the script reads it. Without one, Note says why.
	Source, Note string
	// Running is true if the log is to be opened again when it ends.
	Running bool
	// Pin is the pod's name for the address, so that the log of a failure stays while it is read.
	Pin string
	// Gone is the pod that the address names, if the tree no longer has it.
	Gone    string
	Choices []choice
}

type choice struct {
	Label, Link string
	Chosen      bool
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
	ref, name := refIn(r), r.PathValue("member")
	b := now.bundles[ref]
	if b == nil {
		return noSuchBundle(ref)
	}
	entry := plan.Entry(&b.Status, name)
	if entry == nil {
		return notFound(ref.String() + " is not placed on " + name + ".")
	}
	t := &tree{head: head{template: "tree", Title: ref.Name + " in " + name, Section: "fleet"}, delivery: s.deliveryOf(ref, entry)}
	answer := remember(s, treeKey{ref, name}, func() (answer treeAnswer, _ time.Duration) {
		if answer.err = now.failure; answer.err == nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), readTimeout)
			defer cancel()
			answer.tree, answer.err = s.Hub.Tree(ctx, ref, name)
		}
		if answer.err == nil {
			s.recent.Add(lastTreeKey{ref, name}, answer.tree, time.Minute)
		} else if last, ok := s.recent.Get(lastTreeKey{ref, name}); ok {
			answer.tree = last.(*v1alpha1.Tree)
		}
		return answer, slowest
	})
	if t.Tree, t.Actions = answer.tree, s.memberApprovals(r.Context(), b, name); answer.err != nil {
		t.Failure = answer.err.Error()
	}
	if t.Tree == nil {
		t.Tree = &v1alpha1.Tree{}
		for _, object := range entry.Objects {
			t.Tree.Objects = append(t.Tree.Objects, v1alpha1.TreeObject{ObjectReference: object.ObjectReference, State: object.State, Message: object.Message})
		}
	}
	pod := choosePod(t.Tree, r.URL.Query().Get("pod"))
	var branches []branch
	for _, laid := range view.Branches(t.Tree) {
		next := branch{Branch: laid, Mark: markOf(laid.State), Chosen: pod != nil && laid.UID == pod.UID}
		if len(laid.Containers) > 0 {
			next.Log = withQuery(r, "pod", laid.Namespace+"/"+laid.Name, "container", "", "previous", "") + "#log"
		}
		branches = append(branches, next)
		for _, e := range laid.Events {
			t.Events = append(t.Events, event{e, laid.Kind + "/" + laid.Name})
		}
	}
	t.Branches, t.Pager = page(r, "page", "objects", branches, branchesPerPage)
	slices.SortStableFunc(t.Events, func(a, b event) int { return cmp.Or(b.Time.Compare(a.Time.Time), cmp.Compare(b.Type, a.Type)) })
	if t.Events = t.Events[:min(len(t.Events), maxEvents)]; pod != nil {
		t.Log = s.logOf(r, t.delivery, pod)
	}
	return t
}

// choosePod returns the one that is named, or else the worst.
func choosePod(tree *v1alpha1.Tree, named string) (pod *v1alpha1.TreeObject) {
	for i := range tree.Objects {
		switch object := &tree.Objects[i]; {
		case len(object.Containers) == 0:
		case object.Namespace+"/"+object.Name == named:
			return object
		case pod == nil:
			pod = object
		}
	}
	return pod
}

func (s *Server) logOf(r *http.Request, d delivery, pod *v1alpha1.TreeObject) *podLog {
	query, named := r.URL.Query(), pod.Namespace+"/"+pod.Name
	chosen := slices.MaxFunc(pod.Containers, func(a, b v1alpha1.TreeContainer) int { return cmp.Compare(a.Restarts, b.Restarts) })
	if i := slices.IndexFunc(pod.Containers, func(c v1alpha1.TreeContainer) bool { return c.Name == query.Get("container") }); i >= 0 {
		chosen = pod.Containers[i]
	}
	log, previous := &podLog{Pod: pod.Name}, query.Get("previous") != "" && chosen.Restarts > 0
	if asked := query.Get("pod"); asked == "" && pod.State == v1alpha1.StateFailed {
		log.Pin = named
	} else if asked != "" && asked != named {
		log.Gone = path.Base(asked)
	}
	log.Running = chosen.Running && !previous
	for _, c := range pod.Containers {
		link := func(previous string) string {
			return withQuery(r, "pod", named, "container", c.Name, "previous", previous) + "#log"
		}
		log.Choices = append(log.Choices, choice{c.Name, link(""), c == chosen && !previous})
		if c.Restarts > 0 {
			log.Choices = append(log.Choices, choice{c.Name + ", before its last restart", link("true"), c == chosen && previous})
		}
	}
	switch {
	case !s.may(r.Context(), d.Bundle.Right("get", "log")):
		log.Note = "Reading logs takes the right to get " + d.Bundle.Resource() + "/log, which flotilla:tenant has and flotilla:viewer has not."
	case !chosen.Started:
		log.Note = "The container has not started, so it has no log yet."
	default:
		// With the count of restarts in it, the script begins anew for each.
		log.Source = d.Link + "/log?" + url.Values{
			"namespace": {pod.Namespace}, "pod": {pod.Name}, "container": {chosen.Name}, "previous": {fmt.Sprint(previous)}, "run": {fmt.Sprint(pod.UID, "-", chosen.Restarts)},
		}.Encode()
	}
	return log
}

// streamLog sends a pod's log as text, for as long as the browser reads it.
func (s *Server) streamLog(w http.ResponseWriter, r *http.Request) {
	query, begun := r.URL.Query(), false
	previous := query.Get("previous") == "true"
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	err := s.Hub.Log(r.Context(), refIn(r), v1alpha1.LogOptions{
		Member: r.PathValue("member"), PodNamespace: query.Get("namespace"), Pod: query.Get("pod"), Container: query.Get("container"),
		Previous: previous, Follow: !previous, TailLines: new(int64(tailLines)),
	}, func(line string, _ bool) error {
		begun = true
		fmt.Fprintln(w, view.LogLine(line))
		return http.NewResponseController(w).Flush()
	})
	if err != nil && begun {
		panic(http.ErrAbortHandler)
	} else if err != nil {
		http.Error(w, message.Clean(err.Error()), http.StatusBadGateway)
	}
}
