// Package record is what a member keeps of a Bundle that cannot be read off its objects, and must outlast
// the hub: which Jobs and hooks have run, and what its charts drew. The package talks to no cluster.
package record

import (
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	// Key is where in its Secret a record lies.
	Key = "record.json.gz"
	// format changes only if an earlier release would misread a record.
	format = 2

	// maxPacked leaves room within the 1 MiB of a Secret.
	maxPacked   = 900 << 10
	maxUnpacked = 8 << 20
	// maxLeftBehind is how many objects that outlast the Bundle are remembered.
	// As many again may be Jobs, or of precious kinds.
	maxLeftBehind = 100
)

var errTooLarge = budget.Exceeded("what the Bundle's charts draw and look up, with their delete hooks, "+
	"takes more than the %d KiB that a record has", maxPacked>>10)

// Record is that of one Bundle in one member. One that is shared must not be changed: see Changed.
type Record struct {
	Format int `json:"format"`
	// Salt keeps a reader of workloads from testing guesses against a mark that Sign made.
	Salt []byte `json:"salt"`
	// ID is set if the record continues the mark of another. Serial counts the writes so far.
	ID     string `json:"id,omitempty"`
	Serial int64  `json:"serial,omitempty"`
	// Ledger says which Jobs and hooks have run.
	Ledger Ledger `json:"ledger,omitempty"`
	// Charts are by the name of the release.
	Charts map[string]Chart `json:"charts,omitempty"`
	// LeftByHelm has, by release, the objects that Helm had and the chart lacked when it took over.
	// They are here until they are pruned.
	LeftByHelm map[string][]manifest.ID `json:"leftByHelm,omitempty"`
	// LeftBehind are objects that outlast the Bundle. They may hold data that a Job prepared or a password protects.
	LeftBehind []manifest.ID `json:"leftBehind,omitempty"`
	// Removed is true if the Bundle has left the member, and the record stays only for their sake.
	Removed bool `json:"removed,omitempty"`
	// Recovered is true if the record was begun in place of a lost one. The member may then have a chart
	// of which the record knows nothing.
	Recovered bool `json:"recovered,omitempty"`
}

// New returns an empty record with a salt of its own.
func New() *Record { return &Record{Format: format, Salt: []byte(rand.Text())} }

// Name returns that of the Secret that holds a Bundle's record.
func Name(marks manifest.Marks) string {
	owner := marks.Owner
	parts := []string{strings.ToLower(owner.Kind()), owner.Namespace, owner.Name, manifest.HashPrefix(marks.Hub)}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ".")
}

// Changed returns a copy of the record with a change, which may set its fields and the entries of its maps.
// The copy's ledger keeps only what can still matter.
func (r *Record) Changed(change func(*Record)) *Record {
	next := *r
	next.Charts = make(map[string]Chart, len(r.Charts))
	maps.Copy(next.Charts, r.Charts)
	next.LeftByHelm = make(map[string][]manifest.ID, len(r.LeftByHelm))
	maps.Copy(next.LeftByHelm, r.LeftByHelm)
	next.Ledger = slices.Clone(r.Ledger)
	next.LeftBehind = slices.Clip(r.LeftBehind)
	change(&next)
	next.trimLedger()
	return &next
}

// Sign returns a mark that changes with the data, and tells nothing of it.
func (r *Record) Sign(data []byte) string {
	signature := hmac.New(sha256.New, r.Salt)
	signature.Write(data)
	return hex.EncodeToString(signature.Sum(nil)[:12])
}

// Leave notes an object that outlasts the Bundle.
// Namespaces and CRDs hold no data by themselves, and so do not count.
func (r *Record) Leave(id manifest.ID) {
	if manifest.PhaseOf(id.GroupKind()) == manifest.PhaseFoundations || slices.Contains(r.LeftBehind, id) {
		return
	}
	kind := id.GroupKind()
	if len(r.LeftBehind) < maxLeftBehind || manifest.Precious(kind) || kind == manifest.Job {
		r.LeftBehind = last(append(r.LeftBehind, id), 2*maxLeftBehind)
	}
}

// LeavesLastingObjects reports whether anything is left behind but Jobs and Pods, which may go by themselves.
func (r *Record) LeavesLastingObjects() bool {
	return slices.ContainsFunc(r.LeftBehind, func(id manifest.ID) bool {
		return id.GroupKind() != manifest.Job && id.GroupKind() != manifest.Pod
	})
}

func last[T any](items []T, count int) []T { return items[max(0, len(items)-count):] }

// JSON returns the record unpacked. Equal records give equal bytes.
func (r *Record) JSON() []byte {
	text, _ := json.Marshal(r) // Its raw parts have all been through a decoder.
	return text
}

// packers are used again, because each takes about a megabyte to make.
var packers = sync.Pool{New: func() any { return gzip.NewWriter(io.Discard) }}

// Pack returns what a Secret holds of a record, given as JSON.
func Pack(text []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer := packers.Get().(*gzip.Writer)
	defer packers.Put(writer)
	writer.Reset(&packed)
	_, _ = writer.Write(text) // A buffer takes all that it is given.
	if err := writer.Close(); err != nil {
		return nil, err
	}
	if packed.Len() > maxPacked || len(text) > maxUnpacked {
		return nil, errTooLarge
	}
	return packed.Bytes(), nil
}

// Unpack reads what Pack made. An error quotes none of it.
func Unpack(packed []byte) (*Record, error) {
	damaged := fmt.Errorf("its key %s is missing or damaged", Key)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, damaged
	}
	text, err := io.ReadAll(io.LimitReader(reader, maxUnpacked))
	if err != nil {
		return nil, damaged
	}
	r := &Record{}
	err = json.Unmarshal(text, r)
	switch {
	case err != nil || r.Format < 1 || len(r.Salt) == 0:
		return nil, damaged
	case r.Format > format:
		return nil, fmt.Errorf("a later release of Flotilla wrote it, in format %d", r.Format)
	case r.Format == 1:
		if err := r.migrateFormat1(text); err != nil {
			return nil, damaged
		}
	}
	for _, c := range r.Charts {
		if slices.ContainsFunc(c.DeleteHooks, Hook.damaged) {
			return nil, damaged
		}
	}
	return r, nil
}
