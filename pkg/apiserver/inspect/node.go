package inspect

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const maxOwners, maxContainers, maxEvents = 8, 32, 5

const beingDeleted = "it is being deleted"

// node is what is kept of an object while its tree is put together. It refers to no part of the member's answer.
type node struct {
	v1alpha1.TreeObject
	resource *member.Resource
	owners   []ownerReference
	// idle is true of a ReplicaSet that a Deployment keeps only as history.
	idle bool
	// confidential is true if the object, or one above it, has a value that the Bundle's readers are not to learn.
	confidential bool
	// discreet is the message of a pod that turns out to be confidential.
	discreet string
}

type ownerReference struct {
	kind      schema.GroupKind
	name, uid string
}

// text returns a member's text as it may be kept and shown.
func text(value string) string { return strings.Clone(message.Shorten(value)) }

func newNode(resource *member.Resource, object *member.Object) *node {
	n := &node{resource: resource, owners: ownersOf(object), TreeObject: v1alpha1.TreeObject{
		ObjectReference: object.ID.Reference(), UID: types.UID(text(object.UID)),
		State: v1alpha1.StateUnknown, Message: "it could not be read",
	}}
	n.Namespace, n.Name = text(n.Namespace), text(n.Name)
	if object.Terminating {
		n.State = v1alpha1.StateRemoving
		n.Message = beingDeleted
	}
	n.confidential = manifest.ParseFields(object.Confidential).Quotable()
	if created := gjson.Get(object.Raw, "metadata.creationTimestamp").Time(); !created.IsZero() {
		n.CreatedAt = &metav1.Time{Time: created}
	}
	return n
}

func (n *node) id() manifest.ID { return manifest.ID(n.ObjectReference) }

// ownersOf leaves out a name that is not one segment of a path. Anybody who can write the object chooses it.
func ownersOf(object *member.Object) (owners []ownerReference) {
	for _, reference := range gjson.Get(object.Raw, "metadata.ownerReferences").ForEach {
		kind := schema.FromAPIVersionAndKind(text(reference.Get("apiVersion").Str),
			text(reference.Get("kind").Str)).GroupKind()
		name := text(reference.Get("name").Str)
		if name != "" && len(content.IsPathSegmentName(name)) == 0 && len(owners) < maxOwners {
			owners = append(owners, ownerReference{kind, name, text(reference.Get("uid").Str)})
		}
	}
	return owners
}

func containersOf(pod string) (containers []v1alpha1.TreeContainer) {
	statuses := map[string]gjson.Result{}
	for _, status := range slices.Concat(gjson.Get(pod, "status.containerStatuses").Array(),
		gjson.Get(pod, "status.initContainerStatuses").Array()) {
		statuses[status.Get("name").Str] = status
	}
	names := slices.Concat(gjson.Get(pod, "spec.containers.#.name").Array(),
		gjson.Get(pod, "spec.initContainers.#.name").Array())
	for _, name := range names[:min(len(names), maxContainers)] {
		status := statuses[name.Str]
		containers = append(containers, v1alpha1.TreeContainer{
			Name: text(name.Str), Restarts: int32(status.Get("restartCount").Int()),
			Running: status.Get("state.running").Exists(),
			Started: status.Get("state.running").Exists() || status.Get("state.terminated").Exists() ||
				status.Get("lastState.terminated").Exists(),
		})
	}
	return containers
}

// addEvent keeps the latest few. Events of the older and the newer API have their time and count in different fields.
func (n *node) addEvent(event gjson.Result) {
	var last time.Time
	for _, field := range []string{"metadata.creationTimestamp", "eventTime",
		"lastTimestamp", "series.lastObservedTime"} {
		if at := event.Get(field).Time(); !at.IsZero() {
			last = at
		}
	}
	said := text(event.Get("message").Str)
	if n.confidential {
		said = "the message is left out, because it could quote a confidential value"
	}
	n.Events = append(n.Events, v1alpha1.TreeEvent{
		Type: text(event.Get("type").Str), Reason: text(event.Get("reason").Str), Message: said,
		Count: int32(cmp.Or(event.Get("series.count").Int(), event.Get("count").Int(), 1)), Time: metav1.NewTime(last),
	})
	slices.SortStableFunc(n.Events, func(a, b v1alpha1.TreeEvent) int { return a.Time.Compare(b.Time.Time) })
	if len(n.Events) > maxEvents {
		// A warning says why something fails, so it is dropped only if there is nothing but warnings.
		isNormal := func(e v1alpha1.TreeEvent) bool { return e.Type != corev1.EventTypeWarning }
		oldest := max(0, slices.IndexFunc(n.Events, isNormal))
		n.Events = slices.Delete(n.Events, oldest, oldest+1)
	}
}
