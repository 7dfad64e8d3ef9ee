package ui

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"

	"github.com/gorilla/websocket"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// podLog is the part of the tree's screen that shows the log of one pod.
type podLog struct {
	Pod string
	// Allowed is true if the user may read logs.
	Allowed bool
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
	mayRead := s.allows(r.Context(), d.Bundle.Right("get", "log"))
	log.Allowed = mayRead.Value
	switch {
	case !mayRead.Known:
		log.Note = "The host has not said yet whether you may read it."
	case !mayRead.Value:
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

// logMessage is what the page's script gets of a log: a line, or at last how it has ended.
type logMessage struct {
	Line    string `json:"line"`
	Ended   bool   `json:"ended,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// streamLog sends a pod's log, for as long as the browser reads it.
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
	withSocket(w, r, func(ctx context.Context, socket *websocket.Conn) {
		err := s.Hub.Log(ctx, refIn(r), options, func(line string, _ bool) error {
			return socket.WriteJSON(logMessage{Line: view.LogLine(line)})
		})
		last := logMessage{Ended: true}
		if err != nil {
			last.Failure = message.Clean(err.Error())
		}
		_ = socket.WriteJSON(last) // It fails only if the browser has gone.
	})
}
