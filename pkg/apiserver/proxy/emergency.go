package proxy

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// emergencyLasts is for how long one entry in a member's status stands for all of a user's requests.
const emergencyLasts = 10 * time.Minute

// announceEmergency tells the caller, the log and the member's owner that a call passes a closed gate.
func (p *Proxy) announceEmergency(ctx context.Context, c *call, admitted admission) {
	klog.InfoS("A request passes a member's closed gate by the verb emergency",
		"member", c.member, "user", c.user.GetName(), "method", c.method, "path", c.action.Path)
	text := fmt.Sprintf("%s %s; this passes because you have the verb emergency", c.member, admitted.closure)
	warning.AddWarning(ctx, "", text)
	p.recordEmergency(ctx, c, admitted.cluster)
}

// recordEmergency puts the caller in the member's status, from which the leader sends a notification.
// A failure is only logged, because a hub whose storage is full must not stand in the way of an emergency.
func (p *Proxy) recordEmergency(ctx context.Context, c *call, cluster *v1alpha1.MemberCluster) {
	if withEmergency(cluster, c.user.GetName(), p.clock.Now()) == nil {
		return
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		latest, err := p.members.stored(ctx, c.member)
		if err != nil {
			return err
		}
		updated := withEmergency(latest, c.user.GetName(), p.clock.Now())
		if updated == nil {
			return nil
		}
		return p.members.storeStatus(ctx, updated)
	})
	if err != nil {
		klog.ErrorS(err, "Nobody is notified of an emergency", "member", c.member, "user", c.user.GetName())
	}
}

// withEmergency returns a copy of a member whose status has an entry for a user, or nil if it has a recent one.
func withEmergency(cluster *v1alpha1.MemberCluster, user string, now time.Time) *v1alpha1.MemberCluster {
	isRecent := func(e v1alpha1.ProxyEmergency) bool { return e.User == user && now.Sub(e.Time.Time) < emergencyLasts }
	if slices.ContainsFunc(cluster.Status.ProxyEmergencies, isRecent) {
		return nil
	}
	updated := cluster.DeepCopy()
	all := append(updated.Status.ProxyEmergencies, v1alpha1.ProxyEmergency{User: user, Time: metav1.NewTime(now)})
	updated.Status.ProxyEmergencies = all[max(0, len(all)-validation.MaxProxyEmergencies):]
	return updated
}
