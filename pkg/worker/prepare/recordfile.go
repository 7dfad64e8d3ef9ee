package prepare

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// RecordFile is a Bundle's record together with the Secret that holds it, which is read and written with
// the hub's own rights. It is safe for concurrent use. A nil one is empty, and takes no changes.
type RecordFile struct {
	cluster *member.Cluster
	handle  member.Handle
	owner   manifest.Owner
	keeper  *Keeper

	mu     sync.Mutex
	record *record.Record
	// secret is nil while the member has none. stored is the digest of what it holds.
	secret *member.Object
	stored [sha256.Size]byte
	size   int
	// needless is true if there is no Secret, and nothing that would go in one.
	needless bool
	// dirty is true while the member lacks what a rendering has proposed.
	dirty bool
	// forRefusal is true if that is worth writing though the render failed.
	forRefusal bool
	// loss is set while the member lacks the record that the keeper has a copy of.
	loss record.Loss
	// recovering is true until a record that stands in for a lost one has been written.
	recovering bool
	// failure is set once a write has failed, after which it is unknown what the member has.
	failure error
}

// RecordError says why a record cannot be read or written.
type RecordError struct {
	Secret manifest.ID
	Err    error
	// Lasting is true if that will not pass by itself.
	Lasting bool
	// Lost is true if the member no longer has the record that it had, and the hub has no copy.
	Lost bool
}

// Error names the Secret and the cause.
func (e *RecordError) Error() string {
	return fmt.Sprintf("the Bundle's record, %s: %v", e.Secret, e.Err)
}

func (f *RecordFile) problem(doing string, err error) error {
	lasting := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || budget.IsLimit(err)
	return &RecordError{Secret: f.handle.ID, Err: fmt.Errorf("%s: %w", doing, err), Lasting: lasting}
}

// RecordID returns the identity of the Secret that holds a Bundle's record.
func RecordID(cluster *member.Cluster, owner manifest.Owner) manifest.ID {
	name := record.Name(manifest.Marks{Hub: cluster.Hub(), Owner: owner})
	return manifest.ID{Kind: manifest.Secret.Kind, Namespace: member.RecordNamespace, Name: name}
}

// readRecord never takes a record that cannot be read, or one that is lost, for one that never was.
// needed is true if the revision is to have a record even if there is none yet.
func readRecord(
	ctx context.Context, cluster *member.Cluster, a *assignment.Assignment, keeper *Keeper, needed bool,
) (*RecordFile, error) {
	id := RecordID(cluster, a.Owner)
	handle := member.Handle{Client: cluster.Client, Resource: member.Secrets, ID: id}
	f := &RecordFile{cluster: cluster, handle: handle, owner: a.Owner, keeper: keeper}
	had := keeper.latestMark(cluster.ID(), a)
	found, packed, err := f.read(ctx)
	if err != nil {
		return nil, err
	}
	markMayBeOld := a.MayBeAhead && keeper.mark == nil
	loss := record.LossOf(found, had, markMayBeOld)
	switch {
	case loss != "" && keeper.packed != nil:
		kept, _ := record.Unpack(keeper.packed) // It was read or written as a record.
		f.noteStored(kept, kept.JSON(), keeper.packed)
		f.loss = loss
	case loss != "" && a.LostRecordApproved:
		f.needless = a.Remove && found == nil
		return f, f.goOnWith(ctx, a, record.Recover(found, had))
	case loss == record.Deleted && markMayBeOld && !a.Remove:
		return f, f.goOnIfRemoved(ctx, a, had)
	case loss != "":
		return nil, f.lost(loss, a)
	case found == nil:
		f.record = record.New()
		f.needless = !needed
		return f, nil
	default:
		f.noteStored(found, found.JSON(), packed)
		if keeper.secret == nil {
			f.loss = unlabelled
		}
	}
	if !f.record.Removed || a.Remove {
		return f, nil
	}
	return f, f.noteReturn(ctx)
}

// unlabelled is the loss of a record that is whole, but that no watch can see.
const unlabelled record.Loss = "had lost its label"

