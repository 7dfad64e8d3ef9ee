package record

import (
	"cmp"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The hub's status keeps a mark of each record. That is too little to put the record back,
// but enough to tell that it is gone or that an older copy has taken its place.

// Mark returns that of the record as it is stored in a cluster.
func (r *Record) Mark(clusterID string) *v1alpha1.RecordMark {
	return &v1alpha1.RecordMark{Cluster: clusterDigest(clusterID), ID: r.identity(), Serial: r.Serial}
}

// identity comes from the salt, so that a record of an earlier release has one without being written.
func (r *Record) identity() string { return cmp.Or(r.ID, r.Sign([]byte("identity"))[:8]) }

// MarkIsOf reports whether a mark, which may be nil, says anything about a cluster.
// It does not once the member has been replaced by another cluster.
func MarkIsOf(mark *v1alpha1.RecordMark, clusterID string) bool {
	return mark != nil && mark.Cluster == clusterDigest(clusterID)
}

// Loss says, in words that follow "the record", how a record has been lost. It is empty if it has not.
type Loss string

// The ways in which a record can be lost.
const (
	Deleted  Loss = "was deleted"
	Reverted Loss = "was replaced by an older copy"
	Replaced Loss = "was replaced by another one"
)

// LossOf compares the record that a member has with the mark of the one that it had. Either may be nil.
// markMayBeOld is true if the mark is from a backup of the hub, since which the Bundle may have begun afresh.
func LossOf(found *Record, had *v1alpha1.RecordMark, markMayBeOld bool) Loss {
	switch {
	case had == nil:
		return ""
	case found == nil:
		return Deleted
	case found.identity() != had.ID && markMayBeOld:
		return ""
	case found.identity() != had.ID:
		return Replaced
	case found.Serial < had.Serial:
		return Reverted
	}
	return ""
}

// Recover returns the record with which to go on after a loss. found is the one that the member has, or nil.
//
// It continues the lost record's mark, so that a restart does not take it for lost in its turn. Of an older copy
// it keeps what stays true. What that says of charts may be out of date, and would bring back retired passwords.
func Recover(found *Record, had *v1alpha1.RecordMark) *Record {
	r := New()
	if found != nil && found.identity() == had.ID {
		r.Salt = found.Salt
		r.LeftBehind = found.LeftBehind
		r.Ledger = slices.Clone(found.Ledger)
		r.Ledger.drop(func(key RunKey) bool { return key.has(hookPrefix) })
	}
	r.ID = had.ID
	r.Serial = had.Serial
	return r
}

// Afresh returns an empty record that continues this one's mark.
func (r *Record) Afresh() *Record {
	next := New()
	next.ID = r.identity()
	next.Serial = r.Serial
	return next
}
