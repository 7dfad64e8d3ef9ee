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
	// failure is set once a write has failed, after which it is unknown what the member has.
	failure error
}

// RecordError says why a record cannot be read or written.
type RecordError struct {
	Secret manifest.ID
	Err    error
	// Lasting is true if that will not pass by itself.
	Lasting bool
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

// readRecord never takes a record that cannot be read for one that is absent.
// needed is true if the revision is to have a record even if there is none yet.
func readRecord(
	ctx context.Context, cluster *member.Cluster, a *assignment.Assignment, needed bool,
) (*RecordFile, error) {
	id := RecordID(cluster, a.Owner)
	handle := member.Handle{Client: cluster.Client, Resource: member.Secrets, ID: id}
	f := &RecordFile{cluster: cluster, handle: handle, owner: a.Owner, record: record.New()}
	secret, err := f.handle.Get(ctx)
	if err != nil {
		return nil, f.problem("reading it", err)
	}
	if secret == nil {
		f.needless = !needed
		return f, nil
	}
	encoded := gjson.Get(secret.Raw, "data").Map()[record.Key].Str
	packed, _ := base64.StdEncoding.DecodeString(encoded) // Unpack refuses what is damaged.
	stored, err := record.Unpack(packed)
	if err != nil {
		err = fmt.Errorf("%w. Put it back or, to run its Jobs and hooks anew, delete it", err)
		return nil, &RecordError{Secret: id, Lasting: true, Err: err}
	}
	text := stored.JSON()
	f.noteStored(secret, text)
	f.record = stored
	f.size = len(text)
	if !stored.Removed || a.Remove {
		return f, nil
	}
	// The Bundle returns. What it drew and ran counts only if the data that it was for is still there.
	left, err := f.leftBehind(ctx)
	if len(left) == 0 {
		f.record = record.New()
	} else {
		f.record = stored.Changed(func(r *record.Record) { r.Removed = false })
	}
	return f, err
}

func (f *RecordFile) noteStored(secret *member.Object, text []byte) {
	f.stored = sha256.Sum256(text)
	f.dirty = false
	f.secret = new(*secret)
	f.secret.Raw = ""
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
	return f.cluster == cluster && f.failure == nil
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
	text := next.JSON()
	if f.failure != nil || sha256.Sum256(text) == f.stored {
		return f.failure
	}
	if err := mayWrite(); err != nil {
		return err
	}
	secret, err := f.write(ctx, text)
	if member.IsNamespaceMissing(err) {
		f.cluster.ForgetNamespace(member.RecordNamespace)
		secret, err = f.write(ctx, text)
	}
	if err != nil {
		f.failure = f.problem("writing it", err)
		return f.failure
	}
	f.record = next
	f.noteStored(secret, text)
	return nil
}

func (f *RecordFile) write(ctx context.Context, text []byte) (*member.Object, error) {
	packed, err := record.Pack(text)
	if err != nil {
		return nil, err
	}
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
	return nil
}

// Abandon notes in the record that the Bundle leaves some objects in the member, so that it starts afresh
// if it returns when they are gone. Orphan is the way past a record that cannot be read, so an error must stop nothing.
func Abandon(
	ctx context.Context, cluster *member.Cluster, a *assignment.Assignment,
	mayWrite func() error, leave func(*record.Record),
) error {
	f, err := readRecord(ctx, cluster, a, false)
	if err != nil {
		return err
	}
	return f.Update(ctx, mayWrite, func(r *record.Record) {
		leave(r)
		r.Removed = true
	})
}