// read returns the record that the member has, and the same as it is packed. Both are nil if it has none.
func (f *RecordFile) read(ctx context.Context) (*record.Record, []byte, error) {
	f.keeper.ForgetSecret()
	secret, err := f.handle.Get(ctx)
	if err != nil {
		return nil, nil, f.problem("reading it", err)
	}
	if secret == nil {
		return nil, nil, nil
	}
	encoded := gjson.Get(secret.Raw, "data").Map()[record.Key].Str
	packed, _ := base64.StdEncoding.DecodeString(encoded) // Unpack refuses what is damaged.
	found, err := record.Unpack(packed)
	if err != nil {
		err = fmt.Errorf("%w. Put it back, or delete it", err)
		return nil, nil, &RecordError{Secret: f.handle.ID, Lasting: true, Err: err}
	}
	f.noteSecret(secret)
	return found, packed, nil
}

// noteReturn is for a Bundle that has left the member, and returns.
// What it drew and ran counts only if the data that it was for is still there.
func (f *RecordFile) noteReturn(ctx context.Context) error {
	left, err := f.leftBehind(ctx)
	if len(left) == 0 {
		f.record = f.record.Afresh()
	} else {
		f.record = f.record.Changed(func(r *record.Record) { r.Removed = false })
	}
	return err
}

func (f *RecordFile) noteSecret(secret *member.Object) {
	f.secret = new(*secret)
	f.secret.Raw = ""
	if gjson.Get(secret.Raw, "metadata.labels").Map()[v1alpha1.LabelRecord].Str == f.cluster.Hub() {
		f.keeper.secret = f.secret
	}
}

// noteStored notes the latest state of the record, which is also given as JSON and as it is packed.
func (f *RecordFile) noteStored(stored *record.Record, text, packed []byte) {
	f.record = stored
	f.stored = sha256.Sum256(text)
	f.size = len(text)
	f.dirty = false
	f.loss = ""
	f.recovering = false
	f.keeper.mark = stored.Mark(f.cluster.ID())
	f.keeper.packed = packed
}

// leftBehind returns those objects that outlast the Bundle and are still there.
func (f *RecordFile) leftBehind(ctx context.Context) (left []manifest.ID, _ error) {
	for _, id := range f.record.LeftBehind {
		if there, err := f.cluster.Exists(ctx, id); err != nil {
			return nil, f.problem("looking for "+id.String(), err)
		} else if there {
			left = append(left, id)
		}
	}
	return left, nil
}

// propose changes the record in memory. Flush writes it.
func (f *RecordFile) propose(change func(*record.Record)) error {
	f.record = f.record.Changed(change)
	text := f.record.JSON()
	f.size = len(text)
	f.dirty = !f.needless && sha256.Sum256(text) != f.stored
	if f.dirty {
		if _, err := record.Pack(text); err != nil {
			return err
		}
	}
	return nil
}

func (f *RecordFile) usableWith(cluster *member.Cluster) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cluster == cluster && f.failure == nil && f.loss == ""
}

var noRecord = &record.Record{}

