package membercluster

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const maxUnknownOwners = 20

// observation is what is known of a member. It has a failure, or else a probe that was answered.
type observation struct {
	failure  *member.Failure
	probed   *assignment.Probed
	searched assignment.Searched
	// strays are the Bundles that have objects in the member which no assignment looks after.
	strays []manifest.Owner
}

func isReady(cluster *v1alpha1.MemberCluster) bool {
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady)
}

// statusOf returns the status that a member is to have. What could not be read stays as it was.
// The strays must be those of Bundles that the hub does not have.
func statusOf(cluster *v1alpha1.MemberCluster, seen observation) *v1alpha1.MemberClusterStatus {
	status := cluster.Status.DeepCopy()
	was := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	set := func(conditionType string, value metav1.ConditionStatus, reason, text string) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type:               conditionType,
			Status:             value,
			Reason:             reason,
			Message:            message.Shorten(text),
			ObservedGeneration: cluster.Generation,
		})
	}
	failure := seen.failure
	wasUnreachable := was != nil && was.Reason == v1alpha1.ReasonUnreachable &&
		was.ObservedGeneration == cluster.Generation
	switch {
	case failure == nil:
		set(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonConnected, "")
		addFacts(status, seen)
	case wasUnreachable && failure.Reason == v1alpha1.ReasonUnreachable:
		// The wording of network errors varies from one probe to the next, and is no news.
	default:
		set(v1alpha1.ConditionReady, metav1.ConditionFalse, failure.Reason, failure.Error())
	}

	// A member is searched again after each restart. Only its first search is waited for, and so only that one is
	// shown in status.
	searching := meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionSearched)
	if was == nil || cluster.Status.ID == "" || searching {
		switch {
		case seen.searched.Complete:
			set(v1alpha1.ConditionSearched, metav1.ConditionTrue, v1alpha1.ReasonSucceeded, "")
		case seen.searched.Failure != "":
			set(v1alpha1.ConditionSearched, metav1.ConditionFalse, v1alpha1.ReasonSearchFailed, seen.searched.Failure)
		case !searching:
			set(v1alpha1.ConditionSearched, metav1.ConditionFalse, v1alpha1.ReasonProgressing, "")
		}
	}
	return status
}

// addFacts adds what a member that answers has said of itself.
func addFacts(status *v1alpha1.MemberClusterStatus, seen observation) {
	probed := seen.probed
	status.ID = probed.ID
	status.TokenSecret = probed.TokenSecret
	status.KubernetesVersion = message.Shorten(cmp.Or(probed.KubernetesVersion, status.KubernetesVersion))
	if probed.Allocatable != nil {
		status.Nodes = probed.Nodes
		status.Allocatable = map[string]resource.Quantity{}
		for name, quantity := range probed.Allocatable {
			status.Allocatable[string(name)] = quantity
		}
	}
	// Before the search has been through all kinds, the strays that have been found are only some of them.
	if seen.searched.Complete || seen.searched.Failure != "" {
		status.UnknownOwners = nil
		owners := slices.SortedFunc(slices.Values(seen.strays), manifest.Owner.Compare)
		for _, owner := range owners[:min(len(owners), maxUnknownOwners)] {
			status.UnknownOwners = append(status.UnknownOwners, message.Shorten(owner.String()))
		}
	}
}
