package bundle

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file has the approvals that end a member's refusal to guess.

func approveDraws(b *v1alpha1.Bundle, approval *v1alpha1.Approval, user string, now metav1.Time) error {
	if approval.Revision != b.Status.Revision {
		return notLatest(b, approval)
	}
	// The answer is for the latest revision that a member refuses. That may be one to which a rollout has gone back.
	var refused int64
	for _, c := range b.Status.Clusters {
		if c.Reason == v1alpha1.ReasonWouldReplaceSecret {
			refused = max(refused, c.Revision)
		}
	}
	// A rollout that has gone back for that reason has left no member on its revision.
	r := b.Status.Rollout
	if refused == 0 && r != nil && r.Phase == v1alpha1.RolloutRolledBack {
		refused = r.Revision
	}
	if refused == 0 {
		return errors.New("no member fails with " + v1alpha1.ReasonWouldReplaceSecret)
	}
	b.Status.DrawsApproval = &v1alpha1.DrawsApproval{User: user, Time: now, Revision: refused, Draws: approval.Draws}
	forgetRefusals(&b.Status, v1alpha1.ReasonWouldReplaceSecret)
	if refused == b.Status.Revision {
		tryAgain(r)
	}
	return nil
}

func approveLostRecord(b *v1alpha1.Bundle, approval *v1alpha1.Approval, user string, now metav1.Time) error {
	if approval.Revision != b.Status.Revision {
		return notLatest(b, approval)
	}
	var lost []string
	for _, c := range b.Status.Clusters {
		if c.Reason == v1alpha1.ReasonRecordLost {
			lost = append(lost, c.Name)
		}
	}
	if len(lost) == 0 {
		return errors.New("no member fails with " + v1alpha1.ReasonRecordLost)
	}
	b.Status.LostRecordApproval = &v1alpha1.LostRecordApproval{User: user, Time: now, Clusters: lost}
	forgetRefusals(&b.Status, v1alpha1.ReasonRecordLost)
	if r := b.Status.Rollout; r != nil && slices.Contains(lost, r.Cluster) {
		tryAgain(r)
	}
	return nil
}

// forgetRefusals takes a reason out of the members' entries. Otherwise it would stand until they have been tried again,
// and whoever waits for the Bundle would take it for the answer.
func forgetRefusals(status *v1alpha1.BundleStatus, reason string) {
	for i := range status.Clusters {
		if entry := &status.Clusters[i]; entry.Reason == reason {
			entry.State = v1alpha1.StatePending
			entry.Reason = v1alpha1.ReasonApplying
			entry.Message = ""
		}
	}
}