// Get returns the record, which must not be changed.
func (f *RecordFile) Get() *record.Record {
	if f == nil {
		return noRecord
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.record
}

// Mark returns that of the latest state of the record that the member has had. It is nil if there is none to keep.
func (f *RecordFile) Mark() *v1alpha1.RecordMark {
	if f == nil || f.recovering {
		return nil
	}
	return f.keeper.mark
}

// Loss says how the member has lost the record, until PutBack has undone that.
func (f *RecordFile) Loss() record.Loss {
	if f == nil {
		return ""
	}
	return f.loss
}

// PutBack gives the member the keeper's copy, if it has lost the record. mayWrite is asked before the request.
func (f *RecordFile) PutBack(ctx context.Context, mayWrite func() error) error {
	if f.Loss() == "" {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := mayWrite(); err != nil {
		return err
	}
	if err := f.write(ctx, f.keeper.packed); err != nil {
		return err
	}
	f.loss = ""
	return nil
}

// Writable reports whether Update keeps what it is given. It does not for a Bundle that needs no record.
func (f *RecordFile) Writable() bool { return f != nil && !f.needless }

// Flush writes what the rendering has proposed, and reports whether there was anything.
// mayWrite is asked before the request.
func (f *RecordFile) Flush(ctx context.Context, mayWrite func() error) (wrote bool, err error) {
	if f == nil || !f.dirty {
		return false, nil
	}
	err = f.Update(ctx, mayWrite, func(*record.Record) {})
	return err == nil, err
}

// Update changes the record in the member, if that is exactly as it was last seen.
// After an error, the record is as before.
func (f *RecordFile) Update(ctx context.Context, mayWrite func() error, change func(*record.Record)) error {
	if !f.Writable() {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	next := f.record.Changed(change)
	if f.failure != nil || sha256.Sum256(next.JSON()) == f.stored {
		return f.failure
	}
	if err := mayWrite(); err != nil {
		return err
	}
	next.Serial++
	text := next.JSON()
	packed, err := record.Pack(text)
	if err != nil {
		f.failure = f.problem("writing it", err)
		return f.failure
	}
	if err := f.write(ctx, packed); err != nil {
		return err
	}
	f.noteStored(next, text, packed)
	return nil
}

func (f *RecordFile) write(ctx context.Context, packed []byte) error {
	secret, err := f.apply(ctx, packed)
	if member.IsNamespaceMissing(err) {
		f.cluster.ForgetNamespace(member.RecordNamespace)
		secret, err = f.apply(ctx, packed)
	}
	if err != nil {
		f.failure = f.problem("writing it", err)
		return f.failure
	}
	f.noteSecret(secret)
	return nil
}

func (f *RecordFile) apply(ctx context.Context, packed []byte) (*member.Object, error) {
	secret := corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: manifest.Secret.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: f.handle.ID.Name, ResourceVersion: member.CreateOnly,
			Labels:      map[string]string{v1alpha1.LabelRecord: f.cluster.Hub()},
			Annotations: map[string]string{v1alpha1.AnnotationOwner: f.owner.String()},
		},
		Data: map[string][]byte{record.Key: packed},
	}
	if f.secret != nil {
		secret.UID = types.UID(f.secret.UID)
		secret.ResourceVersion = f.secret.ResourceVersion
	} else if err := f.cluster.EnsureNamespace(ctx, member.RecordNamespace); err != nil {
		return nil, err
	}
	body, err := json.Marshal(secret)
	if err != nil {
		return nil, err
	}
	return f.handle.Apply(ctx, body)
}

// Close is called once the Bundle has left the member. It deletes the record, unless something is left behind.
func (f *RecordFile) Close(ctx context.Context, mayWrite func() error) error {
	if f == nil || f.secret == nil || f.record.Removed {
		return nil
	}
	left, err := f.leftBehind(ctx)
	if err != nil {
		return err
	}
	if len(left) > 0 {
		return f.Update(ctx, mayWrite, func(r *record.Record) {
			r.LeftBehind = left
			r.Removed = true
		})
	}
	if err := mayWrite(); err != nil {
		return err
	}
	if _, err := f.handle.Delete(ctx, f.secret); err != nil {
		f.failure = f.problem("deleting it", err)
		return f.failure
	}
	f.secret = nil
	f.needless = true
	*f.keeper = Keeper{}
	return nil
}

// Abandon notes in the record that the Bundle leaves some objects in the member, so that it starts afresh
// if it returns when they are gone. Orphan is the way past a record that cannot be read, so an error must stop nothing.
func Abandon(
	ctx context.Context, cluster *member.Cluster, a *assignment.Assignment,
	mayWrite func() error, leave func(*record.Record),
) error {
	f, err := readRecord(ctx, cluster, a, &Keeper{}, false)
	if err != nil {
		return err
	}
	return f.Update(ctx, mayWrite, func(r *record.Record) {
		leave(r)
		// A member that is unjoined may have only Jobs, whose going must not make them run again when it joins.
		r.Removed = a.Deleting || r.LeavesLastingObjects()
	})
}
