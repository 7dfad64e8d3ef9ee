// Package notice says what people are to be told of a change to a Bundle or a member, and how that is worded.
// It reads no clock and talks to no server.
package notice

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxMembers is how many members a notice names.
const maxMembers = 20

// Notice is one thing that has happened. Its JSON is what a Webhook gets, and so may only grow.
type Notice struct {
	Event v1alpha1.NotificationEvent `json:"-"`
	Time  time.Time                  `json:"time"`
	// Bundle is nil in a notice about a member.
	Bundle   *Bundle  `json:"bundle,omitempty"`
	Members  []string `json:"members,omitempty"`
	Revision int64    `json:"revision,omitempty"`
	Reason   string   `json:"reason"`
	Message  string   `json:"message"`
}

// Bundle names a Bundle or a ClusterBundle.
type Bundle struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Subject returns what the notice is about, as in Bundle/shop/web.
func (n *Notice) Subject() string {
	if n.Bundle == nil {
		return "MemberCluster/" + n.Members[0]
	}
	return manifest.Owner{Namespace: n.Bundle.Namespace, Name: n.Bundle.Name}.String()
}

// Stall is what people were last told that a Bundle is stalled by. It is zero once that has been Ready since.
// It has to be remembered, because each edit resets the conditions.
type Stall struct {
	Reason   string
	Revision int64
}

// StallOf returns what a Bundle's status says it is stalled by. A suspension does not count, because whoever
// suspends a Bundle knows of it already.
func StallOf(b *v1alpha1.Bundle) Stall {
	c := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionStalled)
	if c == nil || c.Status != metav1.ConditionTrue || c.Reason == v1alpha1.ReasonSuspended {
		return Stall{}
	}
	return Stall{Reason: c.Reason, Revision: b.Status.Revision}
}

func about(
	b *v1alpha1.Bundle, now time.Time, event v1alpha1.NotificationEvent,
	revision int64, members []string, reason, text string,
) *Notice {
	return &Notice{
		Event: event, Time: now, Bundle: &Bundle{plan.OwnerOf(b).Kind(), b.Namespace, b.Name},
		Members:  slices.Clone(members[:min(len(members), maxMembers)]),
		Revision: revision, Reason: reason, Message: message.Clean(text),
	}
}

// OfEmergency returns the notice for the emergency that a Bundle has.
func OfEmergency(b *v1alpha1.Bundle, now time.Time) *Notice {
	const event = v1alpha1.NotifyEmergency
	e := b.Status.Emergency
	text := e.User + " lets it pass all gates: " + e.Reason
	return about(b, now, event, e.Revision, membersOf(&b.Status, placed), string(event), text)
}

// OfBundle returns the notices for a change to a Bundle, and what is to be remembered for the next.
func OfBundle(before, after *v1alpha1.Bundle, told Stall, now time.Time) (notices []*Notice, _ Stall) {
	was := &before.Status
	is := &after.Status
	add := func(event v1alpha1.NotificationEvent, revision int64, members []string, reason, text string) {
		notices = append(notices, about(after, now, event, revision, members, reason, text))
	}
	if isNewEmergency(was.Emergency, is.Emergency) {
		notices = append(notices, OfEmergency(after, now))
	}
	if after.Spec.Suspend && after.DeletionTimestamp == nil {
		// The status of a suspended Bundle changes only while it is being restored, and that is old news.
		return notices, told
	}
	if hasMoved(was.Rollout, is.Rollout) {
		r := is.Rollout
		switch r.Phase {
		case v1alpha1.RolloutRolledBack:
			add(v1alpha1.NotifyRolledBack, r.Revision, []string{r.Cluster}, r.Reason, r.Message)
		case v1alpha1.RolloutAwaitingApproval:
			members := membersOf(is, func(c *v1alpha1.ClusterStatus) bool { return c.Stage == r.Stage })
			add(v1alpha1.NotifyAwaitingApproval, r.Revision, members, v1alpha1.ReasonAwaitingApproval, r.Message)
		}
	}
	for _, gate := range newlyAwaited(was, is) {
		members := membersOf(is, func(c *v1alpha1.ClusterStatus) bool {
			return isNewWait(was, c) && isAlike(c.Gate, gate)
		})
		text := changepolicy.Waiting(gate) + " for the approval of the member's owner"
		add(v1alpha1.NotifyAwaitingApproval, gate.Revision, members, v1alpha1.ReasonAwaitingMemberApproval, text)
	}
	if good := is.LastGoodRevision; good > was.LastGoodRevision {
		members := membersOf(is, func(c *v1alpha1.ClusterStatus) bool { return c.Revision == good })
		text := fmt.Sprintf("revision %d has rolled out", good)
		add(v1alpha1.NotifyComplete, good, members, v1alpha1.ReasonSucceeded, text)
	}
	if event, why := sourceNews(was, is); event != "" {
		add(event, is.Revision, nil, why.Reason, cmp.Or(why.Message, "its sources can be read again"))
	}
	ready := cmp.Or(meta.FindStatusCondition(is.Conditions, v1alpha1.ConditionReady), &metav1.Condition{})
	stall := StallOf(after)
	if stall != (Stall{}) && stall != told {
		told = stall
		add(v1alpha1.NotifyStalled, is.Revision, culprits(is), stall.Reason, ready.Message)
	} else if told != (Stall{}) && ready.Status == metav1.ConditionTrue {
		text := ready.Message + ", after " + told.Reason
		add(v1alpha1.NotifyRecovered, is.Revision, membersOf(is, placed), ready.Reason, text)
		told = Stall{}
	}
	return notices, told
}

