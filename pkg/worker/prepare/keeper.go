package prepare

import (
	"context"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Keeper is what a worker remembers of a Bundle's record from one render to the next, so that it can put the
// record back. It is in memory only, because a record holds passwords. Renders that share one must not overlap.
type Keeper struct {
	// mark is that of the latest state that the member has had, and packed a copy of it, if there is room for one.
	mark   *v1alpha1.RecordMark
	packed []byte
	// secret is the state of the Secret that was last read or written, if a watch can see it.
	secret *member.Object
}

// Secret returns the state of the record's Secret that the last render relies on, or nil.
func (k *Keeper) Secret() *member.Object { return k.secret }

// ForgetSecret is called once that state is known to be out of date.
func (k *Keeper) ForgetSecret() { k.secret = nil }

// Bytes returns the size of the copy.
func (k *Keeper) Bytes() int { return len(k.packed) }

// DropCopy frees the copy. A loss is then still noticed, but cannot be undone.
func (k *Keeper) DropCopy() { k.packed = nil }

// latestMark returns the mark of the latest record that a cluster is known to have had, or nil.
func (k *Keeper) latestMark(clusterID string, a *assignment.Assignment) *v1alpha1.RecordMark {
	if record.MarkIsOf(k.mark, clusterID) {
		return k.mark
	}
	*k = Keeper{}
	if record.MarkIsOf(a.Had().Record, clusterID) {
		return a.Had().Record
	}
	return nil
}

// goOnWith takes a record that stands in for the lost one. As in an adoption, charts are installed
// if the member has nothing of the Bundle.
func (f *RecordFile) goOnWith(ctx context.Context, a *assignment.Assignment, standIn *record.Record) error {
	for _, kind := range a.Kinds {
		if err := f.cluster.SearchKind(ctx, kind); err != nil {
			return f.problem("looking for the Bundle's objects", err)
		}
	}
	standIn.Recovered = f.cluster.Has(a.Owner)
	f.record = standIn
	f.recovering = true
	return nil
}

// goOnIfRemoved is for a restored Bundle whose record is gone. If all of its objects are gone too, it was deleted or
// withdrawn after the backup, and the hub has deleted the record itself. It then starts afresh.
func (f *RecordFile) goOnIfRemoved(ctx context.Context, a *assignment.Assignment, had *v1alpha1.RecordMark) error {
	if err := f.goOnWith(ctx, a, record.Recover(nil, had)); err != nil {
		return err
	}
	if f.record.Recovered {
		return f.lost(record.Deleted, a)
	}
	return nil
}

func (f *RecordFile) lost(loss record.Loss, a *assignment.Assignment) error {
	return &RecordError{Secret: f.handle.ID, Err: lostRecord(loss, a), Lasting: true, Lost: true}
}

func lostRecord(loss record.Loss, a *assignment.Assignment) error {
	if a.Remove {
		return fmt.Errorf("it %s, and had the delete hooks and the passwords for what stays. "+
			"Put it back, or go on without it with `flotilla approve %s --lost-record`", loss, a.Owner.Args())
	}
	return fmt.Errorf("it %s, so it is unknown what has run and what was drawn. "+
		"Put it back, or go on as after an adoption with `flotilla approve %s --lost-record`", loss, a.Owner.Args())
}
