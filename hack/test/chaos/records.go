package chaos

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// appsWithRecords are those whose Jobs and passwords depend on their records.
var appsWithRecords = []string{wavesApp, chartApp}

// recordCopies are the copies that the run has of one record. It never looks into them.
type recordCopies struct {
	// atRest is from the start of this round. older is the last one before that which differs, or nil.
	atRest, older *corev1.Secret
	// taken is the last one that the run has taken from the member in this round, or nil.
	taken *corev1.Secret
}

// isLost reports whether what a member has, which may be nil, is what the run has left there.
func (c *recordCopies) isLost(found *corev1.Secret) bool {
	return found == nil || c.older != nil && reflect.DeepEqual(found.Data, c.older.Data)
}

func (r *run) recordsIn(member string) typedcorev1.SecretInterface {
	return r.fleet.Member(member).Client.CoreV1().Secrets(fleet.Namespace)
}

// findRecord returns nil if the member has none.
func (r *run) findRecord(ctx context.Context, d delivery) (*corev1.Secret, error) {
	list, err := r.recordsIn(d.member).List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelRecord})
	if err != nil {
		return nil, err
	}
	owner := "Bundle/" + r.namespace + "/" + r.nameOf(r.app(d.app))
	for i := range list.Items {
		if list.Items[i].Annotations[v1alpha1.AnnotationOwner] == owner {
			return &list.Items[i], nil
		}
	}
	return nil, nil
}

// loseRecord deletes a record, or puts an older copy in its place. Sometimes the hub loses its own copy too.
// The step then tempts the hub to do what the record would have prevented.
func (r *run) loseRecord(ctx context.Context) error {
	a := r.pickApp(appsWithRecords...)
	d := delivery{pick(r, r.members), a.name}
	// A Bundle that has just been created again cannot know that there was a record.
	if r.stopped[d.member] || a.orphanedIn == r.round() {
		return errNoTarget
	}
	restart, revert := r.oneIn(3), r.oneIn(3)
	r.lostIn[a.name] = r.round()
	r.approvesLoss[a.name] = r.oneIn(2)
	if restart {
		if err := r.endLeader(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(r.takeRecord(ctx, d, revert), r.startServers(ctx)); err != nil {
		return err
	}
	if a.name == chartApp {
		return r.deleteAppObjectAt(ctx, place{d.member, password})
	}
	if a.earlier == "" {
		return nil
	}
	return r.release(ctx, a, a.earlier)
}

func (r *run) takeRecord(ctx context.Context, d delivery, revert bool) error {
	copies := r.records[d]
	found, err := r.findRecord(ctx, d)
	if err != nil || copies.isLost(found) {
		return err
	}
	if revert && copies.older != nil {
		r.note("put an older record of the app %s in %s", d.app, d.member)
		err = r.putRecord(ctx, d.member, found, copies.older)
	} else {
		r.note("delete the record of the app %s in %s", d.app, d.member)
		unchanged := &metav1.Preconditions{UID: &found.UID, ResourceVersion: &found.ResourceVersion}
		err = r.recordsIn(d.member).Delete(ctx, found.Name, metav1.DeleteOptions{Preconditions: unchanged})
	}
	if apierrors.IsConflict(err) {
		r.note("spared, as it has just changed")
		return nil
	}
	copies.taken = found
	return err
}

// putRecord puts a copy in the place of what was found, which may be nil.
func (r *run) putRecord(ctx context.Context, member string, found, saved *corev1.Secret) error {
	put := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: saved.Name, Labels: saved.Labels, Annotations: saved.Annotations},
		Data:       saved.Data,
	}
	if found == nil {
		_, err := r.recordsIn(member).Create(ctx, put, metav1.CreateOptions{FieldManager: manager})
		return err
	}
	put.ResourceVersion = found.ResourceVersion
	_, err := r.recordsIn(member).Update(ctx, put, metav1.UpdateOptions{FieldManager: manager})
	return err
}

// mendRecords does what the hub asks for where it cannot put a record back itself. It fails while any is lost.
func (r *run) mendRecords(ctx context.Context, state hubState) error {
	var errs []error
	for d, copies := range r.records {
		if copies.taken == nil {
			continue
		}
		found, err := r.findRecord(ctx, d)
		if err != nil {
			return err
		}
		if !copies.isLost(found) {
			continue
		}
		stored := state.apps[d.app]
		switch {
		case entryOf(stored, d.member).Reason != v1alpha1.ReasonRecordLost:
		case r.approvesLoss[d.app]:
			err = r.approveLoss(ctx, d.app, stored)
		default:
			r.note("put the record of the app %s back in %s", d.app, d.member)
			err = r.putRecord(ctx, d.member, found, copies.taken)
		}
		errs = append(errs, err, fmt.Errorf("the record of the app %s in %s is lost", d.app, d.member))
	}
	return errors.Join(errs...)
}

// approveLoss lets an app go on in all members where its record is lost.
func (r *run) approveLoss(ctx context.Context, name string, stored *v1alpha1.Bundle) error {
	if err := r.journal.CatchUp(ctx); err != nil {
		return err
	}
	r.note("let the app %s go on without its record", name)
	for d, copies := range r.records {
		if d.app == name && copies.taken != nil {
			r.audit.approveLoss(d)
		}
	}
	approval := &v1alpha1.Approval{
		ObjectMeta: metav1.ObjectMeta{Name: stored.Name}, Revision: stored.Status.Revision, LostRecord: true,
	}
	return sendApproval(ctx, r.api, stored.Namespace, approval)
}

// copyRecords is called with the fleet at rest.
func (r *run) copyRecords(ctx context.Context) error {
	for _, a := range r.apps {
		if !slices.Contains(appsWithRecords, a.name) {
			continue
		}
		for _, member := range r.members {
			if err := r.copyRecord(ctx, delivery{member, a.name}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) copyRecord(ctx context.Context, d delivery) error {
	found, err := r.findRecord(ctx, d)
	if err != nil {
		return err
	}
	if found == nil {
		return fmt.Errorf("the app %s has no record in %s", d.app, d.member)
	}
	copies := &recordCopies{atRest: found}
	if before := r.records[d]; before != nil {
		copies.older = before.atRest
		if reflect.DeepEqual(found.Data, before.atRest.Data) {
			copies.older = before.older
		}
	}
	r.records[d] = copies
	return nil
}