// sourceNews returns the event for a source that has been unavailable for long or is back, if there is one.
func sourceNews(was, is *v1alpha1.BundleStatus) (v1alpha1.NotificationEvent, *metav1.Condition) {
	before := cmp.Or(meta.FindStatusCondition(was.Conditions, v1alpha1.ConditionSourcesReady), &metav1.Condition{})
	after := meta.FindStatusCondition(is.Conditions, v1alpha1.ConditionSourcesReady)
	switch {
	case after == nil || after.Reason == before.Reason:
	case after.Reason == v1alpha1.ReasonSourceDown:
		return v1alpha1.NotifySourceDown, after
	case before.Reason == v1alpha1.ReasonSourceDown && after.Status == metav1.ConditionTrue:
		return v1alpha1.NotifySourceUp, after
	}
	return "", nil
}

// isNewEmergency reports whether there is an emergency that has been declared since.
func isNewEmergency(was, is *v1alpha1.Emergency) bool {
	if is == nil {
		return false
	}
	if was == nil || !was.Time.Equal(&is.Time) {
		return true
	}
	return was.Revision != is.Revision || !slices.Equal(was.Clusters, is.Clusters)
}

// hasMoved reports whether there is a rollout that is at another revision, phase or stage than before.
func hasMoved(was, is *v1alpha1.RolloutStatus) bool {
	if is == nil {
		return false
	}
	return was == nil || was.Revision != is.Revision || was.Phase != is.Phase || was.Stage != is.Stage
}

func placed(c *v1alpha1.ClusterStatus) bool { return c.Placement == v1alpha1.PlacementPlaced }

// newlyAwaited returns one gate of each sort at which members have begun to wait for an approval.
func newlyAwaited(was, is *v1alpha1.BundleStatus) (gates []*v1alpha1.GateStatus) {
	for i := range is.Clusters {
		c := &is.Clusters[i]
		isListed := func(gate *v1alpha1.GateStatus) bool { return isAlike(gate, c.Gate) }
		if isNewWait(was, c) && !slices.ContainsFunc(gates, isListed) {
			gates = append(gates, c.Gate)
		}
	}
	return gates
}

// isNewWait reports whether a member waits for an approval that it did not wait for in an earlier status.
// It does not go by the ID, or a value that keeps changing would send a letter each time.
func isNewWait(was *v1alpha1.BundleStatus, c *v1alpha1.ClusterStatus) bool {
	if !awaitsApproval(c) {
		return false
	}
	before := plan.Entry(was, c.Name)
	return !awaitsApproval(before) || !isAlike(before.Gate, c.Gate)
}

func awaitsApproval(c *v1alpha1.ClusterStatus) bool {
	return c != nil && c.Gate != nil && c.Gate.Reason == v1alpha1.ReasonAwaitingMemberApproval
}

// isAlike reports whether two gates would be told of in the same words.
func isAlike(a, b *v1alpha1.GateStatus) bool {
	return a.Revision == b.Revision && changepolicy.Changes(a) == changepolicy.Changes(b)
}

// culprits returns the members that a stalled Bundle does not run in as it should.
func culprits(status *v1alpha1.BundleStatus) []string {
	if status.Rollout != nil && status.Rollout.Cluster != "" {
		return []string{status.Rollout.Cluster}
	}
	return membersOf(status, func(c *v1alpha1.ClusterStatus) bool {
		onlyWaits := c.Gate != nil && c.Gate.NotReadySince == nil
		onItsWay := onlyWaits || c.Reason == v1alpha1.ReasonWaitingForRollout || c.Reason == v1alpha1.ReasonApplying
		return c.Placement == v1alpha1.PlacementHeld || plan.NeedsAction(c) ||
			(c.State != v1alpha1.StateReady && !onItsWay)
	})
}

func membersOf(status *v1alpha1.BundleStatus, wanted func(*v1alpha1.ClusterStatus) bool) (names []string) {
	for i := 0; i < len(status.Clusters) && len(names) < maxMembers; i++ {
		if wanted(&status.Clusters[i]) {
			names = append(names, status.Clusters[i].Name)
		}
	}
	return names
}

// OfMember returns the notice for a change to a member, or nil. A member that joins and is Ready is no news.
func OfMember(before, after *v1alpha1.MemberCluster, now time.Time) *Notice {
	was := meta.FindStatusCondition(before.Status.Conditions, v1alpha1.ConditionReady)
	is := meta.FindStatusCondition(after.Status.Conditions, v1alpha1.ConditionReady)
	if is == nil || after.DeletionTimestamp != nil {
		return nil
	}
	wasUp := was == nil || was.Status == metav1.ConditionTrue
	isUp := is.Status == metav1.ConditionTrue
	if wasUp == isUp {
		return nil
	}
	n := &Notice{
		Event:   v1alpha1.NotifyMemberDown,
		Time:    now,
		Members: []string{after.Name},
		Reason:  is.Reason,
		Message: message.Clean(is.Message),
	}
	if isUp {
		n.Event = v1alpha1.NotifyMemberUp
	}
	if after.Spec.Maintenance {
		n.Message += " (it is in maintenance)"
	}
	return n
}

// OfProxyEmergency returns the notice that somebody has passed a member's gate through its proxy.
// It does not name the request, because the Integrations of all tenants are told of members.
func OfProxyEmergency(member string, e v1alpha1.ProxyEmergency) *Notice {
	const event = v1alpha1.NotifyEmergency
	return &Notice{
		Event: event, Time: e.Time.UTC(), Members: []string{member}, Reason: string(event),
		Message: message.Shorten(e.User + " passes its closed gate through the proxy"),
	}
}
