package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// podLog is the part of the tree's screen that shows the log of one pod.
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

// choice leads to the log of one container, or of its run before the last restart.
type choice struct {
	Label, Link string
	Chosen      bool
}

// choosePod returns the pod that is named, or else the first, which is the worst. It returns nil if there is none.
func choosePod(tree *v1alpha1.Tree, named string) *v1alpha1.TreeObject {
	var first *v1alpha1.TreeObject
	for i := range tree.Objects {
		object := &tree.Objects[i]
		if len(object.Containers) == 0 {
			continue
		}
		if object.Namespace+"/"+object.Name == named {
			return object
		}
		if first == nil {
			first = object
		}
	}
	return first
}

// chooseContainer returns the container that is named, or else the one that has restarted most often.
func chooseContainer(pod *v1alpha1.TreeObject, named string) v1alpha1.TreeContainer {
	for _, container := range pod.Containers {
		if container.Name == named {
			return container
		}
	}
	return slices.MaxFunc(pod.Containers, func(a, b v1alpha1.TreeContainer) int {
		return cmp.Compare(a.Restarts, b.Restarts)
	})
}

func (s *Server) logOf(r *http.Request, d delivery, pod *v1alpha1.TreeObject) *podLog {
	query := r.URL.Query()
	chosen := chooseContainer(pod, query.Get("container"))
	previous := query.Get("previous") != "" && chosen.Restarts > 0
	log := &podLog{
		Pod:     pod.Name,
		Running: chosen.Running && !previous,
		Choices: choicesOf(r, pod, chosen, previous),
	}
	asked := query.Get("pod")
	shown := pod.Namespace + "/" + pod.Name
	if asked == "" && pod.State == v1alpha1.StateFailed {
		log.Pin = shown
	}
	if asked != "" && asked != shown {
		log.Gone = path.Base(asked)
	}
	switch {
	case !s.may(r.Context(), d.Bundle.Right("get", "log")):
		log.Note = "Reading logs takes the right to get " + d.Bundle.Resource() +
			"/log, which flotilla:tenant has and flotilla:viewer has not."
	case !chosen.Started:
		log.Note = "The container has not started, so it has no log yet."
	default:
		parameters := url.Values{
			"namespace": {pod.Namespace},
			"pod":       {pod.Name},
			"container": {chosen.Name},
			"previous":  {fmt.Sprint(previous)},
			// The address changes with each restart, so that the script then begins the log anew.
			"run": {fmt.Sprint(pod.UID, "-", chosen.Restarts)},
		}
		log.Source = d.Link + "/log?" + parameters.Encode()
	}
	return log
}

// choicesOf returns a choice for each log that a pod has.
func choicesOf(r *http.Request, pod *v1alpha1.TreeObject, chosen v1alpha1.TreeContainer, previous bool) []choice {
	link := func(container, previous string) string {
		return withQuery(r, "pod", pod.Namespace+"/"+pod.Name, "container", container, "previous", previous) + "#log"
	}
	var choices []choice
	for _, c := range pod.Containers {
		choices = append(choices, choice{Label: c.Name, Link: link(c.Name, ""), Chosen: c == chosen && !previous})
		if c.Restarts > 0 {
			choices = append(choices, choice{
				Label:  c.Name + ", before its last restart",
				Link:   link(c.Name, "true"),
				Chosen: c == chosen && previous,
			})
		}
	}
	return choices
}

// streamLog sends a pod's log as text, for as long as the browser reads it.
func (s *Server) streamLog(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	previous := query.Get("previous") == "true"
	options := v1alpha1.LogOptions{
		Member:       r.PathValue("member"),
		PodNamespace: query.Get("namespace"),
		Pod:          query.Get("pod"),
		Container:    query.Get("container"),
		Previous:     previous,
		Follow:       !previous,
		TailLines:    new(int64(tailLines)),
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	begun := false
	err := s.Hub.Log(r.Context(), refIn(r), options, func(line string, _ bool) error {
		begun = true
		fmt.Fprintln(w, view.LogLine(line))
		return http.NewResponseController(w).Flush()
	})
	if err == nil {
		return
	}
	if begun {
		// The status has been sent, so only a broken connection can tell the browser of the failure.
		panic(http.ErrAbortHandler)
	}
	http.Error(w, message.Clean(err.Error()), http.StatusBadGateway)
}
