package worker

import (
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/apply"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
)

// A record is followed between two syncs, and not during one, so that the hub's own writes to it start no sync.

// copyBytes bounds the packed records of a namespace that the hub keeps a copy of.
const copyBytes = 32 << 20

// unfollowRecord is called before a sync. If somebody has changed the record, that sync reads it again.
// It does not need the lock.
func (w *worker) unfollowRecord(cluster *member.Cluster, d *deliveryState, in apply.Input) {
	if d.keeper == nil {
		if in.Recorded || in.Template != nil && in.Template.NeedsRecord() {
			d.keeper = &prepare.Keeper{}
		}
		return
	}
	if cluster.UnfollowRecord(in.Owner) {
		d.keeper.ForgetSecret()
		w.dispatcher.keep(d, in.Owner.Namespace, prepare.Rendering{})
	}
}

// followRecord is called after a sync. It must be called without the lock.
func (w *worker) followRecord(cluster *member.Cluster, d *deliveryState, in apply.Input, out apply.Output) {
	if d.keeper == nil {
		return
	}
	if in.Orphan || in.Remove && out.Exact {
		// The Bundle has left, and what remains of its record is the member's to delete.
		*d.keeper = prepare.Keeper{}
	}
	if !w.dispatcher.copies.Set(in.Owner.Namespace, d, int64(d.keeper.Bytes())) {
		d.keeper.DropCopy()
		w.dispatcher.copies.Set(in.Owner.Namespace, d, 0)
	}
	if secret := d.keeper.Secret(); secret != nil {
		cluster.FollowRecord(in.Owner, secret)
	}
}

// dropRecord lets go of all that is kept of a delivery's record.
func (w *worker) dropRecord(d *deliveryState, owner manifest.Owner) {
	if d.keeper == nil {
		return
	}
	w.dispatcher.copies.Set(owner.Namespace, d, 0)
	if w.cluster != nil {
		w.cluster.UnfollowRecord(owner)
	}
}
